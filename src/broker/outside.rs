//! The outside systems that the broker calls. Tests in the process give their own.

use std::sync::Arc;

use anyhow::Context;

use super::settings::Settings;
use crate::connect::aws::Aws;
use crate::mirror::{Connections, OpenMirror};
use crate::source::{Backends, Sources};
use crate::trigger::Endpoints;

pub struct Outside {
    pub sources: Arc<dyn Backends>,
    pub mirrors: Arc<dyn OpenMirror>,
    pub endpoints: Arc<dyn Endpoints>,
    /// For queues and keys.
    pub aws: Aws,
    /// For issuers and keys.
    pub http: reqwest::Client,
}

impl Outside {
    pub fn real(settings: &Settings) -> anyhow::Result<Self> {
        let (aws, http) =
            (Aws::new(), crate::connect::http::client().context("cannot set up TLS")?);
        let (installation, pace) = (settings.installation.clone(), settings.ssm_writes_per_second);
        Ok(Self {
            sources: Arc::new(Sources::new(aws.clone(), http.clone(), settings.max_state_bytes)),
            mirrors: Arc::new(Connections::new(installation, aws.clone(), http.clone(), pace)),
            endpoints: Arc::new(http.clone()),
            aws,
            http,
        })
    }
}
