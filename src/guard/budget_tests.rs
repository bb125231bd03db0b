//! The guard's work is in proportion to its input, and running out of it is noted and stays local.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde_json::{Value, json};

use super::budget::{BASE_WORK, Budget, WORK_PER_BYTE};
use super::decode::readings;
use super::hunt::Hunt;
use super::inflate::Inflater;
use super::tests::{TOKEN, generated, gzip, report, resource, state};

fn packed(text: &str) -> String {
    STANDARD.encode(gzip(text.as_bytes()))
}

/// Gzip over two layers of base64, each with the escapes that have it read in several ways.
fn costly() -> String {
    let escapes = " \\\\n %2541 &amp;amp; '' a+b\n";
    let layer = |inner: String, _| STANDARD.encode(inner.repeat(2)) + escapes;
    packed(&(0..2).fold(format!("some words{escapes}"), layer).repeat(3000))
}

fn work(state: &str) -> (u64, u64) {
    let mut hunt = Hunt::default();
    assert!(crate::state::read(state.as_bytes(), u64::MAX, &mut hunt).is_ok());
    hunt.work()
}

fn allowance(input: &str) -> u64 {
    BASE_WORK + input.len() as u64 * WORK_PER_BYTE
}

#[test]
fn the_readings_of_a_text_add_up_to_no_more_than_its_allowance() {
    let (text, mut budget, mut looked_at) = (costly(), Budget::default(), 0);
    budget.earn(text.len(), WORK_PER_BYTE);
    let mut look = |reading: &[u8], _: &mut Budget| looked_at += reading.len() as u64;
    readings(text.as_bytes(), &mut Inflater::default(), &mut budget, &mut look);
    assert!(budget.shortfalls() > 0 && looked_at <= allowance(&text), "{looked_at}");
}

#[test]
fn a_costly_output_is_named_and_hides_no_secret_outside_itself() {
    let text = |value: String| json!({"value": value, "type": "string"});
    let outputs = json!({
        "a_costly": text(costly()),
        "b_beside": text(format!("{} {}", costly(), STANDARD.encode(TOKEN))),
        "c_element": {"value": [costly(), packed(TOKEN)], "type": ["list", "string"]},
        "d_later": text(packed(&STANDARD.encode(TOKEN))),
    });
    let state = json!({"version": 4, "outputs": outputs, "resources": [generated(TOKEN)]});
    let found = report(&state.to_string());
    let withheld = found.findings.iter().filter(|finding| finding.withheld);
    let withheld: Vec<_> = withheld.map(|finding| &finding.output).collect();
    assert_eq!(withheld, ["b_beside", "c_element", "d_later"]);
    assert!(found.notes[0].ends_with(": `a_costly`, `b_beside`, `c_element`"), "{:?}", found.notes);
}

#[test]
fn a_stream_that_yields_nothing_is_not_read_to_its_end() {
    let (header, four_empty_blocks) = ([0x1F, 0x8B, 8, 0, 0, 0, 0, 0, 0, 0], [2, 8, 32, 128, 0]);
    let stream = [&header[..], &four_empty_blocks.repeat(50_000)].concat();
    let state = state(&[generated(TOKEN)], &packed(&STANDARD.encode(stream)));
    assert!(report(&state).notes[0].ends_with("`out`"));
}

#[test]
fn near_matches_are_paid_for() {
    let passwords: Vec<_> = (4..40).map(|length| format!("{:~<length$}!x9", "")).collect();
    let holder = resource("app", json!({"passwords": passwords}), &[]);
    let state = state(&[holder], &packed(&"~".repeat(2 << 20)));
    assert!(work(&state).0 <= allowance(&state));
    assert!(report(&state).notes[0].ends_with("`out`"));
}

#[test]
fn a_costly_resource_is_noted_and_hides_no_secret_of_another() {
    let line = format!("password={}\n", STANDARD.encode("password=abc9Xdef7Q1\n".repeat(50)));
    let holder = |text: &str| resource("app", json!({"secret": packed(text)}), &[]);
    let later = holder(&format!("name=orders\npassword={TOKEN}\n"));
    let state = state(&[holder(&packed(&line.repeat(2500))), later], TOKEN);
    assert!(work(&state).1 <= allowance(&state));
    let found = report(&state);
    assert!(found.findings[0].withheld);
    assert!(found.notes[0].contains("encoded text in a resource"), "{:?}", found.notes);
}

#[test]
fn ordinary_compressed_text_is_covered_by_its_own_share() {
    let (script, manual) = (include_str!("decode.rs"), include_str!("../../docs/leak-guard.md"));
    let file = STANDARD.encode(script);
    let user_data = packed(&format!("{manual}\nfiles:\n- content: {file}\npassword: {TOKEN}\n"));
    let holder: Value = resource("app", json!({"user_data": user_data}), &["user_data"]);
    let state = state(&[holder], &user_data);
    let (on_outputs, on_the_rest) = work(&state);
    let share = user_data.len() as u64 * WORK_PER_BYTE;
    assert!(on_outputs < share && on_the_rest < share, "{on_outputs}, {on_the_rest} of {share}");
    let found = report(&state);
    assert!(found.findings[0].withheld && found.notes.is_empty());
}
