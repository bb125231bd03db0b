//! A state's bytes, in a form that a parser on its own thread can read as they arrive.

use std::io::{self, Cursor, Read};
use std::pin::Pin;
use std::sync::Arc;
use std::time::Duration;

use tokio::io::{AsyncRead, AsyncReadExt};
use tokio::runtime::Handle;
use tokio::time::Instant;
use tokio_util::sync::{CancellationToken, DropGuard};

use super::budget::Budget;

const LONGEST_SILENCE: Duration = Duration::from_secs(20);
/// So much of a state is awaited before it gets a thread or a share of the budget. A source that
/// trickles therefore holds neither.
const HEAD_START_BYTES: usize = 256 * 1024;
/// While other states wait for its share, a source may keep the parser waiting for this long, and
/// for a second more with each mebibyte that it sends.
const WAIT_ALLOWED: Duration = Duration::from_secs(3);

type Body = Pin<Box<dyn AsyncRead + Send>>;

pub struct Input {
    pub(super) size: Option<u64>,
    pub(super) reader: Box<dyn Read + Send>,
    /// Dropping this makes the reader's next read fail, which ends the thread that has it.
    pub(super) wanted: Option<DropGuard>,
}

impl Input {
    pub fn from_reader(reader: impl Read + Send + 'static, size: Option<u64>) -> Self {
        Self { size, reader: Box::new(reader), wanted: None }
    }

    pub(super) fn streamed(
        start: Vec<u8>,
        body: Body,
        size: Option<u64>,
        budget: Arc<Budget>,
    ) -> Self {
        let abandoned = CancellationToken::new();
        let wanted = Some(abandoned.clone().drop_guard());
        let (runtime, wait_left) = (Handle::current(), WAIT_ALLOWED);
        let rest = Download { body, runtime, abandoned, budget, wait_left };
        Self { size, reader: Box::new(Read::chain(Cursor::new(start), rest)), wanted }
    }
}

/// The first bytes, and whether they are all.
pub(super) async fn head_start(body: &mut Body) -> io::Result<(Vec<u8>, bool)> {
    let mut start = Vec::new();
    while start.len() < HEAD_START_BYTES {
        start.reserve(8 * 1024);
        if tokio::time::timeout(LONGEST_SILENCE, body.read_buf(&mut start)).await?? == 0 {
            return Ok((start, true));
        }
    }
    Ok((start, false))
}

struct Download {
    body: Body,
    runtime: Handle,
    abandoned: CancellationToken,
    budget: Arc<Budget>,
    wait_left: Duration,
}

impl Read for Download {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let Self { body, runtime, abandoned, budget, wait_left } = self;
        let read = async {
            let began = Instant::now();
            while began.elapsed() < LONGEST_SILENCE
                && (began.elapsed() < *wait_left || !budget.is_contended())
            {
                if let Ok(read) =
                    tokio::time::timeout(Duration::from_secs(1), body.read(buffer)).await
                {
                    let earned = Duration::from_secs_f64(
                        *read.as_ref().unwrap_or(&0) as f64 / f64::from(1 << 20),
                    );
                    *wait_left = (*wait_left + earned).saturating_sub(began.elapsed());
                    return read;
                }
            }
            Err(io::ErrorKind::TimedOut.into())
        };
        runtime
            .block_on(abandoned.run_until_cancelled(read))
            .unwrap_or(Err(io::ErrorKind::TimedOut.into()))
    }
}
