//! The CI services that a trigger can start a plan in.

use url::Url;

use crate::policy::syntax::{Field, Record, Secret, UrlRule, is_word};

const MAX_WORKFLOW_INPUTS: usize = 25;
const MAX_EVENT_TYPE_CHARS: usize = 100;

/// Names and texts. A text may have placeholders.
pub type Parameters = Vec<(String, String)>;

#[derive(Debug, Clone, PartialEq)]
pub struct Github {
    pub api_url: Url,
    pub owner: String,
    pub repository: String,
    pub dispatch: Dispatch,
    pub credential: GithubCredential,
}

#[derive(Debug, Clone, PartialEq)]
pub enum Dispatch {
    Repository { event_type: String },
    Workflow { workflow: String, git_ref: String, inputs: Parameters },
}

#[derive(Debug, Clone, PartialEq)]
pub enum GithubCredential {
    Token(Secret),
    App(GithubApp),
}

#[derive(Debug, Clone, PartialEq)]
pub struct GithubApp {
    pub id: String,
    pub installation_id: u64,
    pub private_key: Secret,
}

#[derive(Debug, Clone, PartialEq)]
pub struct Gitlab {
    pub url: Url,
    /// Its number or its path.
    pub project: String,
    pub git_ref: String,
    pub token: Secret,
    pub variables: Parameters,
    pub inputs: Parameters,
}

#[derive(Debug, Clone, PartialEq)]
pub struct Atlantis {
    pub url: Url,
    pub token: Secret,
    pub repository: String,
    pub git_ref: String,
    pub base_branch: Option<String>,
    /// As Atlantis spells it.
    pub vcs: &'static str,
    pub projects: Vec<String>,
    /// Directories, each with its workspace.
    pub paths: Vec<(String, String)>,
}

#[derive(Debug, Clone, PartialEq)]
pub struct Hcp {
    pub url: Url,
    pub token: Secret,
    pub workspace_id: String,
    pub plan_only: bool,
}

fn service_url(record: &mut Record, key: &'static str, default: &str) -> Option<Url> {
    let Some(field) = record.get(key) else { return default.parse().ok() };
    field.url(UrlRule::HTTPS)
}

/// Whether `text` can stand between two slashes of a URL as it is.
fn is_url_segment(text: &str) -> bool {
    is_word(text) && !matches!(text, "." | "..")
}

fn parameters(field: Field) -> Option<Parameters> {
    let read = |entry: Field| match is_url_segment(entry.key) {
        true => Some((entry.key.to_owned(), entry.text_or_empty()?)),
        false => entry.must_be("named with letters, digits, `_`, `.` and `-`"),
    };
    Some(field.entries().into_iter().filter_map(read).collect())
}

impl Github {
    pub(super) fn read(record: &mut Record) -> Option<Self> {
        let api_url = service_url(record, "api_url", "https://api.github.com");
        let repository = record.required("repository", |field| {
            field.parsed("an owner and a name, such as acme/payments", |text| {
                let (owner, name) = text.split_once('/')?;
                (is_url_segment(owner) && is_url_segment(name))
                    .then(|| (owner.to_owned(), name.to_owned()))
            })
        });
        let dispatch = Dispatch::read(record);
        let (_, credential) = record.variant(&[
            ("token", |field| Secret::read(field).map(GithubCredential::Token)),
            ("app", |field| field.record(GithubApp::read).map(GithubCredential::App)),
        ])?;
        let (owner, repository) = repository?;
        Some(Self { api_url: api_url?, owner, repository, dispatch: dispatch?, credential })
    }
}

impl Dispatch {
    fn read(record: &mut Record) -> Option<Self> {
        let event_type = record.get("event_type");
        let Some(workflow) = record.get("workflow") else {
            for field in [record.get("ref"), record.get("inputs")].into_iter().flatten() {
                field.must_be::<()>("given together with `workflow`");
            }
            let fits = |text: &str| (1..=MAX_EVENT_TYPE_CHARS).contains(&text.chars().count());
            let event_type = match event_type {
                Some(field) => field.text_where("1 to 100 characters", fits)?,
                None => "outcrop".into(),
            };
            return Some(Self::Repository { event_type });
        };
        if let Some(field) = event_type {
            field.must_be::<()>("left out when `workflow` is given");
        }
        let workflow = workflow
            .text_where("a file's name without its folder, such as plan.yml", is_url_segment);
        let git_ref = record.required("ref", Field::text);
        let inputs = record.optional("inputs", |field| match parameters(field)? {
            inputs if inputs.len() <= MAX_WORKFLOW_INPUTS => Some(inputs),
            _ => field.must_be(format!("at most {MAX_WORKFLOW_INPUTS}, which is GitHub's limit")),
        });
        let inputs = inputs.unwrap_or_default();
        Some(Self::Workflow { workflow: workflow?, git_ref: git_ref?, inputs })
    }
}

impl GithubApp {
    fn read(record: &mut Record) -> Option<Self> {
        let id = record
            .required("id", |field| field.text_where("the app's ID or client ID", is_url_segment));
        let installation_id = record.required("installation_id", |field| {
            field.parsed("a number", |text| text.parse().ok())
        });
        let private_key = record.required("private_key", Secret::read);
        Some(Self { id: id?, installation_id: installation_id?, private_key: private_key? })
    }
}

impl Gitlab {
    pub(super) fn read(record: &mut Record) -> Option<Self> {
        let url = service_url(record, "url", "https://gitlab.com");
        let project = record.required("project", |field| {
            let is_path = |text: &str| text.split('/').all(is_url_segment);
            field.text_where("a project's number, or its path, such as acme/payments", is_path)
        });
        let git_ref = record.required("ref", Field::text);
        let token = record.required("token", Secret::read);
        Some(Self {
            variables: record.optional("variables", parameters).unwrap_or_default(),
            inputs: record.optional("inputs", parameters).unwrap_or_default(),
            url: url?,
            project: project?,
            git_ref: git_ref?,
            token: token?,
        })
    }
}

impl Atlantis {
    pub(super) fn read(field: Field) -> Option<Self> {
        field.record(|record| {
            let url = record.required("url", |field| field.url(UrlRule::ANY));
            let token = record.required("token", Secret::read);
            let repository = record.required("repository", Field::text);
            let git_ref = record.required("ref", Field::text);
            let base_branch = record.optional("base_branch", Field::text);
            let hosts = [("github", "Github"), ("gitlab", "Gitlab")];
            let vcs = record.optional("vcs", |field| field.one_of(&hosts)).unwrap_or("Github");
            let projects = record.list("projects", Field::text);
            let paths = record.list("paths", |field| field.record(Self::read_path));
            // Atlantis would answer 200 and plan nothing.
            if projects.is_empty() && paths.is_empty() {
                return field.fail("`atlantis` needs `projects` or `paths`, to know what to plan");
            }
            let (url, token, repository, git_ref) = (url?, token?, repository?, git_ref?);
            Some(Self { url, token, repository, git_ref, base_branch, vcs, projects, paths })
        })
    }

    fn read_path(record: &mut Record) -> Option<(String, String)> {
        let workspace = record.optional("workspace", Field::text).unwrap_or("default".into());
        Some((record.required("directory", Field::text)?, workspace))
    }
}

impl Hcp {
    pub(super) fn read(record: &mut Record) -> Option<Self> {
        let url = service_url(record, "url", "https://app.terraform.io");
        let token = record.required("token", Secret::read);
        let workspace_id = record.required("workspace_id", |field| {
            let is_id = |text: &str| text.strip_prefix("ws-").is_some_and(is_url_segment);
            field.text_where("the ID in the workspace's settings, which starts with ws-", is_id)
        });
        let plan_only = record.flag("plan_only");
        Some(Self { url: url?, token: token?, workspace_id: workspace_id?, plan_only })
    }
}
