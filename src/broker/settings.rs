//! What the server's flags tell the broker.

use std::path::PathBuf;
use std::time::Duration;

pub struct Settings {
    pub policies: PathBuf,
    pub database: String,
    pub installation: String,
    pub poll_interval: Duration,
    pub max_state_bytes: u64,
    pub work_bytes: u64,
    pub ssm_writes_per_second: u32,
    pub event_retention: Duration,
    /// `None` for ever.
    pub release_retention: Option<Duration>,
}
