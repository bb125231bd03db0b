//! Shows the parts of a state that are not kept, one at a time, while the pass goes by them.

use std::fmt::Write;

use super::{Json, Kind};

pub trait Observer: Send {
    /// The root module's outputs. They may come before or after the resources.
    fn outputs<'a>(&mut self, outputs: impl Iterator<Item = RawOutput<'a>>);
    /// A child module's outputs, which only formats 1 to 3 store.
    fn child_outputs<'a>(&mut self, module: &str, outputs: impl Iterator<Item = RawOutput<'a>>);
    fn instance(&mut self, instance: Instance);
    /// A part of the state was too large to be shown whole.
    fn skipped(&mut self);
}

/// Two observers of one pass.
impl<One: Observer, Other: Observer> Observer for (&mut One, &mut Other) {
    fn outputs<'a>(&mut self, outputs: impl Iterator<Item = RawOutput<'a>>) {
        let outputs: Vec<_> = outputs.collect();
        self.0.outputs(outputs.iter().copied());
        self.1.outputs(outputs.into_iter());
    }

    fn child_outputs<'a>(&mut self, module: &str, outputs: impl Iterator<Item = RawOutput<'a>>) {
        let outputs: Vec<_> = outputs.collect();
        self.0.child_outputs(module, outputs.iter().copied());
        self.1.child_outputs(module, outputs.into_iter());
    }

    fn instance(&mut self, instance: Instance) {
        self.0.instance(instance);
        self.1.instance(instance);
    }

    fn skipped(&mut self) {
        self.0.skipped();
        self.1.skipped();
    }
}

#[derive(Clone, Copy)]
pub struct RawOutput<'a> {
    pub name: &'a str,
    pub value: Json<'a>,
    /// As the state writes it.
    pub ty: Option<Json<'a>>,
    pub sensitive: bool,
    /// OpenTofu's message for an output that is on its way out.
    pub deprecated: Option<Json<'a>>,
}

#[derive(Default, Clone)]
pub struct Resource {
    /// As the state writes it, with `for_each` keys. Empty for the root module.
    pub module: String,
    pub is_data: bool,
    pub ty: String,
    pub name: String,
}

#[derive(Clone, Copy)]
pub struct Instance<'a> {
    pub resource: &'a Resource,
    pub index: Option<Json<'a>>,
    pub attributes: Json<'a>,
    /// Whether the keys are dotted paths, as in formats 1 to 3.
    pub is_flat: bool,
    pub sensitive_paths: Option<Json<'a>>,
}

impl Instance<'_> {
    /// A `for_each` key is a value, and so may be a secret: it is written as `[*]`.
    pub fn write_address(&self, address: &mut String) {
        let Resource { module, is_data, ty, name } = self.resource;
        push_without_keys(module, address);
        let dot = if module.is_empty() { "" } else { "." };
        let mode = if *is_data { "data." } else { "" };
        write!(address, "{dot}{mode}{ty}{}{name}", if name.is_empty() { "" } else { "." }).ok();
        match self.index {
            Some(index) if index.kind() == Kind::Number => {
                write!(address, "[{:.9}]", index.text()).ok();
            }
            Some(index) if index.kind() == Kind::String => address.push_str("[*]"),
            _ => {}
        }
    }
}

/// Appends an address with `*` for each quoted key.
pub(super) fn push_without_keys(text: &str, address: &mut String) {
    let (mut quoted, mut escaped) = (false, false);
    for character in text.chars() {
        match character {
            _ if escaped => escaped = false,
            '\\' if quoted => escaped = true,
            '"' => {
                quoted = !quoted;
                address.push_str(if quoted { "*" } else { "" });
            }
            _ if quoted => {}
            _ => address.push(character),
        }
    }
}
