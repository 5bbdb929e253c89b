//! A histogram with explicit buckets and, when the exporter makes the observations itself,
//! exponential buckets as well.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::Deserialize;

use super::{Interner, keyed_hash};

const MAX_BUCKETS: usize = 100;

/// Upper bounds, ascending, without `+Inf`.
#[derive(Clone, Debug, Deserialize)]
#[serde(try_from = "Vec<f64>")]
pub struct Buckets(Arc<[f64]>);

impl PartialEq for Buckets {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0) || self.0 == other.0
    }
}

impl Buckets {
    pub fn bounds(&self) -> &[f64] {
        &self.0
    }

    /// Takes bounds that a program chose, which may be negative. Returns `None` unless they are
    /// finite and ascending.
    pub fn published(bounds: Vec<f64>) -> Option<Self> {
        let is_valid = bounds.iter().all(|it| it.is_finite()) && bounds.is_sorted_by(|a, b| a < b);
        is_valid.then(|| Self(bounds.into()))
    }

    /// Takes the exporter's built-in bounds, which only debug builds check.
    pub fn trusted(bounds: &[f64]) -> Self {
        debug_assert!(Self::try_from(bounds.to_vec()).is_ok());
        Self(bounds.into())
    }
}

impl TryFrom<Vec<f64>> for Buckets {
    type Error = String;

    fn try_from(mut bounds: Vec<f64>) -> Result<Self, String> {
        bounds.pop_if(|last| *last == f64::INFINITY);
        if bounds.len() > MAX_BUCKETS {
            return Err(format!("the limit is {MAX_BUCKETS} buckets; remove some"));
        }
        if let Some(bound) = bounds
            .iter()
            .find(|it| !it.is_finite() || it.is_sign_negative())
        {
            return Err(format!(
                "{bound} is no bound; give finite numbers, from 0 up"
            ));
        }
        if let Some([a, b]) = bounds.windows(2).find(|pair| pair[0] >= pair[1]) {
            return Err(format!(
                "{b} follows {a}; list the bounds in ascending order, each once"
            ));
        }
        Ok(Self(bounds.into()))
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Distribution {
    pub sum: f64,
    pub buckets: Buckets,
    /// The count of each bucket, not cumulative. The last is that of `+Inf`.
    pub counts: Vec<u64>,
    /// Whether each observation is also in `zeros` or `exponential`.
    pub has_exponential: bool,
    pub zeros: u64,
    /// Bucket `i` covers `(b^(i-1), b^i]`, where `b` is `2^(2^-SCALE)`.
    pub exponential: BTreeMap<i32, u64>,
    /// How many observations are estimates: the mean of several operations that one poll saw.
    pub estimated: u64,
}

impl Distribution {
    /// Each exponential bucket is 9 % wider than the one before.
    pub const SCALE: i32 = 3;

    pub fn new(buckets: Buckets) -> Self {
        let counts = vec![0; buckets.bounds().len() + 1];
        Self {
            has_exponential: true,
            ..Self::counted(buckets, counts, 0.0)
        }
    }

    /// Many histograms stay empty, such as that of full collections. Those with equal buckets share one until
    /// their first observation.
    pub fn empty(buckets: &Buckets) -> Arc<Self> {
        static EMPTY: Interner<Distribution> = Interner::new();
        let hash = keyed_hash(Vec::from_iter(
            buckets.bounds().iter().map(|it| it.to_bits()),
        ));
        EMPTY.intern(hash, Arc::new(Self::new(buckets.clone())))
    }

    /// Makes a histogram from bucket counts that a program kept. It has no exponential buckets.
    pub fn counted(buckets: Buckets, counts: Vec<u64>, sum: f64) -> Self {
        Self {
            sum,
            counts,
            buckets,
            has_exponential: false,
            zeros: 0,
            exponential: BTreeMap::new(),
            estimated: 0,
        }
    }

    pub fn heap_bytes(&self) -> usize {
        size_of::<Self>() + 48 + 8 * self.counts.len() + 24 * self.exponential.len()
    }

    pub fn count(&self) -> u64 {
        self.counts.iter().sum()
    }

    /// The number of observations, or `None` if it overflows an `i64`.
    pub fn checked_count(&self) -> Option<i64> {
        let mut counts = self.counts.iter();
        counts.try_fold(0_i64, |sum, &count| sum.checked_add_unsigned(count))
    }

    /// Counts `value` in its buckets `times` times. The caller sets `sum`, which it knows exactly.
    pub fn observe(&mut self, value: f64, times: u64) {
        self.counts[self
            .buckets
            .bounds()
            .partition_point(|&bound| bound < value)] += times;
        if value > 0.0 {
            let index = (value.min(f64::MAX).log2() * f64::from(1 << Self::SCALE)).ceil();
            *self.exponential.entry(index as i32).or_default() += times;
        } else {
            self.zeros += times;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_bound_belongs_to_its_bucket() {
        let mut histogram = Distribution::new(Buckets::trusted(&[1.0, 2.0]));
        for value in [0.0, 0.5, 1.0, 1.01, 2.0, 1024.0] {
            histogram.observe(value, 1);
        }
        assert_eq!((histogram.counts, histogram.zeros), (vec![3, 2, 1], 1));
        assert!(histogram.exponential.into_keys().eq([-8, 0, 1, 8, 80]));
    }
}
