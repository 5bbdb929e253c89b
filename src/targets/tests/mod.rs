//! Tests of the collector, with fake readers and a fake clock.

mod allocations;
mod isolation;
mod life;
mod limits;
mod series;
mod services;
mod several_readers;

use std::sync::Arc;
use std::time::{Duration, Instant};

use super::{CollectConfig, Collector};
use crate::discovery::{Availability, Change, DiscoveredTarget, Location, TargetKey};
use crate::model::{Limits, Reason, TargetInfo, TargetSnapshot, Value};
use crate::os::clock::{self, fake::advance};
use crate::procfs::Program;
use crate::procfs::testing::{FakeHost, FakeProcess};
use crate::source::testing::Script;
use crate::source::{ReaderOptions, Sources};

#[derive(Default, serde::Deserialize)]
#[serde(default)]
struct Tables {
    limits: Limits,
    labels: super::LabelSettings,
    sampler: crate::series::SamplerSettings,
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
        fields: Vec::new(),
        utf8_names: false,
        sources: Sources::new(Default::default(), options),
        labels: tables.labels,
        keep_ended: Duration::from_secs(900),
        sampler: Arc::new(tables.sampler),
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
        created: Duration::from_secs(number.into()),
        location: Location::Process(number),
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
        inputs: vec![script.input("script")],
        ..DiscoveredTarget::default()
    }
}

/// Lists a target's ID, state, reasons and scripted series, as in `shop up a=1`.
fn describe(target: &TargetSnapshot) -> String {
    let mut words = vec![target.identity.id.clone(), target.state.as_str().into()];
    words.extend(target.problems.iter().map(|it| it.reason.as_str().into()));
    for (family, sample) in target.sections.iter().flat_map(|it| it.samples()) {
        let name = family.name();
        if let Value::Number(number) = *sample.value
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
            .apply([Change::Found(key(number), Arc::new(target))]);
    }

    fn add(&self, number: u32, program: &str, names: &[&str]) -> Script {
        let script = script(program, names);
        self.announce(number, discovered(&script));
        script
    }

    fn add_process(&mut self, number: u32, script: &Script) -> FakeProcess {
        self.add_process_with(number, discovered(script)).0
    }

    fn add_process_with(
        &mut self,
        number: u32,
        mut target: DiscoveredTarget,
    ) -> (FakeProcess, Arc<Program>) {
        let fake = self.host.start("program");
        let process = self.host.procfs().open(fake.pid).unwrap();
        let stat = process.stat().unwrap();
        let program = Arc::new(Program::new(process, stat));
        target.program = Some(Arc::clone(&program));
        self.announce(number, target);
        (fake, program)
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
        Some(describe(&self.collector.snapshot_of(id, None)?.targets[0]))
    }
}
