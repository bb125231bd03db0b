//! How many connections the server accepts.

use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

const MOST: u64 = 20_000;

/// Half of the files that the process may open, so that clients never take those that the
/// database, the audit log and the sources need. Further connections wait to be accepted.
pub fn allowance() -> usize {
    let most_files = getrlimit(Resource::Nofile).maximum;
    setrlimit(Resource::Nofile, Rlimit { current: most_files, maximum: most_files }).ok();
    let files = getrlimit(Resource::Nofile).current.unwrap_or(u64::MAX);
    (files / 2).min(MOST) as usize
}
