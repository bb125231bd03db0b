//! A child process whose output is captured, and which ends with its test.

use std::io::{BufRead, BufReader, Read};
use std::process::{Child, Command, ExitStatus, Stdio};
use std::sync::{Arc, Mutex};
use std::thread::{self, JoinHandle};

use super::command::run;
use super::wait::eventually_some;

type Captured = Arc<Mutex<String>>;

pub struct Process {
    child: Child,
    stdout: Captured,
    stderr: Captured,
    readers: Vec<JoinHandle<()>>,
}

impl Process {
    pub fn spawn(command: &mut Command) -> Self {
        let mut child = command
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .spawn()
            .expect("the program starts");
        let (stdout, stdout_reader) = capture(child.stdout.take().unwrap());
        let (stderr, stderr_reader) = capture(child.stderr.take().unwrap());
        let readers = vec![stdout_reader, stderr_reader];
        Self { child, stdout, stderr, readers }
    }

    pub fn id(&self) -> u32 {
        self.child.id()
    }

    pub fn stdout(&self) -> String {
        self.stdout.lock().unwrap().clone()
    }

    pub fn stderr(&self) -> String {
        self.stderr.lock().unwrap().clone()
    }

    /// Waits for a line of either stream from which `pick` takes something.
    pub async fn wait_for_line<T>(&mut self, what: &str, pick: impl Fn(&str) -> Option<T>) -> T {
        eventually_some(what, async || {
            let found = self.stdout().lines().chain(self.stderr().lines()).find_map(&pick);
            if found.is_none() {
                let status = self.child.try_wait().unwrap();
                assert_eq!(status, None, "the process ended before {what}");
            }
            found
        })
        .await
    }

    pub fn type_line(&mut self, line: &str) {
        std::io::Write::write_all(
            self.child.stdin.as_mut().unwrap(),
            format!("{line}\n").as_bytes(),
        )
        .unwrap();
    }

    /// Sends a signal by name, such as `HUP`.
    pub fn signal(&self, name: &str) {
        let script = format!("kill -s {name} {}", self.id());
        run(Command::new("sh").args(["-c", &script])).success();
    }

    /// For a program that has children or shared memory to clean up.
    pub fn end_with(&mut self, signal: &str) {
        self.signal(signal);
        self.child.wait().unwrap();
    }

    /// Waits for the end of the process and of its output.
    pub async fn wait(&mut self) -> ExitStatus {
        let status =
            eventually_some("the process ends", async || self.child.try_wait().unwrap()).await;
        for reader in self.readers.drain(..) {
            reader.join().unwrap();
        }
        status
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        // Both fail only if the process has already ended.
        let _ = self.child.kill();
        let _ = self.child.wait();
        if thread::panicking() {
            let stderr = self.stderr();
            let lines: Vec<_> = stderr.lines().collect();
            let last = &lines[lines.len().saturating_sub(30)..];
            eprintln!("--- last lines of process {}\n{}", self.id(), last.join("\n"));
        }
    }
}

fn capture(stream: impl Read + Send + 'static) -> (Captured, JoinHandle<()>) {
    let captured = Captured::default();
    let sink = captured.clone();
    let reader = thread::spawn(move || {
        for line in BufReader::new(stream).split(b'\n').map_while(Result::ok) {
            let mut text = sink.lock().unwrap();
            text.push_str(&String::from_utf8_lossy(&line));
            text.push('\n');
        }
    });
    (captured, reader)
}
