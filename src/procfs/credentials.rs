//! Who a process is, and what we lack to read it.

use std::fs::Metadata;
use std::io;
use std::os::unix::fs::MetadataExt;

use rustix::process::{getegid, geteuid};
use rustix::thread::{CapabilitySet, capabilities};

use super::process::{Process, malformed};
use crate::model::{Problem, Reason};

const MAX_GROUPS: usize = 16;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Credentials {
    /// The effective uid, in the exporter's user namespace.
    pub uid: u32,
    pub gid: u32,
    /// Its first supplementary groups, such as Kubernetes's `fsGroup`, and then copies of `gid`.
    groups: [u32; MAX_GROUPS],
    /// The pid as the process itself sees it.
    pub inner_pid: u32,
}

impl Credentials {
    pub(super) fn parse(status: &str, pid: u32) -> Option<Self> {
        let field = |name| {
            let line = status.lines().find_map(|line| line.strip_prefix(name))?;
            Some(line.split_whitespace())
        };
        let inner_pid = field("NSpid:").and_then(|mut pids| pids.next_back()?.parse().ok());
        let gid = field("Gid:")?.nth(1)?.parse().ok()?;
        let mut groups = field("Groups:")
            .into_iter()
            .flatten()
            .filter_map(|it| it.parse().ok());
        Some(Self {
            uid: field("Uid:")?.nth(1)?.parse().ok()?,
            gid,
            groups: std::array::from_fn(|_| groups.next().unwrap_or(gid)),
            inner_pid: inner_pid.unwrap_or(pid),
        })
    }

    /// Whether the mode grants them `wanted`: 4 to read, 2 to write, 1 to search.
    pub fn permits(&self, metadata: &Metadata, wanted: u32) -> bool {
        let shift = if metadata.uid() == self.uid {
            6
        } else if metadata.gid() == self.gid || self.groups.contains(&metadata.gid()) {
            3
        } else {
            0
        };
        (metadata.mode() >> shift) & wanted == wanted
    }

    /// Explains why we may not read `what` of a process with these credentials.
    pub fn denial(&self, what: &str) -> Problem {
        let held = capabilities(None).map_or(CapabilitySet::empty(), |sets| sets.effective);
        self.denial_for((geteuid().as_raw(), getegid().as_raw()), held, what)
    }

    /// Opening a process's memory is checked as attaching a debugger is, which Yama can restrict further.
    pub fn memory_denial(&self) -> Problem {
        let scope = std::fs::read_to_string("/proc/sys/kernel/yama/ptrace_scope");
        let held = capabilities(None).map_or(CapabilitySet::empty(), |sets| sets.effective);
        let by_yama = yama_denial(scope.unwrap_or_default().trim(), held);
        by_yama.unwrap_or_else(|| self.denial("the process's memory"))
    }

    fn denial_for(&self, ours: (u32, u32), held: CapabilitySet, what: &str) -> Problem {
        let (uid, gid) = (self.uid, self.gid);
        let reads_any_file = CapabilitySet::DAC_READ_SEARCH | CapabilitySet::DAC_OVERRIDE;
        let mut missing = Vec::new();
        if !held.contains(CapabilitySet::SYS_PTRACE) {
            missing.push("CAP_SYS_PTRACE");
        }
        if ours.0 != uid && !held.intersects(reads_any_file) {
            missing.push("CAP_DAC_READ_SEARCH");
        }
        let missing = missing.join(" and ");
        let remedy = if missing.is_empty() {
            "allow the access in the exporter's AppArmor or SELinux profile".to_owned()
        } else if ours == (uid, gid) {
            format!("grant the exporter {missing}: the process has privileges that it lacks")
        } else {
            format!("run the exporter as uid {uid} and gid {gid}, or grant it {missing}")
        };
        let cause = format!(
            "permission denied for {what}: the process has uid {uid} and gid {gid}, \
             the exporter uid {} and gid {}",
            ours.0, ours.1
        );
        Problem::new(Reason::PermissionDenied, cause, remedy)
    }
}

fn yama_denial(scope: &str, held: CapabilitySet) -> Option<Problem> {
    let remedy = match scope {
        "1" | "2" if !held.contains(CapabilitySet::SYS_PTRACE) => {
            "grant the exporter CAP_SYS_PTRACE"
        }
        "3" => "nothing allows it on this host; set discovery.read_memory = false to stop trying",
        _ => return None,
    };
    let cause = format!("permission is denied, since kernel.yama.ptrace_scope is {scope}");
    Some(Problem::new(Reason::PermissionDenied, cause, remedy))
}

impl Process {
    pub fn credentials(&self) -> io::Result<Credentials> {
        Credentials::parse(&self.read_text("status")?, self.pid())
            .ok_or_else(|| malformed("status"))
    }

    /// What the process calls the user that we call `uid`.
    pub fn inner_uid(&self, uid: u32) -> u32 {
        if self.read_link("ns/user").ok() == std::fs::read_link("/proc/self/ns/user").ok() {
            return uid;
        }
        let map = self.read_text("uid_map").unwrap_or_default();
        translate(&map, uid)
    }
}

pub(super) fn translate(uid_map: &str, uid: u32) -> u32 {
    let inner = |line: &str| {
        let mut fields = line.split_whitespace().map(|text| text.parse::<u32>().ok());
        let (inner, outer, count) = (fields.next()??, fields.next()??, fields.next()??);
        inner.checked_add(uid.checked_sub(outer).filter(|&step| step < count)?)
    };
    uid_map.lines().find_map(inner).unwrap_or(uid)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_supplementary_group_grants_what_the_mode_gives_the_group() {
        let file = tempfile::NamedTempFile::new().unwrap();
        rustix::fs::fchmod(&file, rustix::fs::Mode::from(0o660)).unwrap();
        let metadata = file.as_file().metadata().unwrap();
        for (groups, is_permitted) in [
            (format!("7 {} ", metadata.gid()), true),
            ("77777 ".into(), false),
        ] {
            let status = format!("Uid:\t55555\t55555\nGid:\t55555\t55555\nGroups:\t{groups}\n");
            assert_eq!(
                Credentials::parse(&status, 1)
                    .unwrap()
                    .permits(&metadata, 0o4),
                is_permitted
            );
        }
    }

    #[test]
    fn yama_is_blamed_only_where_it_refuses() {
        let blames = |held| ["", "0", "1", "2", "3"].map(|it| yama_denial(it, held).is_some());
        assert_eq!(
            blames(CapabilitySet::empty()),
            [false, false, true, true, true]
        );
        assert_eq!(
            blames(CapabilitySet::SYS_PTRACE),
            [false, false, false, false, true]
        );
    }

    #[test]
    fn the_remedy_names_only_what_is_missing() {
        let status = "Name:\tjava\nUid:\t0\t1000\t0\t0\nGid:\t0\t50\t0\t0\nNSpid:\t900\t20\t1\n";
        let target = Credentials::parse(status, 900).unwrap();
        assert_eq!(target.inner_pid, 1);
        let remedy = |ours, held| target.denial_for(ours, held, "it").remedy;
        assert_eq!(
            remedy((0, 0), CapabilitySet::SYS_PTRACE),
            "run the exporter as uid 1000 and gid 50, or grant it CAP_DAC_READ_SEARCH"
        );
        assert_eq!(
            remedy((1000, 7), CapabilitySet::empty()),
            "run the exporter as uid 1000 and gid 50, or grant it CAP_SYS_PTRACE"
        );
        assert!(remedy((0, 0), CapabilitySet::all()).contains("AppArmor"));
    }
}
