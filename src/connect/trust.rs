//! Certificate authorities that are trusted beside the system's.

use std::sync::LazyLock;

use reqwest::Certificate;

static FOR_ALL: LazyLock<Result<Vec<u8>, String>> = LazyLock::new(|| read("OUTCROP_CA_FILE"));
static FOR_AWS: LazyLock<Result<Vec<u8>, String>> = LazyLock::new(|| read("AWS_CA_BUNDLE"));

/// Fails if the variable names a file that is of no use.
pub fn check() -> Result<(), String> {
    FOR_ALL.as_ref().map(drop).map_err(Clone::clone)
}

pub(super) fn certificates() -> Vec<Certificate> {
    FOR_ALL.iter().flat_map(|pem| Certificate::from_pem_bundle(pem)).flatten().collect()
}

/// In PEM. The AWS SDK does not read `AWS_CA_BUNDLE` by itself.
pub(super) fn for_aws() -> Vec<&'static [u8]> {
    if let Err(error) = &*FOR_AWS {
        tracing::warn!(error, "a CA is not trusted");
    }
    [&FOR_ALL, &FOR_AWS]
        .into_iter()
        .flat_map(|read| read.as_deref())
        .filter(|pem| !pem.is_empty())
        .collect()
}

fn read(variable: &str) -> Result<Vec<u8>, String> {
    let Some(path) = std::env::var_os(variable).filter(|path| !path.is_empty()) else {
        return Ok(Vec::new());
    };
    let failed = |why: String| format!("{variable} names {}, which {why}", path.display());
    let pem = std::fs::read(&path).map_err(|error| failed(format!("cannot be read: {error}")))?;
    let certificates = Certificate::from_pem_bundle(&pem).ok().filter(|all| !all.is_empty());
    let is_usable = certificates
        .is_some_and(|all| reqwest::Client::builder().tls_certs_only(all).build().is_ok());
    is_usable.then_some(pem).ok_or_else(|| failed("has no valid certificate in PEM".into()))
}
