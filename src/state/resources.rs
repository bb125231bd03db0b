//! Reads resources one instance at a time, into buffers that are reused.

use super::fields::Fields;
use super::observer::{Instance, Observer, Resource};
use super::relay::Turn;
use super::scanner::{Kind, Scanner};
use super::taints::{self, Lowest};
use super::tree::{Capacity, Tree};
use super::{Json, StateError};

const PART: Capacity = Capacity { text_bytes: 8 << 20, scalar_bytes: 2 << 20, values: 250_000 };
/// For instances that come before their resource's type and name, as in a file with sorted keys.
const MAX_WAITING_BYTES: usize = 16 << 20;
/// A second thread is not worth starting for less.
const LARGE_STATE_BYTES: u64 = 1 << 20;

type Result<T> = std::result::Result<T, StateError>;

#[derive(Default)]
pub struct Resources {
    /// Digests of the addresses of tainted instances.
    pub taints: Lowest,
    parts: Parts,
    /// Whether an instance had to be shown without its address.
    has_lost_an_address: bool,
}

#[derive(Default, Clone)]
struct Parts {
    index: Tree,
    attributes: Tree,
    flat_attributes: Tree,
    sensitive_paths: Tree,
}

impl Resources {
    /// Format 4's `resources`.
    pub fn read_all(&mut self, scanner: &mut Scanner, observer: &mut impl Observer) -> Result<()> {
        let is_open = scanner.open_unless_null(Kind::Array, "expected an array")?;
        while is_open && scanner.next_element()? {
            self.read(scanner, |resource, parts| parts.show(resource, observer))?;
            if scanner.bytes_read() > LARGE_STATE_BYTES
                && let Some(turn) = Turn::take()
            {
                self.relay_the_rest(scanner, observer, turn)?;
                break;
            }
        }
        if self.has_lost_an_address {
            observer.skipped();
        }
        Ok(())
    }

    fn relay_the_rest(
        &mut self,
        scanner: &mut Scanner,
        observer: &mut impl Observer,
        turn: Turn,
    ) -> Result<()> {
        let show = |(resource, parts): (Resource, Parts)| parts.show(&resource, observer);
        let read = turn.run(show, |relay| {
            while scanner.next_element()? {
                self.read(scanner, |resource, parts| {
                    relay.send((resource.clone(), parts.clone()), parts.bytes())
                })?;
            }
            Ok(())
        });
        read.map_err(|error| StateError::Interrupted(error.kind()))?
    }

    fn read(
        &mut self,
        scanner: &mut Scanner,
        mut show: impl FnMut(&Resource, &Parts),
    ) -> Result<()> {
        let mut resource = Resource::default();
        let (mut waiting, mut waiting_bytes) = (Vec::new(), 0);
        // The rest of their address may come after them.
        let mut tainted_indexes = Lowest::default();
        scanner.fields(["module", "mode", "type", "name", "instances"], |scanner, key| {
            let mut text = || scanner.short_text().map(Option::unwrap_or_default);
            match key {
                b"module" => resource.module = text()?,
                b"mode" => resource.is_data = text()? == "data",
                b"type" => resource.ty = text()?,
                b"name" => resource.name = text()?,
                b"instances" => scanner.elements(|scanner| {
                    if self.read_instance(scanner)? {
                        tainted_indexes.insert(taints::index_text(self.parts.index.root()));
                    }
                    if resource.ty.is_empty() || resource.name.is_empty() {
                        waiting_bytes += self.parts.bytes();
                        if waiting_bytes <= MAX_WAITING_BYTES {
                            waiting.push(self.parts.clone());
                            return Ok(());
                        }
                        self.has_lost_an_address = true;
                    }
                    show(&resource, &self.parts);
                    Ok(())
                })?,
                _ => scanner.skip()?,
            }
            Ok(())
        })?;
        waiting.iter().for_each(|parts| show(&resource, parts));
        for index in &tainted_indexes.0 {
            self.taints.insert(taints::digest_of(&resource, index));
        }
        Ok(())
    }

    /// Returns whether the instance is tainted.
    fn read_instance(&mut self, scanner: &mut Scanner) -> Result<bool> {
        let mut is_tainted = false;
        let Parts { index, attributes, flat_attributes, sensitive_paths } = &mut self.parts;
        for tree in [&mut *index, attributes, flat_attributes, sensitive_paths] {
            tree.clear();
        }
        let names =
            ["status", "index_key", "attributes", "attributes_flat", "sensitive_attributes"];
        scanner.fields(names, |scanner, key| match key {
            b"status" => {
                is_tainted = scanner.short_text()?.as_deref() == Some("tainted");
                Ok(())
            }
            b"index_key" => index.read(scanner, PART),
            b"attributes" => attributes.read(scanner, PART),
            b"attributes_flat" => flat_attributes.read(scanner, PART),
            b"sensitive_attributes" => sensitive_paths.read(scanner, PART),
            _ => scanner.skip(),
        })?;
        sensitive_paths.root().map_or(Ok(()), check_path_keys)?;
        Ok(is_tainted)
    }

    /// A module's `resources` in formats 1 to 3: an object whose keys are addresses.
    pub fn read_flat(
        &mut self,
        scanner: &mut Scanner,
        module: &str,
        observer: &mut impl Observer,
    ) -> Result<()> {
        if scanner.kind()? != Kind::Object {
            return scanner.skip();
        }
        let entry = &mut self.parts.flat_attributes;
        scanner.members(|scanner, address| {
            entry.read(scanner, PART)?;
            if entry.is_partial() {
                observer.skipped();
            }
            let address = String::from_utf8_lossy(address);
            let managed = address.strip_prefix("data.");
            let mut words = managed.unwrap_or(&address).split('.').map(str::to_owned);
            let resource = Resource {
                module: module.to_owned(),
                is_data: managed.is_some(),
                ty: words.next().unwrap_or_default(),
                name: words.next().unwrap_or_default(),
            };
            let Some(entry) = entry.root() else { return Ok(()) };
            Fields::new(["primary", "deposed", "tainted"]).check_all(entry)?;
            // `primary` is one instance; `deposed` and `tainted` are lists of them.
            let instances = entry.children().flat_map(|member| {
                member.children().filter(move |_| member.kind() == Kind::Array).chain([member])
            });
            let mut is_tainted = entry.get("tainted").is_some_and(|all| all.children().count() > 0);
            for instance in instances {
                Fields::new(["attributes", "tainted"]).check_all(instance)?;
                is_tainted |= instance.get("tainted").is_some_and(|flag| flag.text() == "true");
                let Some(attributes) = instance.get("attributes") else { continue };
                observer.instance(Instance {
                    resource: &resource,
                    index: None,
                    attributes,
                    is_flat: true,
                    sensitive_paths: None,
                });
            }
            if is_tainted {
                let index = words.next().map(|index| format!("[{index}]")).unwrap_or_default();
                self.taints.insert(taints::digest_of(&resource, &index));
            }
            Ok(())
        })
    }
}

/// A step of a sensitive path has a type and a value, and so has the index that its value may be.
fn check_path_keys(paths: Json) -> Result<()> {
    let steps = paths.children().flat_map(Json::children);
    (steps.flat_map(|step| [step].into_iter().chain(step.get("value"))))
        .try_for_each(|object| Fields::new(["type", "value"]).check_all(object))
}

impl Parts {
    fn trees(&self) -> [&Tree; 4] {
        [&self.index, &self.attributes, &self.flat_attributes, &self.sensitive_paths]
    }

    fn bytes(&self) -> usize {
        self.trees().into_iter().map(Tree::bytes).sum()
    }

    fn show(&self, resource: &Resource, observer: &mut impl Observer) {
        if self.trees().iter().any(|tree| tree.is_partial()) {
            observer.skipped();
        }
        let (index, sensitive_paths) = (self.index.root(), self.sensitive_paths.root());
        for (tree, is_flat) in [(&self.attributes, false), (&self.flat_attributes, true)] {
            if let Some(attributes) = tree.root() {
                observer.instance(Instance {
                    resource,
                    index,
                    attributes,
                    is_flat,
                    sensitive_paths,
                });
            }
        }
    }
}
