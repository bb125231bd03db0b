//! `outcrop serve`.

use std::net::TcpListener;
use std::num::NonZeroU32;
use std::path::PathBuf;
use std::process::ExitCode;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Context;
use clap::{Parser, value_parser};
use tokio::signal::unix::{SignalKind, signal};
use tracing_subscriber::filter::{LevelFilter, Targets};
use tracing_subscriber::prelude::*;

use super::Outcome;
use crate::api::{self, AuditLog, Rates};
use crate::broker::{Broker, Settings};
use crate::console;
use crate::time::parse_duration;
use crate::traces;

#[derive(Parser)]
pub struct Serve {
    /// The folder of policy files
    #[arg(long, env = "OUTCROP_POLICIES", value_name = "DIR")]
    policies: PathBuf,
    #[arg(long, env = "OUTCROP_LISTEN", value_name = "ADDR", default_value = "127.0.0.1:8080")]
    listen: String,
    /// sqlite://PATH, or postgres://… for several replicas
    #[arg(
        long,
        env = "OUTCROP_DATABASE",
        hide_env_values = true,
        value_name = "URL",
        default_value = "sqlite://outcrop.db"
    )]
    database: String,
    /// How often each source is checked when nobody reads it
    #[arg(long, env = "OUTCROP_POLL_INTERVAL", value_name = "DURATION", default_value = "30s", value_parser = parse_duration)]
    poll_interval: Duration,
    /// The certificate chain, in PEM
    #[arg(long, env = "OUTCROP_TLS_CERT", value_name = "FILE", requires = "tls_key")]
    tls_cert: Option<PathBuf>,
    /// The certificate's private key, in PEM
    #[arg(long, env = "OUTCROP_TLS_KEY", value_name = "FILE", requires = "tls_cert")]
    tls_key: Option<PathBuf>,
    /// Where each request's line goes [default: standard output]
    #[arg(long, env = "OUTCROP_AUDIT_LOG", value_name = "FILE")]
    audit_log: Option<PathBuf>,
    /// Tags what this installation creates in mirrors, so it must not change
    #[arg(long, env = "OUTCROP_INSTALLATION", value_name = "NAME", default_value = "outcrop", value_parser = parse_name)]
    installation: String,
    /// Larger states are refused
    #[arg(long, env = "OUTCROP_MAX_STATE_SIZE", value_name = "BYTES", default_value_t = crate::state::DEFAULT_MAX_BYTES)]
    max_state_size: u64,
    /// For each AWS account and region
    #[arg(long, env = "OUTCROP_SSM_WRITES_PER_SECOND", value_name = "N", default_value_t = 3, value_parser = value_parser!(u32).range(1..))]
    ssm_writes_per_second: u32,
    /// For each consumer or operator; more get 429
    #[arg(long, env = "OUTCROP_REQUESTS_PER_SECOND", value_name = "N", default_value = "500000")]
    requests_per_second: NonZeroU32,
    /// Requests without a valid token, for each address; more get 429
    #[arg(long, env = "OUTCROP_BAD_TOKENS_PER_SECOND", value_name = "N", default_value = "1000")]
    bad_tokens_per_second: NonZeroU32,
    /// How long the database keeps events and deliveries
    #[arg(long, env = "OUTCROP_EVENT_RETENTION", value_name = "DURATION", default_value = "90d", value_parser = parse_duration)]
    event_retention: Duration,
    /// How long the database keeps a release after the next has replaced it [default: for ever]
    #[arg(long, env = "OUTCROP_RELEASE_RETENTION", value_name = "DURATION", value_parser = parse_duration)]
    release_retention: Option<Duration>,
    /// off, error, warn, info or debug
    #[arg(long, env = "OUTCROP_LOG_LEVEL", value_name = "LEVEL", default_value = "info")]
    log_level: LevelFilter,
}

fn parse_name(text: &str) -> Result<String, &'static str> {
    crate::policy::is_name(text)
        .then(|| text.to_owned())
        .ok_or("use letters, digits, `_`, `.` and `-`")
}

impl Serve {
    pub async fn run(self) -> Outcome {
        // Libraries stay silent at any level: at theirs, they log whole requests and answers.
        let own_events = Targets::new().with_target("outcrop", self.log_level);
        let format =
            tracing_subscriber::fmt::layer().json().flatten_event(true).with_span_list(false);
        let format =
            format.with_target(false).log_internal_errors(false).with_writer(std::io::stderr);
        tracing_subscriber::registry().with(format).with(own_events).init();
        let export = traces::Export::start()?;
        let served = self.serve(async |_, url| {
            tracing::info!(url, version = env!("CARGO_PKG_VERSION"), "listening");
            Ok(())
        });
        let outcome = served.await;
        if let Some(export) = export {
            export.finish().await;
        }
        outcome
    }

    /// Serves until SIGTERM or SIGINT. `started` gets the server's URL once it listens.
    pub(super) async fn serve(
        self,
        started: impl AsyncFnOnce(&Arc<Broker>, &str) -> anyhow::Result<()>,
    ) -> Outcome {
        let [mut hangup, mut terminate, mut interrupt] = [
            signal(SignalKind::hangup())?,
            signal(SignalKind::terminate())?,
            signal(SignalKind::interrupt())?,
        ];
        let tls = self
            .tls_cert
            .zip(self.tls_key)
            .map(|(certificate, key)| api::load_tls(&certificate, &key))
            .transpose()?;
        let audit = AuditLog::open(self.audit_log.as_deref())?;
        let listener = TcpListener::bind(&self.listen).with_context(|| {
            format!("cannot listen on {} (choose another address with --listen)", self.listen)
        })?;
        let url = format!(
            "{}://{}",
            if tls.is_some() { "https" } else { "http" },
            listener.local_addr()?
        );
        let broker = Broker::start(Settings {
            policies: self.policies,
            database: self.database,
            installation: self.installation,
            poll_interval: self.poll_interval,
            max_state_bytes: self.max_state_size,
            ssm_writes_per_second: self.ssm_writes_per_second,
            event_retention: self.event_retention,
            release_retention: self.release_retention,
        })
        .await?;
        let rates = Rates::new(self.requests_per_second, self.bad_tokens_per_second);
        let server = api::server(broker.clone(), console::routes, audit, rates, listener, tls)?;
        let handle = server.handle();
        let mut server = tokio::spawn(server);
        started(&broker, &url).await?;
        loop {
            tokio::select! {
                _ = hangup.recv() => broker.reload(),
                _ = terminate.recv() => break,
                _ = interrupt.recv() => break,
                ended = &mut server => anyhow::bail!("the HTTP server stopped by itself: {ended:?}"),
            }
        }
        tracing::info!("stopping");
        // Requests first, since they may be waiting for the broker.
        handle.stop(true).await;
        broker.stop().await;
        Ok(ExitCode::SUCCESS)
    }
}
