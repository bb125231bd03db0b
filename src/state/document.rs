//! One pass over a document's top level. Keys come in any order, so what the document is gets
//! decided at its end.

use super::fields::Fields;
use super::outputs::{self, Format};
use super::resources::Resources;
use super::scanner::Scanner;
use super::tree::{Capacity, Tree};
use super::{Observer, State, StateError};

const OUTPUTS: Capacity =
    Capacity { text_bytes: 16 << 20, scalar_bytes: usize::MAX, values: 1_000_000 };
/// An address names no more modules than this.
const MAX_MODULE_DEPTH: u64 = 16;
/// The fields of a state, and of the envelope of an encrypted one.
const FIELDS: [&str; 10] = [
    "version",
    "terraform_version",
    "serial",
    "lineage",
    "outputs",
    "resources",
    "modules",
    "encryption_version",
    "encrypted_data",
    "meta",
];

type Result<T> = std::result::Result<T, StateError>;

#[derive(Default)]
pub struct Document {
    version: Option<u64>,
    serial: u64,
    lineage: String,
    writer: Option<(u32, u32)>,
    outputs: Option<Tree>,
    root_module_outputs: Option<Tree>,
    resources: Resources,
    has_failed_check: bool,
    encrypted: bool,
    rendered: bool,
    planned: bool,
    names_backend: bool,
    has_state_key: bool,
    has_other_key: bool,
    /// A module that is not under the root may be the root itself, damaged.
    stray_module: Option<StateError>,
    /// It waits for the end, where the file may turn out to be no state at all.
    ambiguous_key: Option<StateError>,
}

impl Document {
    pub fn scan(scanner: &mut Scanner, observer: &mut impl Observer) -> Result<Self> {
        let mut document = Self::default();
        let mut fields = Fields::new(FIELDS);
        scanner.members(|scanner, key| match fields.check(key) {
            Ok(()) => document.member(scanner, key, observer),
            Err(problem) => {
                document.ambiguous_key.get_or_insert(scanner.malformed(problem));
                scanner.skip()
            }
        })?;
        if scanner.peek()?.is_some() {
            return Err(scanner.malformed("more text follows the end of the state"));
        }
        Ok(document)
    }

    fn member(
        &mut self,
        scanner: &mut Scanner,
        key: &[u8],
        observer: &mut impl Observer,
    ) -> Result<()> {
        self.has_state_key |=
            matches!(key, b"serial" | b"lineage" | b"outputs" | b"resources" | b"modules");
        match key {
            // A later format may lay out its members in ways that would look malformed here.
            _ if self.version > Some(4) => scanner.skip()?,
            b"version" => self.version = scanner.short_text()?.and_then(|text| text.parse().ok()),
            b"serial" => {
                let serial = scanner.short_text()?.map_or(Ok(0), |text| text.parse());
                self.serial = serial.map_err(|_| scanner.malformed("`serial` is not a count"))?;
            }
            b"lineage" => self.lineage = scanner.short_text()?.unwrap_or_default(),
            b"outputs" => {
                let tree = self.outputs.insert(read_outputs(scanner)?);
                observer.outputs(tree.root().into_iter().flat_map(outputs::raw));
            }
            b"terraform_version" => {
                self.writer = scanner.short_text()?.as_deref().and_then(major_and_minor)
            }
            b"resources" => self.resources.read_all(scanner, observer)?,
            b"modules" => scanner.elements(|scanner| self.module(scanner, observer))?,
            b"check_results" => {
                self.has_other_key = true;
                scanner.elements(|scanner| self.check_result(scanner))?;
            }
            b"encryption_version" => {
                self.encrypted = scanner.short_text()?.is_some_and(|text| !text.is_empty());
            }
            _ => {
                self.has_other_key = true;
                self.rendered |= key == b"format_version";
                self.planned |= key == b"planned_values" || key == b"resource_changes";
                self.names_backend |= key == b"backend" || key == b"state_store";
                scanner.skip()?;
            }
        }
        Ok(())
    }

    fn check_result(&mut self, scanner: &mut Scanner) -> Result<()> {
        let (mut only_warns, mut has_failed) = (false, false);
        scanner.fields(["object_kind", "status"], |scanner, key| {
            match key {
                b"object_kind" => only_warns = scanner.short_text()?.as_deref() == Some("check"),
                b"status" => {
                    has_failed = matches!(scanner.short_text()?.as_deref(), Some("fail" | "error"))
                }
                _ => scanner.skip()?,
            }
            Ok(())
        })?;
        self.has_failed_check |= has_failed && !only_warns;
        Ok(())
    }

    /// An entry of `modules`, where formats 1 to 3 keep their outputs.
    fn module(&mut self, scanner: &mut Scanner, observer: &mut impl Observer) -> Result<()> {
        let (mut path_length, mut starts_at_root, mut outputs) = (0, false, None);
        let mut address = String::new();
        scanner.fields(["path", "outputs", "resources"], |scanner, key| match key {
            b"path" => scanner.elements(|scanner| {
                let name = scanner.short_text()?.unwrap_or_default();
                starts_at_root |= path_length == 0 && name == "root";
                if (1..MAX_MODULE_DEPTH).contains(&path_length) {
                    address += if path_length == 1 { "module." } else { ".module." };
                    address += &name;
                }
                path_length += 1;
                Ok(())
            }),
            b"outputs" => read_outputs(scanner).map(|tree| outputs = Some(tree)),
            b"resources" => self.resources.read_flat(scanner, &address, observer),
            _ => scanner.skip(),
        })?;
        if !starts_at_root {
            self.stray_module.get_or_insert(
                scanner.malformed(
                    "the `path` of the module that ends here does not start with \"root\"",
                ),
            );
        }
        outputs.iter().filter_map(Tree::root).try_for_each(outputs::check_keys)?;
        let entries = outputs.iter().filter_map(Tree::root).flat_map(outputs::raw);
        if path_length == 1 && starts_at_root {
            if self.root_module_outputs.is_some() {
                return Err(scanner.malformed("the root module is repeated"));
            }
            observer.outputs(entries);
            self.root_module_outputs = outputs;
        } else {
            observer.child_outputs(&address, entries);
            if outputs.as_ref().is_some_and(Tree::is_partial) {
                observer.skipped();
            }
        }
        Ok(())
    }

    pub fn into_state(self) -> Result<State> {
        let is_state = self.encrypted || matches!(self.version, Some(1..=4));
        if let Some(error) = self.ambiguous_key.filter(|_| is_state) {
            return Err(error);
        }
        let (format, tree, misplaced) = match self.version {
            _ if self.encrypted => return Err(StateError::Encrypted),
            None if self.planned => return Err(StateError::Plan),
            None if self.rendered => return Err(StateError::ShowJson),
            None | Some(0) => return Err(StateError::NotAState("it has no format `version`")),
            Some(1) => (Format::Bare, self.root_module_outputs, self.outputs),
            Some(2 | 3) => (Format::Untyped, self.root_module_outputs, self.outputs),
            Some(4) => (Format::Typed, self.outputs, self.root_module_outputs),
            Some(5..) => return Err(StateError::TooNew),
        };
        if tree.as_ref().is_some_and(Tree::is_partial) {
            return Err(StateError::OutputsTooLarge);
        }
        if let Some(error) = self.stray_module.filter(|_| format != Format::Typed) {
            return Err(error);
        }
        let outputs = match tree.as_ref().and_then(Tree::root) {
            Some(root) => outputs::convert(root, format)?,
            None => Default::default(),
        };
        // Real states of Terraform 0.9 to 0.11 can name their backend too.
        if self.names_backend && outputs.is_empty() {
            return Err(StateError::BackendPointer);
        }
        if self.has_other_key && !self.has_state_key {
            return Err(StateError::NotAState("it has a `version`, but nothing else of a state"));
        }
        let misplaced =
            misplaced.as_ref().and_then(Tree::root).and_then(|root| root.children().next());
        if let Some(output) = misplaced {
            return Err(
                output.malformed("the outputs are not where this format `version` keeps them")
            );
        }
        Ok(State {
            lineage: self.lineage,
            serial: self.serial,
            writer: self.writer,
            taints: self.resources.taints.0,
            has_failed_check: self.has_failed_check,
            outputs,
        })
    }
}

fn major_and_minor(version: &str) -> Option<(u32, u32)> {
    let mut numbers = version.split('.').map(str::parse);
    Some((numbers.next()?.ok()?, numbers.next()?.ok()?))
}

fn read_outputs(scanner: &mut Scanner) -> Result<Tree> {
    let mut tree = Tree::default();
    tree.read(scanner, OUTPUTS)?;
    Ok(tree)
}
