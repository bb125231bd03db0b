//! One configuration file, of either syntax.

use std::ops::Range;
use std::path::{Path, PathBuf};

use super::expression::Expr;
use super::place::{Backend, STATES_ROUTE, USERNAME};
use super::{hcl, json};

pub const BYTE_ORDER_MARK: &str = "\u{FEFF}";
pub const REMOTE_STATE: &str = "terraform_remote_state";
/// In either syntax. Terraform has no such limit, but it protects the stack of this program.
pub const MAX_DEPTH: usize = 200;
/// What starts each comment that records an argument as it was before a migration, and the same in JSON.
pub const RECORD: &str = "# before outcrop";
pub const JSON_RECORD: &str = "before outcrop: ";
/// The arguments of a block that say which state it reads, and that a migration replaces.
pub const REPLACED: [&str; 3] = ["backend", "config", "workspace"];
const ENDINGS: [&str; 4] = [".tf", ".tofu", ".tf.json", ".tofu.json"];

/// It has no `Debug`, because people write credentials into these files.
#[derive(Default)]
pub struct File {
    pub path: PathBuf,
    pub(super) has_byte_order_mark: bool,
    /// Without that mark.
    pub(super) text: String,
    pub(super) remote_states: Vec<RemoteState>,
    /// The strings and comments near those blocks that a diff must not show.
    pub(super) private: Vec<Range<usize>>,
    /// Whether OpenTofu is told to decrypt what such blocks read.
    pub(super) decrypts_remote_states: bool,
    pub(super) locals: Vec<(String, Expr)>,
    /// These three have each block's name and body.
    pub(super) variables: Vec<(String, Expr)>,
    pub(super) outputs: Vec<(String, Expr)>,
    pub(super) calls: Vec<(String, Expr)>,
    /// The kind and the body of `backend` and `cloud` blocks.
    pub(super) backends: Vec<(String, Expr)>,
    pub(super) tfe_providers: Vec<Expr>,
    /// Terragrunt's.
    pub(super) includes: Vec<Expr>,
    pub(super) other_blocks: Vec<Expr>,
}

/// A line and a cause, which quotes nothing.
pub type Fault = (usize, String);

/// The kinds of block that read another stack's outputs.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum DataSource {
    RemoteState,
    TfeOutputs,
    Dependency,
}

impl DataSource {
    /// With the block's name.
    pub fn of<'a>(block: &str, labels: &[&'a str]) -> Option<(Self, &'a str)> {
        match (block, labels) {
            ("data", [REMOTE_STATE, name]) => Some((Self::RemoteState, name)),
            ("data", ["tfe_outputs", name]) => Some((Self::TfeOutputs, name)),
            ("dependency", [name]) => Some((Self::Dependency, name)),
            _ => None,
        }
    }

    /// What comes before the name in a reference.
    pub fn address(self) -> &'static str {
        match self {
            Self::RemoteState => "data.terraform_remote_state",
            Self::TfeOutputs => "data.tfe_outputs",
            Self::Dependency => "dependency",
        }
    }
}

pub struct RemoteState {
    pub kind: DataSource,
    pub name: String,
    pub line: usize,
    pub body: Expr,
    pub layout: Layout,
}

/// Where a block's parts are in the file's text.
#[derive(Default)]
pub struct Layout {
    pub arguments: Vec<Argument>,
    /// The comments inside `config`.
    pub comments: Vec<String>,
    pub records: Vec<Range<usize>>,
}

#[derive(Clone)]
pub struct Argument {
    pub name: String,
    pub start: usize,
    pub value: Range<usize>,
    /// Those of the objects and blocks within its value.
    pub inner: Vec<Argument>,
}

impl File {
    /// Whether Terraform or OpenTofu would read a file of this name.
    pub fn is_configuration(name: &str) -> bool {
        !name.starts_with('.') && ENDINGS.iter().any(|ending| name.ends_with(ending))
    }

    pub fn parse(path: &Path, text: &str) -> Result<Self, Fault> {
        let bare = text.strip_prefix(BYTE_ORDER_MARK);
        let has_byte_order_mark = bare.is_some();
        let text = bare.unwrap_or(text);
        let mut file = Self { path: path.to_owned(), has_byte_order_mark, ..Self::default() };
        match file.is_json() {
            true => json::read(text, &mut file)?,
            false => hcl::read(text, &mut file)?,
        }
        // Only these files are ever rewritten.
        if !file.remote_states.is_empty() {
            file.text = text.to_owned();
        }
        Ok(file)
    }

    /// The `source` of each module call that names a folder.
    pub fn local_modules(&self) -> impl Iterator<Item = &str> {
        self.calls.iter().filter_map(|(_, body)| local_source(body))
    }

    pub(super) fn is_json(&self) -> bool {
        self.path.extension().is_some_and(|extension| extension == "json")
    }

    /// Whether its blocks are merged into those of the folder's other files.
    pub(super) fn is_override(&self) -> bool {
        let name = self.path.file_name().unwrap_or_default().to_string_lossy();
        let stem = ENDINGS.iter().find_map(|ending| name.strip_suffix(ending));
        stem.is_some_and(|stem| stem == "override" || stem.ends_with("_override"))
    }

    /// Adds any block but those that read outputs.
    pub(super) fn add(&mut self, kind: &str, labels: &[&str], body: Expr) {
        let owned = |(name, value): (&str, &Expr)| (name.to_owned(), value.clone());
        match (kind, labels) {
            ("locals", []) => self.locals.extend(body.members().into_iter().map(owned)),
            ("output", [name]) => self.outputs.push(((*name).to_owned(), body)),
            ("variable", [name]) => self.variables.push(((*name).to_owned(), body)),
            ("module", [name]) => self.calls.push(((*name).to_owned(), body)),
            ("include", []) => self.includes.push(body),
            ("provider", ["tfe"]) => {
                self.tfe_providers.push(body.clone());
                self.other_blocks.push(body);
            }
            ("terraform", []) => {
                for (name, value) in body.members() {
                    match name {
                        "backend" => self.backends.extend(value.members().into_iter().map(owned)),
                        "cloud" => self.backends.push(owned(("remote", value))),
                        "encryption" => {
                            self.decrypts_remote_states |=
                                argument(value, "remote_state_data_sources").is_some();
                        }
                        // Terragrunt's hooks and arguments may use outputs.
                        _ => self.other_blocks.push(value.clone()),
                    }
                }
            }
            ("resource", []) => {
                let named = body.members().into_iter().flat_map(|(_, by_name)| by_name.members());
                self.other_blocks.extend(named.map(|(_, body)| body.clone()));
            }
            _ => self.other_blocks.push(body),
        }
    }
}

impl RemoteState {
    pub fn is_repeated(&self) -> bool {
        argument(&self.body, "count").or(argument(&self.body, "for_each")).is_some()
    }
}

pub fn argument<'a>(body: &'a Expr, name: &str) -> Option<&'a Expr> {
    body.members().into_iter().rfind(|(key, _)| *key == name).map(|(_, value)| value)
}

pub fn local_source(call: &Expr) -> Option<&str> {
    let source = argument(call, "source")?.text()?;
    (source.starts_with("./") || source.starts_with("../")).then_some(source)
}

pub fn line_at(text: &str, offset: usize) -> usize {
    text.bytes().take(offset).filter(|byte| *byte == b'\n').count() + 1
}

/// Whether a string in `config`, as it is written, is known to be no credential.
pub fn is_public(key: &str, written: &str) -> bool {
    let locates = Backend::needs(key) || matches!(key, "name" | "s3" | "dynamodb");
    (locates && !written.contains(['@', '?']))
        || (key == "address" && written.contains(STATES_ROUTE) && !written.contains('@'))
        || (key == "username" && written.trim_matches('"') == USERNAME)
}
