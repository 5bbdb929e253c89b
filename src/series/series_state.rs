//! Computes a reader's series from a row, and remembers what that needs from earlier rows.
//!
//! When the layout or the rules change, the rules are applied again. State is keyed by a series'
//! original name and labels, so neither a new layout nor a rename resets it.

use std::sync::{Arc, Weak};

use rustc_hash::FxHashMap;

use super::compiled_schema::{CompiledSchema, SeriesConfig};
use super::histogram_estimator::{EstimatorConfig, HistogramEstimator};
use super::last_read::LastRead;
use super::value_state::{Invalid, ValueState, is_valid, is_valid_number, stateless_formula};
use crate::memory::{AllocationGuard, WorkingSet, prefetch};
use crate::model::{
    Computation, CounterId, Definition, Dependencies, ListedSeries, Problem, Reason, Row, Schema,
    SeriesList, StoredValue, Value, Values,
};
use crate::os::clock::unix_seconds;

/// The values of one read.
pub struct Reading {
    /// One value for each series of the compiled schema.
    pub values: Arc<Values>,
    /// When the daemon began to read these series, in Unix time.
    pub attached: f64,
    pub problems: Vec<Problem>,
    /// Whether a watched series needs another read even if nothing changes.
    pub wants_a_read: bool,
}

pub struct SeriesState {
    config: SeriesConfig,
    /// Tells the schema that `compiled` was made from, without keeping it. It is `None` if the
    /// configuration has changed since.
    source: Option<Weak<Schema>>,
    compiled: Arc<CompiledSchema>,
    /// One state for each series of `compiled` that has no stateless formula.
    states: Vec<ValueState>,
    last_read: Option<LastRead>,
    /// The memory of the states, and of the values that scrapes make from them.
    state_bytes: usize,
    /// When the daemon began to read, in Unix time.
    attached: f64,
}

impl SeriesState {
    pub fn new(config: SeriesConfig) -> Self {
        Self {
            config,
            source: None,
            compiled: Arc::default(),
            states: Vec::new(),
            last_read: None,
            state_bytes: 0,
            attached: unix_seconds(),
        }
    }

    pub fn configure(&mut self, config: &SeriesConfig) {
        (self.config, self.source) = (config.clone(), None);
    }

    pub fn config(&self) -> &SeriesConfig {
        &self.config
    }

    /// The compiled schema, if one was adopted under the current configuration.
    pub fn schema(&self) -> Option<&Arc<CompiledSchema>> {
        self.source.as_ref().map(|_| &self.compiled)
    }

    /// Of the states it adds only those that every read advances. `evaluate` prefetches the rest if it needs them.
    pub fn add_to_working_set(&self, set: &mut WorkingSet) {
        set.add(&*self.compiled);
        if let Some(last) = &self.last_read {
            last.add_to_working_set(set);
            for state in &self.states {
                if let ValueState::Stateful(Some(of_formula)) = state {
                    set.add(state);
                    set.add(&**of_formula);
                }
            }
        }
    }

    pub fn heap_bytes(&self) -> usize {
        self.state_bytes + self.compiled.list_bytes
    }

    /// Says that rows follow `schema` from now on. Returns whether that is a change. `keep_counters` is
    /// called as `Reader::keep_counters` is.
    pub fn adopt(
        &mut self,
        schema: Arc<Schema>,
        keep_counters: impl FnOnce(&[bool], &[Problem]) -> bool,
    ) -> Result<bool, Problem> {
        if self
            .source
            .as_ref()
            .is_some_and(|it| it.as_ptr() == Arc::as_ptr(&schema))
        {
            return Ok(false);
        }
        (self.source, self.last_read) = (None, None);
        let source = Arc::downgrade(&schema);
        let schema = Arc::unwrap_or_clone(schema);
        let compiled = CompiledSchema::new(schema, &self.config, &self.compiled, keep_counters)?;
        let list = &compiled.series;
        let of_last_read = compiled
            .dependencies
            .as_ref()
            .map(|_| LastRead::bytes_for(list.len()));
        let of_series = list.computations().map(|it| self.bytes_of(it.0));
        let state_bytes = of_series.chain(of_last_read).sum();
        AllocationGuard::new(&self.config.limits).allow(state_bytes)?;

        let (before, mut known) = (&self.compiled.series, std::mem::take(&mut self.states));
        if compiled.life != self.compiled.life {
            known.clear();
        }
        // Most series keep their position, and need no lookup.
        let old_ids = || with_state(before).take(known.len()).map(|it| it.id);
        let pairs = old_ids().zip(with_state(list));
        let stayed = pairs.take_while(|(old, new)| *old == new.id).count();
        let moved = FxHashMap::from_iter(old_ids().zip(0_usize..).skip(stayed));
        let mut states = Vec::with_capacity(with_state(list).count());
        states.extend(with_state(list).enumerate().map(|(index, series)| {
            let old_index = if index < stayed {
                Some(&index)
            } else {
                moved.get(&series.id)
            };
            let state = old_index.map(|&it| std::mem::take(&mut known[it]));
            match (
                state,
                self.estimator_config(&list.definitions[series.definition]),
            ) {
                (Some(ValueState::SumCount(kept)), Some(config)) if kept.config == config => {
                    ValueState::SumCount(kept)
                }
                (replaced, Some(config)) => {
                    let begins_now = replaced.is_some() || !config.counts_the_past;
                    let mut estimator = Box::new(HistogramEstimator::new(config));
                    if begins_now {
                        estimator.total.note_reset();
                    }
                    ValueState::SumCount(estimator)
                }
                (state, None) => state.unwrap_or_default(),
            }
        }));
        (self.states, self.state_bytes) = (states, state_bytes);
        (self.compiled, self.source) = (Arc::new(compiled), Some(source));
        Ok(true)
    }

    /// Estimates the memory of one series' state, and of its value in a scrape and in a push.
    fn bytes_of(&self, definition: &Definition) -> usize {
        let lines = self.config.settings.lines_of(definition);
        match definition.computation {
            Computation::SumCount(_) => 1024 + 16 * lines,
            _ if lines > 1 => 512 + 16 * lines,
            _ => 56,
        }
    }

    fn estimator_config(&self, definition: &Definition) -> Option<EstimatorConfig> {
        let Computation::SumCount(spec) = &definition.computation else {
            return None;
        };
        Some(EstimatorConfig {
            buckets: self.config.settings.buckets_of(definition)?.clone(),
            scale: definition.scale,
            may_be_zero: spec.may_be_zero,
            counts_the_past: spec.is_whole_life || self.config.is_first_to_attach,
        })
    }

    /// The positions in a row of the counters that the sampler must watch.
    pub fn watched(&self) -> impl Iterator<Item = CounterId> {
        self.compiled
            .series
            .computations()
            .flat_map(|(definition, first)| {
                definition
                    .watched
                    .iter()
                    .map(move |it| CounterId(first.wrapping_add(it.0)))
            })
    }

    /// Brings the watched series up to date. Returns whether one of them needs another read even if
    /// nothing changes.
    pub fn advance_watched(&mut self, row: &mut Row) -> bool {
        let mut wants_a_read = false;
        let computations = self.compiled.series.computations().enumerate();
        let computations = computations.filter(|(_, it)| stateless_formula(it.0).is_none());
        for (state, (index, (definition, first))) in self.states.iter_mut().zip(computations) {
            if !definition.watched.is_empty() {
                self.last_read.iter_mut().for_each(|it| it.note_poll(index));
                row.first_counter = first;
                drop(state.advance(definition, row));
                wants_a_read |= state.wants_a_read();
            }
        }
        wants_a_read
    }

    /// Computes the series whose dependencies have changed. The others keep their values.
    pub fn evaluate(&mut self, row: &mut Row) -> Reading {
        let CompiledSchema {
            series,
            dependencies,
            ..
        } = &*self.compiled;
        let last = self.last_read.take().filter(|it| it.fits(row));
        let mut last = last.unwrap_or_else(|| LastRead::blank(row, series.len()));
        let (changed, values) = (last.follow(row), last.values_mut());
        if changed != Dependencies::VOLATILE {
            prefetch(&*self.states);
            // Prefetching more than this would only push the first out of the cache again.
            self.states.iter().take(64).for_each(ValueState::prefetch);
        }
        let (mut invalid, mut wants_a_read, mut is_settled) = (None, false, true);
        let mut next_state = 0;
        for index in 0..series.len() {
            let dependencies = dependencies.as_ref().map(|it| &it.series[index]);
            match dependencies {
                Some(it) if it.include_any_of(changed) => next_state = it.states_before,
                Some(_) => {
                    debug_assert!(
                        is_current(values, series, index, row),
                        "a formula must call `Row::depend_on`"
                    );
                    continue;
                }
                None => {}
            }
            let (definition, first) = series.computation(index);
            row.first_counter = first;
            row.take_dependencies();
            let raw = match stateless_formula(definition) {
                Some(formula) => Ok(formula(row)),
                None => {
                    let state = &mut self.states[next_state];
                    next_state += 1;
                    let raw = state.advance(definition, row);
                    values.set_start(index, state.start(self.attached));
                    is_settled &= !state.wants_a_read();
                    if !definition.watched.is_empty() {
                        wants_a_read |= state.wants_a_read();
                        row.depend_on(Dependencies::POLLS);
                    }
                    raw
                }
            };
            if !store(values, index, definition, raw) {
                invalid = Some(&definition.family);
            }
            dependencies
                .iter()
                .for_each(|it| it.add(row.take_dependencies()));
        }
        let values = last.values();
        // A total that is in doubt, or an invalid value, must be looked at again even if nothing changes.
        let may_skip = dependencies.is_some() && is_settled && invalid.is_none();
        self.last_read = Some(last).filter(|it| may_skip && it.fits(row));
        let problems = Vec::from_iter(invalid.map(|family| {
            Problem::new(
                Reason::InvalidValue,
                format!(
                    "{} is negative or not finite, so it is left out",
                    family.full_name()
                ),
                "have the program only add to that counter, or make it a gauge with a [[rule]]",
            )
        }));
        Reading {
            values,
            attached: self.attached,
            problems,
            wants_a_read,
        }
    }
}

/// Scales a value and stores it. If its series cannot have it, stores an absent one and returns false.
#[inline(always)]
fn store(
    values: &mut Values,
    index: usize,
    definition: &Definition,
    raw: Result<Option<Value>, Invalid>,
) -> bool {
    match raw {
        // Nearly all values are numbers, which this keeps in registers.
        Ok(Some(Value::Number(raw))) => {
            let number = definition.scale.of_number(raw);
            let is_valid = is_valid_number(number, definition);
            values.set_number(index, Some(number).filter(|_| is_valid));
            is_valid
        }
        Ok(Some(raw)) => {
            let value = definition.scale.apply(raw);
            let is_valid = is_valid(&value, definition);
            values.set(index, Some(value).filter(|_| is_valid));
            is_valid
        }
        absent => {
            values.set_number(index, None);
            absent.is_ok()
        }
    }
}

/// Checks a gauge or a plain counter that is skipped. Other series cannot be checked without advancing their state.
fn is_current(values: &Values, list: &SeriesList, index: usize, row: &mut Row) -> bool {
    let (definition, first) = list.computation(index);
    let (Computation::Formula(formula) | Computation::Exact(formula)) = &definition.computation
    else {
        return true;
    };
    row.first_counter = first;
    match (formula(row), values.get(index)) {
        (Some(Value::Number(raw)), Some(StoredValue::Number(kept))) => {
            let (now, kept) = (definition.scale.of_number(raw).as_f64(), kept.as_f64());
            // A counter that has stepped back is held at its highest value.
            now.to_bits() == kept.to_bits()
                || (now <= kept && stateless_formula(definition).is_none())
        }
        (now, kept) => now.is_some() == kept.is_some(),
    }
}

/// The series that have a state.
fn with_state(list: &SeriesList) -> impl Iterator<Item = ListedSeries<'_>> {
    list.iter()
        .filter(|it| stateless_formula(&list.definitions[it.definition]).is_none())
}
