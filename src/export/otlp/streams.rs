//! Remembers each total as it was last delivered, to compute start times and deltas.

use std::sync::Arc;

use rustc_hash::FxHashMap;

use crate::model::{Distribution, Number, Value};

/// The streams of one resource, keyed by a hash of each stream's name and labels.
pub type Streams = FxHashMap<u64, Stream>;

/// A total, and the span in Unix time over which it grew.
#[derive(Clone, Debug, PartialEq)]
pub struct Stream {
    pub start: f64,
    pub time: f64,
    pub value: Value,
}

impl Stream {
    /// Keeps the start time of `before`. If the total has fallen and no reset was recorded, the
    /// stream starts anew at the time of `before`.
    pub fn continue_from(&mut self, before: &Self) {
        self.start = self.start.max(before.start);
        if self.start == before.start && growth(&self.value, &before.value).is_none() {
            self.start = before.time;
        }
    }

    /// Returns the growth since `before`, or the whole total if it has been reset since.
    pub fn since(&self, before: Option<&Self>) -> Self {
        let continued = before.filter(|before| before.start == self.start);
        let delta =
            continued.and_then(|before| Some((before.time, growth(&self.value, &before.value)?)));
        let (start, value) = delta.unwrap_or_else(|| (self.start, self.value.clone()));
        Self {
            start,
            time: self.time,
            value,
        }
    }
}

/// Returns `now` minus `then`, or `None` if any part has fallen.
fn growth(now: &Value, then: &Value) -> Option<Value> {
    let rise = |now: f64, then: f64| Some(now - then).filter(|&rise| rise >= 0.0);
    Some(match (now, then) {
        (&Value::Number(Number::Int(now)), &Value::Number(Number::Int(then))) => {
            (now >= then).then(|| now - then)?.into()
        }
        (Value::Number(now), Value::Number(then)) => rise(now.as_f64(), then.as_f64())?.into(),
        (
            &Value::Observations { sum, count },
            &Value::Observations {
                sum: old_sum,
                count: old_count,
            },
        ) => Value::Observations {
            sum: rise(sum, old_sum)?,
            count: (count >= old_count).then(|| count - old_count)?,
        },
        (Value::Distribution(now), Value::Distribution(then)) if now.buckets == then.buckets => {
            let mut delta = Distribution::clone(now);
            delta.sum = rise(now.sum, then.sum)?;
            delta.zeros = now.zeros.checked_sub(then.zeros)?;
            for (count, old) in delta.counts.iter_mut().zip(&then.counts) {
                *count = count.checked_sub(*old)?;
            }
            for (index, old) in &then.exponential {
                let count = delta.exponential.get_mut(index)?;
                *count = count.checked_sub(*old)?;
            }
            delta.exponential.retain(|_, count| *count > 0);
            Value::Distribution(Arc::new(delta))
        }
        _ => return None,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn stream(start: f64, time: f64, value: i64) -> Stream {
        Stream {
            start,
            time,
            value: value.into(),
        }
    }

    #[test]
    fn any_fall_renews_the_start_and_a_delta_never_spans_one() {
        let mut before = stream(1.0, 10.0, 100);
        for (mut now, start, delta) in [
            (stream(1.0, 20.0, 130), 1.0, stream(10.0, 20.0, 30)),
            (stream(1.0, 30.0, 129), 20.0, stream(20.0, 30.0, 129)),
            (stream(1.0, 40.0, 129), 20.0, stream(30.0, 40.0, 0)),
            // The sampler saw a reset, and the total has grown back.
            (stream(45.0, 50.0, 500), 45.0, stream(45.0, 50.0, 500)),
        ] {
            now.continue_from(&before);
            assert_eq!((now.start, now.since(Some(&before))), (start, delta));
            before = now;
        }
    }
}
