//! The command line.

mod catalog;
mod client;
mod completions;
mod configurations;
mod database;
mod demo;
mod doctor;
mod exec;
mod explain;
mod get;
mod graph;
mod help;
mod impact;
mod inspect;
mod keys;
mod login;
mod migrate;
mod operate;
mod output;
mod plan_file;
mod policy;
mod preview;
mod preview_effects;
mod purge;
mod refresh;
mod refusals;
mod rehearsing;
mod rollout;
mod run_inputs;
mod saved_login;
mod scan;
mod serve;
mod sessions;
mod status;
mod style;
mod supervising;
mod terragrunt;
mod token_source;
mod triggers;
mod value_formats;
mod verify;

use std::process::ExitCode;

use clap::{Parser, Subcommand};

/// Shares Terraform and OpenTofu outputs between stacks without sharing the state.
#[derive(Parser)]
#[command(name = "outcrop", version, help_template = help::template(Command::augment_subcommands(clap::Command::new(""))))]
struct Arguments {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Run the server
    Serve(serve::Serve),
    /// Run the server over sample states, with tokens to paste
    Demo(demo::Demo),
    /// Show what a state or a plan would share
    Inspect(inspect::Inspect),
    /// Work with policy files
    #[command(subcommand)]
    Policy(policy::Command),
    /// Find who reads which remote state, and draft a policy
    Scan(scan::Scan),
    /// Point `terraform_remote_state` blocks at Outcrop
    Migrate(migrate::Migrate),
    /// Run Terraform with the CI job's token in its environment
    Exec(exec::Exec),
    /// Print the variables that `exec` would set, for `eval`
    Env(exec::Env),
    /// Sign in with a browser, and use that session in every command
    Login(login::Login),
    /// End that session
    Logout,
    /// Try every issuer, source and mirror, and say what to fix
    Doctor(doctor::Doctor),
    /// Read a producer's outputs from a server
    Get(get::Get),
    /// List the outputs that there are to ask for, and the lines that would grant them
    Catalog(catalog::Catalog),
    /// Show which consumers and grants a token has
    Whoami(get::Whoami),
    /// Say why a token can or cannot read something
    Explain(explain::Explain),
    /// Have the server check a producer's state now
    Refresh(refresh::Refresh),
    /// Name the consumers that a producer's plan would break or re-plan
    Impact(impact::Impact),
    /// Let the stacks below plan with a change that is not merged yet
    Preview(preview::Preview),
    /// Fail if a value that a saved plan read from Outcrop has changed since
    Verify(verify::Verify),
    /// Show how far a change has come through the stacks below a producer
    Rollout(rollout::Rollout),
    /// Draw who feeds whom, and report cycles
    Graph(graph::Graph),
    /// Show every producer, and what needs attention
    Status(status::Status),
    /// Compare two releases, or show what a hold keeps back
    Diff(operate::Diff),
    /// Release a held state
    Approve(operate::Approve),
    /// Accept that an output has been withdrawn
    Acknowledge(operate::Acknowledge),
    /// Delete the entries of a mirror that has left the policy
    Purge(purge::Purge),
    /// Erase the stored values of a producer that has left the policy
    Forget(operate::Forget),
    /// List releases, holds, approvals, withdrawals and policy loads
    Events(operate::Events),
    /// Work with the database
    #[command(subcommand)]
    Db(database::Command),
    /// List, test and resume triggers
    #[command(subcommand)]
    Triggers(triggers::Triggers),
    /// List, show and replay what triggers have sent
    #[command(subcommand)]
    Deliveries(triggers::Deliveries),
    /// List and end sessions
    #[command(subcommand)]
    Sessions(sessions::Sessions),
    /// Make a key pair, for teams with no OIDC issuer
    Keygen(keys::Keygen),
    /// Sign a token with such a key
    Token(keys::Token),
    /// Print a script that completes commands and flags in a shell
    Completions(completions::Completions),
}

/// A command fails with an error, or with a status if it has printed its findings itself.
type Outcome = anyhow::Result<ExitCode>;

impl Command {
    async fn run(self) -> Outcome {
        match self {
            Self::Serve(command) => command.run().await,
            Self::Demo(command) => command.run().await,
            Self::Inspect(command) => command.run().await,
            Self::Policy(command) => command.run(),
            Self::Scan(command) => command.run().await,
            Self::Migrate(command) => command.run().await,
            Self::Exec(command) => command.run().await,
            Self::Env(command) => command.run().await,
            Self::Login(command) => command.run().await,
            Self::Logout => login::log_out().await,
            Self::Sessions(command) => command.run().await,
            Self::Doctor(command) => command.run().await,
            Self::Get(command) => command.run().await,
            Self::Catalog(command) => command.run().await,
            Self::Whoami(command) => command.run().await,
            Self::Explain(command) => command.run().await,
            Self::Refresh(command) => command.run().await,
            Self::Impact(command) => command.run().await,
            Self::Preview(command) => command.run().await,
            Self::Verify(command) => command.run().await,
            Self::Rollout(command) => command.run().await,
            Self::Graph(command) => command.run().await,
            Self::Status(command) => command.run().await,
            Self::Diff(command) => command.run().await,
            Self::Approve(command) => command.run().await,
            Self::Acknowledge(command) => command.run().await,
            Self::Purge(command) => command.run().await,
            Self::Forget(command) => command.run().await,
            Self::Events(command) => command.run().await,
            Self::Db(command) => command.run().await,
            Self::Triggers(command) => command.run().await,
            Self::Deliveries(command) => command.run().await,
            Self::Keygen(command) => command.run(),
            Self::Token(command) => command.run(),
            Self::Completions(command) => command.run(),
        }
    }
}

/// Runs the command that the process's arguments name.
pub fn run() -> ExitCode {
    let command = async {
        crate::connect::trust::check().map_err(anyhow::Error::msg)?;
        match terragrunt::setup::Setup::of_this_process() {
            Some((setup, real)) => terragrunt::stand_in::run(setup, real).await,
            None => Arguments::parse().command.run().await,
        }
    };
    let outcome = tokio::runtime::Runtime::new().map_err(anyhow::Error::from).and_then(|runtime| {
        let outcome = runtime.block_on(command);
        // A read that hangs on a dead file system must not keep the process alive.
        runtime.shutdown_background();
        outcome
    });
    outcome.unwrap_or_else(|error| {
        // Whoever closed the pipe, as `head` does, has seen enough.
        if error
            .downcast_ref::<std::io::Error>()
            .is_none_or(|error| error.kind() != std::io::ErrorKind::BrokenPipe)
        {
            output::warn(&format!("error: {error:#}"));
        }
        ExitCode::FAILURE
    })
}
