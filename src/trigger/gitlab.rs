//! GitLab CI: a pipeline, started with a trigger token.

use jiff::Timestamp;
use secrecy::ExposeSecret;

use super::call::{self, Answer, TIMEOUT};
use super::{Message, Sent};
use crate::connect::http;
use crate::policy::Gitlab;

pub async fn send(client: &reqwest::Client, gitlab: &Gitlab, message: &Message) -> Sent {
    let token = call::token(&gitlab.token).await?;
    let mut form = vec![
        ("token".to_owned(), token.expose_secret().to_owned()),
        ("ref".to_owned(), gitlab.git_ref.clone()),
    ];
    for (group, parameters) in [("variables", &gitlab.variables), ("inputs", &gitlab.inputs)] {
        let fields = parameters.iter();
        form.extend(fields.map(|(name, text)| (format!("{group}[{name}]"), message.fill(text))));
    }
    let path = ["api", "v4", "projects", &gitlab.project, "trigger", "pipeline"];
    let request = client.post(http::below(&gitlab.url, path)).timeout(TIMEOUT).form(&form);
    let answer = Answer::to(request).await?;
    let hint = match answer.status.as_u16() {
        200..300 => {
            let pipeline = answer.body["id"].as_u64().map(|id| format!("pipeline {id}"));
            return Ok(answer.describe(&[&pipeline.unwrap_or_default()]));
        }
        404 => "check the project, and that the token is one of its pipeline trigger tokens",
        _ => "",
    };
    let said = answer.quote(&["/message", "/error"], &token);
    Err(answer.failure(&[&said, hint], answer.advice(Timestamp::now())))
}
