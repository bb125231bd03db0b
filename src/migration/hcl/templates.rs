//! Strings in quotes, heredocs, and the strings of the JSON syntax.

use super::cursor::{Parsed, Parser};
use crate::migration::expression::{Expr, Form};

#[derive(Clone, Copy, PartialEq)]
enum End<'a> {
    Quote,
    /// A line that has this word and nothing else.
    Marker(&'a str),
    OfText,
}

#[derive(Default)]
struct Parts {
    done: Vec<Expr>,
    literal: String,
    /// Whether the value is anything but its parts in a row.
    is_computed: bool,
}

impl Parts {
    fn push(&mut self, part: Option<Expr>) {
        let literal = std::mem::take(&mut self.literal);
        self.done
            .extend((!literal.is_empty()).then_some(Expr::Text(literal)).into_iter().chain(part));
    }

    fn finish(mut self, written: Option<&str>) -> Expr {
        self.push(None);
        match <[Expr; 1]>::try_from(self.done) {
            // `"${x}"` is x itself, whatever its type.
            Ok([only]) if !self.is_computed => only,
            Err(parts) if parts.is_empty() => Expr::Text(String::new()),
            Err(parts) if !self.is_computed => Expr::Template(parts),
            parts => {
                let written = written.filter(|text| !text.contains('\n')).map(str::to_owned);
                Expr::Other(Form::Template(written), parts.map_or_else(|parts| parts, Vec::from))
            }
        }
    }
}

impl<'a> Parser<'a> {
    pub fn whole_template(&mut self) -> Parsed<Expr> {
        Ok(self.parts(End::OfText)?.finish(None))
    }

    pub(super) fn string(&mut self) -> Parsed<Expr> {
        let start = self.at;
        let string = self.unnoted(|parser| match parser.eat("<<") {
            true => parser.heredoc(),
            false => {
                parser.advance(1);
                Ok(parser.parts(End::Quote)?.finish(parser.text.get(start..parser.at)))
            }
        })?;
        self.strings.push(start..self.at);
        Ok(string)
    }

    fn heredoc(&mut self) -> Parsed<Expr> {
        let (is_indented, marker) = (self.eat("-"), self.name()?);
        if !self.skip(false).starts_with('\n') {
            return self.fail("a heredoc's marker must end its line");
        }
        self.advance(1);
        let mut parts = self.parts(End::Marker(marker))?;
        parts.is_computed |= is_indented;
        Ok(parts.finish(None))
    }

    fn parts(&mut self, end: End<'a>) -> Parsed<Parts> {
        let (mut parts, start) = (Parts::default(), self.at);
        loop {
            let rest = self.rest();
            if let End::Marker(marker) = end
                && self.text.as_bytes().get(self.at - 1) == Some(&b'\n')
                && let Some(line) = rest.lines().next().filter(|line| line.trim() == marker)
            {
                self.advance(line.trim_end().len());
                return Ok(parts);
            }
            let (character, length) = match (rest.chars().next(), end) {
                (None, End::OfText) => return Ok(parts),
                (None, End::Marker(_)) => return Err((start - 1, "a heredoc is not closed")),
                (None | Some('\n'), End::Quote) => return self.fail("a string is not closed"),
                (Some('"'), End::Quote) => {
                    self.advance(1);
                    return Ok(parts);
                }
                (Some('\\'), End::Quote) => escape(rest).ok_or((self.at, "an invalid escape"))?,
                (Some(sign), _) if rest.starts_with("$${") || rest.starts_with("%%{") => {
                    parts.literal.push(sign);
                    ('{', 3)
                }
                (Some(sign), _) if rest.starts_with("${") || rest.starts_with("%{") => {
                    self.advance(2);
                    self.nested(true, |parser| parser.sequence(sign == '%', &mut parts))?;
                    continue;
                }
                (Some(character), _) => (character, character.len_utf8()),
            };
            parts.literal.push(character);
            self.advance(length);
        }
    }

    /// What follows `${` or `%{`.
    fn sequence(&mut self, is_directive: bool, parts: &mut Parts) -> Parsed<()> {
        parts.is_computed |= self.eat("~") || is_directive;
        let part = match is_directive.then(|| self.name()).transpose()? {
            None | Some("if") => Some(self.expression()?),
            Some("for") => Some(self.loop_heading()?.2),
            Some("else" | "endif" | "endfor") => None,
            Some(_) => return self.fail("expected `if`, `else`, `endif`, `for` or `endfor`"),
        };
        parts.push(part);
        parts.is_computed |= self.eat("~");
        self.expect("}", "an interpolation is not closed")
    }
}

/// The character that `text` starts with an escape for, and the length of that.
fn escape(text: &str) -> Option<(char, usize)> {
    let code = |length: usize| {
        Some((char::from_u32(u32::from_str_radix(text.get(2..length)?, 16).ok()?)?, length))
    };
    match text.chars().nth(1)? {
        'n' => Some(('\n', 2)),
        'r' => Some(('\r', 2)),
        't' => Some(('\t', 2)),
        same @ ('"' | '\\') => Some((same, 2)),
        'u' => code(6),
        'U' => code(10),
        _ => None,
    }
}
