//! What a value's place in the state says about it, and the evidence that follows.

use std::cell::OnceCell;

use super::findings::Evidence;
use super::formats::{is_credential, is_public};
use super::keys::{Role, is_access_key_id, mentions_a_secret, one_of, role};
use super::own::is_chosen;
use super::settings::{is_setting, names_a_secret};
use super::shapes::{Shape, is_hard_to_guess};
use crate::state::{Instance, Json, Kind};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Place {
    /// Whether the state, or the kind of resource, says that the value is confidential.
    pub marked: bool,
    /// That of the nearest key that has one.
    pub role: Role,
    /// Whether a `random_*` resource drew all of the value.
    pub is_generated: bool,
}

impl Place {
    pub const PLAIN: Self = Self { marked: false, role: Role::Neutral, is_generated: false };
    const GENERATED: Self = Self { marked: true, role: Role::Password, is_generated: true };

    pub fn marked_if(self, marked: bool) -> Self {
        Self { marked: self.marked || marked, ..self }
    }

    pub fn with(self, role: Role) -> Self {
        Self { role, ..self }
    }

    /// The place of a member. `passwords.admin` is a password, but `credentials.realm` is only
    /// confidential, and `cluster.join` is not public.
    pub fn under(self, role: Role) -> Self {
        match (role, self.role) {
            (Role::Neutral | Role::Setting, Role::Password) => self,
            (
                Role::Neutral | Role::Setting,
                Role::Credential | Role::Confidential | Role::Stored,
            ) => self.with(Role::Confidential),
            (Role::Subject, Role::Password) => self.with(role).marked_if(true),
            _ => self.with(role),
        }
    }

    /// The place of the parts of a document that is kept here.
    pub fn inside(self) -> Self {
        Self::PLAIN.marked_if(self.is_confidential())
    }

    pub fn is_confidential(self) -> bool {
        self.marked || matches!(self.role, Role::Password | Role::Credential)
    }

    /// Whether text here could be evidence at all.
    pub fn matters(self) -> bool {
        self.is_confidential() || self.role == Role::Confidential
    }

    /// Whether a key, and not only a mark or a store, says that the value is secret.
    pub fn is_called_secret(self) -> bool {
        matches!(self.role, Role::Password | Role::Credential | Role::Confidential)
    }

    pub fn evidence(self, shape: Shape, text: &str) -> Option<Evidence> {
        let length = text.len();
        let is_strong = match (self.role, shape) {
            (_, Shape::Secret) if self.matters() && is_credential(text) => true,
            // A generated password can start like an id.
            (Role::Password, Shape::Identifier) => is_public(text),
            (Role::Public, _) | (_, Shape::Identifier) => false,
            (Role::Stored, Shape::Name) => length >= 6 && !is_setting(text),
            (Role::Setting, Shape::Secret) => self.marked && is_hard_to_guess(text),
            (Role::Stored, _) => length >= 6,
            (Role::Password, _) => length >= 4,
            (Role::Credential, Shape::Name) => self.marked && length >= 6 && !names_a_secret(text),
            (Role::Credential, _) => length >= 6,
            (Role::Confidential, Shape::Opaque) => self.marked && length >= 32,
            (_, Shape::Secret) => self.matters(),
            _ => false,
        };
        let is_weak =
            length >= 6 && (self.marked || (self.is_confidential() && shape != Shape::Identifier));
        let may_be_chosen = || {
            matches!(self.role, Role::Neutral | Role::Confidential | Role::Credential)
                && shape == Shape::Name
                && is_chosen(text)
        };
        match (is_strong, is_weak) {
            (true, _) => Some(Evidence::Strong),
            (false, true) if may_be_chosen() => Some(Evidence::Weak),
            (false, true) => Some(Evidence::Faint),
            (false, false) => None,
        }
    }
}

/// The places of an instance's top-level attributes. Before Terraform 1.8, a state does not list
/// what providers mark, so the resources that exist to hold a secret are known by their type.
pub struct Attributes<'a> {
    instance: Instance<'a>,
    // Each takes a pass over the attributes. Most instances need none, and a flat one asks for each entry of a map.
    contents: OnceCell<Option<Place>>,
    /// Whether `key` is among the contents, and not their label.
    holds_key: OnceCell<bool>,
    has_access_key_id: OnceCell<bool>,
}

impl<'a> Attributes<'a> {
    pub fn of(instance: Instance<'a>) -> Self {
        Self {
            instance,
            contents: OnceCell::new(),
            holds_key: OnceCell::new(),
            has_access_key_id: OnceCell::new(),
        }
    }

    pub fn place(&self, attribute: &str) -> Place {
        let instance = &self.instance;
        let is_an_id = || is_access_key_id("access_key", instance.attributes);
        if attribute == "access_key" && *self.has_access_key_id.get_or_init(is_an_id) {
            return Place::PLAIN.with(Role::Public);
        }
        let holds_key = || if_secret(&instance.resource.ty).is_some() && !is_store(instance);
        let holds_contents = (attribute == "key" && *self.holds_key.get_or_init(holds_key))
            || one_of!(attribute, "result" "hex" "base64" "b64_url" "b64_std" "value" "data"
                "insecure_value" "data_json" "binary_data" "string_data" "secret_string"
                "secret_binary" "secret_data" "plaintext" "plaintext_value" "content"
                "content_base64" "key_string");
        let contents = holds_contents.then(|| *self.contents.get_or_init(|| of_contents(instance)));
        contents.flatten().unwrap_or_else(|| Place::PLAIN.with(role(attribute)))
    }
}

/// The place of the attributes that hold a resource's contents.
fn of_contents(instance: &Instance) -> Option<Place> {
    let ty = instance.resource.ty.as_str();
    let text = |key| text_of(instance, key);
    let label = ["name", "secret_name", "key", "secret"].into_iter().find_map(text);
    let named = label.map_or(Role::Neutral, role);
    match ty {
        "random_password" | "random_bytes" => Some(Place::GENERATED),
        "random_string" | "random_id" | "random_uuid" => {
            if_secret(&instance.resource.name).map(|place| Place { is_generated: true, ..place })
        }
        _ if is_store(instance) => {
            let role = match named {
                // People keep names and ids in secret stores too.
                Role::Password | Role::Public | Role::Subject => named,
                _ => stored_role(instance, label.or(text("secret_id"))),
            };
            Some(Place::PLAIN.with(role).marked_if(true))
        }
        _ => if_secret(ty).or((named != Role::Neutral).then_some(Place::PLAIN.with(named))),
    }
}

fn if_secret(name: &str) -> Option<Place> {
    let role = role(name);
    matches!(role, Role::Password | Role::Credential).then_some(Place::PLAIN.with(role))
}

fn is_store(instance: &Instance) -> bool {
    let ty = &instance.resource.ty;
    ty.contains("secret")
        || ty.contains("sensitive")
        || text_of(instance, "type") == Some("SecureString")
}

fn text_of<'a>(instance: &Instance<'a>, key: &str) -> Option<&'a str> {
    instance.attributes.get_last(key).map(Json::text).filter(|text| !text.is_empty())
}

/// A version of a secret has no name of its own: it has the secret's ARN or path.
fn stored_role(instance: &Instance, secret: Option<&str>) -> Role {
    let secret = secret.unwrap_or_default();
    let name = match secret.split_once(":secret:") {
        Some((_, name)) => name.rsplit_once('-').map_or(name, |(name, _)| name),
        None => secret,
    };
    let last_step = name.rsplit('/').next().unwrap_or_default();
    let last_word = name.rsplit(['/', '-', '_']).next().unwrap_or_default().to_ascii_lowercase();
    match (role(name), role(&instance.resource.name)) {
        (Role::Password | Role::Credential | Role::Confidential, _)
        | (_, Role::Password | Role::Credential) => Role::Credential,
        // As in `api-keys/workspace`.
        (Role::Setting, _) if mentions_a_secret(name) => Role::Stored,
        (Role::Setting, _) => Role::Setting,
        _ if mentions_a_secret(last_step) => Role::Credential,
        // Few words will do: a secret called `email` holds the mail server's password.
        _ if one_of!(last_word.as_str(), "id" "name" "username" "version" "digest" "checksum") => {
            Role::Public
        }
        _ => Role::Stored,
    }
}

/// Whether it is `{"value": …, "type": …}`, which is how an attribute of any type is stored.
pub fn is_dynamic(object: Json) -> bool {
    let is_type =
        |ty: Json| ty.kind() == Kind::Array || one_of!(ty.text(), "string" "number" "bool");
    object.children().all(|member| one_of!(member.key(), "value" "type"))
        && object.get_last("type").is_some_and(is_type)
        && object.get("value").is_some()
}

/// A hash of a path from an instance's attributes, so that a walk looks marks up in one step.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Path(u64);

impl Path {
    pub fn key(self, key: &str) -> Self {
        key.bytes().fold(self.mix(1 << 40), |path, byte| path.mix(byte.into()))
    }

    pub fn index(self, index: usize) -> Self {
        self.mix(1 << 41).mix(index as u64)
    }

    /// One entry of `sensitive_attributes`.
    pub fn of_steps(steps: Json) -> Self {
        steps.children().filter_map(|step| step.get("value")).fold(Self::default(), |path, step| {
            let key = step.get("value").unwrap_or(step);
            // Terraform converts an index to its stated type, so `"1"` and `1.0` can both be 1.
            let is_number =
                step.get("type").map_or(key.kind() == Kind::Number, |ty| ty.text() == "number");
            match key.text().parse::<f64>() {
                Ok(index) if is_number => path.index(index as usize),
                _ => path.key(key.text()),
            }
        })
    }

    fn mix(self, value: u64) -> Self {
        Self((self.0 ^ value).wrapping_mul(0x9E37_79B9_7F4A_7C15).rotate_left(23))
    }
}
