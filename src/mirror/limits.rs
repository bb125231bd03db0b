//! What each store can hold. Checked here, so that a value is never sent only to be refused. Pure.

use std::collections::BTreeMap;

use super::{Slot, Tags, Wanted};
use crate::guard::Shareable;
use crate::policy::{
    Encoding, Grant, KubernetesAccess, Layout, Mirror, MirrorKind, Producer, Shape, SsmMirror,
    State, Tier,
};
use crate::release::Head;

pub const SSM_STANDARD_BYTES: usize = 4096;
const SSM_ADVANCED_BYTES: usize = 8192;
/// AWS allows 1011 characters, and counts the ARN's prefix among them.
const SSM_NAME_BYTES: usize =
    1011 - "arn:aws-us-gov:ssm:ap-southeast-10:123456789012:parameter".len();
const CONSUL_BYTES: usize = 512 * 1024;
/// Keeps a key's URL, with every byte escaped, within what servers and proxies take.
const KEY_BYTES: usize = 1024;
const APP_CONFIGURATION_BYTES: usize = 10_000;
const CONFIG_MAP_BYTES: usize = 1024 * 1024;
pub const JSON_TYPE: &str = "application/json";

pub fn slot(layout: &Layout, name: &str) -> Option<Slot> {
    let rest = name.strip_prefix(&layout.prefix)?;
    let (producer, output) = match layout.shape {
        Shape::Output => rest.strip_prefix('/')?.split_once('/')?,
        Shape::State => (rest.strip_prefix('/')?.strip_suffix("/terraform.tfstate")?, Slot::WHOLE),
        Shape::ConfigMap => (rest, Slot::WHOLE),
    };
    (is_segment(producer) && is_segment(output)).then(|| Slot::new(producer, output))
}

/// Whether `text` stays one level of a key, also in a URL.
fn is_segment(text: &str) -> bool {
    !matches!(text, "" | "." | "..") && !text.contains(|c: char| c == '/' || c.is_control())
}

/// Why no entry can have this name.
pub fn check_name(mirror: &Mirror, slot: &Slot) -> Result<(), &'static str> {
    let name = mirror.layout.name(&slot.producer, &slot.output);
    let (output, bytes) = (&slot.output, name.len());
    Err(match mirror.kind {
        MirrorKind::Kubernetes(_) if !KubernetesAccess::is_object_name(&name) => {
            "a ConfigMap's name allows only small letters, digits, `.` and `-`"
        }
        MirrorKind::Ssm(_) if !SsmMirror::is_level(output) => {
            "SSM names allow only ASCII letters, digits, `_`, `.` and `-`"
        }
        MirrorKind::Ssm(_) if bytes > SSM_NAME_BYTES => {
            "the parameter's name would be too long for SSM"
        }
        MirrorKind::AppConfiguration(_) if output.contains(['%', '*', ',', '\\']) => {
            "App Configuration reserves `%`, `*`, `,` and `\\` in keys"
        }
        _ if !is_segment(output) => "the output's name cannot be one level of a key",
        _ if bytes > KEY_BYTES => "the key would be over 1 KB",
        _ => return Ok(()),
    })
}

/// The entries for a view of the release of `head`, and the outputs that can have none.
pub fn entries(
    mirror: &Mirror,
    tags: &Tags,
    producer: &Producer,
    grant: &Grant,
    head: &Head,
) -> Vec<(Slot, Wanted)> {
    let Some(release) = &head.release else { return Vec::new() };
    let (view, whole) = (grant.view(producer, &release.outputs), Slot::whole(&producer.name));
    let each = view.shared.iter().map(|(&name, output)| {
        let slot = Slot::new(&producer.name, name);
        (name, encode(mirror, tags, &slot, output), slot)
    });
    match mirror.layout.shape {
        Shape::Output => each.map(|(name, text, slot)| (slot, Wanted::of(text, &[name]))).collect(),
        // As on the state route, a plan must fail rather than miss an output.
        Shape::State if view.shared.is_empty() || !grant.gaps(&view, head).is_empty() => Vec::new(),
        Shape::State => {
            let state = serde_json::to_string(&State::of(&view, producer, head, release.number));
            let text = check_name(mirror, &whole).and(state.map_err(|_| "the view is not JSON"));
            vec![(whole, Wanted::of(text, &view.names()))]
        }
        Shape::ConfigMap => {
            let (mut data, mut entries) = (BTreeMap::new(), Vec::new());
            for (name, text, slot) in each {
                match text {
                    Ok(text) => drop(data.insert(name, text)),
                    Err(why) => entries.push((slot, Wanted::Unholdable(why))),
                }
            }
            let size: usize = data.iter().map(|(name, text)| name.len() + text.len()).sum();
            let text = (size <= CONFIG_MAP_BYTES).then(|| serde_json::json!(data).to_string());
            let wanted = Wanted::of(
                text.ok_or("the view is over a ConfigMap's limit of 1 MiB"),
                &Vec::from_iter(data.keys().copied()),
            );
            entries.extend((!data.is_empty()).then_some((whole, wanted)));
            entries
        }
    }
}

/// An output as text, or why the store cannot hold it.
fn encode(
    mirror: &Mirror,
    tags: &Tags,
    slot: &Slot,
    output: &Shareable,
) -> Result<String, &'static str> {
    check_name(mirror, slot)?;
    let plain = output.as_string().filter(|_| mirror.layout.encoding == Encoding::Plain);
    let value = plain.unwrap_or_else(|| match mirror.kind {
        // JSON has two opening braces in a row only inside strings, where one can be escaped.
        MirrorKind::Ssm(_) => output.value().get().replace("{{", "{\\u007b"),
        _ => output.value().get().to_owned(),
    });
    match &mirror.kind {
        MirrorKind::Ssm(ssm) => check_parameter(ssm, &value)?,
        MirrorKind::Consul(_) if value.len() > CONSUL_BYTES => {
            return Err("the value is over Consul's limit of 512 KB");
        }
        MirrorKind::Kubernetes(_)
            if !SsmMirror::is_level(&slot.output) || slot.output.len() > 253 =>
        {
            return Err(
                "a ConfigMap's keys allow only up to 253 ASCII letters, digits, `_`, `.` and `-`",
            );
        }
        MirrorKind::Consul(_) | MirrorKind::S3(_) | MirrorKind::Kubernetes(_) => {}
        MirrorKind::AppConfiguration(store) => {
            let metadata = mirror.layout.name(&slot.producer, &slot.output).len()
                + store.label.as_ref().map_or(0, String::len)
                + JSON_TYPE.len()
                + serde_json::json!(tags.all).to_string().len();
            if value.len() + metadata > APP_CONFIGURATION_BYTES {
                return Err("with its key and tags, the value is over App Configuration's 10 KB");
            }
        }
    }
    Ok(value)
}

fn check_parameter(mirror: &SsmMirror, value: &str) -> Result<(), &'static str> {
    if value.is_empty() {
        Err("SSM cannot store the empty string; `encoding: json` can")
    } else if value.split_once("{{").is_some_and(|(_, rest)| rest.contains("}}")) {
        Err("SSM cannot store `{{…}}`; `encoding: json` can")
    } else if value.len() > SSM_ADVANCED_BYTES {
        Err("the value is over SSM's limit of 8 KB")
    } else if value.len() > SSM_STANDARD_BYTES && mirror.tier == Tier::Standard {
        Err("the value is over the standard tier's 4 KB; `tier: auto` allows 8 KB")
    } else {
        Ok(())
    }
}
