//! `for_each`: makes plain entries of an entry with placeholders.

use std::rc::Rc;

use super::yaml::{Entry, Node, Value};
use super::{Field, Template, advice, quoted};

pub const FOR_EACH: &str = "for_each";
const MAX_INSTANCES: usize = 100_000;
const MAX_VALUES: usize = 10_000_000;
const MAX_TEXT_BYTES: usize = 256 * 1024 * 1024;

type Values = Vec<(Rc<str>, Rc<str>)>;

/// One of the entries that a written entry stands for. Without `for_each` it stands for itself.
pub struct Instance {
    pub name: String,
    pub node: Node,
    template: Rc<str>,
    values: Values,
}

/// Where an entry is written, so that advice can lead there.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Declaration {
    /// With its placeholders.
    pub name: String,
    /// The file and line.
    pub position: String,
    /// What `for_each` filled in.
    pub values: Vec<(String, String)>,
}

impl Instance {
    pub fn plain(entry: Field) -> Self {
        let (name, node) = (entry.key.to_owned(), entry.node.clone());
        Self { name, node, template: entry.key.into(), values: Values::new() }
    }

    /// `entry` is the one that it was made of.
    pub fn field<'a>(&'a self, entry: Field<'a>) -> Field<'a> {
        Field { key: &self.name, node: &self.node, instance: Some(self), ..entry }
    }

    pub fn is_expanded(&self) -> bool {
        !self.values.is_empty()
    }

    pub fn placeholders(&self) -> impl Iterator<Item = &str> + Clone {
        self.values.iter().map(|(name, _)| &**name)
    }

    pub(super) fn label(&self) -> Option<String> {
        let values = self.values.iter().map(|(name, value)| format!("{name} = {}", quoted(value)));
        let values = Vec::from_iter(values).join(", ");
        self.is_expanded().then(|| format!("{}, with {values}", quoted(&self.name)))
    }
}

impl Field<'_> {
    /// Of a whole entry.
    pub fn declaration(self) -> Declaration {
        let values = self.instance.iter().flat_map(|instance| &instance.values);
        Declaration {
            name: self.instance.map_or(self.key, |instance| &instance.template).to_owned(),
            position: self.position(),
            values: values.map(|(name, value)| (name.to_string(), value.to_string())).collect(),
        }
    }
}

/// What all of a policy's `for_each`s have made so far.
#[derive(Default)]
pub struct Expansion {
    instances: usize,
    values: usize,
    bytes: usize,
}

/// For each placeholder, its values. A map of `for_each` stands for every combination of them.
type Choices<'a> = Vec<(&'a str, Vec<Rc<str>>)>;

impl Expansion {
    /// `None` if its `for_each` is wrong.
    pub fn instances(&mut self, entry: Field) -> Option<Vec<Instance>> {
        let Some(for_each) = entry.child(FOR_EACH) else {
            return Some(vec![Instance::plain(entry)]);
        };
        let template: Rc<str> = entry.key.into();
        let body = entry.node.keeping(|entry| &*entry.key != FOR_EACH);
        let maps: Vec<_> = for_each.items().map(read_choices).collect();
        let maps: Vec<_> = maps.into_iter().collect::<Option<_>>()?;
        if maps.is_empty() {
            return for_each.must_be(EXPECTATION);
        }
        self.admit(for_each, &body, &maps)?;
        let instance = |values: Values| Instance {
            name: fill_text(&template, &values).to_string(),
            node: fill(&body, &values),
            template: template.clone(),
            values,
        };
        Some(maps.iter().flat_map(combinations).map(instance).collect())
    }

    /// Counts before anything is made, so that a small file cannot take long to refuse.
    fn admit(&mut self, for_each: Field, body: &Node, maps: &[Choices]) -> Option<()> {
        let product = |map: &Choices| {
            map.iter().fold(1, |count: usize, (_, values)| count.saturating_mul(values.len()))
        };
        let count = maps.iter().map(product).fold(0, usize::saturating_add);
        let all_values = maps.iter().flatten().flat_map(|(_, values)| values);
        let longest = all_values.map(|value| value.len()).max().unwrap_or(0);
        let (mut values, mut bytes) = (maps.iter().map(Vec::len).max().unwrap_or(0), longest);
        visit_texts(body, &mut Vec::new(), &mut |_, _, text| {
            values += 1;
            bytes += text.len() + longest * text.matches('{').count();
        });
        self.instances = self.instances.saturating_add(count);
        self.values = self.values.saturating_add(count.saturating_mul(values));
        self.bytes = self.bytes.saturating_add(count.saturating_mul(bytes));
        if self.instances > MAX_INSTANCES || self.values > MAX_VALUES || self.bytes > MAX_TEXT_BYTES
        {
            return for_each.fail(
                "the policy is too large with this `for_each` expanded: the limit is 100,000 \
                 entries, 10,000,000 values and 256 MiB",
            );
        }
        Some(())
    }
}

const EXPECTATION: &str =
    "values by placeholder, such as { env: [dev, prod] }, or a list of such maps";

fn read_choices(map: Field<'_>) -> Option<Choices<'_>> {
    if !map.is_map() || map.entries().is_empty() {
        return map.must_be(EXPECTATION);
    }
    let choices: Vec<_> = map.entries().into_iter().map(read_choice).collect();
    choices.into_iter().collect()
}

fn read_choice(field: Field<'_>) -> Option<(&str, Vec<Rc<str>>)> {
    if !Template::is_placeholder_name(field.key) {
        return field.must_be("a placeholder's name, of letters, digits and `_`, without braces");
    } else if field.items().count() == 0 {
        return field.must_be("a value or a list of values, and not empty");
    }
    // Patterns have no escape, so a star would widen a grant or an identity. `a, b` is one text.
    let is_literal = |text: &str| {
        !text.is_empty()
            && !text.contains('*')
            && !text.contains(", ")
            && !Template::parse(text).has_placeholders()
    };
    let expectation = "a list of plain texts, such as [dev, prod], with no `*` and no placeholder";
    let value =
        |item: Field| item.parsed(expectation, |text| is_literal(text).then(|| text.into()));
    Some((field.key, field.items().map(value).collect::<Option<_>>()?))
}

fn combinations(choices: &Choices) -> Vec<Values> {
    choices.iter().fold(vec![Values::new()], |starts, (name, values)| {
        let name: Rc<str> = (*name).into();
        let longer = |start: &Values, value: &Rc<str>| {
            start.iter().cloned().chain([(name.clone(), value.clone())]).collect()
        };
        starts.iter().flat_map(|start| values.iter().map(|value| longer(start, value))).collect()
    })
}

fn fill(node: &Node, values: &Values) -> Node {
    let entry = |Entry { key, line, node }: &Entry| Entry {
        key: fill_text(key, values),
        line: *line,
        node: fill(node, values),
    };
    let value = match &node.value {
        Value::Null => Value::Null,
        Value::Text(text) => Value::Text(fill_text(text, values)),
        Value::List(nodes) => Value::List(nodes.iter().map(|node| fill(node, values)).collect()),
        Value::Map(entries) => Value::Map(entries.iter().map(entry).collect()),
    };
    Node { value, ..*node }
}

fn fill_text(text: &Rc<str>, values: &Values) -> Rc<str> {
    if !text.contains('{') {
        return text.clone();
    }
    let value_of = |name: &str| values.iter().find(|(known, _)| **known == *name);
    Template::parse(text).fill_known(|name| Some(&*value_of(name)?.1)).into()
}

/// Shows every key and text with its line, and with the keys of the maps that lead to it.
fn visit_texts<'a>(
    node: &'a Node,
    path: &mut Vec<&'a str>,
    visit: &mut impl FnMut(usize, &[&str], &str),
) {
    match &node.value {
        Value::Null => {}
        Value::Text(text) => visit(node.line, path, text),
        Value::List(nodes) => nodes.iter().for_each(|node| visit_texts(node, path, visit)),
        Value::Map(entries) => {
            for entry in entries.iter() {
                visit(entry.line, path, &entry.key);
                path.push(&entry.key);
                visit_texts(&entry.node, path, visit);
                path.pop();
            }
        }
    }
}

/// Reports the placeholders that nothing will fill. `is_filled_later` takes the keys that lead to one,
/// and its name. `discovered` are the placeholders that a listing fills.
pub fn report_unfilled(
    entry: Field,
    discovered: &[&str],
    is_filled_later: impl Fn(&[&str], &str) -> bool,
) {
    let listed = entry.instance.into_iter().flat_map(Instance::placeholders);
    let known = listed.chain(discovered.iter().copied());
    visit_texts(entry.node, &mut Vec::new(), &mut |line, path, text| {
        if !text.contains('{') {
            return;
        }
        let (template, field) = (Template::parse(text), Field { line, ..entry });
        for name in template.placeholders().into_iter().filter(|name| !is_filled_later(path, name))
        {
            let spelt = quoted(&format!("{{{name}}}"));
            field.report(match discovered.contains(&name) {
                true => format!(
                    "{spelt} is discovered, so it works only in the name, the state's key, `owner` \
                     and `identities`: to use it here, list its values in `for_each`"
                ),
                false => format!("unknown placeholder {spelt}. {}", advice(name, known.clone())),
            });
        }
    });
}
