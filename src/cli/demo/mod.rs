//! `outcrop demo`: the real server over sample states, with a webhook receiver beside it.

use std::ffi::OsStr;
use std::net::TcpListener;
use std::path::Path;
use std::time::Duration;

use actix_web::{App, HttpResponse, HttpServer, web};
use base64::prelude::{BASE64_STANDARD, Engine};
use clap::{Args, Parser};
use tracing_subscriber::filter::{LevelFilter, Targets};
use tracing_subscriber::prelude::*;

use super::serve::Serve;
use super::{Outcome, output};
use crate::api::Problem;
use crate::auth::signing::{self, Signer};
use crate::broker::Broker;
use crate::console;

const STATES: [(&str, &str); 4] = [
    ("network-prod.tfstate", include_str!("network-prod.tfstate")),
    ("database-prod.tfstate", include_str!("database-prod.tfstate")),
    ("cluster-prod.tfstate", include_str!("cluster-prod.tfstate")),
    ("dns-prod.tfstate", include_str!("dns-prod.tfstate")),
];
/// Somebody restores this backup over the state, which gives the console a hold to show.
const RESTORED: (&str, &str) = ("dns-prod.tfstate", include_str!("dns-prod.backup.tfstate"));

#[derive(Args)]
pub struct Demo {
    #[arg(long, env = "OUTCROP_LISTEN", value_name = "ADDR", default_value = "127.0.0.1:8080")]
    listen: String,
}

impl Demo {
    pub async fn run(self) -> Outcome {
        let temporary = tempfile::Builder::new().prefix("outcrop-demo-").tempdir()?;
        let folder = temporary.path();
        let signer = Signer::from_pem(signing::generate_pem()?.as_bytes())?;
        write_samples(folder, &signer, &start_receiver()?)?;

        let narration = tracing_subscriber::fmt::layer()
            .without_time()
            .with_level(false)
            .with_target(false)
            .with_ansi(false);
        let own_events = Targets::new().with_target("outcrop", LevelFilter::INFO);
        let (database, audit) =
            (format!("sqlite://{}", folder.join("outcrop.db").display()), folder.join("audit.log"));
        let arguments: [&dyn AsRef<OsStr>; 11] = [
            &"serve",
            &"--policies",
            &folder,
            &"--listen",
            &self.listen,
            &"--database",
            &database,
            &"--audit-log",
            &audit,
            &"--poll-interval",
            &"1s",
        ];
        Serve::try_parse_from(arguments)?
            .serve(async |broker, url| {
                broker.reads.check_all().await;
                std::fs::write(folder.join(RESTORED.0), RESTORED.1)?;
                broker.reads.check_all().await;
                let guide = guide(folder, url, &signer, broker).await?;
                tracing_subscriber::registry().with(narration).with(own_events).init();
                output::print(&guide).map(drop)
            })
            .await
    }
}

fn write_samples(folder: &Path, signer: &Signer, webhook_url: &str) -> anyhow::Result<()> {
    let mut secret = [0; 32];
    aws_lc_rs::rand::fill(&mut secret).map_err(|_| anyhow::anyhow!("cannot generate a secret"))?;
    let generated = [
        ("policy.yaml", &*include_str!("policy.yaml").replace("WEBHOOK_URL", webhook_url)),
        ("jwks.json", &signer.jwks()?),
        ("webhook.secret", &format!("whsec_{}", BASE64_STANDARD.encode(secret))),
    ];
    for (name, text) in STATES.iter().chain(&generated) {
        std::fs::write(folder.join(name), text)?;
    }
    Ok(())
}

/// Stands in for a CI server. Gives its URL.
fn start_receiver() -> anyhow::Result<String> {
    let listener = TcpListener::bind("127.0.0.1:0")?;
    let url = format!("http://{}/", listener.local_addr()?);
    let receive = async |body: String| {
        output::print(&format!("webhook received: {}\n", output::printable(&body))).ok();
        HttpResponse::NoContent().finish()
    };
    let server = HttpServer::new(move || App::new().route("/", web::post().to(receive)));
    tokio::spawn(server.workers(1).disable_signals().listen(listener)?.run());
    Ok(url)
}

async fn guide(
    folder: &Path,
    url: &str,
    signer: &Signer,
    broker: &Broker,
) -> anyhow::Result<String> {
    let token = |subject: &str| {
        let claims = [("sub".to_owned(), subject.into())].into_iter().collect();
        signer.sign(
            "https://demo.outcrop.invalid",
            "outcrop",
            Duration::from_secs(24 * 3600),
            claims,
        )
    };
    let key = broker.sessions.sign_in_link(&token("platform")?).await;
    let key = key.map_err(|refusal| Problem::of(refusal, true))?;
    Ok(format!(
        include_str!("guide.txt"),
        url = url,
        sign_in = format_args!("{url}{}?key={key}", console::LINK),
        folder = folder.display(),
        consumer_token = token("payments")?,
        operator_token = token("platform")?,
    ))
}
