//! The arguments with which each backend says where a state is. The server reads them back from an
//! address in [`crate::policy::Whereabouts::of`].

use Role::{Optional, Required, Server};

#[derive(Clone, Copy)]
pub enum Role {
    Required,
    /// With what it means to leave the argument out, or null.
    Optional(&'static str),
    /// A policy's source needs it, and an address does without.
    Server,
}

/// A dot leads into an object.
type Locating = (&'static str, Role);

const BACKENDS: [(&str, &[Locating]); 9] = [
    ("consul", &[("address", Server), ("scheme", Server), ("path", Required)]),
    ("kubernetes", &[("secret_suffix", Required), ("namespace", Optional("default"))]),
    ("s3", &[("bucket", Required), ("key", Required), ("workspace_key_prefix", Optional("env:"))]),
    (
        "azurerm",
        &[("storage_account_name", Required), ("container_name", Required), ("key", Required)],
    ),
    ("gcs", &[("bucket", Required), ("prefix", Optional(""))]),
    ("http", &[("address", Required)]),
    (
        "pg",
        &[("schema_name", Optional("terraform_remote_state")), ("table_name", Optional("states"))],
    ),
    (
        "remote",
        &[
            ("hostname", Optional("app.terraform.io")),
            ("organization", Required),
            ("workspaces.name", Optional("")),
            ("workspaces.prefix", Optional("")),
        ],
    ),
    (
        "local",
        &[
            ("path", Optional("terraform.tfstate")),
            ("workspace_dir", Optional("terraform.tfstate.d")),
        ],
    ),
];

/// Those that count in a named workspace, or else in the default one.
pub fn locating(kind: &str, has_workspace: bool) -> Result<Vec<Locating>, &'static str> {
    let backend = BACKENDS.iter().find(|(name, _)| *name == kind);
    let (_, all) = backend.ok_or("Outcrop cannot read this kind of backend")?;
    let counts = |(name, _): &Locating| has_workspace || !name.contains("workspace_");
    Ok(all.iter().copied().filter(counts).collect())
}

/// Whether this key of `config` locates a state in any backend.
pub fn locates(key: &str) -> bool {
    BACKENDS.iter().flat_map(|(_, all)| *all).any(|(name, _)| key_of(name) == key)
}

/// The key of `config` that an argument is under.
pub fn key_of(name: &str) -> &str {
    name.split_once('.').map_or(name, |(key, _)| key)
}
