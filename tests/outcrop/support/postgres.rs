//! A real PostgreSQL on loopback, one for each test that needs it.

use std::net::TcpListener;
use std::process::Command;
use std::sync::Mutex;

use tempfile::TempDir;

use super::command::{isolated, run};
use super::process::Process;
use super::tools::tool;
use super::wait::PATIENCE;

pub struct Postgres {
    pub port: u16,
    /// With its data.
    running: Mutex<(Process, TempDir)>,
}

/// A copy of a server's data, which lacks all that is committed after it was taken.
pub struct Standby(TempDir);

impl Postgres {
    /// Its superuser `postgres` needs no password.
    pub fn start() -> Self {
        let folder = TempDir::new().unwrap();
        let settings = ["--username=postgres", "--auth=trust", "--no-sync", "--encoding=UTF8"];
        run(program("initdb").args(settings).arg(folder.path().join("data"))).success();
        loop {
            let port = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port();
            if let Some(process) = listen(&folder, port) {
                return Self { port, running: Mutex::new((process, folder)) };
            }
        }
    }

    pub fn standby(&self) -> Standby {
        let folder = TempDir::new().unwrap();
        let data = folder.path().join("data").display().to_string();
        self.client("pg_basebackup", &["--pgdata", &data, "--checkpoint=fast", "--no-sync"]);
        Standby(folder)
    }

    /// Kills the server, and starts the standby at its address.
    pub fn fail_over_to(&self, Standby(folder): Standby) {
        let mut running = self.running.lock().unwrap();
        running.0.end_with("QUIT");
        let process = (0..20).find_map(|_| listen(&folder, self.port));
        *running = (process.expect("the port is taken"), folder);
    }

    pub fn url(&self) -> String {
        Self::url_at(self.port)
    }

    pub fn url_at(port: u16) -> String {
        format!("postgres://postgres@127.0.0.1:{port}/postgres?sslmode=disable")
    }

    /// Runs one of PostgreSQL's client programs against this server, and gives what it printed.
    pub fn client(&self, name: &str, arguments: &[&str]) -> String {
        let mut command = isolated(tool(&format!("programs/bin/{name}")));
        run(command.args(["--dbname", &self.url()]).args(arguments)).success()
    }

    /// The rows of a statement, a line each.
    pub fn query(&self, sql: &str) -> String {
        self.client("psql", &["--no-psqlrc", "--tuples-only", "--no-align", "--command", sql])
    }
}

impl Drop for Postgres {
    fn drop(&mut self) {
        self.running.get_mut().unwrap_or_else(|error| error.into_inner()).0.end_with("QUIT");
    }
}

/// `None` if another test has taken the port in the meantime.
fn listen(folder: &TempDir, port: u16) -> Option<Process> {
    let (mut command, deadline) = (program("postgres"), std::time::Instant::now() + PATIENCE);
    command.arg("-D").arg(folder.path().join("data")).args([
        "-F",
        "-h",
        "127.0.0.1",
        "-k",
        "",
        "-p",
    ]);
    let process = Process::spawn(command.arg(port.to_string()));
    while !process.stderr().contains("could not create any TCP/IP sockets") {
        if process.stderr().contains("ready to accept connections") {
            return Some(process);
        }
        assert!(std::time::Instant::now() < deadline, "PostgreSQL did not start");
        std::thread::sleep(std::time::Duration::from_millis(40));
    }
    None
}

/// PostgreSQL refuses to run as root, so there it runs in a user namespace.
fn program(name: &str) -> Command {
    let path = tool(&format!("programs/bin/{name}"));
    if !rustix::process::geteuid().is_root() {
        return isolated(path);
    }
    let mut command = isolated("unshare");
    command.args(["--user", "--map-user=65534", "--map-group=65534"]).arg(path);
    command
}
