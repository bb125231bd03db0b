//! Refuses the keys that Terraform would read differently. It matches a field's name without regard
//! to case, and a repeat replaces or merges with what came before. No real state relies on either.

use std::cmp::Ordering;

use super::scanner::Scanner;
use super::{Json, StateError};

pub const REPEATED: &str = "a key is repeated";
pub const OTHER_CASE: &str = "a key of the state format is not in lower case";

/// The fields that are read from one object, and which of them have gone by.
pub struct Fields<const N: usize> {
    names: [&'static str; N],
    seen: [bool; N],
}

impl<const N: usize> Fields<N> {
    pub fn new(names: [&'static str; N]) -> Self {
        Self { names, seen: [false; N] }
    }

    /// Takes each of the object's keys in turn. Those that name none of the fields always pass.
    pub fn check(&mut self, key: &[u8]) -> Result<(), &'static str> {
        match self.names.iter().zip(&mut self.seen).find(|(name, _)| is_spelling_of(key, name)) {
            None => Ok(()),
            Some((name, _)) if name.as_bytes() != key => Err(OTHER_CASE),
            Some((_, true)) => Err(REPEATED),
            Some((_, seen)) => {
                *seen = true;
                Ok(())
            }
        }
    }

    /// For an object that is already in memory.
    pub fn check_all(mut self, object: Json) -> Result<(), StateError> {
        object.children().try_for_each(|member| {
            self.check(member.key().as_bytes()).map_err(|problem| member.malformed(problem))
        })
    }
}

impl Scanner<'_> {
    /// As `members`, for an object of which `member` reads the fields with these names.
    pub fn fields<const N: usize>(
        &mut self,
        names: [&'static str; N],
        mut member: impl FnMut(&mut Self, &[u8]) -> Result<(), StateError>,
    ) -> Result<(), StateError> {
        let mut fields = Fields::new(names);
        self.members(|scanner, key| {
            fields.check(key).map_err(|problem| scanner.malformed(problem))?;
            member(scanner, key)
        })
    }
}

/// Whether Terraform takes `key` for `name`, which is ASCII and in lower case.
#[inline(always)]
pub fn is_spelling_of(key: &[u8], name: &str) -> bool {
    match key.len().cmp(&name.len()) {
        Ordering::Less => false,
        Ordering::Equal => key.eq_ignore_ascii_case(name.as_bytes()),
        Ordering::Greater => !key.is_ascii() && folds_to(key, name),
    }
}

#[cold]
fn folds_to(key: &[u8], name: &str) -> bool {
    // The long s and the Kelvin sign are the only other characters that Unicode folds to ASCII.
    let folded = |character: char| match character {
        '\u{17F}' => 's',
        '\u{212A}' => 'k',
        _ => character.to_ascii_lowercase(),
    };
    str::from_utf8(key).is_ok_and(|key| key.chars().map(folded).eq(name.chars()))
}
