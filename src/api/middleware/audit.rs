//! The audit log: one JSON line for each request, written before its answer leaves.

use std::fs::OpenOptions;
use std::io::{self, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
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

struct Sink {
    path: Option<PathBuf>,
    failed: bool,
}

struct Queue {
    next: Mutex<Batch>,
    is_due: Condvar,
    sink: Mutex<Sink>,
}

pub struct AuditLog {
    queue: Arc<Queue>,
    /// A file takes a write at once, and waking a thread would cost more. A pipe may block.
    is_file: bool,
    failing: AtomicBool,
}

impl AuditLog {
    /// Appends to the file, or to standard output.
    pub fn open(path: Option<&Path>) -> anyhow::Result<Self> {
        if let Some(path) = path {
            append(path, b"")
                .with_context(|| format!("cannot open the audit log {}", path.display()))?;
        }
        let sink = Sink { path: path.map(Path::to_owned), failed: false }.into();
        let queue = Arc::new(Queue { next: Mutex::default(), is_due: Condvar::new(), sink });
        let served = queue.clone();
        std::thread::Builder::new().name("audit".into()).spawn(move || served.write_all())?;
        Ok(Self {
            queue,
            is_file: path.is_some_and(Path::is_file),
            failing: AtomicBool::new(false),
        })
    }

    /// Returns whether the line was written. Under load callers wait; no line is dropped.
    pub async fn write(&self, line: &[u8]) -> bool {
        let mut succeeded = false;
        if let Some(mut written) = self.queue.add(line) {
            // Lets this thread's other requests join the batch.
            tokio::task::yield_now().await;
            if written.has_changed().is_ok_and(|changed| !changed) {
                match self.is_file.then(|| self.queue.sink.try_lock()).flatten() {
                    Some(mut sink) => self.queue.write_next(&mut sink),
                    None => _ = self.queue.is_due.notify_one(),
                }
            }
            let outcome = tokio::time::timeout(PATIENCE, written.changed()).await;
            succeeded = outcome.is_ok() && *written.borrow();
        }
        if self.failing.load(Ordering::Relaxed) == succeeded {
            self.failing.store(!succeeded, Ordering::Relaxed);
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
    fn add(&self, line: &[u8]) -> Option<watch::Receiver<bool>> {
        let mut batch =
            Some(self.next.lock()).filter(|batch| batch.lines.len() < MAX_QUEUED_BYTES)?;
        batch.lines.extend_from_slice(line);
        batch.lines.push(b'\n');
        Some(batch.written.subscribe())
    }

    fn write_all(&self) {
        loop {
            let mut next = self.next.lock();
            // The time-out is for a line whose client hung up before it woke anyone.
            while next.lines.is_empty() {
                self.is_due.wait_for(&mut next, Duration::from_secs(1));
            }
            drop(next);
            self.write_next(&mut self.sink.lock());
        }
    }

    fn write_next(&self, sink: &mut Sink) {
        let Batch { mut lines, written } = std::mem::take(&mut *self.next.lock());
        if lines.is_empty() {
            return;
        }
        if sink.failed {
            // That write may have left half a line.
            lines.insert(0, b'\n');
        }
        let result = match &sink.path {
            Some(path) => append(path, &lines),
            None => io::stdout().write_all(&lines),
        };
        sink.failed = result.is_err();
        written.send_replace(!sink.failed);
    }
}

/// Opens the file for each batch, so that it can be rotated by renaming it.
fn append(path: &Path, bytes: &[u8]) -> io::Result<()> {
    OpenOptions::new().create(true).append(true).mode(0o640).open(path)?.write_all(bytes)
}
