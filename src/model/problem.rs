//! Problems: why a target yields less than it could, and what the operator can do about it.

use std::borrow::Cow;
use std::fmt;

macro_rules! reasons {
    ($($variant:ident = $label:literal: $meaning:literal,)*) => {
        /// The `reason` label of `shm_target_problem`.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
        pub enum Reason {
            $(#[doc = $meaning] $variant,)*
        }

        impl Reason {
            /// Each label with its meaning, for the metric reference.
            #[cfg(test)]
            pub const TABLE: &[(&str, &str)] = &[$(($label, $meaning),)*];

            pub fn as_str(self) -> &'static str {
                match self {
                    $(Self::$variant => $label,)*
                }
            }
        }
    };
}

reasons! {
    NotReady = "not_ready": "The region, or its last record, is not completely written.",
    Disabled = "disabled": "An option or environment variable of the runtime turns the region off.",
    UnsupportedRuntime = "unsupported_runtime": "This implementation of the runtime has no region; `list` names it.",
    NoPasswdEntry = "no_passwd_entry": "The process's uid has no name, so its runtime made no region.",
    ReadOnlyDirectory = "read_only_directory": "The process's `/tmp` or `/dev/shm` is read-only.",
    UnusableDirectory = "unusable_directory": "The directory for regions is missing, full or has the wrong owner or mode.",
    NoRegion = "no_region": "The runtime has mapped no region, and nothing shows why.",
    PermissionDenied = "permission_denied": "The exporter lacks a uid, a gid or a capability.",
    Deleted = "deleted": "The file was deleted or replaced before the exporter found it.",
    NotRegularFile = "not_regular_file": "A link, FIFO, socket, device or directory is in the region's place.",
    UnknownFormat = "unknown_format": "The file has no header that the exporter knows.",
    UnknownVersion = "unknown_version": "The format's version, or the layout of the runtime's memory, is not one that the exporter reads.",
    UnknownCollector = "unknown_collector": "The garbage collector is not recognised, so heap and GC series are left out.",
    Truncated = "truncated": "The file is shorter than its header says.",
    Corrupt = "corrupt": "A header or record is invalid. Sound records are still served.",
    Overflow = "overflow": "The program could not publish some counters, as when its region is full.",
    InvalidValue = "invalid_value": "A total is negative or a value is not finite; that series is left out.",
    UnreadableFile = "unreadable_file": "A file of a multiprocess directory is empty, corrupt or closed to the exporter. Its last good values count.",
    VanishedFile = "vanished_file": "A file of a multiprocess directory was deleted. Its last totals count.",
    TypeConflict = "type_conflict": "The files of a multiprocess directory give one name several types. Each is served.",
    Disconnected = "disconnected": "A device or log file is missing, or has hung up. It is tried again twice a second.",
    Unstable = "unstable": "The layout, or something in the process's memory, changed or was invalid during each attempt to read it.",
    TooLarge = "too_large": "The target is past a limit; `list` says which.",
    Timeout = "timeout": "A file system or process did not answer in time, or the scrape ran out of time. If the target is up, its values are from a read that finished late, in the last 150 s.",
    ReadFailed = "read_failed": "Another error; `list` and the log name it.",
    InternalError = "internal_error": "The exporter failed on a bug of its own; its log says where.",
    TooManyThreads = "too_many_threads": "The process has more threads than `sampler.tick_thread_limit`, so it has no tick ring.",
    RuleConflict = "rule_conflict": "A rule would give two series one name, or a name that is closed; `list` and the log say which.",
    Collecting = "collecting": "A garbage collection, or the program, kept changing the objects behind some series during this read.",
    UnresolvedField = "unresolved_field": "The path of a `[[field]]` leads to no number; `list` says at which step.",
    NoProcessVisible = "no_process_visible": "On `shm_exporter_problem`: the exporter has a pid namespace to itself.",
    EmptyDirectory = "empty_directory": "On `shm_exporter_problem`: there is no target, and the listed directories hold no region.",
    NoRuntime = "no_runtime": "On `shm_exporter_problem`: no visible process holds a known runtime, or publishes a region.",
    LivenessUnknown = "liveness_unknown": "The file is in a listed directory whose writers the exporter cannot see.",
}

/// Why a target yields less than it could, and what to do about it.
///
/// Neither text may hold a process's arguments or environment.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Problem {
    pub reason: Reason,
    pub cause: Cow<'static, str>,
    pub remedy: Cow<'static, str>,
}

impl Problem {
    pub fn new(
        reason: Reason,
        cause: impl Into<Cow<'static, str>>,
        remedy: impl Into<Cow<'static, str>>,
    ) -> Self {
        Self {
            reason,
            cause: cause.into(),
            remedy: remedy.into(),
        }
    }

    /// Describes a fault in a region's bytes, with the remedy that fits `reason`.
    pub fn at(offset: usize, reason: Reason, cause: impl fmt::Display) -> Self {
        let remedy = match reason {
            Reason::NotReady => "wait for the runtime to finish writing, then read the file again",
            Reason::UnknownFormat => {
                "check that the file is a region, a multiprocess file or a console log"
            }
            Reason::UnknownVersion => "use a newer shm_exporter, or report this runtime's version",
            Reason::TooLarge => "have the program publish fewer counters",
            _ => {
                "if it is a copy, copy the file again. If not, find out what else writes to it; its process makes a new one at its next restart"
            }
        };
        let cause = format!("offset {offset} ({offset:#x}): {cause}");
        Self::new(reason, cause, remedy)
    }
}

impl fmt::Display for Problem {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}; {}", self.cause, self.remedy)
    }
}
