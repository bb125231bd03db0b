//! The audit log: one JSON line for each request, written before its answer leaves.
//!
//! Only the log's own thread touches the file, so a volume that hangs stops no worker.

use std::cell::RefCell;
use std::fs::OpenOptions;
use std::io::{self, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;
use std::rc::Rc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, mpsc};
use std::time::Duration;

use actix_web::{HttpMessage, HttpRequest};
use anyhow::Context;
use parking_lot::{Condvar, Mutex};
use tokio::sync::watch;

use crate::auth::Caller;
use crate::broker::Freshness;

const MAX_QUEUED_BYTES: usize = 16 * 1024 * 1024;
const PATIENCE: Duration = Duration::from_secs(5);

/// What handlers add to their request's line.
#[derive(Default)]
pub struct Trail {
    pub caller: Option<Arc<Caller>>,
    /// For routes that do not have these in their path.
    pub producer: Option<String>,
    pub output: Option<String>,
    /// Of a state that is asked for by location.
    pub place: Option<String>,
    pub release: Option<u64>,
    pub freshness: Option<Freshness>,
}

impl Trail {
    pub fn note_names(request: &HttpRequest, producer: Option<&str>, output: Option<&str>) {
        Self::note(request, |trail| {
            (trail.producer, trail.output) = (producer.map(Into::into), output.map(Into::into))
        });
    }

    pub fn note(request: &HttpRequest, note: impl FnOnce(&mut Self)) {
        note(request.extensions_mut().get_or_insert_with(Self::default));
    }
}

/// Lines that are written together, and whether that worked.
#[derive(Default)]
struct Batch {
    lines: Vec<u8>,
    written: watch::Sender<bool>,
}

async fn outcome(mut written: watch::Receiver<bool>) -> bool {
    written.changed().await.is_ok() && *written.borrow()
}

/// One worker's way to the log. It gathers the lines of the worker's requests, so that they share
/// one timer, and one wake-up of each thread.
#[derive(Clone)]
pub struct Recorder {
    log: AuditLog,
    gathered: Rc<RefCell<Option<Batch>>>,
}

impl Recorder {
    pub fn new(log: AuditLog) -> Self {
        Self { log, gathered: Rc::default() }
    }

    /// Returns whether the line was written in time.
    pub async fn write(&self, line: &[u8]) -> bool {
        outcome(self.gather(line)).await
    }

    fn gather(&self, line: &[u8]) -> watch::Receiver<bool> {
        let mut gathered = self.gathered.borrow_mut();
        let batch = gathered.get_or_insert_with(|| {
            // The task runs after the requests that are ready now, and outlives any that hang up.
            actix_web::rt::spawn(self.clone().hand_over());
            Batch::default()
        });
        batch.lines.extend_from_slice(line);
        batch.lines.push(b'\n');
        batch.written.subscribe()
    }

    async fn hand_over(self) {
        if let Some(Batch { lines, written }) = self.gathered.take() {
            written.send_replace(self.log.write(lines).await);
        }
    }
}

#[derive(Clone)]
pub struct AuditLog(Arc<Queue>);

#[derive(Default)]
struct Queue {
    next: Mutex<Batch>,
    has_lines: Condvar,
    failing: AtomicBool,
}

impl AuditLog {
    /// Appends to the file, or to standard output.
    pub fn open(path: Option<&Path>) -> anyhow::Result<Self> {
        let queue = Arc::new(Queue::default());
        let (served, file) = (queue.clone(), path.map(Path::to_owned));
        let (report, opened) = mpsc::channel();
        // Nothing joins this thread, so the process can end while a write hangs.
        std::thread::Builder::new().name("audit".into()).spawn(move || {
            report.send(append(file.as_deref(), b"")).ok();
            served.write_all(file.as_deref());
        })?;
        if let Some(path) = path {
            let opened = opened.recv_timeout(PATIENCE);
            opened
                .unwrap_or_else(|_| Err(io::ErrorKind::TimedOut.into()))
                .with_context(|| format!("cannot open the audit log {}", path.display()))?;
        }
        Ok(Self(queue))
    }

    /// Lines that are late stay in the queue, since they may be the only record of an action.
    async fn write(&self, lines: Vec<u8>) -> bool {
        let succeeded = match self.0.add(lines) {
            Some(written) => tokio::time::timeout(PATIENCE, outcome(written)).await == Ok(true),
            None => false,
        };
        if self.0.failing.swap(!succeeded, Ordering::Relaxed) == succeeded {
            match succeeded {
                true => tracing::info!("the audit log is written again"),
                false => tracing::error!("the audit log cannot be written, so requests fail"),
            }
        }
        succeeded
    }
}

impl Queue {
    /// `None` if the writer has been stuck for so long that the queue is full.
    fn add(&self, mut lines: Vec<u8>) -> Option<watch::Receiver<bool>> {
        let mut next = self.next.lock();
        if next.lines.len() >= MAX_QUEUED_BYTES {
            return None;
        }
        next.lines.append(&mut lines);
        let written = next.written.subscribe();
        drop(next);
        self.has_lines.notify_one();
        Some(written)
    }

    fn take(&self) -> Batch {
        let mut next = self.next.lock();
        self.has_lines.wait_while(&mut next, |next| next.lines.is_empty());
        std::mem::take(&mut *next)
    }

    fn write_all(&self, file: Option<&Path>) {
        let mut failed = false;
        loop {
            let Batch { mut lines, written } = self.take();
            if failed {
                // That write may have left half a line.
                lines.insert(0, b'\n');
            }
            failed = append(file, &lines).is_err();
            written.send_replace(!failed);
        }
    }
}

/// Opens the file for each batch, so that it can be rotated by renaming it.
fn append(file: Option<&Path>, bytes: &[u8]) -> io::Result<()> {
    let Some(path) = file else { return io::stdout().write_all(bytes) };
    OpenOptions::new().create(true).append(true).mode(0o640).open(path)?.write_all(bytes)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_full_queue_refuses_lines_until_the_writer_takes_them() {
        let queue = Queue::default();
        assert!(queue.add(vec![b'\n'; MAX_QUEUED_BYTES]).is_some());
        assert!(queue.add(vec![b'\n']).is_none());
        assert_eq!(queue.take().lines.len(), MAX_QUEUED_BYTES);
        assert!(queue.add(vec![b'\n']).is_some());
    }
}
