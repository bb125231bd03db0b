//! A TCP relay on loopback, to cut a process off from a server as a network would.

use std::io::{Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::sync::{Arc, Mutex};
use std::thread;
use std::time::Duration;

#[derive(Clone, Copy, Default)]
pub enum Fault {
    #[default]
    None,
    /// Each answer ends after this many bytes, and its connection with it.
    CutAfter(usize),
    /// Each piece of a request takes this long.
    Delay(Duration),
    /// Stands in for the access control that an emulator lacks.
    Http403,
}

#[derive(Default)]
struct Line {
    fault: Mutex<Fault>,
    from_server: AtomicUsize,
    silent: AtomicBool,
    sockets: Mutex<Vec<TcpStream>>,
}

pub struct Relay {
    pub port: u16,
    line: Arc<Line>,
}

impl Relay {
    pub fn to(port: u16) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let relay = Self { port: listener.local_addr().unwrap().port(), line: Arc::default() };
        let line = relay.line.clone();
        thread::spawn(move || {
            for client in listener.incoming().flatten() {
                let Ok(server) = TcpStream::connect(("127.0.0.1", port)) else { continue };
                let answered = Arc::new(AtomicUsize::new(0));
                for (from, to, is_answer) in [(&client, &server, false), (&server, &client, true)] {
                    let copy = |socket: &TcpStream| socket.try_clone().unwrap();
                    let (from, to, line) = (copy(from), copy(to), line.clone());
                    to.set_nodelay(true).unwrap();
                    line.sockets.lock().unwrap().push(copy(&from));
                    let answered = answered.clone();
                    thread::spawn(move || line.carry(from, to, is_answer, &answered));
                }
            }
        });
        relay
    }

    /// `url` names a server on loopback.
    pub fn before(url: &str) -> Self {
        Self::to(url::Url::parse(url).unwrap().port().unwrap())
    }

    pub fn url(&self, scheme: &str) -> String {
        format!("{scheme}://127.0.0.1:{}", self.port)
    }

    pub fn set(&self, fault: Fault) {
        *self.line.fault.lock().unwrap() = fault;
    }

    pub fn bytes_from_server(&self) -> usize {
        self.line.from_server.load(Ordering::SeqCst)
    }

    /// While it is silent nothing gets through, and neither side is told.
    pub fn silence(&self, silent: bool) {
        self.line.silent.store(silent, Ordering::SeqCst);
    }

    /// Closes every connection that is open.
    pub fn hang_up(&self) {
        for socket in self.line.sockets.lock().unwrap().drain(..) {
            let _ = socket.shutdown(Shutdown::Both);
        }
    }
}

impl Drop for Relay {
    fn drop(&mut self) {
        self.silence(false);
        self.hang_up();
    }
}

impl Line {
    /// `answered` counts what the server has sent since the client last spoke.
    fn carry(
        &self,
        mut from: TcpStream,
        mut to: TcpStream,
        is_answer: bool,
        answered: &AtomicUsize,
    ) {
        let mut buffer = [0; 16 * 1024];
        loop {
            let count = from.read(&mut buffer).unwrap_or(0);
            while self.silent.load(Ordering::SeqCst) {
                thread::sleep(Duration::from_millis(20));
            }
            if is_answer {
                self.from_server.fetch_add(count, Ordering::SeqCst);
                answered.fetch_add(count, Ordering::SeqCst);
            } else {
                answered.store(0, Ordering::SeqCst);
            }
            let fault = *self.fault.lock().unwrap();
            let goes_on = match fault {
                _ if count == 0 => false,
                Fault::CutAfter(limit) if answered.load(Ordering::SeqCst) > limit => false,
                Fault::Http403 if !is_answer => {
                    from.write_all(b"HTTP/1.1 403 Forbidden\r\ncontent-length: 0\r\n\r\n").is_ok()
                }
                Fault::Delay(delay) if !is_answer => {
                    thread::sleep(delay);
                    to.write_all(&buffer[..count]).is_ok()
                }
                _ => to.write_all(&buffer[..count]).is_ok(),
            };
            if !goes_on {
                let _ = to.shutdown(Shutdown::Both);
                return;
            }
        }
    }
}
