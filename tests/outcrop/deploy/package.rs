//! What a build from the crate's package, or from Docker's context, gets to see.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use crate::support::{project_path, run};

/// Every file that the compiler reads: the sources, what they embed, and the migrations.
fn build_inputs() -> Vec<PathBuf> {
    let mut inputs = ["Cargo.toml", "Cargo.lock"].map(project_path).to_vec();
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
fn the_package_has_what_the_build_reads_and_no_bulk() {
    let mut cargo = Command::new(env!("CARGO"));
    cargo.args(["package", "--list", "--allow-dirty", "--offline"]).current_dir(project_path(""));
    let listed = run(&mut cargo).success();

    let inputs = build_inputs();
    assert!(inputs.contains(&"src/cli/demo/guide.txt".into()), "{inputs:?}");
    for input in inputs {
        assert!(listed.lines().any(|line| input == Path::new(line)), "{input:?} is left out");
    }
    for line in listed.lines() {
        let is_built = line.starts_with("src/") || line.starts_with("migrations/");
        assert!(is_built || !line.contains('/'), "{line} is in the package");
    }
}

#[test]
fn dockers_context_has_what_the_build_reads() {
    let ignored = fs::read_to_string(project_path(".dockerignore")).unwrap();
    let kept: Vec<_> = ignored.lines().filter_map(|line| line.strip_prefix('!')).collect();
    for input in build_inputs() {
        assert!(kept.iter().any(|kept| input.starts_with(kept)), "{input:?} is left out");
    }
    let dockerfile = fs::read_to_string(project_path("deploy/Dockerfile")).unwrap();
    assert!(dockerfile.contains(concat!("/rust:", env!("CARGO_PKG_RUST_VERSION"), "-")));
}
