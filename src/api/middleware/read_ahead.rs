//! Stops reading from a connection while one of its requests is being answered.
//!
//! Left alone, actix reads on. It parses thousands of pipelined requests into memory, buffers their
//! answers without limit if those have no body, and spins once its read buffer is full.

use std::cell::Cell;
use std::rc::Rc;
use std::task::Waker;

use actix_web::body::BoxBody;
use actix_web::dev::{Payload, ServiceRequest, ServiceResponse};
use actix_web::middleware::Next;
use actix_web::{Error, HttpMessage};
use futures::{StreamExt, stream};

/// Whether a connection may be read. Its socket and its requests share this.
#[derive(Clone, Default)]
pub struct Intake(Rc<Pauses>);

#[derive(Default)]
struct Pauses {
    count: Cell<usize>,
    reader: Cell<Option<Waker>>,
}

/// Nothing is read until this is dropped.
pub struct Pause(Rc<Pauses>);

impl Intake {
    pub fn pause(&self) -> Pause {
        self.0.count.update(|count| count + 1);
        Pause(self.0.clone())
    }

    /// If it is, `reader` is woken when the last pause ends.
    pub fn is_paused(&self, reader: &Waker) -> bool {
        let is_paused = self.0.count.get() > 0;
        if is_paused {
            self.0.reader.set(Some(reader.clone()));
        }
        is_paused
    }
}

impl Drop for Pause {
    fn drop(&mut self) {
        self.0.count.update(|count| count - 1);
        if self.0.count.get() == 0
            && let Some(reader) = self.0.reader.take()
        {
            reader.wake();
        }
    }
}

pub async fn prevent(
    mut request: ServiceRequest,
    next: Next<BoxBody>,
) -> Result<ServiceResponse, Error> {
    let Some(intake) = request.conn_data::<Intake>().cloned() else {
        return next.call(request).await;
    };
    let mut body = request.take_payload();
    if matches!(body, Payload::None) {
        let _pause = intake.pause();
        return next.call(request).await;
    }
    // The pause is lifted whenever the handler waits for more of its own body.
    let pause = Rc::new(Cell::new(Some(intake.pause())));
    let lent = Rc::downgrade(&pause);
    let chunks = stream::poll_fn(move |context| {
        let chunk = body.poll_next_unpin(context);
        if let Some(pause) = lent.upgrade() {
            pause.set(chunk.is_ready().then(|| intake.pause()));
        }
        chunk
    });
    request.set_payload(Payload::Stream { payload: Box::pin(chunks) });
    next.call(request).await
}
