//! Services, which outlive their processes.

use super::*;
use crate::procfs::testing::FakeCgroup;

const EXIT_1: i32 = 1 << 8;
const KILLED: i32 = 9;

impl Fixture {
    fn start(&mut self, number: u32, name: &str) -> FakeProcess {
        advance(1.0);
        self.add_process(number, &script(name, &["a"]))
    }

    fn end(&self, number: u32, mut process: FakeProcess, wait_status: i32) {
        process.end_with(wait_status);
        self.remove(number);
    }

    /// Lists each service's labels and its series that are not 0, as in `shop running=1 starts=1`.
    fn services(&self) -> Vec<String> {
        let mut services = std::collections::BTreeMap::<String, String>::new();
        for (family, sample) in self.collector.snapshot(None).own[0].samples() {
            let identity = sample
                .labels
                .iter()
                .filter(|it| it.0 != "reason")
                .map(|it| it.1);
            let words = services
                .entry(Vec::from_iter(identity).join("/"))
                .or_default();
            let name = family.name().trim_start_matches("shm_target_");
            let name = sample
                .labels
                .get("reason")
                .filter(|_| name == "exits")
                .unwrap_or(name.into());
            if let Value::Number(number) = *sample.value
                && number.as_f64() > 0.0
            {
                *words += &format!(" {name}={}", number.as_f64());
            }
        }
        services
            .into_iter()
            .map(|(identity, words)| identity + &words)
            .collect()
    }
}

#[test]
fn a_service_counts_its_twins_and_is_remembered_for_a_while() {
    let mut fixture = Fixture::new("labels.identity = ['process_name', 'pid']");
    let older_than_the_daemon = fixture.add_process(1, &script("shop", &["a"]));
    let twin = fixture.start(2, "shop");
    assert_eq!(fixture.services(), ["shop running=2 starts=1"]);
    fixture.end(1, older_than_the_daemon, 0);
    advance(4.0);
    fixture.end(2, twin, EXIT_1);
    advance(899.0);
    assert_eq!(
        fixture.services(),
        ["shop starts=1 ok=1 error=1 last_run_seconds=4"]
    );
    advance(1.0);
    assert_eq!(fixture.services(), [""; 0]);
}

#[test]
fn an_exit_is_counted_once_whoever_sees_it_first_and_when_its_status_is_known() {
    let mut fixture = Fixture::new("");
    let [mut slow, reaped, mut stuck] =
        [(1, "a"), (2, "b"), (3, "c")].map(|it| fixture.start(it.0, it.1));
    for process in [&mut slow, &mut stuck] {
        process.flags |= FakeProcess::EXITING;
        process.write();
    }
    reaped.exit();
    assert_eq!(
        fixture.services(),
        [
            "a starts=1",
            "b starts=1 unknown=1 last_run_seconds=1",
            "c starts=1"
        ]
    );
    fixture.end(1, slow, KILLED);
    fixture.remove(2);
    advance(61.0);
    let expected = [
        "a starts=1 signal=1 last_run_seconds=2",
        "b starts=1 unknown=1 last_run_seconds=1",
        "c starts=1 unknown=1",
    ];
    assert_eq!(fixture.services(), expected);
}

#[test]
fn of_two_kills_in_a_cgroup_only_the_one_that_it_counts_is_for_lack_of_memory() {
    let mut fixture = Fixture::new("");
    let cgroup = FakeCgroup::new(&[("memory.events", "oom_kill 3\n")]);
    let directory = cgroup.open();
    let [first, second] = [1, 2].map(|number| {
        let (process, program) =
            fixture.add_process_with(number, discovered(&script("shop", &["a"])));
        program.cgroup.lock().directories = vec![Arc::clone(&directory)];
        process
    });
    cgroup.write("memory.events", "oom_kill 4\n");
    fixture.end(1, first, KILLED);
    fixture.end(2, second, KILLED);
    assert_eq!(fixture.services(), ["shop signal=1 oom=1"]);
}

#[test]
fn a_process_that_ends_while_it_starts_counts_if_it_fails_or_its_service_is_known() {
    let mut fixture = Fixture::new("");
    for (number, wait_status, expected) in [
        (1, 0, None),
        (2, EXIT_1, Some("starts=1 error=1")),
        (3, 0, Some("starts=2 ok=1 error=1")),
    ] {
        advance(1.0);
        let mut target = discovered(&script("", &[]));
        let grace_end = Some(clock::now() + Duration::from_secs(3));
        (target.inputs, target.availability) = (Vec::new(), Availability::Readable { grace_end });
        let (process, _) = fixture.add_process_with(number, target);
        assert_eq!(fixture.scrape(), ["unnamed starting"]);
        fixture.end(number, process, wait_status);
        assert_eq!(
            fixture.services().pop(),
            expected.map(|it| format!("unnamed {it}"))
        );
    }
}

#[test]
fn a_target_that_is_renamed_or_excluded_has_not_exited() {
    let mut fixture = Fixture::new("");
    let _process = fixture.start(1, "shop");
    fixture.reload("target = [{ name = 'orders' }]");
    assert_eq!(fixture.services(), ["orders running=1 starts=1"]);
    fixture.reload("target = [{ action = 'exclude' }]");
    assert_eq!(fixture.services(), [""; 0]);
    fixture.reload("target = [{ name = 'orders' }]");
    assert_eq!(fixture.services(), ["orders running=1"]);
}

#[test]
fn an_expected_service_is_there_before_and_after_its_processes_wherever_they_run() {
    let tables =
        "target = [{ labels.team = 'a' }, { match.name = 'shop', name = 'orders', expect = 2 }]";
    let mut fixture = Fixture::new(tables);
    assert_eq!(fixture.services(), ["orders/a expected=2"]);
    let processes = [1, 2].map(|number| {
        let mut target = discovered(&script("shop", &["a"]));
        target.info.placement.unit = Some(format!("shop@{number}.service"));
        fixture.add_process_with(number, target).0
    });
    fixture.reload(tables);
    assert_eq!(fixture.services(), ["orders/a running=2 expected=2"]);
    (1..)
        .zip(processes)
        .for_each(|(number, it)| fixture.end(number, it, 0));
    advance(1e6);
    assert_eq!(fixture.services(), ["orders/a expected=2 ok=2"]);
    fixture.reload("");
    assert_eq!(fixture.services(), [""; 0]);
}

#[test]
fn a_flood_of_jobs_is_bounded_and_does_not_push_out_a_service_that_died() {
    let mut fixture = Fixture::new("limits.memory = '64MiB'");
    for number in 0..300 {
        let mut target = DiscoveredTarget::default();
        target.info.name = format!("job{number}");
        advance(1.0);
        let (process, _) = fixture.add_process_with(number, target);
        fixture.end(number, process, if number == 0 { KILLED } else { 0 });
    }
    let services = fixture.services();
    assert_eq!(
        (services.len(), &*services[0]),
        (256, "job0 starts=1 signal=1")
    );
}

#[test]
fn processes_that_are_killed_together_have_died_and_only_a_replacement_is_a_restart() {
    let mut fixture = Fixture::new("");
    let replicas = [1, 2, 3].map(|pid| (pid, fixture.start(pid, "shop")));
    advance(100.0);
    for (pid, process) in replicas {
        fixture.end(pid, process, KILLED);
    }
    let ended = fixture.collector.assess(None).ended.remove(0);
    assert_eq!((&*ended.findings[0].kind, ended.restarts), ("died", 0));
    let _replacement = fixture.start(4, "shop");
    let target = fixture.collector.assess(None).targets.remove(0);
    assert_eq!(
        (&*target.condition.findings[0].kind, target.restarts),
        ("crashed", Some(1))
    );
}
