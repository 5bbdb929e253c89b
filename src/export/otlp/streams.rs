//! Remembers the totals of one resource, to compute start times and deltas.

use std::sync::Arc;

use super::points::Measurement;
use crate::model::{Distribution, Number, Value};
use crate::targets::PUSH_BYTES_PER_SERIES;

/// The series that have gone may add this fraction to the streams of a resource.
const SPARE_FRACTION: usize = 8;
const MIN_SPARE: usize = 64;
const _: () =
    assert!(size_of::<Stream>() + size_of::<Stream>() / SPARE_FRACTION <= PUSH_BYTES_PER_SERIES);

/// One total. Times are Unix times.
pub struct Stream {
    key: u64,
    /// When the total was last zero.
    start: f64,
    /// The total at `time`, or `None` if that is its start. For deltas, this is as far as the
    /// receiver has accepted it.
    value: Option<Value>,
    time: f64,
    /// The number of the last read that had its series.
    last_read: u32,
}

impl Stream {
    /// A total of which nothing has been sent.
    pub fn unsent(key: u64, start: f64) -> Self {
        Self {
            key,
            start,
            value: None,
            time: start,
            last_read: 0,
        }
    }

    /// Makes the next delta count from this value.
    pub fn advance(&mut self, time: f64, value: Value) {
        (self.time, self.value) = (time, Some(value));
    }

    /// Returns the cumulative point for a read. `start` is what its producer gives.
    pub fn cumulative(&mut self, start: Option<f64>, time: f64, value: Value) -> Measurement {
        self.restart_if_reset(start, &value);
        let highest_sum = self.value.as_ref().map_or(0.0, sum_of);
        let has_sum_fallen = sum_of(&value) < highest_sum;
        // The highest sum is kept, so that the receiver never sees a lower one after it.
        self.advance(
            time,
            match has_sum_fallen || !value.is_finite() {
                true => with_sum(value.clone(), highest_sum),
                false => value.clone(),
            },
        );
        Measurement {
            start: self.start,
            time,
            value,
            has_sum_fallen,
        }
    }

    /// Returns the growth that the receiver has not accepted yet, or `None` if it has this very
    /// read. Call `advance` once it accepts the point.
    pub fn delta(&mut self, start: Option<f64>, time: f64, value: &Value) -> Option<Measurement> {
        if self.time == time && self.value.is_some() {
            return None;
        }
        let growth = self.restart_if_reset(start, value);
        Some(Measurement {
            start: self.time,
            time,
            value: growth.unwrap_or_else(|| value.clone()),
            has_sum_fallen: false,
        })
    }

    /// Returns the growth of the total, or `None` if all of it is new.
    ///
    /// A start before `self.time` is no reset by itself, since the total was read after it. A
    /// pool's start can move like that when its oldest file goes.
    fn restart_if_reset(&mut self, start: Option<f64>, value: &Value) -> Option<Value> {
        let new_start = start.filter(|&start| start > self.time);
        if new_start.is_none() {
            let growth = growth(value, self.value.as_ref()?);
            if growth.is_some() {
                return growth;
            }
        }
        self.start = new_start.unwrap_or(self.time);
        (self.time, self.value) = (self.start, None);
        None
    }
}

/// A sorted list, which takes about half the memory of a hash table.
#[derive(Default)]
pub struct Streams {
    streams: Vec<Stream>,
    /// The streams after this many were added by the current read, and are not sorted yet.
    sorted: usize,
    read_number: u32,
    totals_in_read: usize,
    /// The most totals that any one read has had.
    most_totals: usize,
}

impl Streams {
    /// Returns the stream of a series in the current read, which `new` makes if there is none.
    pub fn of_series(&mut self, key: u64, new: impl FnOnce() -> Stream) -> &mut Stream {
        let index = self.find(key).unwrap_or_else(|| {
            self.streams.push(new());
            self.streams.len() - 1
        });
        self.totals_in_read += 1;
        self.streams[index].last_read = self.read_number;
        &mut self.streams[index]
    }

    /// Records that the receiver has accepted deltas up to these totals, which were read at `time`.
    pub fn accept(&mut self, time: f64, totals: Vec<(u64, Value)>) {
        for (key, value) in totals {
            self.sort();
            if let Some(index) = self.find(key) {
                self.streams[index].advance(time, value);
            }
        }
    }

    /// A series that is missing from a read keeps its stream, since it may come back with its total.
    /// But where new series keep taking the place of old ones, those gone longest are forgotten.
    pub fn end_read(&mut self) {
        self.most_totals = self
            .most_totals
            .max(std::mem::take(&mut self.totals_in_read));
        self.sort();
        let excess = self.streams.len().saturating_sub(self.most_totals);
        if excess > MIN_SPARE.max(self.most_totals / SPARE_FRACTION) {
            let mut reads = Vec::from_iter(self.streams.iter().map(|it| it.last_read));
            let newest_forgotten = *reads.select_nth_unstable(excess - 1).1;
            self.streams.retain(|it| it.last_read > newest_forgotten);
            self.sorted = self.streams.len();
        }
        self.streams.shrink_to_fit();
        self.read_number = self.read_number.wrapping_add(1);
    }

    pub fn heap_bytes(&self) -> usize {
        let of_histogram = |stream: &Stream| match &stream.value {
            Some(Value::Distribution(it)) => it.heap_bytes(),
            _ => 0,
        };
        let of_histograms: usize = self.streams.iter().map(of_histogram).sum();
        self.streams.capacity() * size_of::<Stream>() + of_histograms
    }

    fn find(&self, key: u64) -> Option<usize> {
        let sorted = &self.streams[..self.sorted];
        sorted.binary_search_by_key(&key, |it| it.key).ok()
    }

    fn sort(&mut self) {
        if self.sorted < self.streams.len() {
            self.streams.sort_unstable_by_key(|it| it.key);
            self.sorted = self.streams.len();
        }
    }
}

/// The sum of a histogram, and 0 for any other value.
fn sum_of(value: &Value) -> f64 {
    match value {
        Value::Observations { sum, .. } => *sum,
        Value::Distribution(it) => it.sum,
        _ => 0.0,
    }
}

fn with_sum(mut value: Value, new_sum: f64) -> Value {
    match &mut value {
        Value::Observations { sum, .. } => *sum = new_sum,
        Value::Distribution(it) => Arc::make_mut(it).sum = new_sum,
        _ => {}
    }
    value
}

/// Returns `now` minus `then`, or `None` if a count has fallen. A histogram's sum says nothing
/// about a reset, since observations may be negative or NaN.
fn growth(now: &Value, then: &Value) -> Option<Value> {
    let rise = |now: i64, then: i64| now.checked_sub(then).filter(|&rise| rise >= 0);
    let sum = sum_of(now) - sum_of(then);
    Some(match (now, then) {
        (&Value::Number(Number::Int(now)), &Value::Number(Number::Int(then))) => {
            rise(now, then)?.into()
        }
        (Value::Number(now), Value::Number(then)) => Some(now.as_f64() - then.as_f64())
            .filter(|&rise| rise >= 0.0)?
            .into(),
        (&Value::Observations { count: now, .. }, &Value::Observations { count: then, .. }) => {
            let count = rise(now, then)?;
            Value::Observations { sum, count }
        }
        (Value::Distribution(now), Value::Distribution(then)) => Distribution {
            sum,
            ..growth_of_buckets(now, then)?
        }
        .into(),
        _ => return None,
    })
}

/// Buckets are matched by their upper bound, since a pool gains bounds when a new worker has others.
fn growth_of_buckets(now: &Distribution, then: &Distribution) -> Option<Distribution> {
    let mut delta = now.clone();
    let (bounds, old_bounds) = (now.buckets.bounds(), then.buckets.bounds());
    for (old_index, &old) in then.counts.iter().enumerate().filter(|it| *it.1 > 0) {
        let index = match old_bounds.get(old_index) {
            Some(bound) => bounds.binary_search_by(|it| it.total_cmp(bound)).ok()?,
            None => bounds.len(),
        };
        delta.counts[index] = delta.counts[index].checked_sub(old)?;
    }
    delta.zeros = now.zeros.checked_sub(then.zeros)?;
    for (index, old) in &then.exponential {
        let count = delta.exponential.get_mut(index)?;
        *count = count.checked_sub(*old)?;
    }
    delta.exponential.retain(|_, count| *count > 0);
    Some(delta)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_fall_renews_the_start_and_a_delta_never_spans_one() {
        let [mut cumulative, mut delta] = [(); 2].map(|()| Stream::unsent(0, 1.0));
        for ((start, time, total), new_start, (delta_start, growth)) in [
            ((1.0, 10.0, 100), 1.0, (1.0, 100)),
            ((1.0, 20.0, 130), 1.0, (10.0, 30)),
            ((1.0, 30.0, 129), 20.0, (20.0, 129)),
            ((1.0, 40.0, 129), 20.0, (30.0, 0)),
            // The sampler saw a reset, and the total has grown back.
            ((45.0, 50.0, 500), 45.0, (45.0, 500)),
            // The total was read after this start, so it goes on.
            ((47.0, 60.0, 501), 45.0, (50.0, 1)),
        ] {
            let total = Value::from(total as i64);
            assert_eq!(
                cumulative
                    .cumulative(Some(start), time, total.clone())
                    .start,
                new_start
            );
            let point = delta.delta(Some(start), time, &total).unwrap();
            assert_eq!(
                (point.start, point.value),
                (delta_start, (growth as i64).into())
            );
            delta.advance(time, total);
        }
    }

    #[test]
    fn series_that_are_replaced_are_forgotten_and_those_that_are_only_missing_are_not() {
        let mut streams = Streams::default();
        let mut read = |keys: std::ops::Range<u64>| {
            let mut added = 0;
            for key in keys {
                streams.of_series(key, || {
                    added += 1;
                    Stream::unsent(key, 0.0)
                });
            }
            streams.end_read();
            assert!(streams.heap_bytes() <= 1000 * 64);
            added
        };
        assert_eq!([read(0..1000), read(0..0), read(0..1000)], [1000, 0, 0]);
        for first in (10..5000).step_by(10) {
            assert_eq!(read(first..first + 1000), 10);
        }
    }
}
