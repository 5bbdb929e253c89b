//! The reader of a pool. It turns the merged values into rows, and keeps the schema current.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant, UNIX_EPOCH};

use super::aggregator::Aggregator;
use super::metrics::{self, Columns};
use crate::memory::AllocationGuard;
use crate::model::{Limits, Problem, Row, Schema};
use crate::os::clock;
use crate::os::thread_pool::Queue;
use crate::source::{
    BetweenScrapes, Blocking, ParsePermit, Reader, ReaderOptions, WorkerDirectory,
};

/// This is enough for tens of thousands of files.
const TIMEOUT: Duration = Duration::from_secs(2);
/// With more keys than this, building the schema takes long, and so does keeping a metric that is
/// not served.
const MANY_KEYS: usize = 1000;
/// A metric that is left out is counted again when one of its files goes, but no more often than this.
const RECOUNT_PERIOD: Duration = Duration::from_secs(30);

pub struct PoolReader {
    aggregator: Aggregator,
    queue: Queue,
    layout: Option<Layout>,
    /// The limits that leave out the metrics whose keys are not stored, and since when.
    left_out: Option<(Vec<Problem>, Instant)>,
}

struct Layout {
    schema: Arc<Schema>,
    columns: Columns,
    /// The problems that the schema has besides those of its keys.
    problems: Vec<Problem>,
}

impl PoolReader {
    pub fn new(directory: Arc<WorkerDirectory>, limits: Limits) -> Self {
        Self {
            queue: directory.queue,
            aggregator: Aggregator::new(directory, limits),
            layout: None,
            left_out: None,
        }
    }

    fn current_layout(&mut self, permit: &mut ParsePermit) -> Result<&Layout, Problem> {
        let mut problems = self.aggregator.problems();
        problems.extend(self.left_out.iter().flat_map(|it| it.0.clone()));
        let started = self.aggregator.started;
        let started =
            started.and_then(|it| Some(it.duration_since(UNIX_EPOCH).ok()?.as_secs_f64()));
        let keys = &mut self.aggregator.keys;
        // The index of a removed key is given out again, so an old layout would misplace the new key.
        let layout = self.layout.take().filter(|_| !keys.has_removed);
        let layout = layout.filter(|it| it.schema.info.started == started);
        match layout {
            Some(it) if !keys.has_added && it.problems == problems => {
                return Ok(self.layout.insert(it));
            }
            Some(it) if keys.end > MANY_KEYS && !permit.ask(true) => {
                return Ok(self.layout.insert(it));
            }
            _ => drop(layout),
        }
        (keys.has_added, keys.has_removed) = (false, false);
        let guard = &mut AllocationGuard::new(&self.aggregator.limits);
        let (mut schema, columns) = metrics::schema(&self.aggregator.keys, guard)?;
        schema.problems.extend_from_slice(&problems);
        schema.info.started = started;
        schema.series = schema.series.intern();
        let schema = Arc::new(schema);
        Ok(self.layout.insert(Layout {
            schema,
            columns,
            problems,
        }))
    }
}

impl Reader for PoolReader {
    fn read(
        &mut self,
        row: &mut Row,
        permit: &mut ParsePermit,
    ) -> Result<Option<Arc<Schema>>, Problem> {
        let is_due = |it: &(_, Instant)| clock::since(it.1) >= RECOUNT_PERIOD;
        if self.aggregator.may_have_shrunk && self.left_out.as_ref().is_some_and(is_due) {
            self.forget_layout();
        }
        self.aggregator.merge()?;
        let schema = Arc::clone(&self.current_layout(permit)?.schema);
        if let Some(layout) = &self.layout {
            layout.columns.fill(self.aggregator.merged(), row);
        }
        Ok(Some(schema))
    }

    fn forget_layout(&mut self) {
        if self.left_out.take().is_some() {
            self.aggregator.start_afresh();
            self.layout = None;
        }
    }

    /// Stops storing the large metrics that a limit leaves out whole. The next read has a new schema.
    fn keep_counters(&mut self, is_kept: &[bool], why: &[Problem]) -> bool {
        let Some(layout) = self.layout.as_ref().filter(|_| !why.is_empty()) else {
            return false;
        };
        // Keys are skipped by their prefix, so all metrics with one prefix stay or go together.
        let mut by_prefix = HashMap::new();
        for key in self.aggregator.keys.iter() {
            let entry = by_prefix.entry((key.metric.class, &key.metric.prefix));
            let (_, count, is_served) = entry.or_insert((&key.metric, 0, false));
            *count += 1;
            *is_served |= layout
                .columns
                .of(key)
                .is_some_and(|it| is_kept.get(it) != Some(&false));
        }
        let unserved = by_prefix
            .into_values()
            .filter(|&(_, count, is_served)| count > MANY_KEYS && !is_served);
        let unserved = Vec::from_iter(unserved.map(|it| Arc::clone(it.0)));
        if !unserved.is_empty() {
            for metric in unserved {
                self.aggregator.keys.leave_out(&metric);
            }
            self.layout = None;
            self.aggregator.drop_left_out();
            self.left_out
                .get_or_insert_with(|| (why.into(), clock::now()));
        }
        false
    }

    fn heap_bytes(&self) -> usize {
        self.aggregator.heap_bytes()
    }

    fn blocking(&self) -> Option<Blocking> {
        Some(Blocking {
            queue: self.queue,
            timeout: TIMEOUT,
            between_scrapes: BetweenScrapes::Maintenance,
        })
    }

    fn maintain(&mut self, options: &ReaderOptions) {
        self.aggregator.limits = options.limits;
        self.aggregator.maintain();
    }
}
