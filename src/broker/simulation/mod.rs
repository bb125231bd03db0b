//! The whole broker in the process, on a real SQLite file and real policy files, with a clock and
//! outside systems that the test controls.

mod applies;
mod clock;
mod measuring;
mod promises;
mod random;
mod recovery;
mod rollouts;
mod site;
mod starving;
mod withdrawals;
mod world;
