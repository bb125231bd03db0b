//! Root modules, each with the blocks in all its modules that read another state.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use super::expression::Expr;
use super::file::{self, DataSource, File, RemoteState, argument};
use super::inputs::Inputs;
use super::place::{Backend, Target};
use super::usage::{self, Uses};
use super::value::{Names, Scope, UNKNOWN, Value};

const MAX_MODULE_CALLS: usize = 5_000;
const MAX_INSTANCES_OF_A_BLOCK: usize = 1_000;

/// By their real folders.
#[derive(Default)]
pub struct Modules(pub BTreeMap<PathBuf, Module>);

#[derive(Default)]
pub struct Module {
    pub files: Vec<File>,
    /// The folder that each local `source` leads to.
    pub children: BTreeMap<String, PathBuf>,
    /// What could not be read.
    pub faults: Vec<String>,
    /// With these, a root module is evaluated as in one run, defaults included. Otherwise its variables
    /// are unknown, since any run may set them.
    pub inputs: Option<Inputs>,
}

/// A module as one chain of calls reaches it.
pub(super) struct Instance<'a> {
    pub module: &'a Module,
    folder: &'a Path,
    /// Such as `module.app.`, or empty for the root.
    prefix: String,
    /// The caller's index, and the call's name.
    pub caller: Option<(usize, &'a str)>,
}

pub struct Stack<'a> {
    pub folder: &'a Path,
    pub reads: Vec<Read<'a>>,
    /// With any of these, there may be blocks and uses that were not seen.
    pub faults: BTreeSet<String>,
    /// Whether something here sends `TF_HTTP_PASSWORD` to a server other than Outcrop.
    pub has_own_http_password: bool,
    pub(super) decrypts_remote_states: bool,
    pub(super) backend: Backend,
    pub(super) module_prefixes: BTreeSet<String>,
}

pub struct Read<'a> {
    pub address: String,
    /// As far as it is the same in every run.
    pub target: Target,
    /// One for each element of its `for_each`, with as much evaluated as is known.
    pub(super) instances: Vec<Backend>,
    pub(super) is_overridden: bool,
    pub(super) file: &'a File,
    pub(super) block: &'a RemoteState,
    pub(super) uses: Uses,
}

impl Module {
    pub(super) fn locals<'a>(&'a self, name: &str) -> impl Iterator<Item = &'a Expr> {
        self.named(|file| &file.locals, name)
    }

    pub(super) fn named<'a>(
        &'a self,
        kind: fn(&File) -> &Vec<(String, Expr)>,
        name: &str,
    ) -> impl Iterator<Item = &'a Expr> {
        let all = self.files.iter().flat_map(kind);
        all.filter(move |(own, _)| own == name).map(|(_, value)| value)
    }

    pub(super) fn remote_states(&self) -> impl Iterator<Item = (&File, &RemoteState)> {
        self.files.iter().flat_map(|file| file.remote_states.iter().map(move |block| (file, block)))
    }

    /// The one that counts comes last.
    fn backends(&self, folder: &Path) -> impl Iterator<Item = Backend> {
        let (overrides, others): (Vec<_>, Vec<_>) =
            self.files.iter().partition(|file| file.is_override());
        let written = others.into_iter().chain(overrides).flat_map(|file| &file.backends);
        let names = self.variables(None);
        written.map(move |(kind, body)| {
            // OpenTofu allows variables here.
            let scope = Scope { names: &names, ..Scope::of(self, folder, folder) };
            let mut config = scope.evaluate(Some(body));
            if let (Value::Map(config), Some(inputs)) = (&mut config, &self.inputs) {
                config.extend(inputs.backend.0.clone());
            }
            Backend { kind: Value::Text(kind.clone()), config, workspace: Value::Null }
        })
    }

    pub fn backend(&self, folder: &Path) -> Option<Backend> {
        self.backends(folder).last()
    }

    /// `given` are the arguments of its call, unless it is a root module.
    fn variables(&self, given: Option<Names>) -> Names {
        let given = given.or_else(|| Some(self.inputs.as_ref()?.variables.0.clone()));
        let Some(given) = given else { return Names::new() };
        let declared = self.files.iter().flat_map(|file| &file.variables);
        let defaults = declared.filter_map(|(name, body)| {
            Some((name.clone(), super::value::constant(argument(body, "default")?)))
        });
        [("var".to_owned(), Value::Map(defaults.chain(given).collect()))].into()
    }
}

impl<'a> Instance<'a> {
    pub fn root(module: &'a Module, folder: &'a Path) -> Self {
        Self { module, folder, prefix: String::new(), caller: None }
    }

    fn names(&self, all: &[Self]) -> Names {
        let given = self.caller.map(|(caller, call)| {
            let (caller, names) = (&all[caller], all[caller].names(all));
            let scope =
                Scope { names: &names, ..Scope::of(caller.module, caller.folder, all[0].folder) };
            let arguments = caller.module.named(|file| &file.calls, call).flat_map(Expr::members);
            arguments.map(|(name, value)| (name.to_owned(), scope.evaluate(Some(value)))).collect()
        });
        self.module.variables(given)
    }
}

impl<'a> Stack<'a> {
    pub(super) fn empty(folder: &'a Path) -> Self {
        Self {
            folder,
            reads: Vec::new(),
            faults: BTreeSet::new(),
            has_own_http_password: false,
            decrypts_remote_states: false,
            backend: Backend::local(),
            module_prefixes: [String::new()].into(),
        }
    }
}

impl<'a> Read<'a> {
    pub(super) fn of(
        prefix: &str,
        file: &'a File,
        block: &'a RemoteState,
        target: Target,
        uses: Uses,
    ) -> Self {
        let address = format!("{prefix}{}.{}", block.kind.address(), block.name);
        Self { address, target, instances: Vec::new(), is_overridden: false, file, block, uses }
    }

    /// One for each instance, with variables and `for_each` evaluated as far as they are known.
    pub fn targets(&self, folder: Option<&Path>) -> Vec<Target> {
        match self.target {
            Target::Unknown(_) if !self.is_overridden && !self.instances.is_empty() => {
                self.instances.iter().map(|backend| backend.target(folder)).collect()
            }
            _ => vec![self.target.clone()],
        }
    }

    /// Only these are rewritten.
    pub fn is_remote_state(&self) -> bool {
        self.block.kind == DataSource::RemoteState
    }

    pub fn is_dependency(&self) -> bool {
        self.block.kind == DataSource::Dependency
    }
}

impl Modules {
    /// The modules that have a backend, or that no other calls.
    pub fn stacks(&self) -> Vec<Stack<'_>> {
        let called: BTreeSet<_> =
            self.0.values().flat_map(|module| module.children.values()).collect();
        let roots = self.0.iter().filter(|(folder, module)| {
            !called.contains(folder) || module.files.iter().any(|file| !file.backends.is_empty())
        });
        roots.map(|(folder, module)| self.stack(folder, module)).collect()
    }

    fn stack<'a>(&'a self, root: &'a Path, module: &'a Module) -> Stack<'a> {
        let (instances, mut faults) = self.instances(root, module);
        faults.extend(instances.iter().flat_map(|instance| instance.module.faults.clone()));
        let mut has_own_http_password = module.backends(root).any(|it| it.takes_http_password());
        let uses = usage::trace(&instances);
        let mut reads = Vec::new();
        for (index, instance @ Instance { module, folder, prefix, .. }) in
            instances.iter().enumerate()
        {
            let scope = Scope::of(module, folder, root);
            let names = std::cell::LazyCell::new(|| instance.names(&instances));
            for (file, block) in module.remote_states() {
                let backend = Backend::read_by(block, &scope, instances[0].module);
                has_own_http_password |= backend.takes_http_password();
                let is_overridden = module
                    .remote_states()
                    .any(|(file, other)| other.name == block.name && file.is_override());
                let target = match backend.target(Some(root)) {
                    _ if is_overridden => Target::Unknown("an override file changes it".into()),
                    target @ Target::Outcrop(..) => target,
                    _ if argument(&block.body, "for_each").is_some() => {
                        Target::Unknown("it has `for_each`".into())
                    }
                    target => target,
                };
                let mut uses = uses.of(index, block);
                uses.note_stand_ins(argument(&block.body, "defaults"));
                // What could not be read may use any output.
                uses.all |= !faults.is_empty();
                let each = repetitions(block, Scope { names: &names, ..scope }).into_iter();
                let each = each.map(|names| {
                    Backend::read_by(block, &Scope { names: &names, ..scope }, instances[0].module)
                });
                let read = Read::of(prefix, file, block, target, uses);
                reads.push(Read { instances: each.collect(), is_overridden, ..read });
            }
        }
        Stack {
            folder: root,
            reads,
            faults,
            has_own_http_password,
            decrypts_remote_states: module.files.iter().any(|file| file.decrypts_remote_states),
            backend: module.backend(root).unwrap_or_else(Backend::local),
            module_prefixes: instances.into_iter().map(|instance| instance.prefix).collect(),
        }
    }

    fn instances<'a>(
        &'a self,
        folder: &'a Path,
        module: &'a Module,
    ) -> (Vec<Instance<'a>>, BTreeSet<String>) {
        let mut instances = vec![Instance::root(module, folder)];
        let mut next = 0;
        while let Some(&Instance { module, ref prefix, .. }) = instances.get(next) {
            let prefix = prefix.clone();
            for (name, body) in module.files.iter().flat_map(|file| &file.calls) {
                let child = file::local_source(body).and_then(|source| module.children.get(source));
                if let Some((folder, module)) = child.and_then(|child| self.0.get_key_value(child))
                {
                    let (prefix, caller) = (format!("{prefix}module.{name}."), (next, &**name));
                    instances.push(Instance { module, folder, prefix, caller: Some(caller) });
                }
            }
            if instances.len() > MAX_MODULE_CALLS || prefix.matches("module.").count() > 32 {
                instances.truncate(1);
                let fault = "its modules call one another in a circle, or over 5,000 times";
                return (instances, [format!("{}: {fault}", folder.display())].into());
            }
            next += 1;
        }
        (instances, BTreeSet::new())
    }
}

/// The names for each instance that the block may have, whatever a condition or `count` says.
fn repetitions(block: &RemoteState, scope: Scope) -> Vec<Names> {
    fn entries(collection: &Expr, scope: Scope) -> Option<Vec<(Value, Value)>> {
        match (scope.evaluate(Some(collection)).entries(), collection) {
            (None, Expr::Choice(parts)) => {
                Some([entries(&parts[1], scope)?, entries(&parts[2], scope)?].concat())
            }
            (found, _) => found,
        }
    }
    let found = argument(&block.body, "for_each").and_then(|collection| entries(collection, scope));
    let found = found.filter(|entries| entries.len() <= MAX_INSTANCES_OF_A_BLOCK);
    let with = |(key, value)| {
        let each = Value::Map([("key".to_owned(), key), ("value".to_owned(), value)].into());
        scope.names.clone().into_iter().chain([("each".to_owned(), each)]).collect()
    };
    found.unwrap_or(vec![(UNKNOWN, UNKNOWN)]).into_iter().map(with).collect()
}
