//! Sorts the ways in which a process can end into the reasons of `shm_target_exits_total`.

use libc::{SIGHUP, SIGINT, SIGKILL, SIGTERM};

use crate::procfs::Exit;

/// The signals by which an operator or a supervisor asks a process to end.
const STOP_SIGNALS: [i32; 3] = [SIGTERM, SIGINT, SIGHUP];
/// A runtime or a shell that ends because of a signal adds this to the signal's number.
const SIGNAL_BASE: i32 = 128;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ExitReason {
    Ok,
    Error,
    Signal,
    Oom,
    Unknown,
}

impl ExitReason {
    pub const ALL: [Self; 5] = [
        Self::Ok,
        Self::Error,
        Self::Signal,
        Self::Oom,
        Self::Unknown,
    ];

    /// `take_oom_kill` says whether the process's cgroup has a kill that no other exit accounts for.
    pub fn of(exit: Exit, take_oom_kill: impl FnOnce() -> bool) -> Self {
        match exit {
            Exit::Code(code) if code == 0 || STOP_SIGNALS.contains(&(code - SIGNAL_BASE)) => {
                Self::Ok
            }
            Exit::Code(_) => Self::Error,
            Exit::Signal(signal) if STOP_SIGNALS.contains(&signal) => Self::Ok,
            Exit::Signal(signal) if signal != SIGKILL => Self::Signal,
            _ if take_oom_kill() => Self::Oom,
            Exit::Signal(_) => Self::Signal,
            Exit::NotYet | Exit::Pending | Exit::Unknown => Self::Unknown,
        }
    }

    pub fn is_failure(self) -> bool {
        matches!(self, Self::Error | Self::Signal | Self::Oom)
    }

    pub fn as_str(self) -> &'static str {
        match self {
            Self::Ok => "ok",
            Self::Error => "error",
            Self::Signal => "signal",
            Self::Oom => "oom",
            Self::Unknown => "unknown",
        }
    }
}

#[test]
fn a_requested_stop_is_ok_and_only_a_kill_can_be_for_lack_of_memory() {
    for (exit, without_kill, with_kill) in [
        (Exit::Code(0), "ok", "ok"),
        (Exit::Code(143), "ok", "ok"),
        (Exit::Signal(15), "ok", "ok"),
        (Exit::Code(1), "error", "error"),
        (Exit::Code(137), "error", "error"),
        (Exit::Signal(6), "signal", "signal"),
        (Exit::Signal(9), "signal", "oom"),
        (Exit::Unknown, "unknown", "oom"),
    ] {
        let reasons = [false, true].map(|has_kill| ExitReason::of(exit, || has_kill).as_str());
        assert_eq!(reasons, [without_kill, with_kill], "{exit:?}");
    }
}
