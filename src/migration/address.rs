//! Makes the end of an address of a block's own expressions, such as `s3?bucket=${urlencode(var.b)}&…`.
//! None is evaluated, and only those that locate the state get in.

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};

use super::backends::{self, Role};
use super::expression::{Expr, Form, Step, text};
use super::file::argument;
use super::place::Backend;

/// The slashes of a key are left readable.
const IN_QUERY: &AsciiSet =
    &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'/').remove(b':').remove(b'*');
/// In Terraform's notation for a regular expression.
const USER_AND_PASSWORD: &str = "///[^/]*@/";
/// It may be a credential. Something stays in its place, so that no other state is read instead.
const QUERY: &str = "/[?].*/";

/// The parts of a template. An error is the cause, and quotes nothing.
pub fn of(block: &Expr) -> Result<Vec<Expr>, String> {
    let kind = argument(block, "backend").and_then(Expr::text).ok_or("`backend` is computed")?;
    if kind == "pg" {
        return Err("only a secret says which PostgreSQL server it reads".into());
    }
    let config = argument(block, "config").unwrap_or(&Expr::Null);
    let workspace = argument(block, "workspace");
    let workspace = workspace.filter(|it| **it != Expr::Null && it.text() != Some("default"));
    let mut values = Vec::new();
    for (name, role) in backends::locating(kind, workspace.is_some())? {
        let default = match role {
            Role::Required => None,
            Role::Optional(default) => Some(default),
            Role::Server => continue,
        };
        let value = name
            .split('.')
            .try_fold(config.clone(), |it, key| member(&it, key, default.is_none()))?;
        values.extend(
            match (kind, value, default) {
                (_, Expr::Null, None) => return Err(format!("its `config` has no `{name}`")),
                ("local", path, Some(default)) => Some(call("abspath", [or_else(path, default)])),
                (_, Expr::Null, Some(_)) => None,
                ("http", address, _) => Some(without_credentials(address)?),
                (_, value, default) => Some(default.into_iter().fold(value, or_else)),
            }
            .map(|value| (name, value)),
        );
    }
    values.extend(workspace.map(|name| ("workspace", or_else(name.clone(), "default"))));
    let mut parts = vec![text(kind)];
    for (index, (name, value)) in values.into_iter().enumerate() {
        if value.has(&has_other_settings) {
            return Err(format!(
                "`{name}` cannot be told apart from the rest of its `config`, which may have credentials"
            ));
        }
        parts.push(Expr::Text(format!("{}{name}=", if index == 0 { '?' } else { '&' })));
        parts.push(
            value
                .text()
                .map_or_else(|| call("urlencode", [value.clone()]), |it| Expr::Text(encoded(it))),
        );
    }
    Ok(parts)
}

pub fn encoded(text: &str) -> String {
    utf8_percent_encode(text, IN_QUERY).to_string()
}

fn call<const N: usize>(function: &str, arguments: [Expr; N]) -> Expr {
    Expr::Call(function.to_owned(), arguments.into())
}

/// An expression for one member of an object, or null if it surely has none.
fn member(object: &Expr, key: &str, is_required: bool) -> Result<Expr, String> {
    member_or(object, key, Expr::Null).map(|found| match found {
        Expr::Call(function, arguments)
            if is_required
                && function == "lookup"
                && arguments.get(1..) == Some(&[text(key), Expr::Null]) =>
        {
            let object = match &arguments[0] {
                Expr::Call(function, maps)
                    if function == "merge"
                        && maps.len() == 2
                        && maps[1] == Expr::Object(Vec::new()) =>
                {
                    &maps[0]
                }
                object => object,
            };
            Expr::Access(object.clone().into(), vec![Step::Attribute(key.to_owned())])
        }
        found => found,
    })
}

fn member_or(object: &Expr, key: &str, otherwise: Expr) -> Result<Expr, String> {
    Ok(match object {
        Expr::Null => otherwise,
        Expr::Object(members) if members.iter().any(|(name, _)| name.text().is_none()) => {
            return Err("a key of its `config` is computed".into());
        }
        Expr::Object(_) | Expr::Other(Form::Tuple, _) => {
            argument(object, key).cloned().unwrap_or(otherwise)
        }
        Expr::Call(function, maps) if function == "merge" || function == "tomap" => {
            maps.iter().try_fold(otherwise, |earlier, map| member_or(map, key, earlier))?
        }
        Expr::Choice(parts) => {
            let [condition, if_true, if_false] = &**parts;
            match (
                member_or(if_true, key, otherwise.clone())?,
                member_or(if_false, key, otherwise)?,
            ) {
                (one, other) if one == other => one,
                (one, other) => Expr::Choice([condition.clone(), one, other].into()),
            }
        }
        // With `merge`, it may be null.
        _ => call(
            "lookup",
            [call("merge", [object.clone(), Expr::Object(Vec::new())]), text(key), otherwise],
        ),
    })
}

fn or_else(value: Expr, default: &str) -> Expr {
    let workspace = Expr::Access(
        Expr::Name("terraform".into()).into(),
        vec![Step::Attribute("workspace".into())],
    );
    match value {
        Expr::Null => text(default),
        Expr::Text(_) | Expr::Literal(_) | Expr::Template(_) => value,
        _ if value == workspace => value,
        // For these two, empty text is not the same as null. `try` would hide mistakes too.
        _ if matches!(default, "" | "env:") => {
            let is_null = Expr::Other(Form::Operators(vec!["=="]), vec![value.clone(), Expr::Null]);
            Expr::Choice([is_null, text(default), value].into())
        }
        _ => call("coalesce", [value, text(default)]),
    }
}

fn without_credentials(address: Expr) -> Result<Expr, String> {
    let may_hold_one = |it: &Expr| it.text().is_some_and(|text| text.contains(['@', '?']));
    match &address {
        Expr::Text(url) => Ok(Expr::Text(
            super::place::without_credentials(url).ok_or("`address` is no URL without a query")?,
        )),
        _ if address.has(&may_hold_one) => {
            Err("`address` has a password or a query, which may be a credential".into())
        }
        _ => {
            let address = call("replace", [address, text(USER_AND_PASSWORD), text("//")]);
            Ok(call("replace", [address, text(QUERY), text("?left-out")]))
        }
    }
}

/// Whether it is an object with a setting that does not locate a state, or a document that may have one.
fn has_other_settings(expression: &Expr) -> bool {
    const TELLTALES: [&str; 8] =
        ["secret", "password", "token", "role", "credential", "profile", "_key", "conn_str"];
    let is_private =
        |name: &str| !Backend::needs(name) && TELLTALES.iter().any(|word| name.contains(word));
    match expression {
        Expr::Object(_) => expression.members().iter().any(|(name, _)| is_private(name)),
        Expr::Call(function, _) if function == "zipmap" || function == "map" => {
            expression.has(&|it: &Expr| it.text().is_some_and(is_private))
        }
        Expr::Call(function, arguments) if function.ends_with("decode") => {
            arguments.iter().any(|it| {
                matches!(it, Expr::Text(_) | Expr::Template(_) | Expr::Other(Form::Template(_), _))
            })
        }
        _ => false,
    }
}
