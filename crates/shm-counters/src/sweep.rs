//! Removes the files of producers that were killed.
//!
//! A file is in use while it is locked. Its pid would prove nothing: containers can share a
//! directory and not their pids.

use std::fs::{self, DirEntry, File};
use std::io;
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::path::Path;
use std::time::Duration;

use rustix::fs::FlockOperation;

use crate::format::FILE_PREFIX;

/// A file's name has this suffix until its header is complete.
pub const UNFINISHED: &str = ".new";
/// An unfinished file is left alone for this long, since its producer may not have locked it yet.
const GRACE: Duration = Duration::from_secs(60);
/// Limits the sweep, so that a crowded directory cannot hold up the program.
const MAX_NAMES: usize = 20_000;

pub fn sweep(directory: &Path) {
    let entries = fs::read_dir(directory).into_iter().flatten();
    for entry in entries.take(MAX_NAMES).flatten() {
        // A file that cannot be removed is someone else's, or in use.
        let _ = remove_if_dead(&entry);
    }
}

fn remove_if_dead(entry: &DirEntry) -> io::Result<()> {
    let name = entry.file_name();
    let name = name.to_string_lossy();
    let is_numbered = |rest: &str| rest.starts_with(|c: char| c.is_ascii_digit());
    if !name.strip_prefix(FILE_PREFIX).is_some_and(is_numbered) {
        return Ok(());
    }
    let metadata = entry.metadata()?;
    let is_ours = metadata.is_file() && metadata.uid() == rustix::process::geteuid().as_raw();
    let is_old = metadata.modified()?.elapsed().is_ok_and(|age| age > GRACE);
    if is_ours && (is_old || !name.ends_with(UNFINISHED)) {
        let flags = libc::O_NOFOLLOW | libc::O_NONBLOCK;
        let file = File::options()
            .read(true)
            .custom_flags(flags)
            .open(entry.path())?;
        rustix::fs::flock(&file, FlockOperation::NonBlockingLockExclusive)?;
        fs::remove_file(entry.path())?;
    }
    Ok(())
}
