//! Evaluates what can be known without running Terraform: literals, locals, a few functions, and the
//! variables that it is told.

use std::collections::BTreeMap;
use std::path::Path;

use super::Module;
use super::expression::{Expr, Form, Loop, Step};
use super::functions;

/// These end cycles, and locals that double one another.
const MAX_STEPS: usize = 20_000;
const MAX_DEPTH: usize = 48;

/// It has no `Debug`, because it may hold credentials.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub enum Value {
    Null,
    Text(String),
    List(Vec<Value>),
    Map(BTreeMap<String, Value>),
    /// For a template, its text with `*` for each unknown part. Otherwise empty.
    Unknown(String),
}

pub const UNKNOWN: Value = Value::Unknown(String::new());

impl Value {
    pub fn get(&self, key: &str) -> Self {
        match self {
            Self::Map(members) => members.get(key).cloned().unwrap_or(Self::Null),
            Self::Null => Self::Null,
            _ => UNKNOWN,
        }
    }

    /// The text, with `*` for what is not known of it.
    pub fn pattern(&self) -> &str {
        match self {
            Self::Text(text) => text,
            Self::Unknown(pattern) if !pattern.is_empty() => pattern,
            _ => "*",
        }
    }

    pub fn text(&self) -> Option<&str> {
        match self {
            Self::Text(text) => Some(text),
            _ => None,
        }
    }

    /// Keys and values, as `for_each` takes them.
    pub fn entries(self) -> Option<Vec<(Self, Self)>> {
        match self {
            Self::Map(members) => {
                Some(members.into_iter().map(|(key, it)| (Self::Text(key), it)).collect())
            }
            Self::List(items) => {
                Some((0..).map(|index: usize| Self::Text(index.to_string())).zip(items).collect())
            }
            _ => None,
        }
    }

    pub fn then(self, end: Self) -> Self {
        match (self, end) {
            (Self::Text(start), Self::Text(end)) => Self::Text(start + &end),
            (start, end) => Self::Unknown([start.pattern(), end.pattern()].concat()),
        }
    }
}

/// Values by name, such as those of `var`, `each` and a loop's own names.
pub type Names = BTreeMap<String, Value>;
/// For functions that Terraform does not have.
pub type Functions<'a> = &'a dyn Fn(&str, &[Value]) -> Option<Value>;

#[derive(Clone, Copy)]
pub struct Scope<'a> {
    pub module: &'a Module,
    pub folder: &'a Path,
    pub root: &'a Path,
    pub names: &'a Names,
    pub functions: Functions<'a>,
}

impl<'a> Scope<'a> {
    /// It knows no variable, and so gives only what is the same in every run.
    pub fn of(module: &'a Module, folder: &'a Path, root: &'a Path) -> Self {
        static NONE: Names = Names::new();
        Self { module, folder, root, names: &NONE, functions: &|_, _| None }
    }

    pub fn evaluate(&self, expression: Option<&Expr>) -> Value {
        let mut evaluation = Evaluation { scope: self, steps: 0, bound: Vec::new() };
        expression.map_or(Value::Null, |expression| evaluation.value(expression, 0))
    }
}

/// For a file of arguments, which can refer to nothing.
pub fn constant(expression: &Expr) -> Value {
    Scope::of(&Module::default(), Path::new(""), Path::new("")).evaluate(Some(expression))
}

struct Evaluation<'a> {
    scope: &'a Scope<'a>,
    steps: usize,
    /// The names of the loops that it is in, innermost last.
    bound: Vec<(String, Value)>,
}

impl Evaluation<'_> {
    fn value(&mut self, expression: &Expr, depth: usize) -> Value {
        self.steps += 1;
        if self.steps > MAX_STEPS || depth > MAX_DEPTH {
            return UNKNOWN;
        }
        let scope = self.scope;
        let mut inner = |expression| self.value(expression, depth + 1);
        match expression {
            Expr::Null => Value::Null,
            Expr::Text(text) | Expr::Literal(text) => Value::Text(text.clone()),
            Expr::Template(parts) => {
                parts.iter().map(inner).fold(Value::Text(String::new()), Value::then)
            }
            Expr::Object(members) => {
                let members = members
                    .iter()
                    .map(|(key, value)| Some((inner(key).text()?.to_owned(), inner(value))));
                members.collect::<Option<_>>().map_or(UNKNOWN, Value::Map)
            }
            Expr::Other(Form::Tuple, items) => Value::List(items.iter().map(inner).collect()),
            Expr::Other(form, operands) => {
                functions::operate(form, &Vec::from_iter(operands.iter().map(inner)))
                    .unwrap_or(UNKNOWN)
            }
            Expr::Call(function, arguments) => {
                let arguments = Vec::from_iter(arguments.iter().map(inner));
                let result = (scope.functions)(function, &arguments);
                result.or_else(|| functions::call(function, &arguments)).unwrap_or(UNKNOWN)
            }
            Expr::Choice(parts) => match inner(&parts[0]).text() {
                Some("true") => inner(&parts[1]),
                Some("false") => inner(&parts[2]),
                _ => UNKNOWN,
            },
            Expr::For(each) => self.repeat(each, depth + 1).unwrap_or(UNKNOWN),
            Expr::Name(_) => self.access(expression, &[], depth + 1).unwrap_or(UNKNOWN),
            Expr::Access(base, steps) => self.access(base, steps, depth + 1).unwrap_or(UNKNOWN),
        }
    }

    fn access(&mut self, base: &Expr, steps: &[Step], depth: usize) -> Option<Value> {
        let keys = steps.iter().map(|step| match step {
            Step::Attribute(name) => Some(name.clone()),
            Step::Index(index) => self.value(index, depth).text().map(str::to_owned),
            Step::Splat(_) => None,
        });
        let keys: Vec<_> = keys.collect::<Option<_>>()?;
        let Scope { module, folder, root, names, .. } = *self.scope;
        let Expr::Name(kind) = base else { return pick(&self.value(base, depth), &keys) };
        let bound = self.bound.iter().rfind(|(name, _)| name == kind).map(|(_, value)| value);
        if let Some(value) = bound.or(names.get(kind)) {
            self.steps += 1;
            return pick(value, &keys);
        }
        let (name, rest) = keys.split_first()?;
        let value = match (kind.as_str(), name.as_str()) {
            ("path", "module") => Value::Text(folder.to_str()?.to_owned()),
            ("path", "root") => Value::Text(root.to_str()?.to_owned()),
            ("local", name) => {
                // An override file, or a `.tofu` beside a `.tf`, can define it again.
                let mut definitions = module.locals(name);
                let first = definitions.next()?;
                let outer = std::mem::take(&mut self.bound);
                let value =
                    definitions.all(|other| other == first).then(|| self.value(first, depth));
                self.bound = outer;
                value?
            }
            _ => return None,
        };
        pick(&value, rest)
    }

    fn repeat(&mut self, each: &Loop, depth: usize) -> Option<Value> {
        let (mut items, mut members) = (Vec::new(), BTreeMap::new());
        for (key, element) in
            self.value(&each.collection, depth).entries().filter(|_| !each.groups)?
        {
            let outer = self.bound.len();
            self.bound.extend(each.key.clone().map(|name| (name, key)));
            self.bound.push((each.element.clone(), element));
            let [condition, key] = [&each.condition, &each.result_key]
                .map(|part| part.as_ref().map(|part| self.value(part, depth)));
            let result = self.value(&each.result, depth);
            self.bound.truncate(outer);
            match (condition.as_ref().map_or(Some("true"), Value::text)?, key) {
                ("true", Some(key)) => _ = members.insert(key.text()?.to_owned(), result),
                ("true", None) => items.push(result),
                _ => {}
            }
        }
        Some(if each.result_key.is_some() { Value::Map(members) } else { Value::List(items) })
    }
}

fn pick(value: &Value, keys: &[String]) -> Option<Value> {
    let picked = keys.iter().try_fold(value, |value, key| match value {
        Value::Map(members) => members.get(key),
        Value::List(items) => items.get(key.parse::<usize>().ok()?),
        _ => None,
    });
    picked.filter(|value| functions::is_small(value)).cloned()
}
