//! Imports point down the tables of modules and parts in `docs/architecture.md`.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use crate::support::project_path;

/// A folder's root, which may use all of it, and tests.
const OUTSIDE_THE_TABLES: [&str; 7] =
    ["lib", "screening", "main", "mod", "fuzzing", "sample", "simulation"];
const MOST_FILES_IN_A_FOLDER: usize = 15;

/// From the table that has the folder as its first heading.
fn rows_by_module(folder: &str) -> BTreeMap<String, usize> {
    let page = fs::read_to_string(project_path("docs/architecture.md")).unwrap();
    let heading = format!("| `{folder}/` |");
    let rows = page.lines().skip_while(|line| !line.starts_with(&heading)).skip(2);
    let cells = rows.map_while(|row| row.strip_prefix('|')?.split('|').next());
    let modules = cells.enumerate().flat_map(|(row, cell)| {
        cell.split('`').skip(1).step_by(2).map(move |path| (first_word(path).to_owned(), row))
    });
    modules.collect()
}

fn first_word(text: &str) -> &str {
    text.split(|character: char| !character.is_alphanumeric() && character != '_').next().unwrap()
}

fn rust_files(path: PathBuf) -> Vec<PathBuf> {
    match fs::read_dir(&path) {
        Ok(entries) => entries.flat_map(|entry| rust_files(entry.unwrap().path())).collect(),
        Err(_) => Vec::from_iter(path.extension().is_some_and(|end| end == "rs").then_some(path)),
    }
}

/// The modules of a folder that a line names, by `root` (the folder's own path) or by `super`s.
/// `root::{…}` names none, so it gives an empty word, which fails rather than hide one.
fn named<'a>(line: &'a str, root: &str, file: &Path) -> Vec<&'a str> {
    let depth = file.components().count() - usize::from(file.ends_with("mod.rs"));
    let relative = format!(" {}", "super::".repeat(depth));
    let after = line.split(root).skip(1).chain(line.split(&relative).skip(1));
    after.map(first_word).filter(|word| *word != "super").collect()
}

fn assert_imports_point_down(folder: &str) {
    let (rows, path) = (rows_by_module(folder), project_path(folder));
    let root = format!("{}::", folder.replacen("src", "crate", 1).replace('/', "::"));
    let mut faults = Vec::new();
    for file in rust_files(path.clone()) {
        let name = file.strip_prefix(&path).unwrap();
        let module = first_word(name.to_str().unwrap());
        if OUTSIDE_THE_TABLES.contains(&module) || module.ends_with("tests") {
            continue;
        }
        let own_row = rows.get(module).unwrap_or_else(|| panic!("the table lacks `{module}`"));
        let is_wrong =
            |used: &str| used != module && rows.get(used).is_none_or(|row| row <= own_row);
        let text = fs::read_to_string(&file).unwrap();
        for (index, line) in text.lines().enumerate().take_while(|(_, line)| *line != "mod tests {")
        {
            if !name.ends_with("tests.rs") && named(line, &root, name).into_iter().any(is_wrong) {
                faults.push(format!("{folder}/{}:{}: {}", name.display(), index + 1, line.trim()));
            }
        }
    }
    assert!(faults.is_empty(), "these do not point down:\n{}", faults.join("\n"));
}

#[test]
fn imports_point_down_the_table() {
    assert_imports_point_down("src");
}

#[test]
fn the_parts_of_the_broker_import_each_other_one_way() {
    assert_imports_point_down("src/broker");
}

#[test]
fn the_parts_of_the_policy_import_each_other_one_way() {
    assert_imports_point_down("src/policy");
}

#[test]
fn no_folder_of_the_broker_or_the_policy_is_crowded() {
    let mut counts = BTreeMap::<_, usize>::new();
    for file in ["src/broker", "src/policy"].map(project_path).into_iter().flat_map(rust_files) {
        *counts.entry(file.parent().unwrap().to_owned()).or_default() += 1;
    }
    assert!(counts.values().all(|count| *count <= MOST_FILES_IN_A_FOLDER), "{counts:#?}");
}
