//! Sends large answers in slices, from one copy for all who are reading the same bytes.
//!
//! A slow reader keeps its answer in memory for minutes, long after any cache has let go of it.

use std::collections::HashMap;
use std::convert::Infallible;
use std::pin::Pin;
use std::sync::{Arc, Weak};
use std::task::{Context, Poll};

use actix_web::body::{BodySize, BoxBody, MessageBody};
use actix_web::dev::ServiceResponse;
use actix_web::http::header::{ETAG, HeaderValue};
use actix_web::web::{self, Bytes};
use parking_lot::Mutex;

/// actix asks for the next slice when the last has left, so this is the most that it can copy.
const SLICE_BYTES: usize = 128 * 1024;

/// A body's length and ETag. They only find a candidate: its bytes are compared too.
type Key = (usize, Option<HeaderValue>);

/// The large bodies that are being sent, by any worker.
#[derive(Default)]
pub struct InFlight(Mutex<HashMap<Key, Weak<Bytes>>>);

impl InFlight {
    fn one_copy(&self, body: Bytes, etag: Option<HeaderValue>) -> Arc<Bytes> {
        let key = (body.len(), etag);
        let known = self.0.lock().get(&key).and_then(Weak::upgrade);
        let is_same = |known: &Arc<Bytes>| known.as_ptr() == body.as_ptr() || **known == body;
        if let Some(known) = known.filter(is_same) {
            return known;
        }
        let body = Arc::new(body);
        let mut by_key = self.0.lock();
        by_key.retain(|_, body| body.strong_count() > 0);
        by_key.insert(key, Arc::downgrade(&body));
        body
    }
}

pub fn share(response: ServiceResponse) -> ServiceResponse {
    let size = response.response().body().size();
    if !matches!(size, BodySize::Sized(bytes) if bytes > SLICE_BYTES as u64) {
        return response;
    }
    let in_flight = response.request().app_data::<web::Data<InFlight>>().cloned();
    let Some(in_flight) = in_flight else { return response };
    response.map_body(|head, body| match body.try_into_bytes() {
        Ok(body) => {
            let body = in_flight.one_copy(body, head.headers().get(ETAG).cloned());
            BoxBody::new(Slices { body, sent: 0 })
        }
        Err(stream) => stream,
    })
}

struct Slices {
    body: Arc<Bytes>,
    sent: usize,
}

impl MessageBody for Slices {
    type Error = Infallible;

    fn size(&self) -> BodySize {
        BodySize::Sized(self.body.len() as u64)
    }

    fn poll_next(
        mut self: Pin<&mut Self>,
        _: &mut Context<'_>,
    ) -> Poll<Option<Result<Bytes, Infallible>>> {
        let end = self.body.len().min(self.sent + SLICE_BYTES);
        let slice = self.body.slice(self.sent..end);
        self.sent = end;
        Poll::Ready((!slice.is_empty()).then_some(Ok(slice)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_equal_bodies_are_shared_and_none_is_kept() {
        let in_flight = InFlight::default();
        let copy = |text: &str| in_flight.one_copy(text.to_owned().into(), None);
        let (first, equal, other) = (copy("ab"), copy("ab"), copy("cd"));
        assert!(Arc::ptr_eq(&first, &equal));
        assert_eq!(*other, "cd");

        drop((first, equal, other));
        copy("longer");
        assert_eq!(in_flight.0.lock().len(), 1);
    }
}
