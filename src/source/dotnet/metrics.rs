//! Turns one read of the runtime into a row, and makes the schema that says what the row means.

use std::sync::Arc;

use super::clr::{CollectorState, Reading};
use super::collector::GENERATIONS;
use super::families::*;
use crate::model::{
    Computation, CounterId, Definition, Family, Kind, Number, Row, Scale, Schema, SumCount,
    SumCountSpec, formula, label,
};
use crate::procfs::Stat;

const TICKS_PER_SECOND: f64 = 1e7;
/// A row starts with the total and the count of the pauses that have ended, which are all that a poll reads.
const PAUSE_TICKS: CounterId = CounterId(0);
const PAUSE_COUNT: CounterId = CounterId(1);

struct Series {
    family: &'static Family,
    label: Option<(&'static str, &'static str)>,
    per_second: Option<f64>,
    value: Option<u64>,
}

/// Lists the same series, whatever was read.
fn list(reading: &Reading, stat: Option<&Stat>) -> Vec<Series> {
    let plain = |family, value| Series {
        family,
        label: None,
        per_second: None,
        value,
    };
    let time = |family, per_second, value| Series {
        per_second: Some(per_second),
        ..plain(family, value)
    };
    let [il_bytes, methods, jit_ticks] = reading.jit;
    let last = reading.last_collection.as_ref();
    let mut series = vec![
        plain(&ALLOCATED, reading.allocated),
        plain(&COMMITTED, last.map(|it| it.committed)),
        time(&PAUSE_TIME, TICKS_PER_SECOND, reading.pause_ticks),
        time(
            &PAUSE_IN_PROGRESS,
            1e6,
            reading.pause_in_progress.map(|it| it.as_micros() as u64),
        ),
        plain(&IL_BYTES, il_bytes),
        plain(&METHODS, methods),
        time(&JIT_TIME, TICKS_PER_SECOND, jit_ticks),
        plain(&CONTENTIONS, reading.contentions),
        plain(&POOL_THREADS, reading.pool.threads),
        plain(&WORK_ITEMS, reading.pool.finished),
        plain(&QUEUE_LENGTH, reading.pool.queued),
        plain(&TIMERS, reading.pool.timers),
        plain(&ASSEMBLIES, reading.assemblies.map(u64::from)),
        plain(&EXCEPTIONS, reading.exceptions.map(u64::from)),
        plain(&PROCESSORS, reading.processors.map(u64::from)),
        plain(&WORKING_SET, stat.map(Stat::resident_bytes)),
    ];
    for (mode, millis) in [
        ("user", stat.map(Stat::user_millis)),
        ("system", stat.map(|it| it.cpu_millis() - it.user_millis())),
    ] {
        series.push(Series {
            label: Some(("cpu_mode", mode)),
            ..time(&CPU_TIME, 1e3, millis)
        });
    }
    for (index, generation) in GENERATIONS.into_iter().enumerate() {
        let of_generation = |family, value| Series {
            label: Some(("gc_heap_generation", generation)),
            ..plain(family, value)
        };
        series.push(of_generation(&HEAP_SIZE, last.map(|it| it.sizes[index])));
        series.push(of_generation(
            &FRAGMENTATION,
            last.map(|it| it.fragmentation[index]),
        ));
        if index < 3 {
            let own = |counts: [u32; 3]| {
                counts[index].checked_sub(counts.get(index + 1).copied().unwrap_or(0))
            };
            series.push(of_generation(
                &COLLECTIONS,
                reading.collections.and_then(own).map(u64::from),
            ));
        }
    }
    series
}

/// Keeps the highest value of each total. Sums over threads and heaps can step back, even to zero, and a
/// runtime's totals are never reset.
#[derive(Default)]
pub struct RowBuilder {
    highest: Vec<u64>,
}

impl RowBuilder {
    pub fn fill_pauses(row: &mut Row, calm: Option<CollectorState>) {
        row.clear();
        row.numbers.extend(
            [
                calm.map(|it| it.pause_ticks),
                calm.map(|it| it.collections.into()),
            ]
            .map(int),
        );
    }

    /// Adds the other values to a row that has the pauses.
    pub fn fill(&mut self, row: &mut Row, reading: &Reading, stat: Option<&Stat>) {
        let series = list(reading, stat);
        self.highest.resize(series.len(), 0);
        for (
            Series {
                family, mut value, ..
            },
            highest,
        ) in series.into_iter().zip(&mut self.highest)
        {
            if let Some(value) = value
                .as_mut()
                .filter(|_| family.kind() == Kind::Counter && *family != EXCEPTIONS)
            {
                *highest = (*highest).max(*value);
                *value = *highest;
            }
            row.numbers.push(int(value));
        }
    }
}

fn int(value: Option<u64>) -> Option<Number> {
    value?.try_into().ok().map(Number::Int)
}

pub fn schema() -> Schema {
    let mut schema = Schema::default();
    let pauses = SumCountSpec {
        probe: Arc::new(|row: &Row| {
            Some(SumCount::new(row.int(PAUSE_TICKS)?, row.int(PAUSE_COUNT)?))
        }),
        is_time: true,
        may_be_zero: false,
        is_whole_life: false,
        buckets: None,
    };
    let pauses = Definition {
        scale: Scale::per(TICKS_PER_SECOND),
        ..Definition::new(&PAUSES, Computation::SumCount(pauses))
    };
    schema.add(pauses, []).watch([PAUSE_TICKS]);
    for (index, series) in (PAUSE_COUNT.0 + 1..).zip(list(&Reading::default(), None)) {
        let value = formula(move |row| row.number(CounterId(index)));
        // The runtime counts exceptions in 32 bits.
        let computation = if *series.family == EXCEPTIONS {
            Computation::Wrapping(value)
        } else {
            Computation::Formula(value)
        };
        let definition = Definition {
            scale: series.per_second.map_or(Scale::ONE, Scale::per),
            ..Definition::new(series.family, computation)
        };
        schema.add(
            definition,
            Vec::from_iter(series.label.map(|(name, value)| label(name, value))),
        );
    }
    schema.series_mut().closure_hash = Some(0);
    schema
}
