//! The handles that a program updates. Each is one pointer, which is null for a series that was
//! dropped. The C API passes them as they are.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use crate::registry::Series;

pub type Cell = Option<&'static AtomicU64>;

macro_rules! handles {
    ($($(#[$doc:meta])* $name:ident($target:ty);)*) => {$(
        $(#[$doc])*
        ///
        /// The default does nothing.
        #[derive(Clone, Copy, Debug, Default)]
        #[repr(transparent)]
        pub struct $name(pub(crate) Option<&'static $target>);

        impl $name {
            /// False if the series was dropped. Updates then do nothing, and reads give 0.
            pub fn is_published(&self) -> bool {
                self.0.is_some()
            }
        }
    )*};
}

handles! {
    /// A total of whole numbers, below 2^63.
    Counter(AtomicU64);
    /// A total of fractions.
    FloatCounter(AtomicU64);
    /// A value that goes up and down.
    Gauge(AtomicU64);
    /// Counts values in buckets, and adds them up.
    Histogram(Series);
    /// A histogram of durations.
    Timer(Series);
    /// The raw value of a Windows performance counter.
    PerformanceCounter(AtomicU64);
}

impl Counter {
    /// Adds 1.
    #[inline]
    pub fn increment(&self) {
        self.add(1);
    }

    /// Adds `amount`.
    #[inline]
    pub fn add(&self, amount: u64) {
        if let Some(cell) = self.0 {
            cell.fetch_add(amount, Relaxed);
        }
    }

    /// The total so far.
    pub fn get(&self) -> u64 {
        load(self.0)
    }
}

impl FloatCounter {
    /// Ignores an amount that is negative or not finite.
    #[inline]
    pub fn add(&self, amount: f64) {
        add_float(self.0.filter(|_| amount >= 0.0), amount);
    }

    /// The total so far.
    pub fn get(&self) -> f64 {
        f64::from_bits(load(self.0))
    }
}

impl Gauge {
    /// Replaces the value.
    #[inline]
    pub fn set(&self, value: f64) {
        store(self.0, value.to_bits());
    }

    /// `amount` may be negative. One that is not finite is ignored.
    #[inline]
    pub fn add(&self, amount: f64) {
        add_float(self.0, amount);
    }

    /// The present value.
    pub fn get(&self) -> f64 {
        f64::from_bits(load(self.0))
    }
}

impl Histogram {
    /// Ignores a value that is not finite.
    #[inline]
    pub fn observe(&self, value: f64) {
        add_float(count(self.0.filter(|_| value.is_finite()), value), value);
    }
}

impl Timer {
    /// Counts one operation.
    #[inline]
    pub fn observe(&self, duration: Duration) {
        let nanoseconds = i64::try_from(duration.as_nanos()).unwrap_or(i64::MAX);
        Counter(count(self.0, nanoseconds as f64 / 1e9)).add(nanoseconds as u64);
    }
}

impl PerformanceCounter {
    /// Returns the new value.
    #[inline]
    pub fn add(&self, amount: i64) -> i64 {
        let add = |cell: &AtomicU64| cell.fetch_add(amount as u64, Relaxed) as i64;
        self.0.map_or(0, |cell| add(cell).wrapping_add(amount))
    }

    /// Replaces the value.
    #[inline]
    pub fn set(&self, value: i64) {
        store(self.0, value as u64);
    }

    /// The present value.
    pub fn get(&self) -> i64 {
        load(self.0) as i64
    }
}

/// Counts `value` in its bucket, and returns the cell of the sum.
#[inline]
fn count(series: Option<&'static Series>, value: f64) -> Cell {
    let Series { cells, bounds, .. } = series?;
    // Most values fall in the same early buckets, where a scan beats a search.
    let bucket = bounds.iter().take_while(|&&bound| bound < value).count();
    cells.get(bucket)?.fetch_add(1, Relaxed);
    cells.last()
}

#[inline]
fn add_float(cell: Cell, amount: f64) {
    if let Some(cell) = cell.filter(|_| amount.is_finite()) {
        let sum = |bits| Some((f64::from_bits(bits) + amount).to_bits());
        let _ = cell.fetch_update(Relaxed, Relaxed, sum);
    }
}

#[inline]
fn store(cell: Cell, bits: u64) {
    if let Some(cell) = cell {
        cell.store(bits, Relaxed);
    }
}

fn load(cell: Cell) -> u64 {
    cell.map_or(0, |cell| cell.load(Relaxed))
}
