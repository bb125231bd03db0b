//! `outcrop policy diff`.

use std::path::{Path, PathBuf};

use clap::Args;

use crate::analysis::comparison::{Access, Admission, Comparison, Parameter, Selection, Setting};
use crate::cli::style::Style;
use crate::cli::{Outcome, output};
use crate::policy::{Policy, expanded};
use crate::policy_folder::{self, key_digests};

#[derive(Args)]
pub struct Diff {
    /// The policy folder before the change
    old: PathBuf,
    /// The policy folder after it
    new: PathBuf,
    /// Print Markdown, for a pull request
    #[arg(long, env = "OUTCROP_MARKDOWN", conflicts_with = "json")]
    markdown: bool,
    /// Print the lists of changes as JSON
    #[arg(long, env = "OUTCROP_JSON")]
    json: bool,
}

impl Diff {
    pub fn run(self) -> Outcome {
        // Errors must name the real files, and keys must be read from them.
        let (old, new) = (super::load(&self.old)?, super::load(&self.new)?);
        let mut comparison = Comparison::of(&load_as_if_at(&self.old, &self.new)?, &new);
        comparison.add_keys(&key_digests(&old), &key_digests(&new));
        let written = |folder| serde_json::to_value(expanded(&policy_folder::read(folder)));
        comparison.add_the_rest(&written(&self.old)?, &written(&self.new)?);
        let sections = sections(&comparison, Style::of(self.markdown));
        match sections.is_empty() {
            _ if self.json => output::json(&comparison),
            true => output::print("No access changes, and no parameter is created or deleted.\n"),
            false => output::print(&(sections.join("\n\n") + "\n")),
        }?;
        output::status(sections.is_empty())
    }
}

/// So that a relative path which is the same in both folders is no difference.
fn load_as_if_at(folder: &Path, place: &Path) -> anyhow::Result<Policy> {
    let mut files = policy_folder::read(folder);
    for file in &mut files {
        file.path = place.join(file.path.strip_prefix(folder)?);
    }
    super::parse(place, &files)
}

fn sections(comparison: &Comparison, style: Style) -> Vec<String> {
    let access =
        |title, all: &[Access]| style.section(title, all.iter().map(|one| style.access(one)));
    let admissions =
        |title, all: &[Admission]| style.section(title, all.iter().map(|one| style.admission(one)));
    let parameters =
        |title, all: &[Parameter]| style.section(title, all.iter().map(|one| style.parameter(one)));
    let sections = [
        access("Access gained", &comparison.gained),
        admissions("Identities let in", &comparison.identities_gained),
        access("Access lost", &comparison.lost),
        admissions("Identities narrowed or shut out", &comparison.identities_lost),
        parameters("Parameters created", &comparison.created),
        parameters("Parameters deleted", &comparison.deleted),
        parameters("Parameters left behind until their mirror is purged", &comparison.left_behind),
        style.section(
            "Settings that bear on access",
            comparison.settings.iter().map(|one| style.setting(one)),
        ),
    ];
    sections.into_iter().flatten().collect()
}

impl Style {
    fn limits(self, Selection { within, except, .. }: &Selection) -> String {
        let within =
            within.as_ref().map(|within| format!(", as far as they match {}", self.name(within)));
        let except = (!except.is_empty()).then(|| format!(", except {}", self.names(except)));
        within.into_iter().chain(except).collect()
    }

    fn access(self, Access { consumer, producer, selection }: &Access) -> String {
        let discovered = if producer.is_literal() { "" } else { "discovered " };
        let (consumer, outputs, producer) =
            (self.name(consumer), self.name(&selection.outputs), self.name(producer));
        format!("{consumer}: {outputs} of {discovered}{producer}{}", self.limits(selection))
    }

    fn admission(self, Admission { role, name, issuer, claims, reads }: &Admission) -> String {
        let claims = claims.iter().map(|(claim, any)| {
            let any = Vec::from_iter(any.iter().map(|pattern| self.name(pattern)));
            format!("{} = {}", self.name(claim), any.join(" or "))
        });
        let reads = reads.iter().map(|(producer, outputs)| {
            format!("{} of {}", self.names(outputs.iter()), self.name(producer))
        });
        let reads = match Vec::from_iter(reads).join("; ") {
            reads if reads.is_empty() => reads,
            reads => format!(" (granted {reads})"),
        };
        let (name, issuer, claims) =
            (self.name(name), self.name(issuer), Vec::from_iter(claims).join(", "));
        format!("{role} {name}: tokens of {issuer} with {claims}{reads}")
    }

    fn parameter(self, Parameter { name, location, access }: &Parameter) -> String {
        format!("{} in {}{}", self.name(name), self.name(location), self.limits(&access.selection))
    }

    fn setting(self, Setting { section, name, key, old, new }: &Setting) -> String {
        let value = |value: &Option<String>| {
            value.as_ref().map_or("not set".into(), |value| self.name(value))
        };
        format!(
            "{section} {}: {} was {} and is now {}",
            self.name(name),
            self.name(key),
            value(old),
            value(new)
        )
    }
}
