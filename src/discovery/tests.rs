//! Discovery on a fake host, with a fake clock.

use std::fs;
use std::num::NonZeroUsize;
use std::os::unix::fs::symlink;

use super::{Availability, Change, Discovery, Location, Settings};
use crate::os::clock::fake::advance;
use crate::procfs::testing::{FakeHost, FakeProcess};
use crate::source::testing::Script;
use crate::source::{ReaderOptions, Source, Sources};

const REGION: &[u8] = include_bytes!("../../tests/fixtures/native/v1-c.bin");
const NOTHING: [&str; 0] = [];

struct Fixture {
    host: FakeHost,
    discovery: Discovery,
}

impl Fixture {
    fn new() -> Self {
        Self::with(|_, _, _| {})
    }

    fn with(configure: impl FnOnce(&FakeHost, &mut Settings, &mut ReaderOptions)) -> Self {
        let (host, mut settings, mut options) =
            (FakeHost::new(), Settings::default(), <_>::default());
        configure(&host, &mut settings, &mut options);
        let sources = Sources::new(Default::default(), options);
        let discovery = Discovery::new(host.procfs(), &settings, &sources).unwrap();
        Self { host, discovery }
    }

    fn map_region(&self, process: &mut FakeProcess) {
        let name = format!("shm/shm_counters.{}", process.pid);
        process.map(&self.host.file(&name, REGION));
    }

    fn start_with_region(&mut self, command: &str, uid: u32) -> FakeProcess {
        let mut process = self.host.start(command);
        process.uid = uid;
        self.map_region(&mut process);
        process
    }

    fn start_worker(&mut self, command: &str) -> FakeProcess {
        let mut worker = self.host.start(command);
        let name = format!("pool/counter_{}.db", worker.pid);
        worker.map(&self.host.file(&name, &8_u64.to_ne_bytes()));
        worker
    }

    /// Lets time pass, runs a pass, and returns its changes in words. Pids count from 1.
    fn pass_after(&mut self, seconds: f64) -> Vec<String> {
        advance(seconds);
        let mut changes = Vec::new();
        self.discovery.pass(&mut changes).unwrap();
        changes.iter().map(describe).collect()
    }

    /// Waits, without a pass, until something changes.
    fn await_change(&mut self) -> Vec<String> {
        let mut changes = Vec::new();
        while changes.is_empty() {
            self.discovery.wait(&mut changes);
        }
        changes.iter().map(describe).collect()
    }
}

fn describe(change: &Change) -> String {
    let (Change::Found(key, _) | Change::Gone(key)) = change;
    let place = match &key.location {
        Location::Process(pid) => (pid % 1000).to_string(),
        Location::Path(path) => path.file_name().unwrap().display().to_string(),
        Location::Pool(_) | Location::DeletedPool(..) => "pool".into(),
        Location::Device(_) => "device".into(),
    };
    let Change::Found(_, target) = change else {
        return format!("{place} gone");
    };
    let mut words = vec![&*place, &target.info.name];
    match target.availability {
        Availability::Readable { .. } => {}
        Availability::Stale => words.push("stale"),
        Availability::OverTargetLimit => words.push("refused"),
    }
    words.extend(target.problems.iter().map(|it| it.reason.as_str()));
    words.join(" ")
}

#[test]
fn a_process_with_a_region_is_announced_once_and_gone_when_it_ends() {
    let mut fixture = Fixture::new();
    let process = fixture.start_with_region("shop", 0);
    fixture.host.start("bash");
    assert_eq!(fixture.pass_after(0.0), ["1 shop"]);
    assert_eq!(fixture.pass_after(2.0), NOTHING);
    assert_eq!(fixture.pass_after(60.0), NOTHING);
    process.exit();
    assert_eq!(fixture.pass_after(2.0), ["1 gone"]);
}

#[test]
fn a_young_process_is_inspected_in_each_pass_and_an_old_one_rarely() {
    let mut fixture = Fixture::new();
    let [mut early, mut late] = ["early", "late"].map(|it| fixture.host.start(it));
    assert_eq!(fixture.pass_after(0.0), NOTHING);
    fixture.map_region(&mut early);
    assert_eq!(fixture.pass_after(2.0), ["1 early"]);
    assert_eq!(fixture.pass_after(10.0), NOTHING);
    fixture.map_region(&mut late);
    assert_eq!(fixture.pass_after(26.0), NOTHING);
    assert_eq!(fixture.pass_after(6.0), ["2 late"]);
}

#[test]
fn an_exec_ends_the_target_and_the_new_program_counts_as_young() {
    let mut fixture = Fixture::new();
    let mut process = fixture.start_with_region("first", 0);
    assert_eq!(fixture.pass_after(100.0), ["1 first"]);
    process.exec("second");
    assert_eq!(fixture.pass_after(6.0), ["1 gone"]);
    fixture.map_region(&mut process);
    assert_eq!(fixture.pass_after(2.0), ["1 second"]);
}

#[test]
fn a_runtime_without_a_region_is_a_target_that_says_why() {
    let mut fixture = Fixture::new();
    let mut process = fixture.host.start("mono");
    process.load_library("libmonosgen-2.0.so");
    assert_eq!(fixture.pass_after(0.0), ["1 mono no_region"]);
    process.map(&fixture.host.file(&format!("mono.{}", process.pid), b""));
    assert_eq!(fixture.pass_after(1.0), ["1 mono"]);
}

#[test]
fn a_forked_child_is_no_target() {
    let mut fixture = Fixture::new();
    let parent = fixture.start_with_region("shop", 0);
    let mut child = fixture.host.start("shop");
    (child.parent, child.flags) = (parent.pid, FakeProcess::FORKED);
    let name = format!("shm/shm_counters.{}", parent.pid);
    child.map(&fixture.host.file(&name, REGION));
    assert_eq!(fixture.pass_after(0.0), ["1 shop"]);
    let explanation = fixture.discovery.why_not(child.pid).unwrap();
    assert!(explanation.cause.contains("forked copy"));
}

#[test]
fn a_closed_process_is_tried_ever_less_often() {
    let mut fixture = Fixture::new();
    let mut process = fixture.start_with_region("java", 0);
    process.deny_access(true);
    assert_eq!(fixture.pass_after(0.0), ["1 java permission_denied"]);
    assert_eq!(fixture.pass_after(39.0), NOTHING);
    assert_eq!(fixture.pass_after(6.0), ["1 java permission_denied"]);
    process.deny_access(false);
    assert_eq!(fixture.pass_after(79.0), NOTHING);
    assert_eq!(fixture.pass_after(6.0), ["1 java"]);
}

#[test]
fn a_target_that_closes_itself_to_us_keeps_its_open_regions() {
    let mut fixture = Fixture::new();
    let mut process = fixture.start_with_region("shop", 0);
    assert_eq!(fixture.pass_after(0.0), ["1 shop"]);
    process.deny_access(true);
    process.load_library("libc.so");
    assert_eq!(fixture.pass_after(2.0), NOTHING);
}

#[test]
fn past_the_limit_the_greediest_user_is_refused_until_there_is_room() {
    let mut fixture = Fixture::with(|_, _, it| it.limits.targets = NonZeroUsize::new(2).unwrap());
    let _greedy = ["a", "b"].map(|it| fixture.start_with_region(it, 100));
    assert_eq!(fixture.pass_after(0.0), ["1 a", "2 b"]);
    let modest = fixture.start_with_region("c", 200);
    assert_eq!(fixture.pass_after(2.0), ["3 c", "2 b refused too_large"]);
    assert_eq!(fixture.pass_after(60.0), NOTHING);
    modest.exit();
    assert_eq!(fixture.pass_after(2.0), ["3 gone", "2 gone", "2 b"]);
}

#[test]
fn a_pool_without_a_master_outlives_its_last_worker_by_twenty_seconds() {
    let mut fixture = Fixture::new();
    let workers = ["job", "job"].map(|it| fixture.start_worker(it));
    assert_eq!(fixture.pass_after(0.0), ["pool job"]);
    workers.into_iter().for_each(FakeProcess::exit);
    assert_eq!(fixture.pass_after(2.0), ["pool job liveness_unknown"]);
    assert_eq!(fixture.pass_after(17.0), NOTHING);
    assert_eq!(fixture.pass_after(2.0), ["pool gone"]);
}

#[test]
fn a_pool_with_a_master_lives_exactly_as_long_as_the_master() {
    let mut fixture = Fixture::new();
    let master = fixture.host.start("server");
    let mut worker = fixture.start_worker("server");
    (worker.parent, worker.flags) = (master.pid, FakeProcess::FORKED);
    worker.write();
    assert_eq!(fixture.pass_after(0.0), ["pool server"]);
    worker.exit();
    assert_eq!(fixture.pass_after(300.0), NOTHING);
    master.exit();
    assert_eq!(fixture.pass_after(2.0), ["pool gone"]);
}

#[test]
fn a_listed_file_is_its_writers_and_is_stale_once_that_has_ended() {
    let mut fixture = Fixture::with(|host, settings, _| {
        let file = host.file("shm/shm_counters.7", REGION);
        settings.directories = vec![file.parent().unwrap().into()];
    });
    assert_eq!(
        fixture.pass_after(0.0),
        ["shm_counters.7 native liveness_unknown"]
    );
    let process = fixture.start_with_region("shop", 0);
    let changes = fixture.pass_after(2.0);
    assert_eq!(changes, ["1 shop", "shm_counters.7 native stale no_region"]);
    process.exit();
    let changes = fixture.pass_after(2.0);
    assert_eq!(
        changes,
        ["1 gone", "shm_counters.5000001 native stale no_region"]
    );
    fixture
        .host
        .file("shm/shm_counters.7", &[REGION, b"changed"].concat()[1..]);
    assert_eq!(
        fixture.pass_after(2.0),
        ["shm_counters.7 native liveness_unknown"]
    );
}

#[test]
fn a_slow_inspection_shows_as_a_timeout_and_its_late_answer_is_used() {
    let mut fixture = Fixture::new();
    let slow = fixture.start_with_region("java", 0);
    let maps = hang_inspections(&slow);
    assert_eq!(fixture.pass_after(0.0), ["1 java timeout"]);
    // A reload must not start one more inspection that hangs, or all of this user's threads are taken.
    for _ in 0..20 {
        let sources = Sources::new(Default::default(), Default::default());
        (fixture.discovery).reconfigure(&Settings::default(), &sources, &mut Vec::new());
        assert_eq!(fixture.pass_after(0.0), NOTHING);
    }
    let _other = fixture.start_with_region("shop", 0);
    assert_eq!(fixture.pass_after(2.0), ["2 shop"]);
    fs::write(slow.path("maps"), maps).unwrap();
    assert_eq!(fixture.await_change(), ["1 java"]);
}

#[test]
fn a_target_that_renames_itself_and_then_hides_its_addresses_is_still_the_same() {
    let mut fixture = Fixture::new();
    let mut process = fixture.start_with_region("shop", 0);
    assert_eq!(fixture.pass_after(60.0), ["1 shop"]);
    process.command = "shop: master".into();
    process.write();
    assert_eq!(fixture.pass_after(6.0), NOTHING);
    process.stack = 0;
    process.load_library("libc.so");
    assert_eq!(fixture.pass_after(6.0), NOTHING);
    process.exec("other");
    process.stack = 0;
    process.write();
    assert_eq!(fixture.pass_after(6.0), ["1 gone"]);
}

#[test]
fn a_listing_that_fails_midway_loses_no_target() {
    let mut link = Default::default();
    let mut fixture = Fixture::with(|host, settings, _| {
        let file = host.file("real/shm_counters.7", REGION);
        link = file.parent().unwrap().with_file_name("listed");
        symlink("real", &link).unwrap();
        settings.directories = vec![link.clone()];
    });
    let point_at = |path: &str| {
        fs::remove_file(&link).unwrap();
        symlink(path, &link).unwrap();
    };
    assert_eq!(
        fixture.pass_after(0.0),
        ["shm_counters.7 native liveness_unknown"]
    );

    // This directory of a zombie can be opened, but reading its entries fails.
    let mut child = std::process::Command::new("true").spawn().unwrap();
    let options = rustix::process::WaitIdOptions::EXITED | rustix::process::WaitIdOptions::NOWAIT;
    let pid = rustix::process::Pid::from_child(&child);
    rustix::process::waitid(rustix::process::WaitId::Pid(pid), options).unwrap();
    point_at(&format!("/proc/{}/net", child.id()));
    let changes = fixture.pass_after(2.0);
    child.wait().unwrap();
    assert!(
        matches!(&changes[..], [only] if only.ends_with("listed read_failed")),
        "{changes:?}"
    );
    point_at("real");
    assert_eq!(fixture.pass_after(2.0), ["listed gone"]);
}

#[test]
fn a_source_that_reads_memory_makes_a_target_of_a_process_without_a_file() {
    let source = Source {
        memory: Some(Box::new(Script::default())),
        ..Source::named("script")
    };
    let sources = Sources::of(vec![source], ReaderOptions::default());
    let mut host = FakeHost::new();
    let mut discovery = Discovery::new(host.procfs(), &Settings::default(), &sources).unwrap();
    host.start("other");
    host.start("shop").load_library("libscript.so");
    let mut changes = Vec::new();
    discovery.pass(&mut changes).unwrap();
    let [Change::Found(_, target)] = &changes[..] else {
        panic!("expected one target");
    };
    assert_eq!(
        (&*target.info.name, &*target.info.source),
        ("shop", "script")
    );
    assert!(sources.open(&target.inputs[0]).is_some());
}

/// Makes reading the process's mappings block until the test writes what this returns.
fn hang_inspections(process: &FakeProcess) -> Vec<u8> {
    let path = process.path("maps");
    let maps = fs::read(&path).unwrap();
    fs::remove_file(&path).unwrap();
    rustix::fs::mkfifoat(rustix::fs::CWD, path, rustix::fs::Mode::RWXU).unwrap();
    maps
}

#[test]
fn a_listed_file_and_its_slowly_inspected_process_are_never_both_served() {
    let mut fixture = Fixture::with(|host, settings, _| {
        settings.directories = vec![host.file("shm/other", b"").parent().unwrap().into()];
    });
    let slow = fixture.start_with_region("shop", 0);
    let maps = hang_inspections(&slow);
    assert_eq!(
        fixture.pass_after(0.0),
        ["shm_counters.5000001 native liveness_unknown"]
    );
    fs::write(slow.path("maps"), maps).unwrap();
    assert_eq!(
        fixture.await_change(),
        ["1 shop", "shm_counters.5000001 gone"]
    );
}

#[test]
fn a_worker_stays_in_its_pool_while_the_file_system_is_stuck() {
    use crate::os::thread_pool::{Queue, enter};
    let mut fixture = Fixture::new();
    let mut worker = fixture.start_worker("job");
    worker.uid = 4_000_000;
    worker.write();
    assert_eq!(fixture.pass_after(0.0), ["pool job"]);
    let device = std::os::unix::fs::MetadataExt::dev(&worker.path("stat").metadata().unwrap());
    let queue = Queue::FileSystem {
        device,
        uid: worker.uid,
    };
    let timeout = crate::os::REMOTE_TIMEOUT;
    let _stuck = [(); 4].map(|()| enter(queue, timeout));
    while enter(queue, timeout).is_some() {
        std::thread::yield_now();
    }
    worker.load_library("libc.so");
    assert_eq!(fixture.pass_after(2.0), NOTHING);
    assert_eq!(fixture.pass_after(60.0), NOTHING);
}

#[test]
fn an_old_target_that_unmaps_its_region_is_gone_at_the_next_check() {
    let mut fixture = Fixture::new();
    let mut process = fixture.start_with_region("shop", 0);
    assert_eq!(fixture.pass_after(60.0), ["1 shop"]);
    process.load_library("libc.so");
    assert_eq!(fixture.pass_after(6.0), NOTHING);
    process.unmap_all();
    assert_eq!(fixture.pass_after(6.0), ["1 gone"]);
}
