//! JSON values that are equal only if they mean the same.

use std::collections::BTreeMap;

use super::CAPACITY;
use crate::state::{Json, Kind, Tree};

/// It has no `Debug`, because it may be a secret.
#[derive(PartialEq, Hash)]
pub enum Exact {
    Null,
    Bool(bool),
    /// In one spelling, since Terraform writes `1e3` back as `1000`.
    Number(String),
    Text(String),
    List(Vec<Exact>),
    Map(BTreeMap<String, Exact>),
}

impl Exact {
    pub fn parse(text: &str) -> Option<Self> {
        // The scanner takes a number at the very end for one that was cut short.
        Tree::default().parse(&format!("{text} "), CAPACITY).map(Self::of)
    }

    pub fn of(json: Json) -> Self {
        let text = json.text();
        match json.kind() {
            Kind::Null => Self::Null,
            Kind::Bool => Self::Bool(text == "true"),
            Kind::Number => Self::Number(normalized(text).unwrap_or_else(|| text.to_owned())),
            Kind::String => Self::Text(text.to_owned()),
            Kind::Array => Self::List(json.children().map(Self::of).collect()),
            Kind::Object => Self::Map(Self::members(json)),
        }
    }

    pub fn members(json: Json) -> BTreeMap<String, Self> {
        json.children().map(|member| (member.key().to_owned(), Self::of(member))).collect()
    }
}

/// The significant digits and a power of ten. `None` if that power is out of range.
fn normalized(literal: &str) -> Option<String> {
    let (sign, unsigned) = literal.strip_prefix('-').map_or(("", literal), |rest| ("-", rest));
    let (mantissa, exponent) = unsigned.split_once(['e', 'E']).unwrap_or((unsigned, "0"));
    let (whole, fraction) = mantissa.split_once('.').unwrap_or((mantissa, ""));
    let digits = format!("{whole}{fraction}");
    let zeros = digits.len() - digits.trim_end_matches('0').len();
    let exponent =
        exponent.parse::<i64>().ok()?.checked_add(zeros as i64 - fraction.len() as i64)?;
    Some(match digits.trim_matches('0') {
        "" => "0".to_owned(),
        digits => format!("{sign}{digits}e{exponent}"),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn numbers_are_equal_by_value_and_never_by_rounding() {
        for (one, other, is_equal) in [
            ("1e3", "1000", true),
            ("0.10", "1E-1", true),
            ("-0.0", "0", true),
            ("120e+1", "1200.00", true),
            ("10", "1", false),
            ("-1", "1", false),
            ("0.01", "0.1", false),
            ("9007199254740993", "9007199254740992", false),
            ("0.1000000000000000000001", "0.1", false),
            ("1e99999999999999999999", "2e99999999999999999999", false),
            ("1", "\"1\"", false),
            (r#"{"a": [1.0], "b": null}"#, r#"{"b":null,"a":[1]}"#, true),
            ("[1,2]", "[2,1]", false),
        ] {
            let parse = |text| Exact::parse(text).unwrap();
            assert_eq!(parse(one) == parse(other), is_equal, "{one} and {other}");
        }
    }
}
