//! A place in a file's text, and what has been seen up to it.

use std::ops::Range;

use crate::migration::expression::{continues_identifier, is_identifier};
use crate::migration::file::{Argument, MAX_DEPTH};

/// An offset, and what is wrong there. It never quotes the text.
pub type Parsed<T> = Result<T, (usize, &'static str)>;

pub struct Parser<'a> {
    pub(super) text: &'a str,
    pub(super) at: usize,
    /// Where the last thing that was read ended, before any space and comments after it.
    pub(super) end: usize,
    depth: usize,
    /// In brackets they are only space. In a body or an object, one ends an argument.
    ignores_newlines: bool,
    /// The outermost ones that are values.
    pub strings: Vec<Range<usize>>,
    pub comments: Vec<Range<usize>>,
    /// Those whose enclosing argument has not ended yet.
    pub arguments: Vec<Argument>,
}

impl<'a> Parser<'a> {
    pub fn new(text: &'a str) -> Self {
        let (strings, comments, arguments) = Default::default();
        Self {
            text,
            at: 0,
            end: 0,
            depth: 0,
            ignores_newlines: false,
            strings,
            comments,
            arguments,
        }
    }

    pub(super) fn rest(&self) -> &'a str {
        self.text.get(self.at..).unwrap_or_default()
    }

    pub(super) fn advance(&mut self, length: usize) {
        self.at += length;
        self.end = self.at;
    }

    pub(super) fn fail<T>(&self, why: &'static str) -> Parsed<T> {
        Err((self.at, why))
    }

    /// What follows the space and comments.
    pub(super) fn peek(&mut self) -> &'a str {
        self.skip(self.ignores_newlines)
    }

    pub(super) fn skip(&mut self, newlines: bool) -> &'a str {
        loop {
            let is_space = |it: char| matches!(it, ' ' | '\t' | '\r') || (newlines && it == '\n');
            let rest = self.rest().trim_start_matches(is_space);
            self.at = self.text.len() - rest.len();
            let length = if rest.starts_with('#') || rest.starts_with("//") {
                rest.lines().next().unwrap_or_default().len()
            } else if let Some(end) = rest.strip_prefix("/*").and_then(|inside| inside.find("*/")) {
                end + 4
            } else {
                return rest;
            };
            self.comments.push(self.at..self.at + length);
            self.at += length;
        }
    }

    pub(super) fn eat(&mut self, token: &str) -> bool {
        let is_next = self.peek().starts_with(token);
        if is_next {
            self.advance(token.len());
        }
        is_next
    }

    pub(super) fn expect(&mut self, token: &str, why: &'static str) -> Parsed<()> {
        if self.eat(token) { Ok(()) } else { self.fail(why) }
    }

    /// The name that comes next, without reading it.
    pub(super) fn word(&mut self) -> Option<&'a str> {
        let word = self.peek().split(|it| !continues_identifier(it)).next()?;
        is_identifier(word).then_some(word)
    }

    pub(super) fn name(&mut self) -> Parsed<&'a str> {
        let word = self.word().ok_or((self.at, "expected a name"))?;
        self.advance(word.len());
        Ok(word)
    }

    pub(super) fn eat_word(&mut self, word: &str) -> bool {
        self.word() == Some(word) && self.eat(word)
    }

    /// Reads one level further in.
    pub(super) fn nested<T>(
        &mut self,
        ignores_newlines: bool,
        read: impl FnOnce(&mut Self) -> Parsed<T>,
    ) -> Parsed<T> {
        if self.depth == MAX_DEPTH {
            return self.fail("it is nested over 200 levels deep");
        }
        let outer = std::mem::replace(&mut self.ignores_newlines, ignores_newlines);
        self.depth += 1;
        let result = read(self);
        (self.depth, self.ignores_newlines) = (self.depth - 1, outer);
        result
    }

    pub(super) fn deeper<T>(&mut self, read: impl FnOnce(&mut Self) -> Parsed<T>) -> Parsed<T> {
        self.nested(self.ignores_newlines, read)
    }

    /// Reads something whose strings are no values of their own.
    pub(super) fn unnoted<T>(&mut self, read: impl FnOnce(&mut Self) -> Parsed<T>) -> Parsed<T> {
        let strings = self.strings.len();
        read(self).inspect(|_| self.strings.truncate(strings))
    }

    /// Reads the value of an argument that began at `start`, and notes where it is.
    pub(super) fn value_of<T>(
        &mut self,
        name: &str,
        start: usize,
        read: impl FnOnce(&mut Self) -> Parsed<T>,
    ) -> Parsed<T> {
        self.peek();
        let (first, outer) = (self.at, self.arguments.len());
        let value = read(self)?;
        let inner = self.arguments.split_off(outer);
        self.arguments.push(Argument {
            name: name.to_owned(),
            start,
            value: first..self.end,
            inner,
        });
        Ok(value)
    }
}
