//! What kubeconfig files say of one context.

use std::path::{Path, PathBuf};

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::Value;

/// A cluster or a user. It has no `Debug`, because it holds secrets.
#[derive(Default)]
pub struct Entry {
    pub fields: Value,
    /// Where its relative paths start.
    pub folder: PathBuf,
}

impl Entry {
    pub fn text(&self, key: &str) -> Option<&str> {
        self.fields[key].as_str().filter(|text| !text.is_empty())
    }

    pub async fn file(&self, key: &str) -> Result<Option<String>, String> {
        let Some(path) = self.text(key) else { return Ok(None) };
        read(&self.folder.join(path)).await.map(Some)
    }

    /// From `KEY-data`, or from the file that `KEY` names.
    pub async fn pem(&self, key: &str) -> Result<Option<String>, String> {
        let Some(data) = self.text(&format!("{key}-data")) else { return self.file(key).await };
        let text = BASE64_STANDARD
            .decode(data.trim())
            .ok()
            .and_then(|bytes| String::from_utf8(bytes).ok());
        text.map(Some).ok_or(format!("the kubeconfig's `{key}-data` is not base64"))
    }
}

/// The context's cluster and user. As for `kubectl`, the first file that defines a name counts.
pub async fn load(paths: &[PathBuf], context: Option<&str>) -> Result<(Entry, Entry), String> {
    let mut files = Vec::new();
    for path in paths {
        // The parser's own message may quote a secret.
        let fields: Value = serde_saphyr::from_str(&read(path).await?)
            .map_err(|_| format!("{} is not valid YAML", path.display()))?;
        files.push(Entry { fields, folder: path.parent().unwrap_or(path).to_owned() });
    }
    let find = |kind: &str, name: Option<&str>| {
        let found = files.iter().find_map(|file| {
            let entry = file.fields[format!("{kind}s")]
                .as_array()?
                .iter()
                .find(|entry| entry["name"].as_str() == name)?;
            Some(Entry { fields: entry[kind].clone(), folder: file.folder.clone() })
        });
        found.ok_or(format!("the kubeconfig has no {kind} `{}`", name.unwrap_or_default()))
    };
    let name = context.or_else(|| files.iter().find_map(|file| file.text("current-context")));
    let context = find(
        "context",
        Some(name.ok_or("the kubeconfig has no current context: give `config_context`")?),
    )?;
    Ok((find("cluster", context.text("cluster"))?, find("user", context.text("user"))?))
}

async fn read(path: &Path) -> Result<String, String> {
    tokio::fs::read_to_string(path)
        .await
        .map_err(|error| format!("cannot read {}: {error}", path.display()))
}
