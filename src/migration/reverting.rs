//! Points blocks at their states again.

use super::expression::Expr;
use super::file::{File, RemoteState, argument};
use super::hcl::{print, print_template};
use super::layout::{self, Edit};
use super::place::{STATES_ROUTE, Target};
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
        let Some((backend, settings)) = direct_arguments(&found.source) else {
            return left("its producer's backend needs a secret to be reached", BY_HAND);
        };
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

fn direct_arguments(source: &Source) -> Option<(&'static str, Vec<(&'static str, Expr)>)> {
    let (backend, arguments) = source.arguments();
    let mut settings =
        Vec::from_iter(arguments.into_iter().map(|(name, it)| (name, Expr::Text(it))));
    let object = |name: &str, value| Expr::Object(vec![(Expr::Text(name.into()), value)]);
    match source {
        Source::S3(s3) => {
            settings.extend(s3.access.region.clone().map(|region| ("region", Expr::Text(region))));
            settings.extend(
                s3.access
                    .endpoints
                    .get("s3")
                    .map(|url| ("endpoints", object("s3", Expr::Text(url.clone())))),
            );
            settings
                .extend(s3.use_path_style.then(|| ("use_path_style", Expr::Text("true".into()))));
        }
        Source::Hcp(_) => {
            let (_, name) = settings.pop()?;
            settings.push(("workspaces", object("name", name)));
        }
        // A named workspace would need an argument that the block no longer has.
        Source::Gcs(_) if settings.iter().any(|(name, _)| *name == "workspace") => return None,
        Source::Pg(_) => return None,
        _ => {}
    }
    Some((backend, settings))
}
