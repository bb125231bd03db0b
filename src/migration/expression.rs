//! Expressions of either syntax: enough to tell where a value comes from, and to write them again.

#[derive(Clone, PartialEq)]
pub enum Expr {
    Null,
    Text(String),
    /// A number or a boolean, as it is written.
    Literal(String),
    Template(Vec<Expr>),
    Object(Vec<(Expr, Expr)>),
    Name(String),
    Access(Box<Expr>, Vec<Step>),
    Call(String, Vec<Expr>),
    /// A condition and its two results.
    Choice(Box<[Expr; 3]>),
    For(Box<Loop>),
    /// Something computed from all of these.
    Other(Form, Vec<Expr>),
}

#[derive(Clone, PartialEq)]
pub enum Form {
    Tuple,
    Prefix(&'static str),
    /// One between each two operands. Nothing here needs their precedence.
    Operators(Vec<&'static str>),
    /// A call whose last argument ends in `...`.
    Spread(String),
    /// A template with directives or trimming. With its text, if that is one line in quotes.
    Template(Option<String>),
}

#[derive(Clone, PartialEq)]
pub enum Step {
    /// After a dot: a name, or the digits of an old index.
    Attribute(String),
    Index(Expr),
    /// `[*]` or `.*`.
    Splat(&'static str),
}

#[derive(Clone, PartialEq)]
pub struct Loop {
    pub key: Option<String>,
    pub element: String,
    pub collection: Expr,
    /// Only when it makes an object.
    pub result_key: Option<Expr>,
    pub result: Expr,
    /// Whether the result ends in `...`.
    pub groups: bool,
    pub condition: Option<Expr>,
}

impl Expr {
    pub fn text(&self) -> Option<&str> {
        match self {
            Self::Text(text) | Self::Literal(text) => Some(text),
            _ => None,
        }
    }

    /// An object's members with literal keys. JSON may write a block as a list of objects.
    pub fn members(&self) -> Vec<(&str, &Self)> {
        match self {
            Self::Object(members) => {
                members.iter().filter_map(|(key, value)| Some((key.text()?, value))).collect()
            }
            Self::Other(Form::Tuple, items) => items.iter().flat_map(Self::members).collect(),
            _ => Vec::new(),
        }
    }

    /// Whether it, or any expression within it, is of this kind.
    pub fn has(&self, kind: &impl Fn(&Self) -> bool) -> bool {
        let any = |parts: &[Self]| parts.iter().any(|part| part.has(kind));
        kind(self)
            || match self {
                Self::Null | Self::Text(_) | Self::Literal(_) | Self::Name(_) => false,
                Self::Template(parts) | Self::Call(_, parts) | Self::Other(_, parts) => any(parts),
                Self::Choice(parts) => any(&parts[..]),
                Self::Object(members) => {
                    members.iter().any(|(key, value)| key.has(kind) || value.has(kind))
                }
                Self::Access(base, steps) => {
                    let in_step = |step: &Step| matches!(step, Step::Index(it) if it.has(kind));
                    base.has(kind) || steps.iter().any(in_step)
                }
                Self::For(each) => {
                    let parts = each.result_key.iter().chain(&each.condition);
                    parts.chain([&each.collection, &each.result]).any(|part| part.has(kind))
                }
            }
    }
}

pub fn text(text: &str) -> Expr {
    Expr::Text(text.to_owned())
}

pub fn is_identifier(text: &str) -> bool {
    text.starts_with(|first: char| first.is_alphabetic() || first == '_')
        && text.chars().all(continues_identifier)
}

pub fn continues_identifier(character: char) -> bool {
    match character {
        '_' | '-' => true,
        '\0'..='\u{FF}' | '\u{2000}'..='\u{2BFF}' | '\u{FEFF}' => character.is_alphanumeric(),
        // Many scripts join marks to their letters.
        _ => !character.is_whitespace(),
    }
}
