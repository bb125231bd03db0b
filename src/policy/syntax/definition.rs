//! What an entry says, however it is formatted. Digests of this are stored, so a change to the form
//! makes every entry look edited.

use std::path::PathBuf;

use aws_lc_rs::digest::{SHA256, digest};
use serde_json::{Value, json};

use super::yaml::Node;

pub struct Definition {
    yaml: Value,
    /// Absolute and sorted. A relative path means another file when its entry is in another folder.
    paths: Vec<String>,
}

impl Definition {
    pub(super) fn new(node: &Node, paths: &[PathBuf]) -> Self {
        let mut paths: Vec<_> = paths.iter().map(|path| path.display().to_string()).collect();
        paths.sort();
        Self { yaml: node.to_json(), paths }
    }

    /// Leaves out these keys of the map that a JSON pointer names, if there is such a map.
    pub fn without(mut self, pointer: &str, keys: &[&str]) -> Self {
        if let Some(Value::Object(map)) = self.yaml.pointer_mut(pointer) {
            map.retain(|key, _| !keys.contains(&key.as_str()));
        }
        self
    }

    /// `context` is whatever else gives the entry its meaning.
    pub fn digest(&self, context: &[&str]) -> String {
        digest_of(&json!([self.yaml, self.paths, context]))
    }
}

/// The SHA-256 of the compact JSON text, in hexadecimal.
pub fn digest_of(form: &Value) -> String {
    hex::encode(digest(&SHA256, form.to_string().as_bytes()))
}
