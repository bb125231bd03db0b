//! Reads what `terraform show -json` prints for a saved plan.

mod as_state;
mod effects;
pub(super) mod exact;
mod mirrors;
mod outputs;
mod reads;
mod recorded;
mod traces;
pub mod unknown;
mod verdict;
mod writing;

use std::collections::BTreeMap;

pub use effects::{Counts, PREVIEW_MARK};
pub use mirrors::KnownMirror;
pub use outputs::{Action, PlannedOutput, TypeKind};
pub(super) use reads::levels;
pub use reads::{Installation, NO_GRANTED_PRODUCER, Origin};
pub use recorded::{Current, Difference, Recorded};
pub use verdict::{Status, Verdict};

use super::scanner::Scanner;
use super::{Capacity, Json, Kind, StateError, Tree};

pub const MAX_BYTES: usize = 512 << 20;
pub(super) const CAPACITY: Capacity =
    Capacity { text_bytes: MAX_BYTES, scalar_bytes: usize::MAX, values: 30_000_000 };
const ADVICE: &str =
    "save a plan with `terraform plan -out=FILE`, and give what `terraform show -json FILE` prints";

/// No variant can hold text from the file.
#[derive(Debug, PartialEq, thiserror::Error)]
pub enum PlanError {
    #[error("{0}; {ADVICE}")]
    NotAPlan(&'static str),
    #[error("it is cut short or not JSON at line {0}; {ADVICE}")]
    Malformed(u64),
    #[error("the plan is past a limit: 512 MiB, 30 million values, or 256 levels of nesting")]
    TooLarge,
    #[error("the plan's format is too new: this version of Outcrop reads up to 1.x")]
    TooNew,
    #[error("planning failed, so the plan is incomplete")]
    Errored,
}

/// It has no `Debug`, because it holds secrets.
pub struct Plan(Tree);

impl Plan {
    pub fn read(bytes: &[u8]) -> Result<Self, PlanError> {
        let mut input = match bytes {
            _ if bytes.len() > MAX_BYTES => return Err(PlanError::TooLarge),
            [b'P', b'K', ..] => return Err(PlanError::NotAPlan("it is a binary plan")),
            [0xFF, 0xFE, ..] | [0xFE, 0xFF, ..] => {
                return Err(PlanError::NotAPlan("it is UTF-16 text, and must be UTF-8"));
            }
            [0xEF, 0xBB, 0xBF, rest @ ..] | rest => rest,
        };
        if input.trim_ascii().is_empty() {
            return Err(PlanError::NotAPlan("it is empty"));
        }
        let (mut plan, mut scanner) = (Self(Tree::default()), Scanner::new(&mut input, u64::MAX));
        match plan.0.read(&mut scanner, CAPACITY) {
            Ok(()) if !plan.0.is_partial() => {}
            Ok(()) | Err(StateError::TooDeep { .. }) => return Err(PlanError::TooLarge),
            Err(_) => return Err(PlanError::Malformed(scanner.line())),
        }
        let has = |key| plan.at(&[key]).is_some();
        let version = plan.at(&["format_version"]).map(Json::text).unwrap_or_default();
        if has("@level") {
            Err(PlanError::NotAPlan("it is the log of `terraform plan -json`"))
        } else if scanner.peek() != Ok(None) {
            Err(PlanError::Malformed(scanner.line()))
        } else if has("encryption_version") {
            Err(PlanError::NotAPlan("it is encrypted"))
        } else if plan.at(&["errored"]).is_some_and(is_true) {
            Err(PlanError::Errored)
        } else if version.is_empty() || !has("planned_values") {
            Err(PlanError::NotAPlan("it is a state, or other JSON that is no plan"))
        } else if !version.starts_with("0.") && !version.starts_with("1.") {
            Err(PlanError::TooNew)
        } else {
            Ok(plan)
        }
    }

    /// By a file's first key, as Terraform writes it or once the keys are sorted.
    pub fn may_start_with(start: &[u8]) -> bool {
        matches!(
            start.split(|byte| *byte == b'"').nth(1),
            Some(b"format_version" | b"applyable" | b"checks" | b"configuration")
        )
    }

    fn at(&self, path: &[&str]) -> Option<Json<'_>> {
        at(self.0.root()?, path)
    }

    fn members(&self, path: &[&str]) -> impl Iterator<Item = Json<'_>> + use<'_> {
        self.at(path).into_iter().flat_map(Json::children)
    }

    fn by_key(&self, path: &[&str]) -> BTreeMap<&str, Json<'_>> {
        by_key(self.at(path))
    }

    /// The resources and data sources of every module, in the state that the plan starts from.
    fn prior_resources(&self) -> impl Iterator<Item = Json<'_>> {
        let mut unvisited = Vec::from_iter(self.at(&["prior_state", "values", "root_module"]));
        let modules = std::iter::from_fn(move || {
            let module = unvisited.pop()?;
            unvisited.extend(children(module, "child_modules"));
            Some(module)
        });
        modules.flat_map(|module| children(module, "resources"))
    }
}

fn at<'a>(json: Json<'a>, path: &[&str]) -> Option<Json<'a>> {
    path.iter().try_fold(json, |json, key| json.get(key))
}

fn is_true(json: Json) -> bool {
    json.text() == "true"
}

fn text<'a>(json: Json<'a>, path: &[&str]) -> Option<&'a str> {
    at(json, path).filter(|json| json.kind() == Kind::String).map(Json::text)
}

fn object<'a>(json: Json<'a>, key: &str) -> Option<Json<'a>> {
    json.get(key).filter(|json| json.kind() == Kind::Object)
}

fn children<'a>(json: Json<'a>, key: &str) -> impl Iterator<Item = Json<'a>> + use<'a> {
    json.get(key).into_iter().flat_map(Json::children)
}

fn by_key(object: Option<Json<'_>>) -> BTreeMap<&str, Json<'_>> {
    object.into_iter().flat_map(Json::children).map(|member| (member.key(), member)).collect()
}
