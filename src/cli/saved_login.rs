//! The server and the session that `outcrop login` remembers.

use std::fs::{self, DirBuilder};
use std::io::Write;
use std::os::unix::fs::DirBuilderExt;
use std::path::PathBuf;
use std::sync::LazyLock;

use anyhow::{Context, ensure};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use url::Url;

#[derive(Serialize, Deserialize)]
pub struct SavedLogin {
    pub url: String,
    /// With its expiry. `None` after a logout.
    pub session: Option<(String, Timestamp)>,
}

static SAVED: LazyLock<Option<SavedLogin>> =
    LazyLock::new(|| serde_json::from_slice(&fs::read(path()?).ok()?).ok());

fn path() -> Option<PathBuf> {
    let chosen =
        std::env::var_os("XDG_CONFIG_HOME").map(PathBuf::from).filter(|path| path.is_absolute());
    Some(chosen.or_else(|| Some(std::env::home_dir()?.join(".config")))?.join("outcrop/login.json"))
}

pub fn get() -> Option<&'static SavedLogin> {
    SAVED.as_ref()
}

pub fn url() -> Option<&'static str> {
    Some(&get()?.url)
}

/// The session goes to no other server than the one that gave it.
pub fn token_for(url: &Url) -> anyhow::Result<&'static str> {
    let saved =
        get().filter(|saved| saved.url == url.as_str()).and_then(|saved| saved.session.as_ref());
    let (token, expires_at) = saved
        .context("there is no token for this server: set OUTCROP_TOKEN, or run `outcrop login`")?;
    ensure!(*expires_at > Timestamp::now(), "the session has expired: run `outcrop login`");
    Ok(token)
}

impl SavedLogin {
    pub fn save(&self) -> anyhow::Result<()> {
        let path = path().context("there is no home folder to keep the session in")?;
        let write = || {
            let folder = path.parent().unwrap_or(&path);
            DirBuilder::new().recursive(true).mode(0o700).create(folder)?;
            // A temporary file is its owner's alone from the start.
            let mut draft = tempfile::NamedTempFile::new_in(folder)?;
            draft.write_all(&serde_json::to_vec(self)?)?;
            anyhow::Ok(draft.persist(&path).map(drop)?)
        };
        write().with_context(|| format!("cannot write {}", path.display()))
    }
}
