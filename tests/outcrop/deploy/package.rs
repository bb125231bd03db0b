//! What a build from Docker's context gets to see.

use std::fs;
use std::path::{Path, PathBuf};

use crate::support::project_path;

/// Every file that the compiler reads: the sources, what they embed, and the migrations.
fn build_inputs() -> Vec<PathBuf> {
    let mut inputs = ["Cargo.toml", "Cargo.lock", "screening/Cargo.toml", ".cargo/config.toml"]
        .map(project_path)
        .to_vec();
    let mut folders = ["src", "migrations"].map(project_path).to_vec();
    while let Some(folder) = folders.pop() {
        for path in fs::read_dir(&folder).unwrap().map(|entry| entry.unwrap().path()) {
            if path.is_dir() {
                folders.push(path);
            } else if path.extension().is_some_and(|it| it == "rs" || it == "sql") {
                if !is_test_module(&path) {
                    inputs.extend(embedded(&path).iter().map(|name| folder.join(name)));
                }
                inputs.push(path);
            }
        }
    }
    let root = project_path("").canonicalize().unwrap();
    let relative =
        |path: &PathBuf| path.canonicalize().unwrap().strip_prefix(&root).unwrap().into();
    inputs.iter().map(relative).collect()
}

fn is_test_module(source: &Path) -> bool {
    let declaration = format!("#[cfg(test)]\nmod {};", source.file_stem().unwrap().display());
    let parents = ["mod.rs", "lib.rs"].map(|name| fs::read_to_string(source.with_file_name(name)));
    parents.iter().flatten().any(|parent| parent.contains(&declaration))
}

fn embedded(source: &Path) -> Vec<String> {
    let text = fs::read_to_string(source).unwrap();
    let built = text.split("#[cfg(test)]\nmod tests {").next().unwrap();
    let calls = ["include_str!(", "include_bytes!("].iter().flat_map(|it| built.split(it).skip(1));
    calls.map(|call| call.split('"').nth(1).unwrap().to_owned()).collect()
}

#[test]
fn dockers_context_has_what_the_build_reads() {
    let ignored = fs::read_to_string(project_path(".dockerignore")).unwrap();
    let kept: Vec<_> = ignored.lines().filter_map(|line| line.strip_prefix('!')).collect();
    let inputs = build_inputs();
    assert!(inputs.contains(&"src/cli/demo/guide.txt".into()), "{inputs:?}");
    for input in inputs {
        assert!(kept.iter().any(|kept| input.starts_with(kept)), "{input:?} is left out");
    }
    let dockerfile = fs::read_to_string(project_path("deploy/Dockerfile")).unwrap();
    assert!(dockerfile.contains(concat!("/rust:", env!("CARGO_PKG_RUST_VERSION"), "-")));
}
