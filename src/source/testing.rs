//! What the tests of every format need.

use std::collections::BTreeMap;
use std::io::Write;
use std::sync::Arc;

use parking_lot::Mutex;
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::{Source, Writer};
use crate::model::{
    Computation, CounterId, Family, Kind, Number, Problem, Reason, Row, Schema, Value,
};
use crate::os::ForeignFile;

pub fn seeded() -> ProptestConfig {
    ProptestConfig {
        cases: 512,
        rng_seed: RngSeed::Fixed(19_810),
        failure_persistence: None,
        ..ProptestConfig::default()
    }
}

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
    pub fn of(source: &dyn Source, bytes: &[u8], now: Option<f64>) -> Result<Self, Problem> {
        let mut file = tempfile::NamedTempFile::new().unwrap();
        file.write_all(bytes).unwrap();
        let foreign = Arc::new(ForeignFile::open_named(file.path()).unwrap());
        let mut row = Row::default();
        let schema = source
            .open(foreign, Writer::Saved, &Default::default())
            .unwrap()
            .read(&mut row)?;
        row.now = now.or(row.now);
        Ok(Self::evaluate(&schema, &row))
    }

    pub fn evaluate(schema: &Schema, row: &Row) -> Self {
        let mut values = BTreeMap::new();
        for series in &schema.series {
            let mut labels: Vec<_> = series.labels.iter().map(|it| it.1.to_string()).collect();
            let value = match &series.computation {
                Computation::Formula(formula)
                | Computation::Exact(formula)
                | Computation::Wrapping(formula) => formula(row),
                Computation::Stateful(fold) => fold(&mut None, row),
                Computation::SumCount(computation) => {
                    (computation.probe)(row).map(|pair| Value::Observations {
                        sum: pair.total as f64,
                        count: pair.count,
                    })
                }
            };
            let samples = match value.map(|value| series.scale.apply(value)) {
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
                let name = format!(
                    "{}{suffix}{{{}}}",
                    series.family.full_name(),
                    labels.join(",")
                );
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
pub struct Script(Arc<Mutex<ScriptState>>);

#[derive(Default)]
struct ScriptState {
    schema: Arc<Schema>,
    values: Vec<i64>,
    failure: Option<Reason>,
}

impl Script {
    /// Changes the layout. Each counter starts at 0.
    pub fn define(&self, program: &str, names: &[&str]) -> &Self {
        let mut schema = Schema::default();
        schema.info.program = Some(program.into());
        for (index, name) in names.iter().enumerate() {
            let family = Family::published(Kind::Counter, name, "");
            schema.define(&family, [], move |row| row.int(CounterId(index)));
        }
        let mut state = self.0.lock();
        (state.schema, state.values) = (Arc::new(schema), vec![0; names.len()]);
        self
    }

    pub fn set(&self, values: &[i64]) {
        self.0.lock().values = values.into();
    }

    /// Reads fail for this reason from now on, or succeed again.
    pub fn fail(&self, reason: Option<Reason>) {
        self.0.lock().failure = reason;
    }
}

impl super::Inlet for Script {
    fn read(&self, row: &mut Row) -> Result<Arc<Schema>, Problem> {
        let state = self.0.lock();
        if let Some(reason) = state.failure {
            return Err(Problem::new(reason, "the script says so", "none"));
        }
        row.clear();
        row.numbers
            .extend(state.values.iter().map(|&it| Some(Number::Int(it))));
        Ok(Arc::clone(&state.schema))
    }
}
