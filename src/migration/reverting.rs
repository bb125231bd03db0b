//! Points blocks at their states again.

use super::expression::{Expr, text};
use super::file::{File, RemoteState, argument};
use super::hcl::{print, print_template};
use super::layout::{self, Edit};
use super::place::{STATES_ROUTE, Target};
use super::rewrite::Settings;
use super::stack::Read;
use super::verdict::{BY_HAND, Checked, Decision, Judge, left};
use super::{address, records, rewrite};
use crate::policy::Source;

impl Judge<'_> {
    pub(super) fn revert(&self, read: &Read) -> Checked<(Decision, Vec<Edit>)> {
        let (file, block) = (read.file, read.block);
        let Target::Outcrop(producer, _) = &read.target else { return Err(Decision::Direct) };
        self.check_folder(read)?;
        if let Some(edits) = records::restore(file, block) {
            return match is_recorded_place(file, block, &edits) {
                true => Ok((Decision::Revert { unchecked: Vec::new() }, edits)),
                false => left(
                    "its address has been changed since it was migrated",
                    format!("{BY_HAND}: its old arguments are in a comment"),
                ),
            };
        }
        let Some(found) = self.producers.into_iter().flatten().find(|it| it.name == *producer)
        else {
            return match (self.producers, crate::policy::is_name(producer)) {
                (None, true) => {
                    left("only the policy says where its producer's state is", "Give --policies")
                }
                _ => left("nothing records what it read before", BY_HAND),
            };
        };
        let (backend, settings) =
            direct_arguments(&found.source).or_else(|it| left(it, BY_HAND))?;
        let unchecked =
            vec!["the credentials, profile or role that it had: add them if it needs them".into()];
        Ok((Decision::Revert { unchecked }, rewrite::point(file, block, backend, &settings)))
    }
}

/// Otherwise going back would silently undo a later edit, and read another state.
fn is_recorded_place(file: &File, block: &RemoteState, edits: &[Edit]) -> bool {
    let places = || {
        let before = File::parse(&file.path, &layout::apply(&file.text, edits.to_vec())).ok()?;
        let before = before.remote_states.iter().find(|it| it.name == block.name)?;
        let now = print(argument(argument(&block.body, "config")?, "address")?)?;
        let now =
            now.strip_suffix('"')?.split_once(STATES_ROUTE)?.1.split("&uses=").next()?.to_owned();
        Some((print_template(&address::of(&before.body).ok()?)?, now))
    };
    places().is_some_and(|(before, now)| before == now)
}

/// An error is the cause.
fn direct_arguments(source: &Source) -> Result<(&'static str, Settings), &'static str> {
    const NEEDS_A_SECRET: &str = "its producer's backend needs a secret to be reached";
    let (backend, mut arguments) = source.arguments();
    // It is an argument of the block, and not of its `config`.
    arguments.retain(|(name, value)| *name != "workspace" || value != "default");
    let mut settings =
        Vec::from_iter(arguments.into_iter().map(|(name, it)| (name, Expr::Text(it))));
    let object = |name: &str, value| Expr::Object(vec![(text(name), value)]);
    match source {
        Source::Pg(_) => return Err(NEEDS_A_SECRET),
        // Without its query, the address would be another state's.
        Source::Http(http) if http.address.query().is_some() => return Err(NEEDS_A_SECRET),
        _ if settings.iter().any(|(name, _)| *name == "workspace") => {
            return Err("its producer's state needs a `workspace`, which the block no longer has");
        }
        Source::S3(s3) => {
            let endpoint = s3.access.endpoints.get("s3");
            settings.extend(s3.access.region.as_deref().map(|it| ("region", text(it))));
            settings.extend(endpoint.map(|url| ("endpoints", object("s3", text(url)))));
            settings.extend(s3.use_path_style.then(|| ("use_path_style", text("true"))));
        }
        Source::Consul(consul) => {
            settings.push(("address", text(consul.address.authority())));
            settings.push(("scheme", text(consul.address.scheme())));
            settings.extend(consul.datacenter.as_deref().map(|it| ("datacenter", text(it))));
        }
        Source::Hcp(_) => {
            let name = settings.pop();
            settings.extend(name.map(|(_, name)| ("workspaces", object("name", name))));
        }
        _ => {}
    }
    Ok((backend, settings))
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;
    use crate::migration::Place;

    fn config(kind: &str, settings: Value) -> Result<String, &'static str> {
        let (_, settings) = direct_arguments(&Place::new(kind, settings).unwrap().source)?;
        let members = settings.into_iter().map(|(name, value)| (text(name), value));
        Ok(print(&Expr::Object(members.collect())).unwrap())
    }

    #[test]
    fn a_reverted_block_names_its_state_in_arguments_that_the_backend_has() {
        assert_eq!(
            config("kubernetes", json!({"secret_suffix": "s"})).unwrap(),
            r#"{ namespace = "default", secret_suffix = "s" }"#
        );
        assert_eq!(
            config("consul", json!({"address": "https://c.test:8501", "path": "p"})).unwrap(),
            r#"{ path = "p", address = "c.test:8501", scheme = "https" }"#
        );
    }

    #[test]
    fn a_state_that_config_alone_cannot_name_is_left_alone() {
        for (kind, settings) in [
            ("kubernetes", json!({"secret_suffix": "s", "workspace": "w"})),
            ("gcs", json!({"bucket": "b", "workspace": "w"})),
            ("http", json!({"address": "https://h.test/state?stack=network"})),
        ] {
            assert!(config(kind, settings).is_err(), "{kind}");
        }
    }
}
