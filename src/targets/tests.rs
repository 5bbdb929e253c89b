//! The life of targets, the state of their series and the limits, with fake readers and a fake clock.

use std::sync::Arc;
use std::time::{Duration, Instant};

use super::{CollectConfig, Collector};
use crate::discovery::{Change, DiscoveredTarget, Location, TargetKey};
use crate::model::{Limits, Reason, TargetInfo, TargetSnapshot, Value};
use crate::os::clock::{self, fake::advance};
use crate::procfs::testing::{FakeHost, FakeProcess};
use crate::source::testing::Script;
use crate::source::{ReaderOptions, Sources};

#[derive(Default, serde::Deserialize)]
#[serde(default)]
struct Tables {
    limits: Limits,
    target: Vec<crate::rules::TargetRule>,
    rule: Vec<crate::rules::Rule>,
}

fn config(toml: &str) -> CollectConfig {
    let tables: Tables = toml::from_str(toml).unwrap();
    let options = ReaderOptions {
        limits: tables.limits,
        ..ReaderOptions::default()
    };
    CollectConfig {
        sources: Sources::new(Default::default(), options),
        labels: Default::default(),
        sampler: Arc::default(),
        targets: tables.target,
        rules: tables.rule.into(),
    }
}

struct Fixture {
    host: FakeHost,
    collector: Collector,
}

/// Lower numbers are older.
fn key(number: u32) -> TargetKey {
    TargetKey {
        born: Duration::from_secs(number.into()),
        place: Location::Process(number),
    }
}

fn script(program: &str, names: &[&str]) -> Script {
    Script::default().define(program, names).clone()
}

fn discovered(script: &Script) -> DiscoveredTarget {
    DiscoveredTarget {
        info: TargetInfo {
            name: "unnamed".into(),
            ..TargetInfo::default()
        },
        inlet: Some(Arc::new(script.clone())),
        ..DiscoveredTarget::default()
    }
}

/// Its ID, state, reasons and scripted series, as in `shop up a=1`.
fn describe(target: &TargetSnapshot) -> String {
    let mut words = vec![target.identity.id.clone(), target.state.as_str().into()];
    words.extend(target.problems.iter().map(|it| it.reason.as_str().into()));
    for (series, value) in target.samples() {
        let name = series.family.name();
        if let Value::Number(number) = value
            && !name.starts_with("shm_")
            && !name.starts_with("process_")
        {
            words.push(format!("{name}={}", number.as_f64()));
        }
    }
    words.join(" ")
}

impl Fixture {
    fn new(toml: &str) -> Self {
        Self {
            host: FakeHost::new(),
            collector: Collector::new(config(toml)),
        }
    }

    fn announce(&self, number: u32, target: DiscoveredTarget) {
        self.collector
            .apply([Change::Found(key(number), Box::new(target))]);
    }

    fn add(&self, number: u32, program: &str, names: &[&str]) -> Script {
        let script = script(program, names);
        self.announce(number, discovered(&script));
        script
    }

    fn add_process(&mut self, number: u32, script: &Script) -> FakeProcess {
        let fake = self.host.start("program");
        let process = self.host.procfs().open(fake.pid).unwrap();
        let stat = process.stat().unwrap();
        let mut target = discovered(script);
        target.process = Some((Arc::new(process), stat));
        self.announce(number, target);
        fake
    }

    fn remove(&self, number: u32) {
        self.collector.apply([Change::Gone(key(number))]);
    }

    fn reload(&self, toml: &str) {
        self.collector.reconfigure(config(toml), []);
    }

    fn scrape(&self) -> Vec<String> {
        self.collector
            .snapshot(None)
            .targets
            .iter()
            .map(describe)
            .collect()
    }

    fn scrape_one(&self, id: &str) -> Option<String> {
        Some(describe(&self.collector.snapshot_of(id)?.targets[0]))
    }
}

mod life {
    use super::*;

    fn starting(fixture: &Fixture) -> Script {
        let script = script("shop", &["a"]);
        script.fail(Some(Reason::NotReady));
        let mut target = discovered(&script);
        target.quiet_until = Some(clock::now() + Duration::from_secs(3));
        fixture.announce(1, target);
        script
    }

    #[test]
    fn a_young_target_without_counters_is_starting_until_its_grace_ends() {
        let fixture = Fixture::new("");
        starting(&fixture);
        advance(2.9);
        assert_eq!(fixture.scrape(), ["unnamed starting not_ready"]);
        assert_eq!(fixture.scrape_one("unnamed"), None);
        advance(0.2);
        assert_eq!(fixture.scrape(), ["unnamed down not_ready"]);
    }

    #[test]
    fn a_target_that_has_been_up_is_never_starting_again_and_keeps_its_name() {
        let fixture = Fixture::new("");
        let script = starting(&fixture);
        script.fail(None);
        assert_eq!(fixture.scrape(), ["shop up a=0"]);
        script.fail(Some(Reason::NotReady));
        assert_eq!(fixture.scrape(), ["shop down not_ready"]);
    }

    #[test]
    fn a_real_fault_has_no_grace() {
        let fixture = Fixture::new("");
        starting(&fixture).fail(Some(Reason::Truncated));
        assert_eq!(fixture.scrape(), ["unnamed down truncated"]);
    }

    #[test]
    fn a_process_that_exits_or_execs_is_gone_from_the_next_scrape() {
        let mut fixture = Fixture::new("");
        let [exits, mut execs] = [1, 2].map(|it| fixture.add_process(it, &script("shop", &["a"])));
        assert_eq!(fixture.scrape(), ["shop up a=0", "shop~1 up a=0"]);
        exits.exit();
        assert_eq!(fixture.scrape(), ["shop~1 up a=0"]);
        execs.exec("other");
        assert_eq!(fixture.scrape_one("shop~1"), None);
        fixture.add(3, "shop", &["a"]);
        assert_eq!(fixture.scrape(), ["shop up a=0"]);
    }

    #[test]
    fn the_last_values_of_an_ended_target_are_kept_once_and_only_for_a_push() {
        let mut fixture = Fixture::new("");
        fixture.add(1, "early", &["a"]);
        fixture.remove(1);
        fixture.collector.keep_ended(true);
        let script = script("late", &["a"]);
        let process = fixture.add_process(2, &script);
        script.set(&[7]);
        process.exit();
        assert_eq!(fixture.scrape(), [""; 0]);
        fixture.remove(2);
        let ended = fixture.collector.take_ended();
        assert_eq!(Vec::from_iter(ended.iter().map(describe)), ["late up a=7"]);
    }

    #[test]
    fn a_target_that_is_not_served_gives_up_its_slot() {
        let fixture = Fixture::new("");
        fixture.add(1, "shop", &["a"]);
        fixture.announce(
            1,
            DiscoveredTarget {
                is_stale: true,
                ..Default::default()
            },
        );
        fixture.add(2, "shop", &["a"]);
        fixture.announce(
            2,
            DiscoveredTarget {
                is_refused: true,
                ..Default::default()
            },
        );
        fixture.add(3, "shop", &["a"]);
        assert_eq!(
            fixture.scrape(),
            ["shop stale", "shop refused", "shop up a=0"]
        );
        fixture.add(1, "shop", &["a"]);
        assert_eq!(fixture.scrape()[0], "shop~1 up a=0");
    }

    #[test]
    fn exclusion_goes_by_the_name_in_the_region_and_follows_a_reload() {
        let excluding = "[[target]]\nmatch.name = 'shop'\naction = 'exclude'";
        let fixture = Fixture::new(excluding);
        fixture.add(1, "shop", &["a"]);
        assert_eq!(fixture.scrape(), ["shop excluded"]);
        fixture.reload("");
        assert_eq!(fixture.scrape(), ["shop up a=0"]);
        fixture.reload(excluding);
        assert_eq!(fixture.scrape(), ["shop excluded"]);
    }

    #[test]
    fn an_unnamed_target_is_read_until_its_name_includes_it() {
        let fixture = Fixture::new("[[target]]\nmatch.name = 'shop'\naction = 'include'");
        let script = starting(&fixture);
        assert_eq!(fixture.scrape(), ["unnamed excluded"]);
        script.fail(None);
        assert_eq!(fixture.scrape(), ["shop up a=0"]);
    }

    #[test]
    fn a_target_past_the_deadline_is_down_for_that_scrape_only() {
        let fixture = Fixture::new("");
        fixture.add(1, "shop", &["a"]);
        let late = fixture.collector.snapshot(Some(Instant::now()));
        assert_eq!(describe(&late.targets[0]), "shop down timeout");
        assert_eq!(fixture.scrape(), ["shop up a=0"]);
    }
}

mod series {
    use super::*;

    #[test]
    fn a_counter_keeps_its_state_across_a_new_layout_and_a_rename() {
        let fixture = Fixture::new("");
        let script = fixture.add(1, "shop", &["a"]);
        script.set(&[100]);
        assert_eq!(fixture.scrape(), ["shop up a=100"]);
        script.define("shop", &["b", "a"]).set(&[1, 99]);
        assert_eq!(fixture.scrape(), ["shop up b=1 a=100"]);
        fixture.reload("[[rule]]\nseries = 'a_total'\nname = 'c_total'");
        assert_eq!(fixture.scrape(), ["shop up b=1 c=100"]);
    }

    #[test]
    fn a_fall_is_withheld_until_a_second_read_confirms_it() {
        let fixture = Fixture::new("");
        let script = fixture.add(1, "shop", &["a"]);
        let scrapes = [100, 0, 101, 3, 4].map(|value| {
            script.set(&[value]);
            fixture.scrape().remove(0)
        });
        let expected = [
            "shop up a=100",
            "shop up",
            "shop up a=101",
            "shop up",
            "shop up a=4",
        ];
        assert_eq!(scrapes, expected);
    }

    #[test]
    fn a_negative_counter_costs_only_its_own_series() {
        let fixture = Fixture::new("");
        fixture.add(1, "shop", &["a", "b"]).set(&[-1, 2]);
        assert_eq!(fixture.scrape(), ["shop up invalid_value b=2"]);
    }
}

mod limits {
    use super::*;

    #[test]
    fn the_largest_target_gives_way_and_returns_when_there_is_room() {
        let fixture = Fixture::new("limits.series = 4");
        fixture.add(1, "large", &["a", "b", "c"]);
        fixture.add(2, "small", &["a", "b"]);
        assert_eq!(
            fixture.scrape(),
            ["large down too_large", "small up a=0 b=0"]
        );
        fixture.remove(2);
        assert_eq!(fixture.scrape(), ["large up a=0 b=0 c=0"]);
    }

    #[test]
    fn a_target_that_grows_past_the_limit_is_not_served_even_once() {
        for is_whole_scrape in [true, false] {
            let fixture = Fixture::new("limits.series = 2");
            fixture
                .add(1, "shop", &["a"])
                .define("shop", &["a", "b", "c"]);
            let scrape = match is_whole_scrape {
                true => fixture.scrape().pop(),
                false => fixture.scrape_one("shop"),
            };
            assert_eq!(scrape.unwrap(), "shop down too_large");
        }
    }

    #[test]
    fn a_target_over_the_limit_is_measured_again_after_thirty_seconds() {
        let fixture = Fixture::new("limits.series = 2");
        fixture
            .add(1, "shop", &["a", "b", "c"])
            .define("shop", &["a"]);
        advance(29.0);
        assert_eq!(fixture.scrape(), ["shop down too_large"]);
        advance(2.0);
        assert_eq!(fixture.scrape(), ["shop up a=0"]);
    }

    #[test]
    fn a_reload_applies_a_new_limit_at_once() {
        let fixture = Fixture::new("limits.series = 1");
        fixture.add(1, "shop", &["a", "b"]);
        fixture.reload("");
        assert_eq!(fixture.scrape(), ["shop up a=0 b=0"]);
        fixture.reload("limits.series_per_target = 1");
        assert_eq!(fixture.scrape(), ["shop up too_large b=0"]);
    }
}
