//! Reads the files of a policy folder.

use std::collections::{BTreeMap, HashSet};
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use crate::policy::{KeySource, Policy, PolicyFile};

const MAX_FILE_BYTES: u64 = 16 * 1024 * 1024;

/// Every `.yaml` and `.yml` file, in a fixed order. What cannot be read is listed with the cause,
/// because a policy with a part missing would revoke that part.
pub fn read(folder: &Path) -> Vec<PolicyFile> {
    let mut files = Vec::new();
    visit(folder, &mut HashSet::new(), &mut files);
    files.sort_by(|one, other| one.path.cmp(&other.path));
    files
}

/// By issuer, a digest of its `jwks_file` that layout does not change, if that file can be read.
pub fn key_digests(policy: &Policy) -> BTreeMap<&str, String> {
    let digests = policy.issuers.iter().filter_map(|(name, issuer)| {
        let KeySource::File(path) = &issuer.keys else { return None };
        let mut text = read_file(path).ok()?;
        text.retain(|character| !character.is_whitespace() && character != '\u{FEFF}');
        Some((name.as_str(), crate::digest::of(text)))
    });
    digests.collect()
}

fn visit(folder: &Path, visited: &mut HashSet<PathBuf>, files: &mut Vec<PolicyFile>) {
    let entries = folder.canonicalize().and_then(|real| match visited.insert(real) {
        true => std::fs::read_dir(folder)?.map(|entry| Ok(entry?.path())).collect(),
        // A link has led back to a folder that was read already.
        false => Ok(Vec::new()),
    });
    let paths = entries.unwrap_or_else(|error: io::Error| {
        files.push(PolicyFile {
            path: folder.to_owned(),
            text: Err(format!("cannot read this folder: {error}")),
        });
        Vec::new()
    });
    for path in paths {
        // A Kubernetes mount repeats its files under `..data`.
        if path.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b".")) {
            continue;
        }
        let extension = path.extension().unwrap_or_default().to_ascii_lowercase();
        if path.is_dir() {
            visit(&path, visited, files);
        } else if extension == "yaml" || extension == "yml" {
            let text = read_file(&path).map_err(|error| format!("cannot read this file: {error}"));
            files.push(PolicyFile { path, text });
        }
    }
}

fn read_file(path: &Path) -> io::Result<String> {
    match path.metadata()? {
        metadata if !metadata.is_file() => Err(io::Error::other("it is not a regular file")),
        metadata if metadata.len() > MAX_FILE_BYTES => {
            Err(io::Error::other("it is over the limit of 16 MiB"))
        }
        _ => io::read_to_string(std::fs::File::open(path)?.take(MAX_FILE_BYTES)),
    }
}
