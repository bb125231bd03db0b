//! The whole broker in the process, on a real SQLite file and real policy files, with a clock and
//! outside systems that the test controls.

mod clock;
mod recovery;
mod site;
mod world;
