//! Gives a block another backend and `config`.

use url::{Position, Url};

use super::expression::{Expr, text};
use super::file::{Argument, File, RemoteState};
use super::hcl::{print, print_template};
use super::layout::{Edit, indentation, lines};
use super::place::{ORGANIZATION, STATES_ROUTE, Transport, USERNAME};
use super::records;
use crate::address;

/// The server's URL.
#[derive(Clone)]
pub struct Destination(Url);

pub type Settings = Vec<(&'static str, Expr)>;

impl Destination {
    /// The error does not quote the text, which may hold a password.
    pub fn parse(text: &str) -> Result<Self, &'static str> {
        let url = Url::parse(text).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
        let url = url.ok_or("the URL must start with http:// or https://")?;
        if url.authority().contains('@') || !url[Position::AfterPath..].is_empty() {
            return Err("the URL must have no user, password, query or fragment");
        }
        if !address::is_protected(&url) {
            return Err("the URL must be https, except on loopback: tokens will be sent to it");
        }
        Ok(Self(url))
    }

    pub(super) fn has_origin_of(&self, url: &Url) -> bool {
        self.0.origin() == url.origin()
    }

    pub fn route(&self, path: &str) -> String {
        format!("{}{path}", self.0.as_str().trim_end_matches('/'))
    }

    /// `None` unless the `remote` backend can reach the server.
    pub fn host(&self) -> Option<&str> {
        (self.0.scheme() == "https" && self.0.path() == "/").then(|| self.0.authority())
    }

    /// The arguments to write by hand.
    pub fn example(&self, has_own_http_password: bool) -> String {
        let transport = if has_own_http_password { Transport::Remote } else { Transport::Http };
        let (backend, settings) = self.arguments("PRODUCER", transport);
        let settings = settings.into_iter().map(|(name, value)| (text(name), value));
        let config = print(&Expr::Object(settings.collect())).unwrap_or_default();
        format!("backend = \"{backend}\" and config = {config}")
    }

    pub(super) fn arguments(
        &self,
        producer: &str,
        transport: Transport,
    ) -> (&'static str, Settings) {
        match (transport, self.host()) {
            (Transport::Remote, Some(host)) => {
                let workspaces = ("workspaces", Expr::Object(vec![(text("name"), text(producer))]));
                (
                    "remote",
                    vec![
                        ("hostname", text(host)),
                        ("organization", text(ORGANIZATION)),
                        workspaces,
                    ],
                )
            }
            _ => (
                "http",
                over_http(Expr::Text(self.route(&format!("/v1/producers/{producer}/state")))),
            ),
        }
    }
}

fn over_http(address: Expr) -> Settings {
    vec![("address", address), ("username", text(USERNAME))]
}

/// Keeps the comments that are in `config`, and nothing else of it.
pub fn point(file: &File, block: &RemoteState, backend: &str, settings: &Settings) -> Vec<Edit> {
    let edit = |argument: &Argument| {
        let value = argument.value.clone();
        match argument.name.as_str() {
            "backend" => Some((value, format!("\"{backend}\""))),
            "config" => {
                // Before Terraform 0.12 it was a block.
                let is_block =
                    !file.is_json() && !file.text[argument.start..value.start].contains('=');
                let config = config(file, argument, &block.layout.comments, settings)?;
                Some((value, if is_block { format!("= {config}") } else { config }))
            }
            "workspace" if file.is_json() => Some((value, "null".into())),
            "workspace" => Some(remove(&file.text, argument)),
            _ => None,
        }
    };
    block.layout.arguments.iter().filter_map(edit).collect()
}

/// `place` is the end of the address. `None` if it cannot be written on one line.
pub fn by_location(
    file: &File,
    block: &RemoteState,
    destination: &Destination,
    place: Vec<Expr>,
) -> Option<Vec<Edit>> {
    let start = Expr::Text(destination.route(STATES_ROUTE));
    let settings = over_http(Expr::Template([start].into_iter().chain(place).collect()));
    let old = block.layout.arguments.iter().find(|argument| argument.name == "config")?;
    let config = config(file, old, &[], &settings)?;
    Some(records::replace(file, block, |argument| match argument.name.as_str() {
        "backend" => Some("\"http\"".into()),
        "config" => Some(config.clone()),
        _ => None,
    }))
}

fn in_json(value: &Expr) -> Option<String> {
    let part = |part: &Expr| match part {
        Expr::Text(text) => Some(text.replace("${", "$${").replace("%{", "%%{")),
        _ => print_template(std::slice::from_ref(part)),
    };
    Some(match value {
        Expr::Object(members) => {
            let members = members
                .iter()
                .map(|(key, it)| Some(format!("{}: {}", in_json(key)?, in_json(it)?)));
            format!("{{ {} }}", members.collect::<Option<Vec<_>>>()?.join(", "))
        }
        Expr::Template(parts) => {
            serde_json::Value::from(parts.iter().map(part).collect::<Option<String>>()?).to_string()
        }
        _ => serde_json::Value::from(part(value)?).to_string(),
    })
}

fn config(
    file: &File,
    config: &Argument,
    comments: &[String],
    settings: &Settings,
) -> Option<String> {
    let text = &file.text;
    let old = text.get(config.value.clone()).unwrap_or_default();
    let is_one_line = !old.contains('\n');
    let longest = settings.iter().map(|(name, _)| name.len()).max().unwrap_or(0);
    let width = if is_one_line { 0 } else { longest };
    let setting = |(name, value): &(&str, Expr)| match file.is_json() {
        true => Some(format!("\"{name}\": {}", in_json(value)?)),
        false => Some(format!("{name:width$} = {}", print(value)?)),
    };
    let settings: Vec<_> = settings.iter().map(setting).collect::<Option<_>>()?;
    if is_one_line {
        let comments: String = comments.iter().flat_map(|comment| [comment, " "]).collect();
        return Some(format!("{{ {comments}{} }}", settings.join(", ")));
    }
    let newline = if old.contains("\r\n") { "\r\n" } else { "\n" };
    let outer =
        indentation(text.get(lines(text, &(config.start..config.start))).unwrap_or_default());
    let deeper = old.lines().skip(1).map(indentation).filter(|inner| inner.len() > outer.len());
    let next_line = format!(
        "{newline}{}",
        deeper.min_by_key(|it| it.len()).map_or(format!("{outer}  "), str::to_owned)
    );
    let comma = if file.is_json() { "," } else { "" };
    let comments: String = comments.iter().map(|comment| format!("{comment}{next_line}")).collect();
    let settings = settings.join(&format!("{comma}{next_line}"));
    Some(format!("{{{next_line}{comments}{settings}{newline}{outer}}}"))
}

/// Removes an argument with its line, or up to its comment.
fn remove(text: &str, argument: &Argument) -> Edit {
    let (own, whole) =
        (argument.start..argument.value.end, lines(text, &(argument.start..argument.value.end)));
    let (before, after) = (&text[whole.start..own.start], &text[own.end..whole.end]);
    match before.trim().is_empty() && after.trim().is_empty() {
        true => (whole, String::new()),
        false => (own.start..own.end + indentation(after).len(), String::new()),
    }
}
