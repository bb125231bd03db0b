//! The leak guard's results on labelled states. `docs/leak-guard.md` publishes the blind set's.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use crate::support::{Site, outcrop, project_path, run};

/// Each is a count of withheld outputs, and of all outputs with that label.
#[derive(Debug, Default, PartialEq)]
struct Score {
    leaks: (usize, usize),
    harmless: (usize, usize),
}

fn states_under(folder: &Path) -> Vec<PathBuf> {
    let paths = fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    let files = paths.flat_map(|path| if path.is_dir() { states_under(&path) } else { vec![path] });
    files.filter(|file| file.extension().is_some_and(|extension| extension == "tfstate")).collect()
}

/// Prints each mistake, for `--nocapture`.
fn score(folder: &str) -> Score {
    let mut score = Score::default();
    for file in states_under(&project_path(folder)) {
        let inspected = run(outcrop(&["inspect", "--json"]).arg(&file)).json();
        for (list, is_withheld) in [("values", false), ("withheld", true)] {
            for name in inspected[list].as_object().unwrap().keys() {
                let (counts, should_be_withheld) = match name.split('_').next() {
                    _ if name == "silent_remote_state" => continue,
                    Some("leak" | "silent") => (&mut score.leaks, true),
                    Some("ok") => (&mut score.harmless, false),
                    _ => continue,
                };
                *counts = (counts.0 + usize::from(is_withheld), counts.1 + 1);
                if is_withheld != should_be_withheld {
                    println!("wrong: {name} in {}", file.display());
                }
            }
        }
    }
    score
}

/// For states that are masked with `¦`, so that no scanner takes them for a leak, and labelled in
/// `labels.tsv`. Also counts the warnings.
fn score_masked(folder: &str) -> (Score, usize) {
    let (site, folder) = (Site::new(), project_path(folder));
    let labels = fs::read_to_string(folder.join("labels.tsv")).unwrap();
    let (mut score, mut warnings, mut states) = (Score::default(), 0, BTreeMap::new());
    for line in labels.lines().skip(1) {
        let [state, name, label, kind] = Vec::from_iter(line.split('\t'))[..] else {
            panic!("not four columns: {line}");
        };
        let inspected = states.entry(state).or_insert_with(|| {
            let masked = fs::read_to_string(folder.join(format!("{state}.masked"))).unwrap();
            site.write(state, masked.replace('¦', ""));
            run(&mut site.outcrop(&["inspect", "--json", state])).json()
        });
        let is_withheld = inspected["withheld"][name] == "suspected_secret";
        assert!(is_withheld || inspected["values"].get(name).is_some(), "{line}");
        let is_found =
            inspected["findings"].as_array().unwrap().iter().any(|found| found["output"] == name);
        warnings += usize::from(is_found && !is_withheld);
        let is_a_leak = label == "leak";
        let counts = if is_a_leak { &mut score.leaks } else { &mut score.harmless };
        *counts = (counts.0 + usize::from(is_withheld), counts.1 + 1);
        if is_withheld != is_a_leak {
            println!("wrong: {name} ({kind}) in {state}");
        }
    }
    (score, warnings)
}

#[test]
fn the_blind_set_scores_as_published() {
    let (score, warnings) = score_masked("tests/unseen/blind");
    assert_eq!(score, Score { leaks: (120, 120), harmless: (1, 632) });
    assert_eq!(warnings, 0);
}

#[test]
fn the_everyday_set_that_the_rules_were_tuned_on_keeps_its_score() {
    let score = Score { leaks: (102, 102), harmless: (1, 298) };
    assert_eq!(score_masked("tests/unseen/everyday"), (score, 0));
}

#[test]
fn the_labelled_samples_come_out_right() {
    let Score { leaks: (caught, leaks), harmless: (withheld, harmless) } =
        score("tests/states/secrets");
    assert!(leaks > 100 && harmless > 100);
    assert_eq!((caught, withheld), (leaks, 0));
}

#[test]
fn the_first_set_that_the_rules_were_tuned_on_keeps_its_score() {
    assert_eq!(score("tests/unseen/first"), Score { leaks: (122, 122), harmless: (2, 138) });
}

#[test]
fn the_second_set_that_the_rules_were_tuned_on_keeps_its_score() {
    assert_eq!(score("tests/unseen/second"), Score { leaks: (68, 68), harmless: (6, 84) });
}

#[test]
fn the_third_set_that_the_rules_were_tuned_on_keeps_its_score() {
    assert_eq!(score("tests/unseen/third"), Score { leaks: (90, 90), harmless: (0, 120) });
}
