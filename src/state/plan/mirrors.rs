//! The data sources that read a mirror.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::reads::{Installation, NO_VALUES, NOT_GRANTED, Origin};
use super::recorded::{Recorded, Seen};
use super::{children, is_true, object, text};
use crate::state::Json;

#[derive(Serialize, Deserialize, ToSchema)]
pub struct KnownMirror {
    /// As the policy writes it, such as `ssm`.
    pub kind: String,
    pub prefix: String,
    /// `plain` or `json`.
    pub encoding: String,
    /// The bucket or namespace.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub container: Option<String>,
}

impl Installation {
    /// The producer whose view a `terraform_remote_state` reads from an `s3` mirror.
    pub(super) fn mirrored_state(&self, values: Json) -> Result<String, Box<Origin>> {
        let key = text(values, &["config", "key"])
            .and_then(|key| key.strip_suffix("/terraform.tfstate")?.rsplit_once('/'));
        let (prefix, producer) = key.ok_or(Origin::Elsewhere)?;
        let is_default = text(values, &["workspace"]).is_none_or(|name| name == "default");
        if !is_default
            || !self
                .mirrors_in("s3", text(values, &["config", "bucket"]))
                .any(|it| it.prefix == prefix)
        {
            return Err(Origin::Elsewhere.into());
        }
        Ok(self.producers.get(producer).ok_or(NOT_GRANTED)?.clone())
    }

    pub(super) fn config_map(&self, values: Json) -> Origin {
        let field = |key| text(children(values, "metadata").next()?, &[key]);
        let mut mirrors = self.mirrors_in("kubernetes", field("namespace").or(Some("default")));
        let Some((mirror, producer)) =
            mirrors.find_map(|it| Some((it, field("name")?.strip_prefix(&it.prefix)?)))
        else {
            return Origin::Elsewhere;
        };
        let has_json_strings = mirror.encoding == "json";
        let seen = |entry: Json| {
            (
                entry.key().to_owned(),
                Seen::Entry { text: entry.text().to_owned(), has_json_strings },
            )
        };
        let values =
            object(values, "data").into_iter().flat_map(Json::children).map(seen).collect();
        let recorded = Recorded {
            producer: producer.to_owned(),
            is_whole: true,
            values,
            ..Recorded::default()
        };
        if self.producers.contains(producer) { Origin::Outcrop(recorded) } else { NOT_GRANTED }
    }

    fn mirrors_in(
        &self,
        kind: &str,
        container: Option<&str>,
    ) -> impl Iterator<Item = &KnownMirror> {
        self.mirrors
            .iter()
            .filter(move |it| it.kind == kind && it.container.as_deref() == container)
    }

    pub(super) fn named_parameter(&self, values: Json) -> Origin {
        let value = text(values, &["insecure_value"]).or(text(values, &["value"]));
        match text(values, &["name"]).zip(value) {
            Some((name, value)) => self.parameter(name, value),
            None => NO_VALUES,
        }
    }

    fn parameter(&self, name: &str, value: &str) -> Origin {
        let name = name.split_once(":parameter").map_or(name, |(_, name)| name);
        let mut levels = name.rsplitn(3, '/');
        let (Some(output), Some(producer), Some(prefix)) =
            (levels.next(), levels.next(), levels.next())
        else {
            return Origin::Elsewhere;
        };
        let mirror = self.ssm_mirrors().find(|mirror| mirror.prefix == prefix);
        match (mirror, self.producers.contains(producer)) {
            (Some(_), true) if output.contains(':') => {
                Origin::Doubtful("it reads a parameter by version or label")
            }
            (Some(mirror), true) => {
                let has_json_strings = mirror.encoding == "json";
                let seen = Seen::Entry { text: value.to_owned(), has_json_strings };
                let (producer, values) = (producer.to_owned(), [(output.to_owned(), seen)].into());
                Origin::Outcrop(Recorded { producer, values, ..Recorded::default() })
            }
            (Some(_), false) => NOT_GRANTED,
            (None, true) => Origin::Doubtful(
                "it is named like a mirror's parameter, but this token's consumers have no such mirror",
            ),
            (None, false) => Origin::Elsewhere,
        }
    }

    /// Such a read succeeds with parameters missing, so each producer under the path counts whole.
    pub(super) fn parameters_by_path(&self, values: Json) -> Vec<Origin> {
        let path = text(values, &["path"]).unwrap_or_default().trim_end_matches('/');
        let is_recursive = values.get("recursive").is_some_and(is_true);
        let is_read = |producer: &&String| {
            self.ssm_mirrors().any(|mirror| {
                let folder = format!("{}/{producer}", mirror.prefix);
                let below = folder.strip_prefix(path);
                below.is_some_and(|rest| rest.is_empty() || (is_recursive && rest.starts_with('/')))
            })
        };
        let empty = |producer: &String| {
            let producer = producer.clone();
            (producer.clone(), Recorded { producer, is_whole: true, ..Recorded::default() })
        };
        let mut views: BTreeMap<_, _> = self.producers.iter().filter(is_read).map(empty).collect();
        let mut origins = Vec::new();
        for (name, value) in children(values, "names").zip(children(values, "values")) {
            match self.parameter(name.text(), value.text()) {
                Origin::Outcrop(one) => match views.get_mut(&one.producer) {
                    Some(view) => view.values.extend(one.values),
                    None => origins.push(Origin::Outcrop(one)),
                },
                Origin::Elsewhere => {}
                other => origins.push(other),
            }
        }
        origins.extend(views.into_values().map(Origin::Outcrop));
        if origins.is_empty() { vec![Origin::Elsewhere] } else { origins }
    }

    pub(super) fn ssm_mirrors(&self) -> impl Iterator<Item = &KnownMirror> {
        self.mirrors.iter().filter(|mirror| mirror.kind == "ssm")
    }
}
