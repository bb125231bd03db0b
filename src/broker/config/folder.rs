//! Watches the policy folder, and says when it holds another policy.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::Notify;
use tokio::time::Instant;

use crate::policy::{self, Policy, PolicyFile, Producer};
use crate::policy_folder;

/// The folder is read rather than watched, since mounts and network file systems send no events.
const LOOK_INTERVAL: Duration = Duration::from_millis(500);
const RETRY_INTERVAL: Duration = Duration::from_secs(2);

pub struct LoadedPolicy {
    pub policy: Arc<Policy>,
    /// Of the files' text.
    pub digest: String,
}

impl LoadedPolicy {
    /// The same on two replicas only if they would write the same heads and tags.
    pub fn claim(&self, installation: &str) -> String {
        let digests: Vec<_> = self.policy.producer_entries().map(Producer::digest).collect();
        let version = env!("CARGO_PKG_VERSION");
        crate::digest::of(format!("{version} {} {installation} {}", self.digest, digests.join(" ")))
    }
}

pub struct PolicyFolder {
    path: PathBuf,
    reload_asked: Notify,
    /// The files that were loaded or rejected last.
    tried: Mutex<Vec<PolicyFile>>,
    /// When to try them again, if they were rejected for a cause that may pass.
    retry_at: Mutex<Option<Instant>>,
    /// Why those files are not the policy in force.
    errors: Mutex<Vec<String>>,
}

impl PolicyFolder {
    pub(in crate::broker) async fn open(
        path: PathBuf,
    ) -> anyhow::Result<(Arc<Self>, LoadedPolicy)> {
        let files = policy_folder::read(&path);
        let loaded = load(&path, &files).await;
        let loaded = loaded.map_err(|Rejection { errors, .. }| {
            anyhow::anyhow!("the policy is invalid:\n{}", errors.join("\n"))
        })?;
        let folder = Self {
            path,
            reload_asked: Notify::new(),
            tried: files.into(),
            retry_at: Mutex::default(),
            errors: Mutex::default(),
        };
        Ok((folder.into(), loaded))
    }

    /// Has the folder loaded again, changed or not.
    pub fn reload(&self) {
        self.reload_asked.notify_one();
    }

    /// Waits until the folder has changed, a reload is asked for, or what the folder waited for has
    /// come, and loads it.
    pub(in crate::broker) async fn next_policy(&self) -> Result<LoadedPolicy, Vec<String>> {
        let mut seen = None;
        loop {
            let asked =
                tokio::time::timeout(LOOK_INTERVAL, self.reload_asked.notified()).await.is_ok();
            let path = self.path.clone();
            let Ok(files) = tokio::task::spawn_blocking(move || policy_folder::read(&path)).await
            else {
                continue;
            };
            let is_new = files != *self.tried.lock();
            // Half a file can be a valid policy, so a change must stay as it is for one more look.
            let is_wanted = asked || (is_new && seen.as_ref() == Some(&files));
            if is_wanted
                || (!is_new && self.retry_at.lock().is_some_and(|due| due <= Instant::now()))
            {
                let loaded = load(&self.path, &files).await;
                let may_pass = loaded.as_ref().is_err_and(|rejection| rejection.may_pass);
                *self.retry_at.lock() = may_pass.then(|| Instant::now() + RETRY_INTERVAL);
                self.tried.lock().clone_from(&files);
                match loaded {
                    // The same errors are reported once.
                    Err(Rejection { errors, .. }) if !is_wanted && errors == self.errors() => {}
                    loaded => return loaded.map_err(|rejection| rejection.errors),
                }
            }
            seen = is_new.then_some(files);
        }
    }

    pub(in crate::broker) fn note_in_force(&self) {
        self.errors.lock().clear();
    }

    pub(in crate::broker) fn note_rejected(&self, errors: Vec<String>) {
        *self.errors.lock() = errors;
    }

    /// Why the folder, as it is now, is not the policy in force.
    pub(in crate::broker) fn errors(&self) -> Vec<String> {
        self.errors.lock().clone()
    }
}

struct Rejection {
    errors: Vec<String>,
    /// Whether the cause lies outside the files, as a missing secret does.
    may_pass: bool,
}

async fn load(folder: &Path, files: &[PolicyFile]) -> Result<LoadedPolicy, Rejection> {
    let policy = policy::parse(folder, files).map_err(|errors| Rejection {
        errors: errors.iter().map(ToString::to_string).collect(),
        may_pass: false,
    })?;
    let mut errors = Vec::new();
    for (consumer, trigger) in policy.triggers() {
        if errors.len() < policy::MAX_ERRORS
            && let Err(why) = crate::trigger::check(trigger).await
        {
            errors.push(format!("consumer `{consumer}`, trigger `{}`: {why}", trigger.name));
        }
    }
    let texts: Vec<_> = files.iter().flat_map(|file| file.text.as_deref()).collect();
    let loaded =
        LoadedPolicy { policy: policy.into(), digest: crate::digest::of(texts.join("\0")) };
    if errors.is_empty() { Ok(loaded) } else { Err(Rejection { errors, may_pass: true }) }
}
