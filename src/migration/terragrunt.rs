//! Terragrunt's units. Their files say which outputs they use, and only Terragrunt itself can say where
//! their states are.

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use serde::Deserialize;

use super::expression::{Expr, Step};
use super::file::{DataSource, File, Layout, RemoteState, argument};
use super::place::{Backend, Target};
use super::stack::{Instance, Read};
use super::value::{Scope, Value};
use super::{Module, Stack, usage};
use crate::policy::plain_path;

pub const UNIT_FILE: &str = "terragrunt.hcl";
pub(super) const READ_CONFIG: &str = "read_terragrunt_config";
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
    /// The folders that the relative paths of some of those files start at, in place of its own.
    starts: BTreeMap<PathBuf, PathBuf>,
    /// By the dependency's name. What is computed of a path is `*`.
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
        bodies.map(|body| self.known_path(argument(body, "path"), folder, exists)).collect()
    }

    /// The files that it reads with a function, as far as their paths are known.
    pub fn files_read(&self, folder: &Path, exists: Exists) -> Vec<PathBuf> {
        let paths = RefCell::new(Vec::new());
        for (_, value) in self.module.files.iter().flat_map(|file| &file.locals) {
            value.has(&|it| {
                if let Expr::Call(function, arguments) = it
                    && function == READ_CONFIG
                {
                    paths.borrow_mut().extend(self.known_path(arguments.first(), folder, exists));
                }
                false
            });
        }
        paths.into_inner()
    }

    /// Such a file counts only for its dependencies.
    pub fn add_file_read(&mut self, file: File) {
        if !file.remote_states.is_empty() && !self.starts.contains_key(&file.path) {
            self.starts.insert(file.path.clone(), file.path.with_file_name(""));
            self.module.files.push(file);
        }
    }

    /// Once the other files are there. Its own file comes last, since what it says counts.
    pub fn find_dependencies(&mut self, folder: &Path, exists: Exists) {
        let blocks = Vec::from_iter(self.module.remote_states());
        let paths = blocks.into_iter().rev().filter_map(|(file, block)| {
            let start = self.starts.get(&file.path).map_or(folder, PathBuf::as_path);
            let path = self.path(argument(&block.body, "config_path")?, file, start, exists);
            Some((block.name.clone(), unit_folder(&path)))
        });
        self.dependencies = paths.collect();
        let names_one = |it: &Expr| matches!(it, Expr::Access(_, steps) if steps.contains(&Step::Attribute("dependency".into())));
        let mut all =
            self.module.files.iter().flat_map(|file| {
                file.other_blocks.iter().chain(file.locals.iter().map(|(_, it)| it))
            });
        if self.starts.is_empty() && all.any(|it| it.has(&names_one)) {
            self.module.faults.push(format!(
                "{}: it uses a dependency of a file that was not found",
                folder.display()
            ));
        }
    }

    fn known_path(&self, path: Option<&Expr>, folder: &Path, exists: Exists) -> Option<PathBuf> {
        Some(self.path(path?, self.module.files.first()?, folder, exists))
            .filter(|path| path.is_absolute())
    }

    /// It starts with `*` if any of it is computed.
    fn path(&self, path: &Expr, file: &File, folder: &Path, exists: Exists) -> PathBuf {
        let find = |name: &str, skipped| {
            folder.ancestors().skip(skipped).map(|it| it.join(name)).find(|it| exists(it))
        };
        let functions = |function: &str, arguments: &[Value]| {
            let path = match function {
                "get_terragrunt_dir" | "get_original_terragrunt_dir" => folder.to_owned(),
                "get_parent_terragrunt_dir" => {
                    file.path.parent().filter(|it| *it != folder)?.to_owned()
                }
                "get_repo_root" | "get_path_to_repo_root" => find(".git", 0)?.parent()?.to_owned(),
                "find_in_parent_folders" => {
                    find(arguments.first().map_or(Some(UNIT_FILE), Value::text)?, 1)?
                }
                _ => return None,
            };
            Some(Value::Text(path.to_str()?.to_owned()))
        };
        let scope = Scope { functions: &functions, ..Scope::of(&self.module, folder, folder) };
        match scope.evaluate(Some(path)) {
            Value::Text(known) => plain_path(&folder.join(known)),
            computed => {
                let end =
                    computed.pattern().rsplit('*').next().unwrap_or_default().trim_end_matches('/');
                format!("*{}", end.rsplit("..").next().unwrap_or_default()).into()
            }
        }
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

    /// By a pattern for dependencies' folders, the outputs for which a mock or a fallback would silently
    /// stand in.
    pub fn may_be_missed(&self) -> BTreeMap<PathBuf, BTreeSet<String>> {
        let mut by_folder = BTreeMap::<_, BTreeSet<_>>::new();
        for (folder, unit) in &self.0 {
            for (_, block, uses) in unit.traced(folder) {
                let names = uses
                    .may_be_missed
                    .into_iter()
                    .chain(uses.all_may_be_missed.then(|| "*".into()));
                by_folder
                    .entry(unit.dependencies.get(&block.name).cloned().unwrap_or("*".into()))
                    .or_default()
                    .extend(names);
            }
        }
        by_folder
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
