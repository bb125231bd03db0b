//! Runs a program as a child that gets each signal once. Terraform takes a second interrupt as the order
//! to stop without saving its state.

use std::io;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::{Command, ExitCode, ExitStatus, Stdio};
use std::time::Duration;

use futures::StreamExt;
use rustix::process::{Pid, Signal, getpgid, getpgrp, kill_process};
use tokio::process::Child;
use tokio::signal::unix::{SignalKind, signal};

const PASSED_ON: [Signal; 6] =
    [Signal::HUP, Signal::INT, Signal::QUIT, Signal::TERM, Signal::USR1, Signal::USR2];
const WITNESS_PATIENCE: Duration = Duration::from_millis(200);
const BURST: Duration = Duration::from_millis(20);

pub async fn run(command: Command) -> io::Result<ExitStatus> {
    // First, so that it inherits the signals that were ignored, as under `nohup`.
    let mut child = tokio::process::Command::from(command).spawn()?;
    let id = child.id().unwrap_or_default();
    let mut streams = Vec::new();
    for kind in PASSED_ON {
        let mut arrivals = signal(SignalKind::from_raw(kind.as_raw()))?;
        streams.push(
            futures::stream::poll_fn(move |context| arrivals.poll_recv(context))
                .map(move |()| kind),
        );
    }
    let (mut signals, mut witness) = (futures::stream::select_all(streams), Witness::of(id));
    loop {
        tokio::select! {
            status = child.wait() => return status,
            Some(first) = signals.next() => {
                let is_for_the_group = witness.has_died().await;
                if is_for_the_group {
                    witness = Witness::of(id);
                    // One death vouches for the others of a burst too.
                    while tokio::time::timeout(BURST, signals.next()).await.is_ok() {}
                }
                let Some(child) = Pid::from_raw(id as i32) else { continue };
                if !is_for_the_group || getpgid(Some(child)).is_ok_and(|group| group != getpgrp()) {
                    kill_process(child, first).ok();
                }
            }
        }
    }
}

/// Ends this process as the child ended.
pub fn end_as(status: ExitStatus) -> ExitCode {
    let Some(signal) = status.signal() else {
        return ExitCode::from(status.code().unwrap_or(1) as u8);
    };
    // Another program in this one's place has no handlers.
    drop(Command::new("/bin/sh").args(["-c", &format!("kill -{signal} $$")]).exec());
    ExitCode::from(128 + signal as u8)
}

/// A second child. It dies of a signal that was sent to the whole group, as a terminal's is, which the
/// program then has too. And if this process is killed, it kills the program.
struct Witness(Option<(Child, io::PipeWriter)>);

impl Witness {
    fn of(program: u32) -> Self {
        let start = |(reader, writer): (io::PipeReader, _)| {
            let mut command = tokio::process::Command::new("/bin/sh");
            command.args(["-c", r#"read -r _; kill -KILL "$0""#, &program.to_string()]);
            Ok((
                command
                    .stdin(reader)
                    .stdout(Stdio::null())
                    .stderr(Stdio::null())
                    .kill_on_drop(true)
                    .spawn()?,
                writer,
            ))
        };
        Self(io::pipe().and_then(start).ok())
    }

    async fn has_died(&mut self) -> bool {
        let Some((child, _)) = &mut self.0 else { return false };
        tokio::time::timeout(WITNESS_PATIENCE, child.wait()).await.is_ok()
    }
}
