//! Lets a second thread look at a large state's parts, while the first parses the next ones.

use std::io;
use std::sync::mpsc::{SyncSender, sync_channel};
use std::sync::{Mutex, MutexGuard};
use std::thread;

/// Large enough that the threads seldom wait for each other, and small enough to stay in a cache.
const BATCH_BYTES: usize = 256 * 1024;

/// One in the whole process, so that many large states take no more processors or memory than they did alone.
static SECOND_THREAD: Mutex<()> = Mutex::new(());

pub struct Turn {
    _held: MutexGuard<'static, ()>,
}

pub struct Relay<T> {
    batch: Vec<T>,
    bytes: usize,
    sender: SyncSender<Vec<T>>,
}

impl Turn {
    pub fn take() -> Option<Self> {
        SECOND_THREAD.try_lock().ok().map(|held| Self { _held: held })
    }

    /// Returns once `consume` has had, in order, all that `produce` sent.
    pub fn run<T: Send, R>(
        self,
        consume: impl FnMut(T) + Send,
        produce: impl FnOnce(&mut Relay<T>) -> R,
    ) -> io::Result<R> {
        let (sender, batches) = sync_channel::<Vec<T>>(1);
        thread::scope(|scope| {
            thread::Builder::new()
                .spawn_scoped(scope, || batches.into_iter().flatten().for_each(consume))?;
            let mut relay = Relay { batch: Vec::new(), bytes: 0, sender };
            let produced = produce(&mut relay);
            relay.flush();
            Ok(produced)
        })
    }
}

impl<T> Relay<T> {
    pub fn send(&mut self, item: T, bytes: usize) {
        self.batch.push(item);
        self.bytes += bytes;
        if self.bytes >= BATCH_BYTES {
            self.flush();
        }
    }

    fn flush(&mut self) {
        self.bytes = 0;
        // It fails only if the other thread has panicked, which the scope passes on.
        self.sender.send(std::mem::take(&mut self.batch)).ok();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn everything_arrives_in_order_on_another_thread() {
        let (turn, here) = (Turn { _held: SECOND_THREAD.lock().unwrap() }, thread::current().id());
        assert!(Turn::take().is_none());
        let mut seen = Vec::new();
        let consume = |number| seen.push((number, thread::current().id() == here));
        turn.run(consume, |relay| (0..1000).for_each(|number| relay.send(number, 7000))).unwrap();
        assert_eq!(seen, Vec::from_iter((0..1000).map(|number| (number, false))));
    }
}
