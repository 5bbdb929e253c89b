//! Writes messages to standard error, at most one for each cause, without ever blocking the
//! program.

use std::fmt::Arguments;
use std::io;
use std::sync::atomic::AtomicU8;
use std::sync::atomic::Ordering::Relaxed;

use rustix::event::{PollFd, PollFlags, Timespec, poll};

#[derive(Clone, Copy)]
pub enum Cause {
    NoRegion = 1,
    Full = 2,
    Invalid = 4,
    Setting = 8,
}

pub fn report(cause: Cause, message: Arguments<'_>) {
    static REPORTED: AtomicU8 = AtomicU8::new(0);
    if REPORTED.fetch_or(cause as u8, Relaxed) & cause as u8 != 0 {
        return;
    }
    write_line(format_args!("shm-counters: {message}"));
}

/// Writes to standard error, unless that would hold up or kill the program.
pub fn write_line(message: Arguments<'_>) {
    // A full pipe would block, and one without a reader would raise SIGPIPE.
    let stream = io::stderr();
    let mut wanted = [PollFd::new(&stream, PollFlags::OUT)];
    if poll(&mut wanted, Some(&Timespec::default())).is_ok()
        && wanted[0].revents() == PollFlags::OUT
    {
        let line = format!("{message}\n");
        let _ = rustix::io::write(&stream, line.as_bytes());
    }
}
