//! Writes an expression on one line, as `terraform fmt` would.

use crate::migration::expression::{Expr, Form, Loop, Step, is_identifier};

/// `None` for the few templates that have no form on one line.
pub fn print(expression: &Expr) -> Option<String> {
    Some(match expression {
        Expr::Null => "null".into(),
        Expr::Literal(text) | Expr::Name(text) => text.clone(),
        Expr::Text(_) => format!("\"{}\"", template(std::slice::from_ref(expression))?),
        Expr::Template(parts) => format!("\"{}\"", template(parts)?),
        Expr::Object(members) if members.is_empty() => "{}".into(),
        Expr::Object(members) => {
            let member = |(key, value): &(Expr, Expr)| {
                let key = match key {
                    Expr::Text(name) if is_identifier(name) && name != "for" => name.clone(),
                    Expr::Text(_) | Expr::Template(_) => print(key)?,
                    _ => format!("({})", print(key)?),
                };
                Some(format!("{key} = {}", print(value)?))
            };
            format!("{{ {} }}", members.iter().map(member).collect::<Option<Vec<_>>>()?.join(", "))
        }
        Expr::Access(base, steps) => {
            let base = match &**base {
                // The steps would otherwise continue a splat.
                Expr::Access(_, steps) if steps.iter().any(|it| matches!(it, Step::Splat(_))) => {
                    format!("({})", print(base)?)
                }
                _ => operand(base)?,
            };
            [Some(base)].into_iter().chain(steps.iter().map(step)).collect::<Option<_>>()?
        }
        Expr::Call(function, arguments) => format!("{function}({})", list(arguments)?),
        Expr::Choice(parts) => {
            let [condition, if_true, if_false] = &**parts;
            let whole =
                |it: &Expr| if matches!(it, Expr::Choice(_)) { operand(it) } else { print(it) };
            format!("{} ? {} : {}", whole(condition)?, whole(if_true)?, print(if_false)?)
        }
        Expr::For(each) => repetition(each)?,
        Expr::Other(Form::Tuple, items) => format!("[{}]", list(items)?),
        Expr::Other(Form::Spread(function), arguments) => {
            format!("{function}({}...)", list(arguments)?)
        }
        Expr::Other(Form::Prefix(sign), operands) => {
            format!("{sign}{}", operand(operands.first()?)?)
        }
        Expr::Other(Form::Operators(signs), operands) => {
            let part = |it: &Expr| {
                if matches!(it, Expr::Other(Form::Prefix(_), _)) { print(it) } else { operand(it) }
            };
            let rest = signs.iter().zip(operands.iter().skip(1));
            let rest = rest.map(|(sign, next)| Some(format!(" {sign} {}", part(next)?)));
            [part(operands.first()?)].into_iter().chain(rest).collect::<Option<_>>()?
        }
        Expr::Other(Form::Template(written), _) => written.clone()?,
    })
}

/// Without quotes around it.
pub fn template(parts: &[Expr]) -> Option<String> {
    let mut text = String::new();
    for part in parts {
        let Expr::Text(literal) = part else {
            // Two dollars before a brace would be an escape.
            let guard = if text.ends_with('$') { text.pop().map(|_| "${\"$\"}") } else { None };
            text += &format!("{}${{{}}}", guard.unwrap_or_default(), print(part)?);
            continue;
        };
        for character in literal.replace("${", "$${").replace("%{", "%%{").chars() {
            match character {
                '"' | '\\' => text.extend(['\\', character]),
                _ if character.is_control() => text += &format!("\\u{:04x}", u32::from(character)),
                _ => text.push(character),
            }
        }
    }
    Some(text)
}

fn operand(expression: &Expr) -> Option<String> {
    match expression {
        Expr::Choice(_) | Expr::Other(Form::Operators(_) | Form::Prefix(_), _) => {
            Some(format!("({})", print(expression)?))
        }
        _ => print(expression),
    }
}

fn step(step: &Step) -> Option<String> {
    Some(match step {
        Step::Attribute(name) => format!(".{name}"),
        Step::Index(index) => format!("[{}]", print(index)?),
        Step::Splat(written) => (*written).to_owned(),
    })
}

fn list(items: &[Expr]) -> Option<String> {
    Some(items.iter().map(print).collect::<Option<Vec<_>>>()?.join(", "))
}

fn repetition(each: &Loop) -> Option<String> {
    let Loop { key, element, collection, result_key, result, groups, condition } = each;
    let key = key.as_ref().map(|key| format!("{key}, ")).unwrap_or_default();
    let heading = format!("for {key}{element} in {} :", operand(collection)?);
    let mut result = print(result)? + if *groups { "..." } else { "" };
    if let Some(condition) = condition {
        result += &format!(" if {}", print(condition)?);
    }
    Some(match result_key {
        Some(key) => format!("{{ {heading} {} => {result} }}", print(key)?),
        None => format!("[{heading} {result}]"),
    })
}
