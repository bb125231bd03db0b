//! Whether code that was written for one type could fail on another.

use serde_json::Value;

use crate::guard::Shareable;

/// The first way in which it could, if any. A plan does not tell a list from a tuple, or a map from an object,
/// where it is `vague`: in a value with unknown parts.
pub fn breakage(before: &Shareable, after: &Shareable, is_vague: bool) -> Option<String> {
    let [before, after] =
        [before, after].map(|it| serde_json::from_str(it.ty().get()).unwrap_or(Value::Null));
    compare(&before, &after, is_vague)
        .map(|(path, what)| if path.is_empty() { what } else { format!("{what} at {path}") })
}

fn kind(ty: &Value) -> &str {
    ty.as_str().or(ty[0].as_str()).unwrap_or("dynamic")
}

/// With the path to it.
fn compare(before: &Value, after: &Value, is_vague: bool) -> Option<(String, String)> {
    let below = |step: String, before: &Value, after: &Value| {
        compare(before, after, is_vague).map(|(path, what)| (step + &path, what))
    };
    let (old, new) = (&before[1], &after[1]);
    match (kind(before), kind(after)) {
        ("dynamic", _) | (_, "dynamic") => None,
        ("object", "object") => {
            old.as_object()?.iter().find_map(|(name, ty)| match new.get(name) {
                Some(now) => below(format!(".{name}"), ty, now),
                None => Some((String::new(), format!("loses the attribute `{name}`"))),
            })
        }
        ("tuple", "tuple") => old
            .as_array()?
            .iter()
            .zip(new.as_array()?)
            .zip(0..)
            .find_map(|((old, new), index)| below(format!("[{index}]"), old, new)),
        ("list", "list") | ("set", "set") | ("map", "map") => below("[*]".into(), old, new),
        ("list" | "set", "tuple") if is_vague => {
            new.as_array()?.iter().find_map(|new| below("[*]".into(), old, new))
        }
        ("map", "object") if is_vague => {
            new.as_object()?.values().find_map(|new| below("[*]".into(), old, new))
        }
        (old, new) => (old != new).then(|| (String::new(), format!("changes from {old} to {new}"))),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_lost_attribute_or_another_element_type_breaks_and_growth_does_not() {
        let subnets = r#"["list",["object",{"id":"string","zone":"string"}]]"#;
        for (before, after, is_vague, expected) in [
            (
                subnets,
                r#"["list",["object",{"id":"string"}]]"#,
                false,
                "loses the attribute `zone` at [*]",
            ),
            (
                subnets,
                r#"["list",["object",{"id":"number","zone":"string"}]]"#,
                false,
                "changes from string to number at [*].id",
            ),
            (
                subnets,
                r#"["list",["object",{"id":"string","more":"bool","zone":"dynamic"}]]"#,
                false,
                "",
            ),
            (r#"["tuple",["string"]]"#, r#"["tuple",["string","string"]]"#, false, ""),
            (
                r#"["list","string"]"#,
                r#"["tuple",["string"]]"#,
                false,
                "changes from list to tuple",
            ),
            (r#"["list","string"]"#, r#"["tuple",["string"]]"#, true, ""),
        ] {
            let [before, after] = [before, after].map(|ty| Shareable::restore("null", ty).unwrap());
            assert_eq!(breakage(&before, &after, is_vague).unwrap_or_default(), expected);
        }
    }
}
