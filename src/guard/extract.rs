//! Turns a state's values into the texts to look for: each secret, and the parts of it that
//! someone might copy.

use super::budget::{Budget, WORK_PER_BYTE};
use super::decode;
use super::findings::Evidence;
use super::inflate::{Inflater, gzip_stream};
use super::keys::{Role, is_access_key_id, is_public_part, one_of, role};
use super::maps::Map;
use super::needles::{Needle, tail};
use super::own::{self, Verdict};
use super::own_names::role_of;
use super::places::{Path, Place, is_dynamic};
use super::search::Search;
use super::settings::is_setting;
use super::shapes::{Shape, is_hex, shape};
use super::urls::is_url;
use crate::state::{Capacity, Json, Kind, Tree};

const DOCUMENT: Capacity =
    Capacity { text_bytes: 4 << 20, scalar_bytes: usize::MAX, values: 100_000 };
/// How many documents or encodings may lie inside one another.
const MAX_NESTING: usize = 5;
/// The pieces by which a long token is known.
const PIECE_BYTES: usize = 48;
/// Taking a text apart is many passes over it. Only decoding multiplies text, so only it pays.
const WORK_PER_DECODED_BYTE: u64 = 16;

/// Of one output.
const MAX_SUSPECTS: usize = 1000;

/// Buffers that outlive one value.
#[derive(Default)]
pub struct Scratch {
    trees: Vec<Tree>,
    pub inflater: Inflater,
    pub budget: Budget,
    /// Whether a resource, or a document in one, was too large or too deep to be taken apart.
    pub has_skipped: bool,
}

pub struct Extractor<'a> {
    scratch: &'a mut Scratch,
    /// Sorted.
    marks: &'a [Path],
    search: &'a mut Search,
    address: &'a str,
    /// Given for an unflagged output, whose values go there instead.
    pub suspects: Option<&'a mut Vec<(Verdict, Vec<u8>)>>,
    nesting: usize,
    strong_count: usize,
    /// How many values could be passwords for all that their keys and their looks say.
    doubtful_count: usize,
}

impl<'a> Extractor<'a> {
    pub fn new(
        scratch: &'a mut Scratch,
        marks: &'a [Path],
        search: &'a mut Search,
        address: &'a str,
    ) -> Self {
        Self {
            scratch,
            marks,
            search,
            address,
            suspects: None,
            nesting: 0,
            strong_count: 0,
            doubtful_count: 0,
        }
    }

    /// An unflagged output, whose name is not its value's key.
    pub fn output(&mut self, name: &str, value: Json) {
        let place = Place::PLAIN.with(role_of(name));
        match value.kind() {
            Kind::Object if !is_dynamic(value) => self.members(name, value, place, None),
            _ => self.value(value, place, None),
        }
    }

    /// `path` is `None` where the state's marks cannot reach.
    pub fn value(&mut self, value: Json, place: Place, path: Option<Path>) {
        // Each value earns just before it is read, so that earlier ones cannot spend its share.
        if self.nesting == 0 {
            let bytes = value.key().len() + value.text().len();
            self.scratch.budget.earn(bytes, WORK_PER_BYTE);
            self.scratch.inflater.earn(bytes);
            self.search.earn(bytes);
        }
        let path = path.filter(|_| !self.marks.is_empty() && !place.marked);
        let place = place.marked_if(self.is_marked(path));
        match value.kind() {
            Kind::Null | Kind::Bool => {}
            // Lengths, ports and lifetimes sit under keys such as `password` too.
            Kind::Number if !place.marked || value.text().len() < 6 => {}
            Kind::Number | Kind::String => self.text(value.text(), place),
            Kind::Array => {
                // In a command's arguments, an option names the element after it.
                let mut option = None;
                for (index, element) in value.children().enumerate() {
                    let place = option.map_or(place, |option| place.under(self.role(option)));
                    self.value(element, place, path.map(|path| path.index(index)));
                    option = element
                        .text()
                        .strip_prefix(['-', '+'])
                        .filter(|option| !option.contains('='));
                }
            }
            Kind::Object if is_dynamic(value) => {
                let marked = self.is_marked(path.map(|path| path.key("value")));
                for inner in value.children().filter(|member| member.key() == "value") {
                    self.value(inner, place.marked_if(marked), path);
                }
            }
            Kind::Object => self.members(value.key(), value, place, path),
        }
    }

    pub(super) fn role(&self, key: &str) -> Role {
        if self.suspects.is_some() { role_of(key) } else { role(key) }
    }

    fn is_marked(&self, path: Option<Path>) -> bool {
        path.is_some_and(|path| self.marks.binary_search(&path).is_ok())
    }

    fn members(&mut self, name: &str, object: Json, place: Place, path: Option<Path>) {
        let map =
            (self.suspects.is_some() && !place.matters()).then(|| Map::of(name, object)).flatten();
        let is_label = |member: &Json| {
            ["name", "key", "ParameterKey"].iter().any(|key| member.key().eq_ignore_ascii_case(key))
        };
        let is_value = |member: &Json| {
            ["value", "ParameterValue"].iter().any(|key| member.key().eq_ignore_ascii_case(key))
        };
        let label = object.children().find(is_value).and_then(|_| object.children().find(is_label));
        for member in object.children() {
            if place.marked
                && self.suspects.is_none()
                && member.key().len() >= 12
                && shape(member.key()) == Shape::Secret
            {
                self.add(member.key().as_bytes(), Evidence::Strong);
            }
            if is_trivial(member) {
                continue;
            }
            // A token can stand in for a user name, and `passwords.user` is none.
            if self.suspects.is_none()
                && one_of!(member.key(), "username" "user" "engine" "dbname")
                && member.text().len() <= 20
                && place.role != Role::Password
                && shape(member.text()) != Shape::Secret
            {
                self.search.add_name(member.text());
            }
            let role = match label {
                Some(label) if is_value(&member) => self.role(label.text()),
                Some(_) if is_label(&member) => Role::Public,
                _ if is_access_key_id(member.key(), object) => Role::Public,
                _ if is_public_part(member.key(), object) => Role::Public,
                _ => self.role(member.key()),
            };
            // As in `client_ids.web`.
            let is_one_of_many = self.suspects.is_some()
                && place.role == Role::Public
                && matches!(role, Role::Neutral | Role::Stored);
            let role = if is_one_of_many { Role::Public } else { role };
            let role = map.map_or(role, |map| map.role_of(member, role));
            self.value(member, place.under(role), path.map(|path| path.key(member.key())));
        }
    }

    pub fn text(&mut self, text: &str, place: Place) {
        let text = text.trim();
        if self.suspects.is_some() && !place.matters() {
            self.scalar(text, place);
        }
        if text.len() < 4
            || !(place.matters() || self.suspects.is_some() || may_hide_a_secret(text))
        {
            return;
        }
        if self.nesting == MAX_NESTING {
            self.scratch.has_skipped = true;
            return self.scalar(text, place);
        }
        self.nesting += 1;
        let (strong_before, doubtful_before) = (self.strong_count, self.doubtful_count);
        let is_json = self.json(text, place);
        if is_json || text.contains('\n') || text.starts_with("-----BEGIN") {
            if !is_json {
                self.document(text, place.inside());
            }
            // Nothing in it stands out, but it is kept as a secret, so a whole copy is a leak.
            let is_kept_secret = match place.role {
                Role::Password | Role::Credential => place.marked,
                Role::Stored => !is_json || self.doubtful_count > doubtful_before,
                _ => false,
            };
            if is_kept_secret
                && self.suspects.is_none()
                && self.strong_count == strong_before
                && text.len() >= 16
                && !text.contains("-----BEGIN")
            {
                self.add(text.as_bytes(), Evidence::Strong);
            }
        } else if is_url(text) {
            self.doubtful_count += usize::from(text.contains('?'));
            self.urls(text, place);
            self.pairs(text, place.inside());
            self.add_weak(text, place);
        } else if is_settings(text) && place.role != Role::Password {
            self.doubtful_count += 1;
            self.document(text, place.inside());
            self.add_weak(text, place);
        } else {
            self.scalar(text, place);
            self.urls(text, place);
            self.pairs(text, Place::PLAIN);
        }
        self.nesting -= 1;
    }

    fn json(&mut self, text: &str, place: Place) -> bool {
        if !text.starts_with(['{', '[']) || !text.ends_with(['}', ']']) {
            return false;
        }
        let mut tree = self.scratch.trees.pop().unwrap_or_default();
        let root = tree.parse(text, DOCUMENT);
        if let Some(root) = root {
            let is_list = root.kind() == Kind::Array;
            self.value(root, if is_list { place } else { place.inside() }, None);
        }
        let is_json = root.is_some();
        self.scratch.has_skipped |= tree.is_partial();
        self.scratch.trees.push(tree);
        is_json
    }

    /// A text that is taken as one value.
    pub(super) fn scalar(&mut self, text: &str, place: Place) {
        if let Some(suspects) = self.suspects.as_mut().filter(|_| !place.matters()) {
            return note(suspects, own::judge(place.role, text), text.as_bytes());
        }
        if !place.matters() || self.encoded(text, place) {
            return;
        }
        if let Some(suspects) = &mut self.suspects {
            // Within a confidential document, a key that says nothing.
            let role = if place.role == Role::Neutral { Role::Confidential } else { place.role };
            let verdict = own::judge(role, text);
            self.strong_count += usize::from(verdict == Verdict::Secret);
            return note(suspects, verdict, text.as_bytes());
        }
        let shape = shape(text);
        // Only documents ask, and telling a setting takes time.
        let is_doubtful = self.nesting > 1
            && shape != Shape::Identifier
            && place.role != Role::Public
            && !is_setting(text);
        self.doubtful_count += usize::from(is_doubtful);
        let Some(evidence) = place.evidence(shape, text) else { return };
        self.add(text.as_bytes(), evidence);
        if evidence < Evidence::Strong {
            return;
        }
        if shape != Shape::Name {
            self.search.add_altered(text, self.address, place.is_generated);
        }
        if text.len() > 2 * PIECE_BYTES {
            // Not the start, which tokens of one kind have in common.
            let pieces = text.as_bytes().rchunks_exact(PIECE_BYTES);
            let count = if text.starts_with("eyJ") { 1 } else { 2 };
            pieces.take(count).for_each(|piece| self.add(piece, evidence));
        }
        // As in `user:password`, `id.secret` and `Bearer token`.
        if let Some((_, last)) = text.rsplit_once([':', '.', ' ', '|'])
            && last.len() >= 8
            && super::shapes::shape(last) == Shape::Secret
        {
            self.add(last.as_bytes(), evidence);
        }
    }

    /// Looks inside base64 and hex. Returns whether the text turned out to be harmless.
    fn encoded(&mut self, text: &str, place: Place) -> bool {
        if self.nesting == MAX_NESTING
            || text.len() < 12
            || !text.trim_end_matches('=').bytes().all(decode::is_base64)
        {
            return false;
        }
        let mut bytes = Vec::with_capacity(text.len());
        if is_hex(text) {
            decode::hex(text.as_bytes(), &mut bytes);
        } else {
            decode::base64(text.as_bytes(), &mut bytes);
        }
        let Scratch { inflater, budget, .. } = &mut *self.scratch;
        let shortfalls = budget.shortfalls();
        if let Some(stream) = gzip_stream(&bytes) {
            bytes = inflater.inflate(stream, budget);
        }
        if decode::is_public_key(&bytes) {
            return true;
        }
        let is_text = |text: &&str| !text.contains(|c: char| c.is_control() && !c.is_whitespace());
        if let Some(inner) = str::from_utf8(&bytes).ok().filter(is_text) {
            let strong_before = self.strong_count;
            // Kubernetes keeps the values of a secret so, under keys of any name.
            let is_stored = place.marked
                && inner.len() >= 8
                && matches!(place.role, Role::Neutral | Role::Confidential);
            let stored = if place.role == Role::Neutral { Role::Stored } else { Role::Credential };
            let paid = self.scratch.budget.take(inner.len(), WORK_PER_DECODED_BYTE);
            let inner = &inner[..inner.floor_char_boundary(paid)];
            self.text(inner, if is_stored { place.with(stored) } else { place });
            let is_read_whole = self.scratch.budget.shortfalls() == shortfalls;
            // A short password can decode to text by chance.
            return is_read_whole && text.len() >= 24 && self.strong_count == strong_before;
        }
        // A key's bytes may be copied in another encoding.
        let is_binary = is_hex(text) || text.contains(['+', '/', '=']) || text.len() == 43;
        if is_binary
            && self.suspects.is_none()
            && bytes.len() >= 16
            && place.evidence(shape(text), text) == Some(Evidence::Strong)
        {
            self.add(&bytes, Evidence::Strong);
        }
        false
    }

    /// A value both as it is written and percent-decoded.
    pub(super) fn escaped(&mut self, text: &str, place: Place) {
        self.scalar(text, place);
        if let Some(decoded) = decode::percent(text.as_bytes()) {
            self.scalar(&String::from_utf8_lossy(&decoded), place);
        }
    }

    pub(super) fn add_weak(&mut self, text: &str, place: Place) {
        if place.marked && text.len() >= 6 {
            self.add(text.as_bytes(), Evidence::Faint);
        }
    }

    pub(super) fn add(&mut self, text: &[u8], evidence: Evidence) {
        self.strong_count += usize::from(evidence == Evidence::Strong);
        let text = tail(text);
        match &mut self.suspects {
            None => self.search.add(Needle::copy(text, self.address, evidence)),
            Some(suspects) if evidence == Evidence::Strong => note(suspects, Verdict::Secret, text),
            Some(_) => {}
        }
    }
}

fn note(suspects: &mut Vec<(Verdict, Vec<u8>)>, verdict: Verdict, text: &[u8]) {
    if verdict != Verdict::Harmless
        && suspects.len() < MAX_SUSPECTS * if verdict == Verdict::Secret { 2 } else { 1 }
    {
        suspects.push((verdict, tail(text).to_vec()));
    }
}

pub fn is_trivial(value: Json) -> bool {
    match value.kind() {
        Kind::Array | Kind::Object => value.children().next().is_none(),
        Kind::Null | Kind::Bool => true,
        Kind::Number | Kind::String => value.text().len() < 4,
    }
}

/// A quick test that spares nearly all of a state's unmarked text a closer look.
fn may_hide_a_secret(text: &str) -> bool {
    static SIGNS: std::sync::LazyLock<Option<aho_corasick::AhoCorasick>> =
        std::sync::LazyLock::new(|| {
            let signs = [
                "pass",
                "pwd",
                "secret",
                "token",
                "key",
                "auth",
                "cred",
                "sig=",
                "psk",
                "@",
                "identified",
                "salt",
                "community",
            ];
            aho_corasick::AhoCorasick::builder().ascii_case_insensitive(true).build(signs).ok()
        });
    text.len() >= 10
        && !text.starts_with("arn:")
        && memchr::memchr3(b':', b'=', b' ', text.as_bytes()).or(text.find('<')).is_some()
        && SIGNS.as_ref().is_none_or(|signs| signs.is_match(text))
}

/// As a connection string, a command line or an entry of a `.netrc` is.
fn is_settings(text: &str) -> bool {
    let starts_with_word = |(key, value): (&str, &str)| {
        key.len() >= 3
            && value.len() >= 3
            && key.bytes().all(|byte| byte.is_ascii_alphabetic() || b"_. ".contains(&byte))
    };
    (text.starts_with("machine ") && text.contains(" password "))
        || (text.contains([';', ' ']) && text.split_once('=').is_some_and(starts_with_word))
        || (text.contains(' ')
            && (text.contains(" -") || text.contains(": ") || text.contains("://")))
}
