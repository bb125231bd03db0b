//! The variables and backend arguments that `scan` evaluates stacks with.

use std::collections::BTreeSet;
use std::path::Path;

use anyhow::{Context, bail};
use clap::Args;

use super::configurations::{add_arguments, automatic_files};
use crate::migration::{Inputs, Modules};

#[derive(Args)]
pub struct RunInputs {
    /// A file of variables. A relative path is looked for in each stack, above it, and then here
    #[arg(long, env = "OUTCROP_VAR_FILE", value_name = "FILE")]
    var_file: Vec<String>,
    /// A variable, which counts over those in files
    #[arg(long, env = "OUTCROP_VAR", value_name = "NAME=VALUE", hide_env_values = true)]
    var: Vec<String>,
    /// As for `terraform init`: a file, looked for in the same way, or one argument
    #[arg(
        long,
        env = "OUTCROP_BACKEND_CONFIG",
        value_name = "FILE|NAME=VALUE",
        hide_env_values = true
    )]
    backend_config: Vec<String>,
}

impl RunInputs {
    pub fn give_to(&self, modules: &mut Modules) -> anyhow::Result<()> {
        let variables =
            self.var.iter().map(|it| it.split_once('=').context("--var takes NAME=VALUE"));
        let variables: Vec<_> = variables.collect::<Result<_, _>>()?;
        let files =
            self.var_file.iter().chain(self.backend_config.iter().filter(|it| !it.contains('=')));
        let mut unused = BTreeSet::from_iter(files.map(String::as_str));
        for (folder, module) in &mut modules.0 {
            let mut find = |name: &str| {
                let found = folder
                    .ancestors()
                    .map(|above| above.join(name))
                    .chain([name.into()])
                    .find(|path| path.exists());
                found.inspect(|_| _ = unused.remove(name))
            };
            let (mut inputs, mut results) = (Inputs::default(), Vec::new());
            for path in automatic_files(folder)
                .into_iter()
                .chain(self.var_file.iter().filter_map(|it| find(it)))
            {
                results.push(add_arguments(&mut inputs.variables, &path));
            }
            variables.iter().for_each(|(name, value)| inputs.variables.add(name, value));
            for given in &self.backend_config {
                match given.split_once('=') {
                    Some((name, value)) => inputs.backend.add(name, value),
                    None => results
                        .extend(find(given).map(|path| add_arguments(&mut inputs.backend, &path))),
                }
            }
            module.faults.extend(results.into_iter().filter_map(Result::err));
            module.inputs = Some(inputs);
        }
        match unused.into_iter().find(|name| !Path::new(name).exists()) {
            Some(missing) => bail!("there is no {missing}, here or in any stack"),
            None => Ok(()),
        }
    }
}
