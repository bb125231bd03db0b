//! A client's socket, which bounds the time and memory that a client can hold by not reading.
//!
//! It lies below TLS and HTTP, so the bounds hold for every route and every byte.

use std::io::{self, IoSlice};
use std::pin::Pin;
use std::task::{Context, Poll, ready};

use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio::net::TcpStream;

use super::pace::Pace;
use crate::api::middleware::read_ahead::{Intake, Pause};

/// actix parses all that it can read in one go, and a parsed request is far larger than its text.
const READ_BYTES_PER_TURN: usize = 8 * 1024;
/// By default the kernel takes megabytes, and so hides a slow client's progress for minutes.
#[cfg(target_os = "linux")]
const MAX_UNSENT_BYTES: u32 = 128 * 1024;

pub struct Socket {
    stream: TcpStream,
    pace: Pace,
    intake: Intake,
    /// Held while a write waits: a client that takes no answers gets no more requests in.
    blocked: Option<Pause>,
    read_this_turn: usize,
}

impl Socket {
    pub fn new(stream: TcpStream) -> Self {
        // A socket that refuses an option can still be served.
        stream.set_nodelay(true).ok();
        #[cfg(target_os = "linux")]
        socket2::SockRef::from(&stream).set_tcp_notsent_lowat(MAX_UNSENT_BYTES).ok();
        Self {
            stream,
            pace: Pace::default(),
            intake: Intake::default(),
            blocked: None,
            read_this_turn: 0,
        }
    }

    pub fn intake(&self) -> Intake {
        self.intake.clone()
    }

    fn poll_may_read(&self, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        // Asked first, so that a pause with nothing to read costs no wake-up when it ends.
        ready!(self.stream.poll_read_ready(context))?;
        if self.intake.is_paused(context.waker()) {
            return Poll::Pending;
        }
        if self.read_this_turn >= READ_BYTES_PER_TURN {
            context.waker().wake_by_ref();
            return Poll::Pending;
        }
        Poll::Ready(Ok(()))
    }

    fn poll_read_some(
        &mut self,
        context: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        ready!(self.poll_may_read(context))?;
        let room = buffer.remaining().min(READ_BYTES_PER_TURN - self.read_this_turn);
        let mut part = ReadBuf::new(buffer.initialize_unfilled_to(room));
        ready!(Pin::new(&mut self.stream).poll_read(context, &mut part))?;
        let bytes = part.filled().len();
        buffer.advance(bytes);
        self.read_this_turn += bytes;
        Poll::Ready(Ok(()))
    }

    /// Passes on the result of a write, unless the client has kept it waiting for too long.
    fn paced(
        &mut self,
        context: &mut Context<'_>,
        written: Poll<io::Result<usize>>,
    ) -> Poll<io::Result<usize>> {
        if let Poll::Ready(bytes) = written? {
            self.pace.took(bytes);
            self.blocked = None;
            return Poll::Ready(Ok(bytes));
        }
        self.blocked = Some(self.intake.pause());
        ready!(self.pace.poll_overdue(context));
        // With an ordinary close, the kernel would go on offering the rest.
        self.stream.set_zero_linger().ok();
        Poll::Ready(Err(io::ErrorKind::TimedOut.into()))
    }
}

impl AsyncRead for Socket {
    fn poll_read(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        let read = self.poll_read_some(context, buffer);
        if read.is_pending() {
            self.read_this_turn = 0;
        }
        read
    }
}

impl AsyncWrite for Socket {
    fn poll_write(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        let written = Pin::new(&mut self.stream).poll_write(context, bytes);
        self.paced(context, written)
    }

    fn poll_write_vectored(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        parts: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        let written = Pin::new(&mut self.stream).poll_write_vectored(context, parts);
        self.paced(context, written)
    }

    fn is_write_vectored(&self) -> bool {
        self.stream.is_write_vectored()
    }

    fn poll_flush(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_flush(context)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_shutdown(context)
    }
}
