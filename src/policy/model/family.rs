//! A producer entry with placeholders, which stands for every state that matches.

use std::cell::RefCell;

use super::Producer;
use crate::policy::sources::Source;
use crate::policy::syntax::yaml::{Entry, Node, Value};
use crate::policy::syntax::{Field, Template, is_name, quoted};

const MAX_PLACEHOLDERS_IN_A_LEVEL: usize = 3;

#[derive(Debug)]
pub struct Family {
    /// What all members have in common. Its name and its source have the placeholders.
    pub entry: Producer,
    pub(in crate::policy) name: Template,
    /// The source's key. If the workspace is a placeholder, the default workspace's key follows,
    /// because that state is stored elsewhere.
    pub(in crate::policy) keys: Vec<Template>,
    /// The location without a key.
    pub(in crate::policy) store: String,
}

impl Family {
    /// Whether a producer's name has placeholders, and is a name apart from them.
    pub(in crate::policy) fn is_name(text: &str) -> bool {
        let name = Template::parse(text);
        name.has_placeholders() && is_name(&name.fill(|_| "x"))
    }

    /// `field` is the whole entry, which has been read as `entry`.
    pub(in crate::policy) fn read(field: Field, entry: Producer) -> Option<Self> {
        let name = Template::parse(&entry.name);
        let Some(key) = entry.source.key().as_deref().map(Template::parse) else {
            return field
                .fail("placeholders need a source that can be listed: s3, azurerm, gcs or local");
        };
        let (in_name, in_key) = (name.placeholders(), key.placeholders());
        if let Some(unpaired) = in_name.symmetric_difference(&in_key).next() {
            let unpaired = quoted(&format!("{{{unpaired}}}"));
            return field.fail(format!(
                "{unpaired} must be both in the name and in the source's key, path, prefix or workspace"
            ));
        }
        let store = entry.source.with_key("").location();
        if Template::parse(&store).has_placeholders() {
            return field.fail(
                "a bucket, account or container cannot have placeholders that are discovered: \
                 list their values in `for_each`",
            );
        }
        if key.deep_placeholders() > 1 {
            return field.fail("only one placeholder of a key can end in `...`");
        }
        if key.most_placeholders_in_a_level() > MAX_PLACEHOLDERS_IN_A_LEVEL {
            return field.fail("at most three placeholders can stand between two slashes");
        }
        let keys = [key].into_iter().chain(default_workspace_key(field)).collect();
        Some(Self { entry, name, keys, store })
    }

    /// Of several families that would give one state the same name, the one with the most wins.
    pub(in crate::policy) fn literal_length(&self) -> usize {
        self.name.literal_length() + self.keys.first().map_or(0, Template::literal_length)
    }
}

/// If the workspace is one placeholder: the key that the source has with no workspace.
fn default_workspace_key(entry: Field) -> Option<Template> {
    let source = entry.child("source")?;
    let kind = *source.entries().first()?;
    let Value::Map(arguments) = &kind.node.value else { return None };
    let (workspace, others): (Vec<_>, Vec<_>) =
        arguments.iter().cloned().partition(|argument| &*argument.key == "workspace");
    let Value::Text(workspace) = &workspace.first()?.node.value else { return None };
    if Template::parse(workspace).fill(|_| "/") != "/" {
        return None;
    }
    let arguments =
        Entry { key: kind.key.into(), line: kind.line, node: Node::map(kind.line, others) };
    let node = Node::map(kind.line, [arguments]);
    let without = Source::read(Field { node: &node, diagnostics: &RefCell::default(), ..source })?;
    without.key().as_deref().map(Template::parse)
}
