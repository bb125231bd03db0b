//! What a run is given beside its files: variables, and a backend's arguments at `init`.

use super::file::{BYTE_ORDER_MARK, Fault};
use super::value::{self, Value};
use super::{hcl, json};

/// Later ones replace earlier ones. It has no `Debug`, because it may hold credentials.
#[derive(Clone, Default)]
pub struct Arguments(pub(super) value::Names);

#[derive(Clone, Default)]
pub struct Inputs {
    pub variables: Arguments,
    pub backend: Arguments,
}

impl Arguments {
    /// Whether Terraform loads a file of this name by itself. If so, those with a higher rank come later.
    pub fn rank_of_file(name: &str) -> Option<u8> {
        match name.strip_suffix(".json").unwrap_or(name) {
            "terraform.tfvars" => Some(0),
            name => name.ends_with(".auto.tfvars").then_some(1),
        }
    }

    pub fn add_file(&mut self, text: &str, is_json: bool) -> Result<(), Fault> {
        let text = text.trim_start_matches(BYTE_ORDER_MARK);
        let arguments = if is_json { json::arguments(text) } else { hcl::arguments(text) }?;
        let members = arguments.members().into_iter();
        self.0.extend(members.map(|(name, it)| (name.to_owned(), value::constant(it))));
        Ok(())
    }

    /// As on a command line, where only a list or a map is an expression.
    pub fn add(&mut self, name: &str, text: &str) {
        let is_expression = text.starts_with(['[', '{']);
        if !is_expression || self.add_file(&format!("{name} = {text}"), false).is_err() {
            self.0.insert(name.to_owned(), Value::Text(text.to_owned()));
        }
    }
}
