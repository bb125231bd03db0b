//! What GitLab adds to the `http` backend: its GraphQL API shows a state's lock.

use reqwest::Response;
use secrecy::ExposeSecret;
use serde_json::{Value, json};

use super::{Result, SourceError, web};
use crate::connect::client_tls::Clients;
use crate::policy::{GitLabState, HttpSource};
use crate::release::Lock;

const NEEDS: &str = "an access token with the scope read_api, or `gitlab_lock: false`";

pub async fn lock(clients: &Clients, source: &HttpSource) -> Result<Option<Lock>> {
    let Some(state) = source.gitlab.as_ref().filter(|_| source.gitlab_lock) else {
        return Ok(None);
    };
    let http = clients.get(&source.tls).await.map_err(SourceError::Denied)?;
    let mut request = http.get(state.graphql.clone()).query(&question(state));
    if let Some(kept) = &source.password {
        request = request.bearer_auth(web::credential(kept).await?.expose_secret());
    }
    let response = web::send(super::http::with_headers(request, source).await?).await?;
    let answer: Value = web::json(web::accepted(response, NEEDS)?).await?;
    if answer.get("errors").is_some() || !answer["data"].is_object() {
        return Err(web::unexpected());
    }
    let projects = [&answer["data"]["project"], &answer["data"]["projects"]["nodes"][0]];
    let project = projects.into_iter().find(|project| project.is_object()).ok_or_else(|| {
        SourceError::Denied(format!("GitLab shows no such project. Outcrop needs {NEEDS}"))
    })?;
    let state = &project["terraformState"];
    Ok(state["lockedAt"].as_str().and_then(|created| {
        super::described_lock(
            &json!({"Created": created, "Who": state["lockedByUser"]["username"]}),
        )
    }))
}

fn question(state: &GitLabState) -> [(&'static str, String); 2] {
    let fields = "terraformState(name: $name) { lockedAt lockedByUser { username } }";
    let (project, selection) = match state.project.parse::<u64>() {
        Ok(id) => (
            format!("gid://gitlab/Project/{id}"),
            format!("projects(ids: [$project]) {{ nodes {{ {fields} }} }}"),
        ),
        Err(_) => (state.project.clone(), format!("project(fullPath: $project) {{ {fields} }}")),
    };
    [
        ("query", format!("query($project: ID!, $name: String!) {{ {selection} }}")),
        ("variables", json!({"project": project, "name": state.name}).to_string()),
    ]
}

/// GitLab also answers 404 for a project that the token may not see.
pub async fn confirm_missing(response: Response) -> Result<()> {
    let answer: Value = web::json(response).await?;
    match answer["message"].as_str() {
        Some(message) if message.contains("Project") => {
            Err(SourceError::Denied("there is no such project, or the token may not see it".into()))
        }
        Some(_) => Ok(()),
        None => Err(web::unexpected()),
    }
}
