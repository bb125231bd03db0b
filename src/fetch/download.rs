//! A state's bytes, in a form that a parser on its own thread can read as they arrive.

use std::io::{self, Read};
use std::pin::Pin;
use std::time::Duration;

use tokio::io::{AsyncRead, AsyncReadExt};
use tokio::runtime::Handle;
use tokio_util::sync::{CancellationToken, DropGuard};

use crate::source::Object;

const LONGEST_SILENCE: Duration = Duration::from_secs(20);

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
}

impl From<Object> for Input {
    fn from(Object { size, body, .. }: Object) -> Self {
        let abandoned = CancellationToken::new();
        let wanted = Some(abandoned.clone().drop_guard());
        let reader = Box::new(Download { body, runtime: Handle::current(), abandoned });
        Self { size, reader, wanted }
    }
}

struct Download {
    body: Pin<Box<dyn AsyncRead + Send>>,
    runtime: Handle,
    abandoned: CancellationToken,
}

impl Read for Download {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let read = async { tokio::time::timeout(LONGEST_SILENCE, self.body.read(buffer)).await? };
        self.runtime
            .block_on(self.abandoned.run_until_cancelled(read))
            .unwrap_or(Err(io::ErrorKind::TimedOut.into()))
    }
}
