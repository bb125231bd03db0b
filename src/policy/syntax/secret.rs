//! Where a secret is kept. A policy never holds one itself.

use std::fmt;
use std::path::PathBuf;

use super::fields::Field;

#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub enum Secret {
    Env(String),
    File(PathBuf),
}

impl Secret {
    /// The variable or the path.
    pub fn name(&self) -> Option<&str> {
        match self {
            Self::Env(name) => Some(name),
            Self::File(path) => path.to_str(),
        }
    }

    /// For a key whose value is a file's path.
    pub(in crate::policy) fn at_path(field: Field) -> Option<Self> {
        field.path().map(Self::File)
    }

    pub(in crate::policy) fn read(field: Field) -> Option<Self> {
        if !field.is_map() {
            return field
                .must_be("`{ env: NAME }` or `{ file: PATH }`: a policy never holds a secret");
        }
        let variant = field.record(|record| {
            record.variant(&[
                ("env", |field| field.text().map(Self::Env)),
                ("file", |field| field.path().map(Self::File)),
            ])
        });
        variant.map(|(_, secret)| secret)
    }
}

impl fmt::Display for Secret {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Env(name) => write!(formatter, "the variable {name}"),
            Self::File(path) => write!(formatter, "the file {}", path.display()),
        }
    }
}
