//! Warnings of entries that are valid, but give more than their author is likely to mean.

use crate::pattern::Pattern;
use crate::policy::model::{COMMON_CLAIMS, ClaimRule, Consumer, Identity, Policy, RUN_CLAIMS};
use crate::policy::syntax::{Diagnostic, Field};

pub const WAIVER: &str = "allow_broad";
const REPOSITORY_CLAIMS: [&str; 4] = ["project_id", "project_path", "repository", "repository_id"];
/// What platforms put before the owner's name in a subject.
const SUBJECT_LABELS: [&str; 5] =
    ["repo:", "repository:", "project_path:", "organization:", "system:"];

/// `entry` is what `consumer` was read from.
pub fn of_consumer(policy: &Policy, entry: Field, consumer: &Consumer) -> Vec<Diagnostic> {
    let grants = entry.child("reads").map(Field::entries).unwrap_or_default();
    let grants =
        grants.into_iter().zip(&consumer.reads).filter_map(|(field, (producers, outputs))| {
            let what = match (
                producers.matches_everything(),
                outputs.iter().any(Pattern::matches_everything),
            ) {
                (true, true) => {
                    "every output of every producer, also future ones: name what it uses".into()
                }
                (true, false) => {
                    "outputs of every producer, also future ones: name the producers".into()
                }
                (false, true) => format!(
                    "every output of `{producers}`, also future ones: name those that it uses"
                ),
                (false, false) => return None,
            };
            Some((field, format!("is granted {what}")))
        });
    let identities = with_fields(entry, &consumer.identities).filter_map(|(field, identity)| {
        Some((field, whole_organization_warning(&rules(policy, identity))?))
    });
    unless_waived(entry, "consumer", grants.chain(identities))
}

pub fn of_operator(policy: &Policy, entry: Field, identities: &[Identity]) -> Vec<Diagnostic> {
    let identities = with_fields(entry, identities).filter_map(|(field, identity)| {
        let rules = rules(policy, identity);
        Some((field, whole_organization_warning(&rules).or_else(|| any_branch_warning(&rules))?))
    });
    unless_waived(entry, "operator", identities)
}

pub fn of_producer(entry: Field) -> Vec<Diagnostic> {
    let overrides = entry.child("overrides").map(Field::entries).unwrap_or_default();
    let warn = |settings: Field| {
        let trust = settings.child("trust")?;
        trust.patterns().iter().any(Pattern::matches_everything).then(|| {
            trust.remark(format!(
                "the producer `{}` trusts every output, which silences the leak guard: name the \
                 outputs, or use `leak_guard: report`",
                settings.key
            ))
        })
    };
    overrides.into_iter().chain([entry]).filter_map(warn).collect()
}

pub fn is_waived(entry: Field) -> bool {
    entry.child(WAIVER).and_then(Field::flag) == Some(true)
}

fn with_fields<'a>(
    entry: Field<'a>,
    identities: &'a [Identity],
) -> impl Iterator<Item = (Field<'a>, &'a Identity)> {
    entry.child("identities").into_iter().flat_map(Field::items).zip(identities)
}

fn unless_waived<'a>(
    entry: Field,
    role: &str,
    warnings: impl Iterator<Item = (Field<'a>, String)>,
) -> Vec<Diagnostic> {
    let remark = |(field, text): (Field, String)| {
        field.remark(format!("the {role} `{}` {text}, or say `{WAIVER}: true`", entry.key))
    };
    warnings.filter(|_| !is_waived(entry)).map(remark).collect()
}

/// All that narrows the identity, with what its issuer demands.
fn rules<'a>(policy: &'a Policy, identity: &'a Identity) -> Vec<&'a ClaimRule> {
    let of_issuer =
        policy.issuers.get(&identity.issuer).into_iter().flat_map(|issuer| &issuer.claims);
    of_issuer.chain(&identity.claims).filter(|rule| !rule.admits_anything()).collect()
}

fn whole_organization_warning(rules: &[&ClaimRule]) -> Option<String> {
    let names_workload = |rule: &&ClaimRule| {
        let says_how = rule.is_among(&RUN_CLAIMS) && !rule.is_among(&["workflow_ref"]);
        !says_how && !rule.is_among(&COMMON_CLAIMS) && !rule.any_of.iter().any(stops_at_owner)
    };
    (!rules.iter().any(names_workload)).then(|| {
        "admits a whole organization: add a claim that names one repository, workspace or group"
            .into()
    })
}

fn any_branch_warning(rules: &[&ClaimRule]) -> Option<String> {
    let names_place =
        |rule: &&ClaimRule| rule.is_among(&REPOSITORY_CLAIMS) || rule.is_among(&COMMON_CLAIMS);
    rules.iter().all(names_place).then(|| {
        "admits every branch and pull request of a repository: add a claim such as `environment` or `ref`".into()
    })
}

/// Whether a pattern names an owner and nothing narrower, as `acme/*`,
/// `repo:acme/*` and `*@acme.example` do.
fn stops_at_owner(pattern: &Pattern) -> bool {
    let Some((start, rest)) = pattern.as_str().split_once('*') else { return false };
    let owner = SUBJECT_LABELS.iter().find_map(|label| start.strip_prefix(label)).unwrap_or(start);
    match owner.split_once(['/', ':']) {
        Some((_, below)) => matches!(below, "" | "project:") && !rest.contains(":workspace:"),
        None => start.is_empty() && rest.starts_with('@'),
    }
}
