//! Whatever the state parser accepts, another JSON parser must read alike.

use std::io::{self, Read};

use fastrand::Rng;
use serde_json::Value;

use super::{fuzz, sample};
use crate::guard::{Findings, Rules, Screened, screen};
use crate::state::{Envelope, StateError};

const SAMPLES: [&str; 8] = [
    "types/all-types-tf115",
    "types/deprecated-tofu111",
    "old/old-0.11.14",
    "old/old-0.12.31",
    "secrets/flip-2-sensitive",
    "secrets/password-tf1.8.5",
    "lifecycle/network-07-failed-apply",
    "encrypted/encrypted-pbkdf2",
];

#[rustfmt::skip]
const WORDS: [&str; 31] = [
    "{", "}", "[", "]", ",", ":", "\"", "\\", "null", "true", "false", "-0", "1e999", "4", "3", "é",
    "\\ud800", "\\u0000", "\\u0073ensitive", "sensitive", "outputs", "value", "type", "dynamic",
    "\"sensitive\": true,", "\"outputs\": {},", "\"value\": null,", "\u{FEFF}",
    "Outputs", "\"Value\": null,", "\"\u{17F}ensitive\": true,",
];

/// Hands over a few bytes at a time, as a network does.
struct Trickle<'a>(&'a [u8], &'a mut Rng);

impl Read for Trickle<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.0.by_ref().take(self.1.u64(1..40)).read(buffer)
    }
}

fn read(input: impl Read) -> Result<Screened, StateError> {
    screen(input, u64::MAX, &Rules::default(), &Findings::default())
}

/// Where the type says string, Terraform reads any scalar as its text.
fn is_same(served: &Value, stored: &Value) -> bool {
    match (served, stored) {
        (Value::String(text), Value::Bool(_) | Value::Number(_)) => {
            text.parse::<Value>().is_ok_and(|scalar| scalar == *stored)
        }
        (Value::Array(ours), Value::Array(theirs)) => {
            ours.len() == theirs.len() && ours.iter().zip(theirs).all(|(a, b)| is_same(a, b))
        }
        (Value::Object(ours), Value::Object(theirs)) => {
            ours.keys().eq(theirs.keys())
                && ours.values().zip(theirs.values()).all(|(a, b)| is_same(a, b))
        }
        _ => served == stored,
    }
}

#[test]
fn a_damaged_state_is_refused_or_read_exactly() {
    let samples = SAMPLES.map(|name| sample(&format!("tests/states/{name}.tfstate")));
    fuzz(&samples, &WORDS, |input, random| {
        let whole = read(input).map(|state| state.outputs);
        assert_eq!(read(Trickle(input, random)).map(|state| state.outputs), whole);
        if whole == Err(StateError::Encrypted) {
            Envelope::parse(input).ok();
        }
        let Ok(outputs) = whole else { return };

        let json = input.strip_prefix("\u{FEFF}".as_bytes()).unwrap_or(input);
        serde_json::from_slice::<serde::de::IgnoredAny>(json).unwrap();
        // `Value` refuses some of what JSON allows, such as a number beyond `f64`.
        let state = serde_json::from_slice::<Value>(json).unwrap_or_default();
        let entries = state["outputs"].as_object().filter(|_| state["version"] == 4);
        for (name, entry) in entries.into_iter().flatten() {
            match outputs.shared().get(name) {
                Some(output) => {
                    assert!(entry["sensitive"].is_null() || entry["sensitive"] == false, "{name}");
                    let value: Value = serde_json::from_str(output.value().get()).unwrap();
                    assert!(is_same(&value, &entry["value"]), "{name}: {value}");
                }
                None => assert!(outputs.withheld().contains_key(name), "{name} is missing"),
            }
        }
    });
}
