//! A reader that hangs or panics, and threads that meet, cost no other target anything.

use std::collections::HashSet;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::thread;

use super::*;
use crate::model::{Family, Kind, Schema};
use crate::os::panics;
use crate::os::thread_pool::{self, Queue};
use crate::source::{BetweenScrapes, Blocking};

const LONG: Duration = Duration::from_secs(60);

/// No real file system has this owner, so each test can have a queue of its own.
fn blocking(name: &str, device: u64, timeout: Duration) -> Script {
    let (mut script, uid) = (script(name, &["a"]), u32::MAX - 1);
    script.blocking = Some(Blocking {
        queue: Queue::FileSystem { device, uid },
        timeout,
        between_scrapes: BetweenScrapes::Nothing,
    });
    script
}

#[test]
fn a_panic_in_a_reader_or_a_formula_costs_that_reader_one_read_and_is_counted() {
    let fixture = Fixture::new("");
    let (direct, background) = (script("direct", &["a"]), blocking("background", 1, LONG));
    fixture.announce(1, discovered(&direct));
    fixture.announce(2, discovered(&background));
    fixture.add(3, "other", &["a"]);
    let causes: [fn(&Script); 2] = [
        |it| it.fail(Some(Reason::InternalError)),
        |it| it.set(&[Script::PANIC]),
    ];
    for cause in causes {
        let before = panics::caught();
        cause(&direct);
        cause(&background);
        let expected = [
            "direct down internal_error",
            "background down internal_error",
            "other up a=0",
        ];
        assert_eq!(fixture.scrape(), expected);
        assert!(panics::caught() >= before + 2);
        for script in [&direct, &background] {
            script.fail(None);
            script.set(&[1]);
        }
        assert_eq!(
            fixture.scrape(),
            ["direct up a=1", "background up a=1", "other up a=0"]
        );
    }
}

#[test]
fn a_hundred_readers_that_hang_leave_the_threads_to_a_healthy_one() {
    let fixture = Fixture::new("");
    let stuck = blocking("stuck", 2, Duration::from_millis(20));
    let _outage = stuck.gate.lock();
    for number in 0..100 {
        fixture.announce(number, discovered(&stuck));
    }
    fixture.announce(100, discovered(&blocking("healthy", 3, LONG)));
    let mut scrape = fixture.scrape();
    assert_eq!(scrape.pop().unwrap(), "healthy up a=0");
    assert!(scrape.len() == 100 && scrape.iter().all(|it| it.ends_with("down timeout")));
}

#[test]
fn a_late_answer_serves_the_next_scrape_once_unless_it_is_too_old() {
    for (age, expected) in [
        (122.0, "slow up timeout a=7"),
        (151.0, "unnamed down timeout"),
    ] {
        let fixture = Fixture::new("");
        let slow = blocking("slow", 4, Duration::from_millis(20));
        slow.set(&[7]);
        // With room for one job only, a later job shows that the read before it has finished.
        let queue = slow.blocking.unwrap().queue;
        let _permits = [(); 3].map(|()| thread_pool::enter(queue, LONG));
        let outage = slow.gate.lock();
        fixture.announce(1, discovered(&slow));
        assert_eq!(fixture.scrape(), ["unnamed down timeout"]);
        drop(outage);
        assert!(thread_pool::submit(queue, || ()).wait(LONG, None));
        let _outage = slow.gate.lock();
        advance(age);
        assert_eq!(fixture.scrape(), [expected]);
        assert!(fixture.scrape()[0].ends_with("down timeout"));
    }
}

#[test]
fn a_read_under_way_delays_no_other_target_discovery_or_scrape_with_a_deadline() {
    let fixture = Fixture::new("");
    let busy = fixture.add(1, "busy", &["a"]);
    let outage = busy.gate.lock();
    thread::scope(|scope| {
        let held_up = scope.spawn(|| fixture.scrape_one("busy"));
        while !busy.is_reading() {
            thread::yield_now();
        }
        fixture.add(2, "new", &["a"]);
        assert_eq!(fixture.scrape_one("new").unwrap(), "new up a=0");
        let deadline = Instant::now() + Duration::from_secs(1);
        let snapshot = fixture.collector.snapshot(Some(deadline));
        let described = Vec::from_iter(snapshot.targets.iter().map(describe));
        assert_eq!(described, ["busy down timeout", "new up a=0"]);
        drop(outage);
        assert_eq!(held_up.join().unwrap().unwrap(), "busy up a=0");
    });
}

/// The first target is read, and gives up its ID and its family to the last while the scrape is held
/// up between them.
#[test]
fn a_name_that_changes_hands_during_a_scrape_is_in_it_once() {
    let fixture = Fixture::new("");
    let publish = |script: &Script, program: &str, kind| {
        let mut schema = Schema::default();
        schema.info.program = Some(program.into());
        schema.define(&Family::published(kind, "x", ""), [], |_| Some(1));
        script.set_schema(schema);
    };
    let first = fixture.add(1, "shop", &[]);
    let (between, last) = (fixture.add(2, "between", &[]), fixture.add(3, "last", &[]));
    publish(&first, "shop", Kind::Gauge);
    let outage = between.gate.lock();
    thread::scope(|scope| {
        let scrape = scope.spawn(|| fixture.scrape());
        while !between.is_reading() {
            thread::yield_now();
        }
        first.define("renamed", &[]);
        fixture.scrape_one("shop");
        publish(&last, "shop", Kind::Counter);
        drop(outage);
        assert_eq!(
            scrape.join().unwrap(),
            ["renamed up", "between up", "shop up x=1"]
        );
    });
}

#[test]
fn no_scrape_mixes_two_configurations_or_repeats_an_id_while_targets_come_and_go() {
    let rules = |name| format!("[[rule]]\nseries = 'a_total'\nname = '{name}_total'");
    let (fixture, is_done) = (Fixture::new(&rules("x")), AtomicBool::new(false));
    let check = || {
        while !is_done.load(Relaxed) {
            let scrape = fixture.scrape();
            let word =
                |index| HashSet::<_>::from_iter(scrape.iter().map(|it| it.split(' ').nth(index)));
            assert!(
                word(0).len() == scrape.len() && word(2).len() <= 1,
                "{scrape:?}"
            );
        }
    };
    thread::scope(|scope| {
        scope.spawn(check);
        scope.spawn(check);
        for number in 0..2000 {
            fixture.add(number, "shop", &["a"]);
            fixture.remove(number.wrapping_sub(8));
            if number % 10 == 0 {
                fixture.reload(&rules(["x", "y"][number as usize / 10 % 2]));
            }
        }
        is_done.store(true, Relaxed);
    });
}
