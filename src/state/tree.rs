//! A bounded part of a JSON document, held in two flat buffers.

use std::ops::Range;

use super::StateError;
use super::fields::REPEATED;
use super::scanner::{Kind, Scanner, Sink};

/// How much of a value a tree keeps. The rest is checked for syntax and dropped.
#[derive(Debug, Clone, Copy)]
pub struct Capacity {
    pub text_bytes: usize,
    /// A longer string is cut, and what follows it is still kept.
    pub scalar_bytes: usize,
    pub values: usize,
}

/// It has no `Debug`, because it may hold secrets.
#[derive(Default, Clone)]
pub struct Tree {
    nodes: Vec<Node>,
    text: String,
    overflowed: bool,
    has_cut_scalar: bool,
}

#[derive(Clone)]
struct Node {
    kind: Kind,
    key: Range<u32>,
    text: Range<u32>,
    /// The index after this node's last descendant.
    end: u32,
    line: u32,
}

impl Tree {
    /// Replaces the contents with the scanner's next value, reusing the buffers.
    pub(super) fn read(
        &mut self,
        scanner: &mut Scanner,
        capacity: Capacity,
    ) -> Result<(), StateError> {
        self.clear();
        let mut bytes = std::mem::take(&mut self.text).into_bytes();
        self.read_value(scanner, capacity, &mut bytes, 0..0)?;
        // A cut can fall inside a character.
        if let (true, Err(error)) = (self.overflowed, std::str::from_utf8(&bytes)) {
            bytes.truncate(error.valid_up_to());
        }
        let not_text = || scanner.malformed("the value that ends here is not UTF-8");
        self.text = String::from_utf8(bytes).map_err(|_| not_text())?;
        let whole = |range: &Range<u32>| self.text.is_char_boundary(range.end as usize);
        let is_whole = |node: &Node| whole(&node.key) && whole(&node.text);
        if !(self.overflowed || self.text.is_ascii() || self.nodes.iter().all(is_whole)) {
            return Err(not_text());
        }
        Ok(())
    }

    /// Reads a document that a string holds. `None` unless it is JSON and fits whole.
    pub fn parse(&mut self, text: &str, capacity: Capacity) -> Option<Json<'_>> {
        let mut input = text.as_bytes();
        let mut scanner = Scanner::for_length(&mut input, text.len());
        self.read(&mut scanner, capacity).ok()?;
        self.root().filter(|_| !self.is_partial() && scanner.peek() == Ok(None))
    }

    pub(super) fn clear(&mut self) {
        self.text.clear();
        self.nodes.clear();
        (self.overflowed, self.has_cut_scalar) = (false, false);
    }

    pub fn is_partial(&self) -> bool {
        self.overflowed || self.has_cut_scalar
    }

    /// The memory that a copy takes.
    pub(super) fn bytes(&self) -> usize {
        size_of::<Self>() + self.text.len() + size_of_val(self.nodes.as_slice())
    }

    pub fn root(&self) -> Option<Json<'_>> {
        self.node(0)
    }

    fn node(&self, index: usize) -> Option<Json<'_>> {
        self.nodes.get(index).map(|node| Json { tree: self, node, index })
    }

    fn slice(&self, range: &Range<u32>) -> &str {
        let end = self.text.len().min(range.end as usize);
        self.text.get(range.start as usize..end).unwrap_or_default()
    }

    fn read_value(
        &mut self,
        scanner: &mut Scanner,
        capacity: Capacity,
        bytes: &mut Vec<u8>,
        key: Range<u32>,
    ) -> Result<(), StateError> {
        self.overflowed |= self.nodes.len() >= capacity.values;
        if self.overflowed {
            return scanner.skip();
        }
        let kind = scanner.kind()?;
        let index = self.nodes.len();
        let line = u32::try_from(scanner.line()).unwrap_or(u32::MAX);
        self.nodes.push(Node { kind, key, text: 0..0, end: 0, line });
        match kind {
            Kind::Array => {
                scanner.elements(|scanner| self.read_value(scanner, capacity, bytes, 0..0))?
            }
            Kind::Object => {
                scanner.open()?;
                while let (true, key) =
                    self.keep(bytes, capacity, |key| scanner.next_member(key))?
                {
                    self.read_value(scanner, capacity, bytes, key)?;
                }
            }
            _ => {
                let ((), text) = self.keep(bytes, capacity, |text| scanner.scalar(kind, text))?;
                self.nodes[index].text = text;
            }
        }
        self.nodes[index].end = self.nodes.len() as u32;
        Ok(())
    }

    #[inline(always)]
    fn keep<T>(
        &mut self,
        bytes: &mut Vec<u8>,
        capacity: Capacity,
        read: impl FnOnce(&mut Sink) -> Result<T, StateError>,
    ) -> Result<(T, Range<u32>), StateError> {
        let start = bytes.len();
        let room = if self.overflowed { 0 } else { capacity.text_bytes - start };
        let mut sink = Sink::new(bytes, room.min(capacity.scalar_bytes));
        let result = read(&mut sink)?;
        if sink.overflowed && room <= capacity.scalar_bytes {
            self.overflowed = true;
        } else if sink.overflowed {
            self.has_cut_scalar = true;
            if let Err(error) = std::str::from_utf8(&bytes[start..]) {
                bytes.truncate(start + error.valid_up_to());
            }
        }
        Ok((result, start as u32..bytes.len() as u32))
    }
}

/// One value in a [`Tree`].
#[derive(Clone, Copy)]
pub struct Json<'a> {
    tree: &'a Tree,
    node: &'a Node,
    index: usize,
}

impl<'a> Json<'a> {
    pub fn kind(self) -> Kind {
        self.node.kind
    }

    /// The key under which the parent object holds this value.
    pub fn key(self) -> &'a str {
        self.tree.slice(&self.node.key)
    }

    /// A string's contents, or another scalar as it was written.
    pub fn text(self) -> &'a str {
        self.tree.slice(&self.node.text)
    }

    pub fn children(self) -> impl Iterator<Item = Json<'a>> {
        let end = self.node.end as usize;
        let at = move |index| self.tree.node(index).filter(|_| index < end);
        std::iter::successors(at(self.index + 1), move |child| at(child.node.end as usize))
    }

    pub fn get(self, key: &str) -> Option<Json<'a>> {
        self.children().find(|child| child.has_key(key))
    }

    /// Of a repeated key, Terraform takes the last value.
    pub fn get_last(self, key: &str) -> Option<Json<'a>> {
        self.children().filter(|child| child.has_key(key)).last()
    }

    fn has_key(self, key: &str) -> bool {
        // The length rules out most keys without a look at the text.
        self.node.key.len() == key.len() && self.key() == key
    }

    /// An object's members in the order of their keys. A repeated key is ambiguous.
    pub(super) fn sorted_members(self) -> Result<Vec<Json<'a>>, StateError> {
        let mut members: Vec<_> = self.children().collect();
        members.sort_by_key(|member| member.key());
        match members.windows(2).find(|pair| pair[0].key() == pair[1].key()) {
            Some(pair) => Err(pair[1].malformed(REPEATED)),
            None => Ok(members),
        }
    }

    pub(super) fn malformed(self, problem: &'static str) -> StateError {
        StateError::Malformed { line: self.node.line.into(), problem }
    }
}
