//! What the tests of every format need.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::io::Write;
use std::sync::Arc;

use parking_lot::Mutex;
use proptest::collection::vec;
use proptest::prelude::*;

use super::{
    Blocking, Connection, Input, MemoryPart, MemorySource, Origin, ParsePermit, Reader,
    ReaderOptions, Region, Source, Writer,
};
pub use crate::model::testing::seeded;
use crate::model::{CounterId, Family, Kind, Number, Problem, Reason, Row, Schema, Value};
use crate::os::ForeignFile;
use crate::process_memory::ProcessMemory;
use crate::procfs::Maps;
use crate::series::{SeriesConfig, SeriesState};

/// `original` with some bytes overwritten, in its header or anywhere, and sometimes cut short.
pub fn mutations(original: &'static [u8]) -> impl Strategy<Value = Vec<u8>> {
    let place = prop_oneof![1 => 0..40_usize, 9 => 0..original.len()];
    let patch = prop_oneof![
        vec(any::<u8>(), 1..9),
        Just(vec![0; 8]),
        Just(vec![0xff; 8])
    ];
    let length = prop_oneof![9 => Just(original.len()), 1 => 0..original.len()];
    (vec((place, patch), 1..12), length).prop_map(|(patches, length)| {
        let mut bytes = original.to_vec();
        for (place, patch) in patches {
            bytes[place..]
                .iter_mut()
                .zip(patch)
                .for_each(|(old, new)| *old = new);
        }
        bytes.truncate(length);
        bytes
    })
}

/// One read, with series spelled `name{value,value}`.
#[derive(Debug)]
pub struct Reading {
    pub values: BTreeMap<String, f64>,
    pub reasons: Vec<Reason>,
}

impl Reading {
    /// `now` stands in for the writer's clock.
    pub fn of(source: &Source, bytes: &[u8], now: Option<f64>) -> Result<Self, Problem> {
        let mut file = tempfile::NamedTempFile::new().unwrap();
        file.write_all(bytes).unwrap();
        let region = Region::of_file(ForeignFile::open_named(file.path()).unwrap(), Writer::Saved);
        let format = source.file.as_ref().unwrap();
        let mut row = Row::default();
        let mut reader = format.open(&region, &Default::default());
        let schema = reader.read(&mut row, &mut ParsePermit::new(true))?.unwrap();
        row.set_now(now.or(row.now()));
        Ok(Self::evaluate(&schema, &mut row))
    }

    /// Computes the series as the first scrape of a new target does.
    pub fn evaluate(schema: &Arc<Schema>, row: &mut Row) -> Self {
        let config = SeriesConfig {
            is_first_to_attach: true,
            ..SeriesConfig::default()
        };
        let mut state = SeriesState::new(config);
        state.adopt(Arc::clone(schema), |_, _| false).unwrap();
        Self::evaluate_with(&mut state, row)
    }

    pub fn evaluate_with(state: &mut SeriesState, row: &mut Row) -> Self {
        let (computed, mut values) = (state.evaluate(row).values, BTreeMap::new());
        let schema = state.schema().unwrap();
        for (index, series) in schema.series.iter().enumerate() {
            let family = &schema.series.definitions[series.definition].family;
            let mut labels: Vec<_> = series.labels.iter().map(|it| it.1.to_string()).collect();
            let samples = match computed.get(index).map(|it| Cow::from(it).into_owned()) {
                None => continue,
                Some(Value::Distribution(it)) => vec![
                    ("_sum", it.sum),
                    ("_count", it.counts.iter().map(|&it| it as f64).sum()),
                ],
                Some(Value::Number(number)) => vec![("", number.as_f64())],
                Some(Value::Observations { sum, count }) => {
                    vec![("_sum", sum), ("_count", count as f64)]
                }
                Some(Value::State(label)) => {
                    labels.push(label.1.to_string());
                    vec![("", 1.0)]
                }
            };
            for (suffix, value) in samples {
                let name = format!("{}{suffix}{{{}}}", family.full_name(), labels.join(","));
                values.insert(name.replace("{}", ""), value);
            }
        }
        let reasons = schema
            .problems
            .iter()
            .map(|problem| problem.reason)
            .collect();
        Self { values, reasons }
    }

    pub fn get(&self, series: &str) -> Option<f64> {
        self.values.get(series).copied()
    }
}

/// Drives a fake reader from a test. Its series are counters, named by the test.
#[derive(Clone, Default)]
pub struct Script {
    state: Arc<Mutex<ScriptState>>,
    /// A read waits for this lock, so a test that holds it makes the reader hang.
    pub gate: Arc<Mutex<()>>,
    pub blocking: Option<Blocking>,
}

#[derive(Default)]
struct ScriptState {
    schema: Arc<Schema>,
    values: Vec<i64>,
    failure: Option<Reason>,
    is_reading: bool,
}

impl Script {
    /// A counter with this value makes its formula panic.
    pub const PANIC: i64 = i64::MIN;

    /// Changes the layout. Each counter starts at 0.
    pub fn define(&self, program: &str, names: &[&str]) -> &Self {
        let mut schema = Schema::default();
        schema.info.program = Some(program.into());
        for (index, name) in names.iter().enumerate() {
            let family = Family::published(Kind::Counter, name, "");
            schema.define(&family, [], move |row| {
                let value = row.int(CounterId(index));
                assert_ne!(value, Some(Self::PANIC));
                value
            });
        }
        self.set_schema(schema);
        self.set(&vec![0; names.len()]);
        self
    }

    pub fn set_schema(&self, schema: Schema) {
        self.state.lock().schema = Arc::new(schema);
    }

    pub fn set(&self, values: &[i64]) {
        self.state.lock().values = values.into();
    }

    /// Reads fail for this reason from now on, or succeed again. `InternalError` makes them panic.
    pub fn fail(&self, reason: Option<Reason>) {
        self.state.lock().failure = reason;
    }

    pub fn is_reading(&self) -> bool {
        self.state.lock().is_reading
    }

    pub fn input(&self, source: &'static str) -> Input {
        let origin = Origin::Device(Arc::new(self.clone()));
        Input::new(&Arc::new(Source::named(source)), origin)
    }
}

impl Connection for Script {
    fn reader(self: Arc<Self>) -> Box<dyn Reader> {
        Box::new(Self::clone(&self))
    }
}

impl MemorySource for Script {
    fn is_in(&self, maps: &Maps, _: &crate::procfs::Process) -> bool {
        maps.code.contains("libscript.so")
    }

    fn gain(&self) -> &'static str {
        "more counters"
    }

    fn open(&self, _: &Arc<ProcessMemory>, _: MemoryPart, _: &ReaderOptions) -> Box<dyn Reader> {
        Box::new(self.clone())
    }
}

impl Reader for Script {
    fn read(&mut self, row: &mut Row, _: &mut ParsePermit) -> Result<Option<Arc<Schema>>, Problem> {
        self.state.lock().is_reading = true;
        drop(self.gate.lock());
        let mut state = self.state.lock();
        state.is_reading = false;
        if let Some(reason) = state.failure {
            assert_ne!(reason, Reason::InternalError);
            return Err(Problem::new(reason, "the script says so", "none"));
        }
        row.clear();
        row.numbers
            .extend(state.values.iter().map(|&it| Some(Number::Int(it))));
        Ok(Some(Arc::clone(&state.schema)))
    }

    fn blocking(&self) -> Option<Blocking> {
        self.blocking
    }
}
