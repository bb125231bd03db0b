//! Finds the data sources through which a consumer's plan may have read from Outcrop.

use std::collections::{BTreeMap, BTreeSet};

use percent_encoding::percent_decode_str;
use url::Url;

use super::exact::Exact;
use super::recorded::{Recorded, Seen};
use super::{CAPACITY, KnownMirror, Plan, at, children, object, text};
use crate::state::observer::push_without_keys;
use crate::state::{Json, Kind, Tree};

/// What is known of the server that the plan is checked against.
pub struct Installation {
    /// Every address that it goes by. They are only compared.
    pub urls: Vec<Url>,
    /// Those that the caller may read.
    pub producers: BTreeSet<String>,
    pub mirrors: Vec<KnownMirror>,
    /// By the end of an address that reads by location, such as `s3?bucket=…`.
    pub located: BTreeMap<String, String>,
}

pub enum Origin {
    Outcrop(Recorded),
    /// It is read during the apply, so the plan has no value that could be old.
    Deferred,
    Elsewhere,
    /// It reads by location, and `located` lacks this end of its address.
    Unlocated(String),
    /// It may be from Outcrop and cannot be checked, for this reason.
    Doubtful(&'static str),
}

const OTHER_SERVER: Origin = Origin::Doubtful(
    "it seems to read an Outcrop at another address; if that is this server, give it with --alias",
);
const NO_ADDRESS: Origin = Origin::Doubtful("the plan does not record the address that it read");
pub(super) const NO_VALUES: Origin =
    Origin::Doubtful("the plan does not record the values that it read");
pub const NO_GRANTED_PRODUCER: &str =
    "it reads no producer that exists and is granted to this token";
pub(super) const NOT_GRANTED: Origin = Origin::Doubtful(NO_GRANTED_PRODUCER);

type Reader = fn(&Installation, Json) -> Vec<Origin>;

fn reader(ty: &str) -> Option<Reader> {
    Some(match ty {
        "terraform_remote_state" => |outcrop, values| vec![outcrop.remote_state(values)],
        "http" => |outcrop, values| vec![outcrop.http(values)],
        "tfe_outputs" => |outcrop, values| vec![outcrop.tfe_outputs(values)],
        "aws_ssm_parameter" => |outcrop, values| vec![outcrop.named_parameter(values)],
        "aws_ssm_parameters_by_path" => Installation::parameters_by_path,
        "kubernetes_config_map" | "kubernetes_config_map_v1" => {
            |outcrop, values| vec![outcrop.config_map(values)]
        }
        "consul_keys" | "consul_key_prefix" => {
            |outcrop, values| vec![outcrop.unsupported("consul", values)]
        }
        "azurerm_app_configuration_key" | "azurerm_app_configuration_keys" => {
            |outcrop, values| vec![outcrop.unsupported("azure_app_configuration", values)]
        }
        _ => return None,
    })
}

/// The address and type, if the resource is a data source.
fn data_source(resource: Json<'_>) -> Option<(&str, &str)> {
    let part = |key| text(resource, &[key]).unwrap_or_default();
    (part("mode") == "data").then(|| (part("address"), part("type")))
}

impl Plan {
    /// By the data source's address, with `[*]` for `for_each` keys, which may be secrets.
    pub fn reads(&self, outcrop: &Installation) -> Vec<(String, Origin)> {
        let is_deferred = |resource: &Json| {
            let actions =
                at(*resource, &["change", "actions"]).into_iter().flat_map(Json::children);
            actions.map(Json::text).eq(["read"])
        };
        let deferred = self.members(&["resource_changes"]).filter(is_deferred);
        let deferred: BTreeMap<_, _> = deferred.filter_map(data_source).collect();
        let known = deferred.iter().filter(|(_, ty)| reader(ty).is_some());
        let mut reads: Vec<_> = known.map(|(address, _)| (*address, Origin::Deferred)).collect();
        // What was read while planning is part of the state that the plan starts from.
        for resource in self.prior_resources() {
            let Some((address, ty)) = data_source(resource) else { continue };
            let origins = match (reader(ty), resource.get("values")) {
                // One in a `check` block is read now and again in the apply.
                _ if deferred.contains_key(address) => continue,
                (Some(read), Some(values)) => read(outcrop, values),
                (Some(_), None) => vec![NO_VALUES],
                (None, values) => {
                    Vec::from_iter(values.and_then(|values| outcrop.unknown(ty, values)))
                }
            };
            reads.extend(origins.into_iter().map(|origin| (address, origin)));
        }
        let masked = |(full, origin)| {
            let mut address = String::new();
            push_without_keys(full, &mut address);
            (address, origin)
        };
        reads.into_iter().map(masked).collect()
    }
}

/// One of the routes that give values.
struct Route {
    producer: String,
    release: Option<u64>,
    answer: Answer,
}

enum Answer {
    State,
    View,
    Output(String),
}

impl Installation {
    fn remote_state(&self, values: Json) -> Origin {
        let source = match text(values, &["backend"]) {
            Some("http") => (self.route(text(values, &["config", "address"])))
                .map(|route| (route.producer, route.release)),
            Some("remote" | "cloud") => self.workspace(values).map(|producer| (producer, None)),
            Some("s3") => self.mirrored_state(values).map(|producer| (producer, None)),
            _ => Err(Box::new(Origin::Elsewhere)),
        };
        match (source, object(values, "outputs")) {
            (Err(origin), _) => *origin,
            (Ok(_), None) => NO_VALUES,
            (Ok((producer, release)), Some(outputs)) => Origin::Outcrop(Recorded {
                release,
                defaults: values.get("defaults").map(Exact::members).unwrap_or_default(),
                ..whole_view(producer, outputs)
            }),
        }
    }

    fn workspace(&self, values: Json) -> Result<String, Box<Origin>> {
        let block = at(values, &["config", "workspaces"]).map(|block| match block.kind() {
            Kind::Array => block.children().next().unwrap_or(block),
            _ => block,
        });
        let setting = |key| text(block?, &[key]);
        let name = setting("name").map(str::to_owned).or_else(|| {
            Some([setting("prefix").unwrap_or_default(), text(values, &["workspace"])?].concat())
        });
        let host = text(values, &["config", "hostname"]);
        let url = host.and_then(|host| Url::parse(&format!("https://{host}")).ok());
        let is_ours =
            url.is_some_and(|url| self.urls.iter().any(|own| own.origin() == url.origin()));
        match (name.filter(|name| self.producers.contains(name)), is_ours) {
            (Some(producer), true) => Ok(producer),
            (Some(_), false) => Err(OTHER_SERVER.into()),
            (None, true) => Err(NOT_GRANTED.into()),
            (None, false) => Err(Origin::Elsewhere.into()),
        }
    }

    /// The host is the provider's setting, which a plan need not record.
    fn tfe_outputs(&self, values: Json) -> Origin {
        let producer = text(values, &["workspace"]).and_then(|name| self.producers.get(name));
        match (producer, object(values, "values").or(object(values, "nonsensitive_values"))) {
            (None, _) => NOT_GRANTED,
            (Some(_), None) => NO_VALUES,
            (Some(producer), Some(outputs)) => {
                Origin::Outcrop(whole_view(producer.clone(), outputs))
            }
        }
    }

    fn http(&self, values: Json) -> Origin {
        let Route { producer, release, answer } = match self.route(text(values, &["url"])) {
            Ok(route) => route,
            Err(origin) => return *origin,
        };
        if values.get("status_code").is_some_and(|status| status.text() != "200") {
            return Origin::Doubtful("the plan was made from a refusal, not from values");
        }
        let typed = |name: &str, value, ty| {
            Some((name.to_owned(), Seen::Typed { value: Exact::of(value), ty: Exact::of(ty) }))
        };
        let entry = |name: &str, entry| typed(name, at(entry, &["value"])?, at(entry, &["type"])?);
        let mut tree = Tree::default();
        let body = text(values, &["response_body"]).and_then(|body| tree.parse(body, CAPACITY));
        let values = body.and_then(|body| match &answer {
            Answer::Output(name) => [entry(name, body)].into_iter().collect(),
            Answer::State => {
                body.get("outputs")?.children().map(|output| entry(output.key(), output)).collect()
            }
            Answer::View => {
                let types: BTreeMap<_, _> =
                    children(body, "types").map(|ty| (ty.key(), ty)).collect();
                let values = body.get("values")?.children();
                values.map(|value| typed(value.key(), value, *types.get(value.key())?)).collect()
            }
        });
        let is_whole = !matches!(answer, Answer::Output(_));
        values.map_or(NO_VALUES, |values| {
            Origin::Outcrop(Recorded { producer, release, is_whole, values, ..Recorded::default() })
        })
    }

    fn route(&self, address: Option<&str>) -> Result<Route, Box<Origin>> {
        let url = address.and_then(|address| Url::parse(address).ok()).ok_or(NO_ADDRESS)?;
        let path = levels(&url);
        let path: Vec<_> = path.iter().map(String::as_str).collect();
        let (base, producer, answer) = match &path[..] {
            [base @ .., "v1", "producers", producer, "outputs", name] => {
                (base, producer, Answer::Output((*name).to_owned()))
            }
            [base @ .., "v1", "producers", producer, "outputs"] => (base, producer, Answer::View),
            [base @ .., "v1", "producers", producer, "state"] => (base, producer, Answer::State),
            [base @ .., "v1", "states", backend] => (base, backend, Answer::State),
            _ if path.windows(2).any(|pair| {
                matches!(pair, ["v1", "producers"] | ["v1", "admin"] | ["api", "v2"])
            }) && self.urls.iter().any(|own| own.origin() == url.origin()) =>
            {
                return Err(Origin::Doubtful("it calls a route that cannot be compared").into());
            }
            _ => return Err(Origin::Elsewhere.into()),
        };
        if !self.urls.iter().any(|own| own.origin() == url.origin() && levels(own) == base) {
            return Err(OTHER_SERVER.into());
        }
        let producer = match path.get(base.len() + 1) {
            Some(&"states") => {
                let end = format!("{producer}?{}", url.query().unwrap_or_default());
                self.located.get(&end).ok_or(Origin::Unlocated(end))?.as_str()
            }
            _ => producer,
        };
        let release = url.query_pairs().find(|(key, _)| key == "release");
        Ok(Route {
            producer: self.producers.get(producer).ok_or(NOT_GRANTED)?.clone(),
            release: release.and_then(|(_, number)| number.parse().ok()),
            answer,
        })
    }
}

fn whole_view(producer: String, outputs: Json) -> Recorded {
    let values =
        Exact::members(outputs).into_iter().map(|(name, value)| (name, Seen::Value(value)));
    Recorded { producer, is_whole: true, values: values.collect(), ..Recorded::default() }
}

pub(in crate::state) fn levels(url: &Url) -> Vec<String> {
    let levels = url.path().split('/').filter(|level| !level.is_empty());
    levels.map(|level| percent_decode_str(level).decode_utf8_lossy().into_owned()).collect()
}
