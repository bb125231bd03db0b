//! Why a file could not be read as a state. No variant can hold text from the file.

use std::io;

#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum StateError {
    #[error("the file is empty: no state has been written yet, or a write is under way")]
    Empty,
    #[error("the state is truncated: it ends at line {line}, in the middle of the document")]
    Truncated { line: u64 },
    #[error("the state is malformed at line {line}: {problem}")]
    Malformed { line: u64, problem: &'static str },
    #[error("the state is encrypted by OpenTofu, and no key was given for it")]
    Encrypted,
    #[error(
        "the state is not encrypted, though a key is given for it. During a migration, add `unencrypted: true` to the keys (for inspect, --allow-unencrypted)"
    )]
    Unencrypted,
    #[error(
        "no key opens the state: the passphrase, KMS key or `aad` is not the one that it was written with, or the state has been altered"
    )]
    WrongKey,
    #[error(
        "no key applies to the state: it was written with another kind of key provider, or under another `encrypted_metadata_alias`"
    )]
    NoKeyApplies,
    #[error("a key for the state could not be fetched: {0}")]
    KeyUnavailable(String),
    #[error("the encrypted state is malformed: {0}")]
    Envelope(&'static str),
    #[error("the state's encryption is too new: this version of Outcrop reads version v0")]
    EncryptionTooNew,
    #[error("the encrypted state is past a limit: {0}")]
    EncryptionLimit(&'static str),
    #[error("the state's format is too new: this version of Outcrop reads formats 1 to 4")]
    TooNew,
    #[error("the state is too large: the limit is {limit} bytes (see --max-state-size)")]
    TooLarge { limit: u64 },
    #[error("the state is nested too deeply at line {line}: the limit is {limit} levels")]
    TooDeep { line: u64, limit: usize },
    #[error("the outputs are too large: the limit is 16 MiB and 1,000,000 values for one state")]
    OutputsTooLarge,
    #[error(
        "this is a plan, not a state: use the state that the backend stores, or give `inspect` what `terraform show -json` prints"
    )]
    Plan,
    #[error(
        "this is the output of `terraform show -json`, not a state: use `terraform state pull`"
    )]
    ShowJson,
    #[error(
        "this is the backend pointer from `.terraform/`, not a state: use the location that it names"
    )]
    BackendPointer,
    #[error("this is not a Terraform state: {0}")]
    NotAState(&'static str),
    #[error("the state could not be read to its end: {0}")]
    Interrupted(io::ErrorKind),
}

impl StateError {
    /// `limit` is the lower of the limit for all states and that for encrypted ones.
    pub fn check_encrypted_size(size: u64, limit: u64) -> Result<(), Self> {
        match limit {
            _ if size <= limit => Ok(()),
            super::MAX_ENCRYPTED_BYTES => Err(Self::EncryptionLimit("256 MiB")),
            _ => Err(Self::TooLarge { limit }),
        }
    }

    /// Whether the same version may be readable next time, as when a secret has been replaced.
    pub fn may_clear_up(&self) -> bool {
        matches!(self, Self::Interrupted(_) | Self::WrongKey | Self::KeyUnavailable(_))
    }

    pub fn code(&self) -> &'static str {
        match self {
            Self::Empty => "state_empty",
            Self::Truncated { .. } => "state_truncated",
            Self::Malformed { .. } | Self::Envelope(_) => "state_malformed",
            Self::Encrypted => "state_encrypted",
            Self::Unencrypted => "state_not_encrypted",
            Self::WrongKey | Self::NoKeyApplies => "state_wrong_key",
            Self::KeyUnavailable(_) => "state_key_unavailable",
            Self::TooNew | Self::EncryptionTooNew => "state_too_new",
            Self::TooLarge { .. } | Self::EncryptionLimit(_) => "state_too_large",
            Self::TooDeep { .. } => "state_too_deep",
            Self::OutputsTooLarge => "outputs_too_large",
            Self::Plan => "state_is_plan",
            Self::ShowJson => "state_is_show_json",
            Self::BackendPointer => "state_is_backend_pointer",
            Self::NotAState(_) => "not_a_state",
            Self::Interrupted(_) => "source_unavailable",
        }
    }
}
