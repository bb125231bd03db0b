//! A pull parser for JSON. General parsers buffer whole strings, round numbers and quote their
//! input in errors; a state allows none of these.

use std::io::{ErrorKind, Read};

use super::StateError;

const BUFFER_BYTES: usize = 64 * 1024;
/// A type nests twice as deep as its value, so this admits values of about 120 levels.
const MAX_DEPTH: usize = 256;
/// Keys that the reader looks for are short, so longer ones need not be kept whole.
const MAX_KEY_BYTES: usize = 256;
const SPACES: u128 = u128::from_le_bytes([b' '; 16]);

type Result<T> = std::result::Result<T, StateError>;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    Null,
    Bool,
    Number,
    String,
    Array,
    Object,
}

/// Receives a scalar's text, up to `room` bytes of it.
pub struct Sink<'a> {
    bytes: &'a mut Vec<u8>,
    room: usize,
    pub overflowed: bool,
}

impl<'a> Sink<'a> {
    pub fn new(bytes: &'a mut Vec<u8>, room: usize) -> Self {
        Self { bytes, room, overflowed: false }
    }

    #[inline]
    fn push(&mut self, bytes: &[u8]) {
        let kept = bytes.len().min(self.room);
        self.bytes.extend_from_slice(&bytes[..kept]);
        self.room -= kept;
        self.overflowed |= kept < bytes.len();
    }

    fn push_char(&mut self, character: char) {
        self.push(character.encode_utf8(&mut [0; 4]).as_bytes());
    }
}

pub struct Scanner<'a> {
    input: &'a mut dyn Read,
    buffer: Box<[u8]>,
    at: usize,
    end: usize,
    bytes_read: u64,
    max_bytes: u64,
    line: u64,
    depth: usize,
    just_opened: bool,
}

impl<'a> Scanner<'a> {
    pub fn new(input: &'a mut dyn Read, max_bytes: u64) -> Self {
        Self::with_buffer(input, max_bytes, BUFFER_BYTES)
    }

    /// For an input that is already in memory, and often tiny.
    pub fn for_length(input: &'a mut dyn Read, length: usize) -> Self {
        Self::with_buffer(input, u64::MAX, length.clamp(1, BUFFER_BYTES))
    }

    fn with_buffer(input: &'a mut dyn Read, max_bytes: u64, buffer_bytes: usize) -> Self {
        Self {
            input,
            buffer: vec![0; buffer_bytes].into(),
            at: 0,
            end: 0,
            bytes_read: 0,
            max_bytes,
            line: 1,
            depth: 0,
            just_opened: false,
        }
    }

    pub fn line(&self) -> u64 {
        self.line
    }

    pub fn bytes_read(&self) -> u64 {
        self.bytes_read
    }

    pub fn malformed(&self, problem: &'static str) -> StateError {
        StateError::Malformed { line: self.line, problem }
    }

    /// The next byte that is not white space, left unread. `None` at the end of the input.
    #[inline(always)]
    pub fn peek(&mut self) -> Result<Option<u8>> {
        loop {
            let mut unread = &self.buffer[self.at..self.end];
            while let [byte, rest @ ..] = unread {
                unread = match byte {
                    b' ' | b'\t' | b'\r' => rest,
                    b'\n' => {
                        self.line += 1;
                        &rest[indent_length(rest)..]
                    }
                    _ => {
                        self.at = self.end - unread.len();
                        return Ok(Some(*byte));
                    }
                };
            }
            self.at = self.end;
            if !self.refill()? {
                return Ok(None);
            }
        }
    }

    #[inline(always)]
    pub fn kind(&mut self) -> Result<Kind> {
        Ok(match self.peek_inside()? {
            b'{' => Kind::Object,
            b'[' => Kind::Array,
            b'"' => Kind::String,
            b't' | b'f' => Kind::Bool,
            b'n' => Kind::Null,
            b'-' | b'0'..=b'9' => Kind::Number,
            _ => return Err(self.malformed("expected a JSON value")),
        })
    }

    /// Enters the array or object that `kind` has just announced.
    pub fn open(&mut self) -> Result<()> {
        if self.depth == MAX_DEPTH {
            return Err(StateError::TooDeep { line: self.line, limit: MAX_DEPTH });
        }
        self.take()?;
        self.depth += 1;
        self.just_opened = true;
        Ok(())
    }

    /// Moves to an array's next element, or leaves the array and returns false.
    pub fn next_element(&mut self) -> Result<bool> {
        self.advance(b']')
    }

    /// Moves to an object's next value, or leaves the object and returns false.
    #[inline(always)]
    pub fn next_member(&mut self, key: &mut Sink) -> Result<bool> {
        if !self.advance(b'}')? {
            return Ok(false);
        }
        if self.peek_inside()? != b'"' {
            return Err(self.malformed("expected a quoted key"));
        }
        self.string(key)?;
        if self.peek_inside()? != b':' {
            return Err(self.malformed("expected a colon"));
        }
        self.at += 1;
        Ok(true)
    }

    /// Calls `member` with each key of an object; it must consume the value. Null has no keys.
    pub fn members(
        &mut self,
        mut member: impl FnMut(&mut Self, &[u8]) -> Result<()>,
    ) -> Result<()> {
        if !self.open_unless_null(Kind::Object, "expected an object")? {
            return Ok(());
        }
        let mut key = Vec::with_capacity(32);
        while self.next_member(&mut Sink::new(&mut key, MAX_KEY_BYTES))? {
            member(self, &key)?;
            key.clear();
        }
        Ok(())
    }

    /// Calls `element` for each element of an array; it must consume it. Null has no elements.
    pub fn elements(&mut self, mut element: impl FnMut(&mut Self) -> Result<()>) -> Result<()> {
        if self.open_unless_null(Kind::Array, "expected an array")? {
            while self.next_element()? {
                element(self)?;
            }
        }
        Ok(())
    }

    /// Reads the scalar that `kind` has just announced: a string unescaped, others as written.
    #[inline(always)]
    pub fn scalar(&mut self, kind: Kind, text: &mut Sink) -> Result<()> {
        match kind {
            Kind::String => self.string(text),
            Kind::Number => self.number(text),
            _ => {
                let word: &[u8] = match self.peek_inside()? {
                    b't' => b"true",
                    b'f' => b"false",
                    _ => b"null",
                };
                for &expected in word {
                    if self.take()? != expected {
                        return Err(self.malformed("expected a JSON value"));
                    }
                }
                text.push(word);
                Ok(())
            }
        }
    }

    /// A short scalar's text. `None` for null, and for anything that is not a scalar.
    pub fn short_text(&mut self) -> Result<Option<String>> {
        let kind = self.kind()?;
        if matches!(kind, Kind::Array | Kind::Object | Kind::Null) {
            return self.skip().map(|()| None);
        }
        let mut bytes = Vec::new();
        self.scalar(kind, &mut Sink::new(&mut bytes, MAX_KEY_BYTES))?;
        Ok(Some(String::from_utf8_lossy(&bytes).into_owned()))
    }

    /// Checks a value's syntax and keeps nothing of it.
    pub fn skip(&mut self) -> Result<()> {
        let mut nowhere = Vec::new();
        let mut discard = Sink::new(&mut nowhere, 0);
        match self.kind()? {
            Kind::Array => self.elements(Self::skip),
            Kind::Object => {
                self.open()?;
                while self.next_member(&mut discard)? {
                    self.skip()?;
                }
                Ok(())
            }
            scalar => self.scalar(scalar, &mut discard),
        }
    }

    pub fn open_unless_null(&mut self, wanted: Kind, otherwise: &'static str) -> Result<bool> {
        match self.kind()? {
            Kind::Null => self.skip().map(|()| false),
            kind if kind == wanted => self.open().map(|()| true),
            _ => {
                let misplaced = self.malformed(otherwise);
                // Being too deep or cut short says more than being in the wrong place.
                self.skip().and(Err(misplaced))
            }
        }
    }

    #[inline(always)]
    fn advance(&mut self, closer: u8) -> Result<bool> {
        let first = std::mem::take(&mut self.just_opened);
        match self.peek_inside()? {
            byte if byte == closer => {
                self.at += 1;
                self.depth = self.depth.saturating_sub(1);
                Ok(false)
            }
            _ if first => Ok(true),
            b',' => {
                self.at += 1;
                Ok(true)
            }
            _ => Err(self.malformed("expected a comma or a closing bracket")),
        }
    }

    /// Reads the string whose quote has just been peeked at. Most lie whole in the buffer, and
    /// have no escape.
    #[inline(always)]
    fn string(&mut self, text: &mut Sink) -> Result<()> {
        self.at += 1;
        let unread = &self.buffer[self.at..self.end];
        let (plain, rest) = unread.split_at(plain_length(unread));
        text.push(plain);
        self.at += plain.len();
        if rest.first() == Some(&b'"') {
            self.at += 1;
            return Ok(());
        }
        self.rest_of_string(text)
    }

    fn rest_of_string(&mut self, text: &mut Sink) -> Result<()> {
        // UTF-16 units of neighbouring `\u` escapes: a surrogate pair takes two.
        let mut high_surrogate = None;
        loop {
            self.fill_inside()?;
            let unread = &self.buffer[self.at..self.end];
            let plain = plain_length(unread);
            if plain > 0 {
                end_surrogate(&mut high_surrogate, text);
                text.push(&unread[..plain]);
                self.at += plain;
                if self.at == self.end {
                    continue;
                }
            }
            match self.take()? {
                b'"' => {
                    end_surrogate(&mut high_surrogate, text);
                    return Ok(());
                }
                b'\\' => self.escape(&mut high_surrogate, text)?,
                b'\r' | b'\n' => return Err(self.malformed("a string is not closed on its line")),
                _ => return Err(self.malformed("a string holds a control character")),
            }
        }
    }

    fn escape(&mut self, high_surrogate: &mut Option<u16>, text: &mut Sink) -> Result<()> {
        let unit = match self.take()? {
            b'u' => self.hex_unit()?,
            byte @ (b'"' | b'\\' | b'/') => byte.into(),
            b'b' => 8,
            b'f' => 12,
            b'n' => 10,
            b'r' => 13,
            b't' => 9,
            _ => return Err(self.malformed("a string has an unknown escape")),
        };
        if (0xD800..0xDC00).contains(&unit) {
            end_surrogate(high_surrogate, text);
            *high_surrogate = Some(unit);
        } else {
            for decoded in char::decode_utf16(high_surrogate.take().into_iter().chain([unit])) {
                text.push_char(decoded.unwrap_or(char::REPLACEMENT_CHARACTER));
            }
        }
        Ok(())
    }

    fn hex_unit(&mut self) -> Result<u16> {
        (0..4).try_fold(0, |unit, _| match char::from(self.take()?).to_digit(16) {
            Some(digit) => Ok(unit << 4 | digit as u16),
            None => Err(self.malformed("a string has an unknown escape")),
        })
    }

    fn number(&mut self, text: &mut Sink) -> Result<()> {
        self.accept(b"-", text)?;
        if !self.accept(b"0", text)? {
            self.digits(text)?;
        }
        if self.accept(b".", text)? {
            self.digits(text)?;
        }
        if self.accept(b"eE", text)? {
            self.accept(b"+-", text)?;
            self.digits(text)?;
        }
        Ok(())
    }

    fn digits(&mut self, text: &mut Sink) -> Result<()> {
        if !self.accept(b"0123456789", text)? {
            return Err(self.malformed("a number lacks a digit"));
        }
        while self.accept(b"0123456789", text)? {}
        Ok(())
    }

    #[inline(always)]
    fn accept(&mut self, any_of: &[u8], text: &mut Sink) -> Result<bool> {
        self.fill_inside()?;
        let byte = self.buffer[self.at];
        let accepted = any_of.contains(&byte);
        if accepted {
            text.push(&[byte]);
            self.at += 1;
        }
        Ok(accepted)
    }

    #[inline(always)]
    fn peek_inside(&mut self) -> Result<u8> {
        self.peek()?.ok_or(StateError::Truncated { line: self.line })
    }

    fn take(&mut self) -> Result<u8> {
        self.fill_inside()?;
        self.at += 1;
        Ok(self.buffer[self.at - 1])
    }

    fn fill_inside(&mut self) -> Result<()> {
        if self.fill()? { Ok(()) } else { Err(StateError::Truncated { line: self.line }) }
    }

    /// Makes at least one unread byte available, unless the input has ended.
    #[inline]
    fn fill(&mut self) -> Result<bool> {
        if self.at < self.end { Ok(true) } else { self.refill() }
    }

    #[cold]
    fn refill(&mut self) -> Result<bool> {
        while self.at == self.end {
            match self.input.read(&mut self.buffer) {
                Ok(0) => return Ok(false),
                Ok(count) => (self.at, self.end) = (0, count),
                Err(error) if error.kind() == ErrorKind::Interrupted => continue,
                Err(error) => return Err(StateError::Interrupted(error.kind())),
            }
            self.bytes_read += self.end as u64;
            if self.bytes_read > self.max_bytes {
                return Err(StateError::TooLarge { limit: self.max_bytes });
            }
        }
        Ok(true)
    }
}

/// Leading spaces, up to sixteen at once: a third of a state is indentation.
fn indent_length(bytes: &[u8]) -> usize {
    let spaces = |word: &[u8; 16]| (u128::from_le_bytes(*word) ^ SPACES).trailing_zeros() / 8;
    bytes.first_chunk().map_or(0, spaces) as usize
}

/// The bytes before the first quote, backslash or control character, found eight at a time.
fn plain_length(bytes: &[u8]) -> usize {
    const ONES: u64 = u64::MAX / 255;
    let below =
        |word: u64, limit: u8| word.wrapping_sub(ONES * u64::from(limit)) & !word & ONES << 7;
    let equal = |word: u64, byte: u8| below(word ^ (ONES * u64::from(byte)), 1);
    let (words, rest) = bytes.as_chunks();
    for (index, word) in words.iter().enumerate() {
        let word = u64::from_le_bytes(*word);
        let found = below(word, b' ') | equal(word, b'"') | equal(word, b'\\');
        if found != 0 {
            return index * 8 + found.trailing_zeros() as usize / 8;
        }
    }
    words.len() * 8 + rest.iter().take_while(|byte| !matches!(byte, ..b' ' | b'"' | b'\\')).count()
}

/// Terraform reads half a surrogate pair as the replacement character.
fn end_surrogate(high_surrogate: &mut Option<u16>, text: &mut Sink) {
    if high_surrogate.take().is_some() {
        text.push_char(char::REPLACEMENT_CHARACTER);
    }
}
