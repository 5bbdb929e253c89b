//! `[sampler]`.

use std::num::NonZeroUsize;
use std::time::Duration;

use serde::Deserialize;

use crate::model::{Buckets, Interval};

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
