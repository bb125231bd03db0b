//! Terragrunt's units. Their files say which outputs they use, and only Terragrunt itself can say where
//! their states are.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use serde::Deserialize;

use super::expression::Expr;
use super::file::{DataSource, File, Layout, RemoteState, argument};
use super::place::{Backend, Target};
use super::stack::{Instance, Read};
use super::value::{Scope, Value};
use super::{Module, Stack, usage};
use crate::policy::plain_path;

pub const UNIT_FILE: &str = "terragrunt.hcl";
/// The value of every output, while Terragrunt is asked about a unit that has no mocks.
const MADE_UP: &str = "made-up-by-outcrop";
const NOT_ASKED: &str = "only Terragrunt knows where its state is, and --terragrunt asks it";

/// By their folders.
#[derive(Default)]
pub struct Units(pub BTreeMap<PathBuf, Unit>);

#[derive(Default)]
pub struct Unit {
    /// Its own file, and then those that it includes.
    pub module: Module,
    /// By the dependency's name, where that is known.
    dependencies: BTreeMap<String, PathBuf>,
    /// `None` until Terragrunt has been asked. Then it has no kind if the unit's module has the backend.
    backend: Option<Backend>,
}

/// What is kept of `terragrunt render --json`. The rest, such as inputs, may have secrets.
#[derive(Deserialize)]
pub struct Rendered {
    dependency: Option<BTreeMap<String, Dependency>>,
    remote_state: Option<RemoteBackend>,
    generate: Option<BTreeMap<String, Generated>>,
}

#[derive(Deserialize)]
struct Dependency {
    config_path: Option<PathBuf>,
}

#[derive(Deserialize)]
struct RemoteBackend {
    backend: String,
    config: serde_json::Value,
}

#[derive(Deserialize)]
struct Generated {
    path: PathBuf,
    contents: String,
    disable: Option<bool>,
}

impl Rendered {
    /// For a unit of which only its Terraform files are known.
    pub fn generating(contents: String) -> Self {
        let files = Generated { path: "all.tf".into(), contents, disable: None };
        Self {
            dependency: None,
            remote_state: None,
            generate: Some([(String::new(), files)].into()),
        }
    }
}

/// Whether a path exists.
pub type Exists<'a> = &'a dyn Fn(&Path) -> bool;

impl Unit {
    /// The files that its own includes. `None` for one whose path is computed.
    pub fn includes(&self, folder: &Path, exists: Exists) -> Vec<Option<PathBuf>> {
        let blocks = self.module.files.iter().take(1).flat_map(|file| &file.includes);
        let bodies = blocks.map(|body| match &body.members()[..] {
            [(_, labelled @ Expr::Object(_))] => *labelled,
            _ => body,
        });
        bodies.map(|body| self.path(argument(body, "path"), folder, exists)).collect()
    }

    /// Once the included files are there. Its own file comes last, since what it says counts.
    pub fn find_dependencies(&mut self, folder: &Path, exists: Exists) {
        let blocks = self.module.files.iter().rev().flat_map(|file| &file.remote_states);
        let paths = blocks.filter_map(|block| {
            Some((
                block.name.clone(),
                self.path(argument(&block.body, "config_path"), folder, exists)?,
            ))
        });
        self.dependencies = paths.map(|(name, path)| (name, unit_folder(&path))).collect();
    }

    fn path(&self, path: Option<&Expr>, folder: &Path, exists: Exists) -> Option<PathBuf> {
        let find = |name: &str, skipped| {
            folder.ancestors().skip(skipped).map(|it| it.join(name)).find(|it| exists(it))
        };
        let functions = |function: &str, arguments: &[Value]| {
            let path = match function {
                "get_terragrunt_dir" | "get_original_terragrunt_dir" => folder.to_owned(),
                "get_repo_root" | "get_path_to_repo_root" => find(".git", 0)?.parent()?.to_owned(),
                "find_in_parent_folders" => {
                    find(arguments.first().map_or(Some(UNIT_FILE), Value::text)?, 1)?
                }
                _ => return None,
            };
            Some(Value::Text(path.to_str()?.to_owned()))
        };
        let scope = Scope { functions: &functions, ..Scope::of(&self.module, folder, folder) };
        Some(plain_path(&folder.join(scope.evaluate(path).text()?)))
    }

    pub fn dependencies(&self) -> impl Iterator<Item = &PathBuf> {
        self.dependencies.values()
    }

    pub fn is_rendered(&self) -> bool {
        self.backend.is_some()
    }

    pub fn take(
        &mut self,
        folder: &Path,
        Rendered { dependency, remote_state, generate }: Rendered,
    ) {
        for (name, Dependency { config_path }) in dependency.unwrap_or_default() {
            let path = config_path.map(|path| unit_folder(&plain_path(&folder.join(path))));
            self.dependencies.extend(path.map(|path| (name.clone(), path)));
            // It is in a file that was not found, and so may use any output.
            if self.module.remote_states().all(|(_, block)| block.name != name) {
                let (kind, body, layout) = (DataSource::Dependency, Expr::Null, Layout::default());
                let remote_states = vec![RemoteState { kind, name, line: 0, body, layout }];
                self.module.files.push(File { remote_states, ..File::default() });
            }
        }
        let generated = generate.into_iter().flatten().filter(|(_, it)| it.disable != Some(true));
        let files = generated.filter_map(|(_, it)| File::parse(&it.path, &it.contents).ok());
        let generated = Module { files: files.collect(), ..Module::default() };
        let backend = match remote_state {
            Some(RemoteBackend { backend, config }) => Backend::of_json(&backend, &config),
            None => generated.backend(folder).unwrap_or(Backend::UNKNOWN),
        };
        let is_made_up =
            backend.place(Some(folder)).is_ok_and(|it| it.source.place().contains(MADE_UP));
        self.backend = Some(if is_made_up { Backend::UNKNOWN } else { backend });
    }

    fn traced(&self, folder: &Path) -> Vec<(&File, &RemoteState, usage::Uses)> {
        let instances = [Instance::root(&self.module, folder)];
        let (trace, mut names) = (usage::trace(&instances), BTreeSet::new());
        let blocks = self.module.remote_states().filter(|(_, block)| names.insert(&block.name));
        let traced = blocks.map(|(file, block)| {
            let mut uses = trace.of(0, block);
            uses.all |= block.body == Expr::Null || !self.module.faults.is_empty();
            self.module
                .remote_states()
                .filter(|(_, it)| it.name == block.name)
                .for_each(|(_, it)| uses.note_stand_ins(mocks(it)));
            (file, block, uses)
        });
        traced.collect()
    }
}

/// The mocks that fill the gaps in a state that has other outputs.
fn mocks(block: &RemoteState) -> Option<&Expr> {
    let merges = |name, off| argument(&block.body, name).is_some_and(|it| it.text() != Some(off));
    let is_merged = merges("mock_outputs_merge_with_state", "false")
        || merges("mock_outputs_merge_strategy_with_state", "no_merge");
    argument(&block.body, "mock_outputs").filter(|_| is_merged)
}

/// A `config_path` may name the file.
fn unit_folder(path: &Path) -> PathBuf {
    let folder = path.parent().filter(|_| path.extension().is_some_and(|ending| ending == "hcl"));
    folder.unwrap_or(path).to_owned()
}

impl Units {
    /// What `output -json` would print for a state that has every output that any unit names.
    pub fn made_up_outputs(&self) -> String {
        let used = self
            .0
            .iter()
            .flat_map(|(folder, unit)| unit.traced(folder))
            .flat_map(|(.., uses)| uses.names);
        let output = |name| (name, serde_json::json!({"type": "string", "value": MADE_UP}));
        serde_json::Value::from_iter(used.chain([MADE_UP.to_owned()]).map(output)).to_string()
    }

    /// For each dependency's folder, the outputs for which a mock or a fallback would silently stand in.
    /// Then a warning for each such dependency whose folder is not known.
    pub fn may_be_missed(&self) -> (BTreeMap<PathBuf, BTreeSet<String>>, Vec<String>) {
        let (mut by_folder, mut warnings) = (BTreeMap::<_, BTreeSet<_>>::new(), Vec::new());
        for (folder, unit) in &self.0 {
            for (_, block, uses) in unit.traced(folder) {
                let names = Vec::from_iter(
                    uses.may_be_missed
                        .into_iter()
                        .chain(uses.all_may_be_missed.then(|| "*".into())),
                );
                match unit.dependencies.get(&block.name) {
                    Some(dependency) => {
                        by_folder.entry(dependency.clone()).or_default().extend(names)
                    }
                    None if names.is_empty() => {}
                    None => warnings.push(format!(
                        "{}: the `config_path` of {} is computed",
                        folder.display(),
                        block.name
                    )),
                }
            }
            warnings.extend(unit.module.faults.iter().cloned());
        }
        (by_folder, warnings)
    }

    /// Adds the units to the stacks. One that has Terraform files in its own folder is among those already.
    pub fn add_to<'a>(&'a self, stacks: &mut Vec<Stack<'a>>) {
        let mut positions: BTreeMap<_, _> =
            stacks.iter().map(|stack| stack.folder).zip(0..).collect();
        for (folder, unit) in &self.0 {
            let position = *positions.entry(folder).or_insert_with(|| {
                stacks.push(Stack::empty(folder));
                stacks.len() - 1
            });
            match &unit.backend {
                Some(backend) if *backend != Backend::UNKNOWN => {
                    stacks[position].backend = backend.clone()
                }
                Some(_) if stacks[position].backend.kind.text() != Some("local") => {}
                _ => stacks[position].backend = Backend::UNKNOWN,
            }
        }
        for (folder, unit) in &self.0 {
            let target = |block: &RemoteState| {
                let found =
                    unit.dependencies.get(&block.name).and_then(|it| self.0.get_key_value(it));
                match found.map(|(folder, it)| {
                    (folder, it.is_rendered(), &stacks[positions[&**folder]].backend)
                }) {
                    None if unit.is_rendered() => {
                        Target::Unknown("its `config_path` is computed, or has no unit".into())
                    }
                    None | Some((_, false, _)) => Target::Unknown(NOT_ASKED.into()),
                    Some((.., backend)) if *backend == Backend::UNKNOWN => {
                        Target::Unknown("Terragrunt gave no backend for that unit".into())
                    }
                    Some((folder, _, backend)) => backend.target(Some(folder)),
                }
            };
            let reads = unit.traced(folder).into_iter();
            let reads = Vec::from_iter(
                reads.map(|(file, block, uses)| Read::of("", file, block, target(block), uses)),
            );
            let stack = &mut stacks[positions[&**folder]];
            stack.reads.extend(reads);
            stack.faults.extend(unit.module.faults.iter().cloned());
        }
    }
}
