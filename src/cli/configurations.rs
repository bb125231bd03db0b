//! Reads folders of Terraform files, with the local modules that they call.

use std::collections::btree_map::Entry;
use std::ffi::OsStr;
use std::fs;
use std::io;
use std::path::{Path, PathBuf};

use anyhow::Context;

use crate::migration::{Arguments, File, Module, Modules, UNIT_FILE, Unit, Units};

const MAX_FILE_BYTES: u64 = 16 << 20;

#[derive(Default)]
pub struct Configurations {
    pub modules: Modules,
    pub units: Units,
    /// The `.tfstate` files that were seen on the way.
    pub states: Vec<PathBuf>,
}

impl Configurations {
    /// Reads a folder and all below it, but for links and names such as `.terraform`.
    pub fn read_tree(&mut self, top: &Path) -> anyhow::Result<()> {
        let cannot = |folder: &Path| format!("cannot read the folder {}", shown(folder));
        let mut folders = vec![top.canonicalize().with_context(|| cannot(top))?];
        while let Some(folder) = folders.pop() {
            for (name, path) in entries(&folder).with_context(|| cannot(&folder))? {
                if path.is_dir() && !path.is_symlink() {
                    folders.push(path);
                } else if name.ends_with(".tfstate") {
                    self.states.push(path);
                } else if name == UNIT_FILE {
                    self.read_unit(&path);
                } else if File::is_configuration(&name) {
                    self.read_module(&folder);
                }
            }
        }
        Ok(())
    }

    /// Only the units below a folder, with those that Terragrunt has generated from a stack.
    pub fn read_units(&mut self, top: &Path, file_name: &OsStr) {
        let mut folders = vec![top.to_owned()];
        while let Some(folder) = folders.pop() {
            let below = entries(&folder).unwrap_or_default().into_iter().map(|(_, path)| path);
            for path in below.chain([folder.join(".terragrunt-stack")]) {
                if path.is_dir() && !path.is_symlink() {
                    folders.push(path);
                } else if path.ends_with(file_name) {
                    self.read_unit(&path);
                }
            }
        }
    }

    /// From its own file, with those that it includes or reads.
    pub fn read_unit(&mut self, own: &Path) {
        let folder = own.parent().unwrap_or(own);
        let Entry::Vacant(entry) = self.units.0.entry(folder.to_owned()) else { return };
        let unit = entry.insert(Unit::default());
        add_file(&mut unit.module, own);
        for included in unit.includes(folder, &Path::exists) {
            match included {
                Some(path) => add_file(&mut unit.module, &path),
                None => unit
                    .module
                    .faults
                    .push(format!("{}: the path of an `include` is computed", shown(own))),
            }
        }
        let mut read = Module::default();
        unit.files_read(folder, &Path::exists).iter().for_each(|path| add_file(&mut read, path));
        read.files.into_iter().for_each(|file| unit.add_file_read(file));
        unit.find_dependencies(folder, &Path::exists);
    }

    /// `folder` is a real path.
    pub fn read_module(&mut self, folder: &Path) {
        let mut folders = vec![folder.to_owned()];
        while let Some(folder) = folders.pop() {
            if let Entry::Vacant(entry) = self.modules.0.entry(folder) {
                let module = module(entry.key());
                folders.extend(entry.insert(module).children.values().cloned());
            }
        }
    }
}

/// A path as people know it: from the working folder, if it lies there.
pub fn shown(path: &Path) -> String {
    let here = std::env::current_dir().unwrap_or_default();
    let short = path.strip_prefix(here).ok().filter(|short| !short.as_os_str().is_empty());
    short.unwrap_or(path).display().to_string()
}

fn entries(folder: &Path) -> io::Result<Vec<(String, PathBuf)>> {
    let named = |entry: fs::DirEntry| (entry.file_name().to_string_lossy().into(), entry.path());
    let entries = fs::read_dir(folder)?.map(|entry| entry.map(named));
    let mut entries: Vec<(String, _)> = entries.collect::<io::Result<_>>()?;
    entries.retain(|(name, _)| !name.starts_with('.'));
    entries.sort();
    Ok(entries)
}

fn module(folder: &Path) -> Module {
    let mut module = Module::default();
    let entries = entries(folder).unwrap_or_else(|error| {
        module.faults.push(format!("{}: {error}", shown(folder)));
        Vec::new()
    });
    for (name, path) in entries {
        if File::is_configuration(&name) && !path.is_dir() {
            add_file(&mut module, &path);
        }
    }
    for source in module.files.iter().flat_map(File::local_modules) {
        match folder.join(source).canonicalize() {
            Ok(child) => _ = module.children.insert(source.to_owned(), child),
            Err(error) => {
                module.faults.push(format!("{}: module {source}: {error}", shown(folder)))
            }
        }
    }
    module
}

fn add_file(module: &mut Module, path: &Path) {
    // A linked file is known by its real path, so that it is judged and written once.
    let real = path.canonicalize().unwrap_or(path.to_owned());
    match text(path)
        .and_then(|text| File::parse(&real, &text).map_err(|fault| located(path, fault)))
    {
        Ok(file) => module.files.push(file),
        Err(fault) => module.faults.push(fault),
    }
}

/// The files of variables that Terraform loads by itself, in its order.
pub fn automatic_files(folder: &Path) -> Vec<PathBuf> {
    let entries = entries(folder).unwrap_or_default().into_iter();
    let mut ranked = Vec::from_iter(
        entries.filter_map(|(name, path)| Some((Arguments::rank_of_file(&name)?, path))),
    );
    ranked.sort();
    ranked.into_iter().map(|(_, path)| path).collect()
}

pub fn add_arguments(arguments: &mut Arguments, path: &Path) -> Result<(), String> {
    let is_json = path.extension().is_some_and(|ending| ending == "json");
    arguments.add_file(&text(path)?, is_json).map_err(|fault| located(path, fault))
}

fn located(path: &Path, (line, cause): (usize, impl std::fmt::Display)) -> String {
    format!("{}:{line}: {cause}", shown(path))
}

fn text(path: &Path) -> Result<String, String> {
    let read = || match path.metadata()? {
        metadata if !metadata.is_file() => Err(io::Error::other("it is not a regular file")),
        metadata if metadata.len() > MAX_FILE_BYTES => Err(io::Error::other("it is over 16 MiB")),
        _ => fs::read(path),
    };
    let bytes = read().map_err(|error| format!("{}: {error}", shown(path)))?;
    String::from_utf8(bytes)
        .map_err(|_| format!("{}: it is not UTF-8 text; save it as UTF-8", shown(path)))
}
