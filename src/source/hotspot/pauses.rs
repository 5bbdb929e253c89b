//! Describes pauses and safepoints as sums and counts, from which the sampler estimates their
//! lengths.

use std::sync::Arc;

use super::collector::{CMS, Collector};
use super::counters::Counters;
use super::families::{GC_PAUSES, SAFEPOINT_DURATIONS};
use crate::model::{
    Computation, CounterId, Definition, Family, Row, Scale, Schema, SumCount, SumCountSpec, label,
};

/// The counters of one `sun.gc.collector.N`.
///
/// A pause raises `invocations` and sets `lastEntryTime` when it begins, and sets
/// `lastExitTime` and adds to `time` when it ends.
#[derive(Clone, Copy)]
pub struct Pauses {
    invocations: CounterId,
    pub time: CounterId,
    pub entry_and_exit: Option<(CounterId, CounterId)>,
}

impl Pauses {
    pub fn find(counters: &Counters<'_>, index: usize) -> Option<Self> {
        let id = |field| counters.id(&format!("sun.gc.collector.{index}.{field}"));
        Some(Self {
            invocations: id("invocations")?,
            time: id("time")?,
            entry_and_exit: id("lastEntryTime").zip(id("lastExitTime")),
        })
    }

    /// The tick at which the current pause began, or `None` if there is none.
    pub fn under_way_since(self, row: &Row) -> Option<i64> {
        let (entry, exit) = self.entry_and_exit?;
        row.int(entry).filter(|&entry| Some(entry) > row.int(exit))
    }

    pub fn finished(self, row: &Row) -> Option<i64> {
        let under_way = self.under_way_since(row).is_some();
        row.int(self.invocations)?.checked_sub(under_way.into())
    }

    pub fn has_run(self, row: &Row) -> bool {
        self.finished(row) > Some(0)
    }

    /// When the last pause ended, if there has been one.
    pub fn last_exit(self, row: &Row) -> Option<i64> {
        row.positive(self.entry_and_exit?.1)
    }

    /// The length of the last pause. It is unknown during the next pause, which overwrites the
    /// entry time.
    fn last_length(self, row: &Row) -> Option<i64> {
        let entry = row.int(self.entry_and_exit?.0)?;
        self.last_exit(row)?
            .checked_sub(entry)
            .filter(|&ticks| ticks >= 0)
    }
}

/// Every collector whose counters time pauses.
pub fn all(counters: &Counters<'_>, collector: &Collector) -> Vec<Pauses> {
    let indexes = collector.pauses.iter().map(|&(index, _)| index);
    let indexes = indexes.chain(collector.is(&CMS).then_some(2));
    indexes
        .filter_map(|index| Pauses::find(counters, index))
        .collect()
}

pub fn is_any_under_way(collectors: &[Pauses], row: &Row) -> bool {
    collectors
        .iter()
        .any(|it| it.under_way_since(row).is_some())
}

/// Defines one histogram for the pauses of all `collectors`.
pub fn define_durations(
    schema: &mut Schema,
    collectors: Vec<Pauses>,
    frequency: f64,
    name: &'static str,
) {
    let times: Vec<_> = collectors.iter().map(|it| it.time).collect();
    let watched = times.clone();
    let probe = move |row: &Row| {
        let add = |count: i64, it: &Pauses| count.checked_add(it.finished(row)?);
        let last = collectors.iter().max_by_key(|it| it.last_exit(row))?;
        Some(SumCount {
            latest: last.last_length(row),
            ..SumCount::new(row.sum(&times)?, collectors.iter().try_fold(0, add)?)
        })
    };
    schema
        .add(histogram(&GC_PAUSES, frequency, probe), [label("gc", name)])
        .watch(watched);
}

/// From JDK 13 the time to reach a safepoint is no longer part of `safepointTime`.
pub fn counts_sync_separately(counters: &Counters<'_>) -> Option<bool> {
    Some(counters.release()? >= 13)
}

/// Defines the histogram of safepoints. The JVM counts a safepoint when it begins, so one under way
/// is subtracted. The file shows that only for a collection's safepoint.
pub fn define_safepoints(
    schema: &mut Schema,
    counters: &Counters<'_>,
    collectors: Vec<Pauses>,
) -> Option<()> {
    let (begun, time) = (
        counters.id("sun.rt.safepoints")?,
        counters.id("sun.rt.safepointTime")?,
    );
    let sync = match counts_sync_separately(counters)? {
        true => vec![counters.id("sun.rt.safepointSyncTime")?],
        false => vec![],
    };
    let probe = move |row: &Row| {
        let early = row.sum(&sync)?;
        let count = row
            .int(begun)?
            .checked_sub(is_any_under_way(&collectors, row).into())?;
        Some(SumCount {
            early,
            ..SumCount::new(row.int(time)?.checked_add(early)?, count)
        })
    };
    let frequency = counters.frequency()?;
    schema
        .add(histogram(&SAFEPOINT_DURATIONS, frequency, probe), [])
        .watch([time]);
    Some(())
}

fn histogram(
    family: &Family,
    frequency: f64,
    probe: impl Fn(&Row) -> Option<SumCount> + Send + Sync + 'static,
) -> Definition {
    let computation = SumCountSpec {
        probe: Arc::new(probe),
        is_time: true,
        may_be_zero: false,
        is_whole_life: false,
        buckets: None,
    };
    Definition {
        scale: Scale::per(frequency),
        ..Definition::new(family, Computation::SumCount(computation))
    }
}
