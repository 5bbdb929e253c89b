//! The `[sampler]` table of the configuration.

use std::num::NonZeroUsize;
use std::time::Duration;

use serde::Deserialize;

use crate::model::{Buckets, Computation, Definition, Interval, Kind, Unit};

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields, expecting = "a table")]
pub struct SamplerSettings {
    pub interval: Interval<1>,
    pub time_buckets: Buckets,
    pub count_buckets: Buckets,
    pub native_histograms: bool,
    pub tick_ring: bool,
    pub tick_interval: Interval<1>,
    pub tick_thread_limit: NonZeroUsize,
}

impl Default for SamplerSettings {
    fn default() -> Self {
        Self {
            interval: Interval(Duration::from_millis(50)),
            time_buckets: Buckets::trusted(&[
                1e-5, 5e-5, 1e-4, 5e-4, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5,
                1.0, 2.5, 5.0, 10.0, 30.0, 60.0, 300.0,
            ]),
            count_buckets: Buckets::trusted(&[
                1.0, 2.0, 5.0, 10.0, 25.0, 50.0, 100.0, 250.0, 500.0, 1e3, 2.5e3, 5e3, 1e4, 1e5,
                1e6, 1e7, 1e8, 1e9,
            ]),
            native_histograms: false,
            tick_ring: false,
            tick_interval: Interval(Duration::from_millis(10)),
            tick_thread_limit: const { NonZeroUsize::new(256).unwrap() },
        }
    }
}

impl SamplerSettings {
    /// The buckets of a histogram that is estimated, or `None` for any other series.
    pub fn buckets_of<'a>(&'a self, series: &'a Definition) -> Option<&'a Buckets> {
        let Computation::SumCount(spec) = &series.computation else {
            return None;
        };
        let is_time = spec.is_time || series.family.stem_and_unit().1 == Some(Unit::Seconds);
        let default = match is_time {
            true => &self.time_buckets,
            false => &self.count_buckets,
        };
        Some(spec.buckets.as_ref().unwrap_or(default))
    }

    /// How many sample lines the series adds to a scrape.
    pub fn lines_of(&self, series: &Definition) -> usize {
        // Every histogram has `+Inf`, a sum and a count. An estimated one also counts its estimates.
        match self.buckets_of(series) {
            Some(buckets) => buckets.bounds().len() + 4,
            None if series.family.kind() == Kind::Histogram => series.bounds as usize + 3,
            None => 1,
        }
    }
}
