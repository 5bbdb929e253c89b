//! Compares what a receiver accepts with what programs really counted, under random splits,
//! failures, retries, restarts and reloads.

use std::collections::BTreeMap;
use std::sync::Arc;

use proptest::collection::vec;
use proptest::prelude::*;

use super::harness::{Answer, Daemon, Received, pool};
use crate::export::otlp::history::History;
use crate::model::{Buckets, Distribution, Family, Kind, TargetInfo, TargetSnapshot, Value};

/// The first two are pools, and the last is a process.
const PROGRAMS: usize = 3;
/// Each program has counters, then summaries, then histograms.
const SERIES_PER_FAMILY: usize = 6;
const SERIES: usize = 3 * SERIES_PER_FAMILY;

#[derive(Clone, Debug)]
enum Step {
    /// A program, a series, how many events, and the value of each.
    Count(usize, usize, u64, f64),
    /// A program ends. If it is a pool, its directory may then be emptied.
    Stop(usize, bool),
    Start(usize),
    /// The size of a request, and the receiver's first answers.
    Push(usize, Vec<Answer>),
    Reload,
    Rename,
    RestartDaemon,
}

fn step() -> impl Strategy<Value = Step> {
    let answer = prop_oneof![4 => Just(Answer::Accept), 2 => Just(Answer::Refuse), 3 => Just(Answer::Retry), 1 => Just(Answer::Hang)];
    let observed = prop_oneof![8 => Just(1.0), 2 => Just(-2.0), 1 => Just(f64::NAN)];
    prop_oneof![
        12 => (0..PROGRAMS, 0..SERIES, 1..50_u64, observed).prop_map(|(a, b, c, d)| Step::Count(a, b, c, d)),
        2 => (0..PROGRAMS, any::<bool>()).prop_map(|(a, b)| Step::Stop(a, b)),
        5 => (0..PROGRAMS).prop_map(Step::Start),
        6 => (700..4000_usize, vec(answer, 0..8)).prop_map(|(a, b)| Step::Push(a, b)),
        1 => Just(Step::Reload),
        1 => prop_oneof![Just(Step::Rename), Just(Step::RestartDaemon)],
    ]
}

#[derive(Default)]
struct Program {
    info: TargetInfo,
    is_running: bool,
    /// The count and the sum of each series, or `None` if the next run starts from nothing.
    totals: Option<BTreeMap<usize, (u64, f64)>>,
    /// A series that appears with a reload cannot be told from a renamed one, so its first events
    /// are left out on purpose. No series is added then.
    awaits_push_after_reload: bool,
}

struct Simulation {
    daemon: Daemon,
    programs: [Program; PROGRAMS],
    families: [Arc<Family>; 3],
    /// All events so far, by program and series.
    counted: BTreeMap<(String, String), u64>,
    /// The true start and total in each read, by its time and the series.
    reads: BTreeMap<(u64, String), (u64, u64)>,
    received: Vec<Received>,
}

fn families(version: u64) -> [Arc<Family>; 3] {
    [
        (Kind::Counter, "jobs"),
        (Kind::Histogram, "size"),
        (Kind::Histogram, "wait"),
    ]
    .map(|(kind, name)| Arc::new(Family::published(kind, &format!("{name}{version}"), "")))
}

impl Simulation {
    fn run(temporality: &str, steps: &[Step]) -> Self {
        let mut simulation = Self {
            daemon: Daemon::new(temporality),
            programs: Default::default(),
            families: families(0),
            counted: BTreeMap::new(),
            reads: BTreeMap::new(),
            received: Vec::new(),
        };
        (0..PROGRAMS).for_each(|it| simulation.start(it));
        steps.iter().for_each(|it| simulation.take(it));
        simulation.deliver_everything();
        simulation
    }

    fn take(&mut self, step: &Step) {
        match *step {
            Step::Count(program, series, events, value) => {
                self.count(program, series, events, value)
            }
            Step::Stop(program, is_emptied) => self.stop(program, is_emptied),
            Step::Start(program) => self.start(program),
            Step::Push(max_request, ref answers) => {
                self.daemon.max_request = max_request;
                self.daemon.receiver.answers.extend(answers);
                self.push();
            }
            Step::Reload => {
                self.daemon.receiver.answers.push_back(Answer::Hang);
                self.push();
                self.daemon.configured = self.daemon.tick();
                for program in &mut self.programs {
                    program.awaits_push_after_reload = true;
                }
            }
            // Both leave out what is counted until the next push, so nothing is counted until then.
            Step::Rename | Step::RestartDaemon => {
                self.deliver_everything();
                self.daemon.configured = self.daemon.tick();
                match step {
                    Step::Rename => self.families = families(self.daemon.now),
                    _ => self.daemon.history = History::default(),
                }
                self.daemon.receiver.answers.push_back(Answer::Hang);
                self.push();
            }
        }
    }

    fn count(&mut self, program: usize, series: usize, events: u64, value: f64) {
        let program = &mut self.programs[program];
        if let Some(totals) = program.totals.as_mut().filter(|_| program.is_running)
            && (totals.contains_key(&series) || !program.awaits_push_after_reload)
        {
            let (count, sum) = totals.entry(series).or_default();
            (*count, *sum) = (*count + events, *sum + events as f64 * value);
            let key = (program.info.name.clone(), series.to_string());
            *self.counted.entry(key).or_default() += events;
        }
    }

    fn start(&mut self, index: usize) {
        let (now, program) = (self.daemon.tick(), &mut self.programs[index]);
        program.is_running = true;
        if program.totals.is_none() {
            program.totals = Some((0..SERIES).step_by(2).map(|it| (it, (0, 0.0))).collect());
            program.info = pool(&format!("program{index}"), now);
            if index == PROGRAMS - 1 {
                (program.info.pid, program.info.fingerprint) = (Some(1), now.to_string());
            }
        }
    }

    fn stop(&mut self, index: usize, is_emptied: bool) {
        if !self.programs[index].is_running {
            return;
        }
        let last = self.read(index);
        self.daemon.ended.push(last);
        let program = &mut self.programs[index];
        program.is_running = false;
        if is_emptied || program.info.pid.is_some() {
            program.totals = None;
            // OTLP forbids sending a refused request again, and no later read has these totals.
            self.daemon.receiver.never_refused.push(self.daemon.now);
        }
    }

    fn read(&mut self, index: usize) -> TargetSnapshot {
        let Program { info, totals, .. } = &self.programs[index];
        let totals = totals.as_ref().unwrap();
        let series = totals.iter().map(|(series, &(count, sum))| {
            let family = series / SERIES_PER_FAMILY;
            let value = match (family, count as i64) {
                (0, count) => count.into(),
                (1, count) => Value::Observations { sum, count },
                _ => Distribution::counted(Buckets::trusted(&[5.0]), vec![count, 0], sum).into(),
            };
            (&self.families[family], series.to_string(), value)
        });
        let read = self.daemon.read(info, series);
        for (series, &(count, _)) in totals {
            let truth = (info.started.unwrap() as u64, count);
            self.reads
                .insert((self.daemon.now, series.to_string()), truth);
        }
        read
    }

    fn push(&mut self) {
        let mut targets = Vec::new();
        for index in 0..PROGRAMS {
            if self.programs[index].is_running {
                self.programs[index].awaits_push_after_reload = false;
                targets.push(self.read(index));
            }
        }
        self.received.extend(self.daemon.push(targets));
        for &(length, points) in &self.daemon.receiver.requests {
            assert!(points > 0 && length <= self.daemon.max_request);
        }
    }

    fn deliver_everything(&mut self) {
        (0..PROGRAMS).for_each(|it| self.start(it));
        self.push();
        assert!(self.daemon.ended.is_empty());
    }
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 200, ..crate::source::testing::seeded() })]

    #[test]
    fn accepted_deltas_add_up_to_what_was_counted_and_never_overlap(steps in vec(step(), 0..80)) {
        let simulation = Simulation::run("delta", &steps);
        let (mut sums, mut ends) = (BTreeMap::new(), BTreeMap::new());
        for point in &simulation.received {
            let key = (point.service.clone(), point.series.clone());
            let end = ends.insert((&point.instance, &point.series), point.time).unwrap_or(0);
            prop_assert!(point.is_delta && end <= point.start && point.start < point.time, "{:?}", point);
            *sums.entry(key).or_default() += point.value;
        }
        sums.retain(|_, sum| *sum > 0);
        prop_assert_eq!(sums, simulation.counted);
    }

    #[test]
    fn a_cumulative_point_has_the_true_start_and_total(steps in vec(step(), 0..80)) {
        let simulation = Simulation::run("cumulative", &steps);
        prop_assert!(simulation.received.len() >= PROGRAMS * SERIES / 2);
        for point in &simulation.received {
            let truth = simulation.reads[&(point.time, point.series.clone())];
            prop_assert_eq!((point.is_delta, (point.start, point.value)), (false, truth));
        }
    }
}
