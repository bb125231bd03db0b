//! `outcrop sessions`.

use clap::Subcommand;
use reqwest::Method;

use super::client::Client;
use super::{Outcome, output};
use crate::api::sessions::SessionList;
use crate::broker::operator::ListedSession;

#[derive(Subcommand)]
pub enum Sessions {
    /// List the sessions that have not ended
    List(Client),
    /// End one, on every replica
    End {
        id: String,
        #[command(flatten)]
        client: Client,
    },
}

impl Sessions {
    pub async fn run(self) -> Outcome {
        match self {
            Self::List(client) => {
                let reply = client.get(&["admin", "sessions"]).await?;
                let headings = ["ID", "KIND", "ISSUER", "SUBJECT", "MATCHES", "EXPIRES"];
                client.print(&reply, |SessionList { sessions }| {
                    output::table(headings, sessions.into_iter().map(row))
                })
            }
            Self::End { id, client } => {
                let reply = client
                    .send(client.request(Method::POST, &["admin", "sessions", &id, "end"])?)
                    .await?;
                client.print(&reply, |ListedSession { id, .. }| {
                    format!("Ended {}.\n", output::printable(&id))
                })
            }
        }
    }
}

fn row(session: ListedSession) -> [String; 6] {
    let kind = if session.in_console { "console" } else { "token" };
    let matches = [session.consumers, session.operators].concat().join(", ");
    [
        session.id,
        kind.into(),
        session.issuer,
        session.subject.unwrap_or("-".into()),
        matches,
        session.expires_at.to_string(),
    ]
}
