//! Describes a series, and registers it.

use crate::format::{Description, Kind, Shape};
use crate::handles::{Counter, FloatCounter, Gauge, Histogram, PerformanceCounter, Timer};
use crate::lifecycle::with_registry;
use crate::registry::Series;

/// Upper bounds in seconds, from 1 µs to 5 minutes.
pub const DEFAULT_BUCKETS: &[f64] = &[
    1e-6, 5e-6, 1e-5, 5e-5, 1e-4, 5e-4, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5,
    1.0, 2.5, 5.0, 10.0, 30.0, 60.0, 300.0,
];

/// A name with labels. Registering the same again gives a handle to the same series.
#[derive(Clone, Debug)]
#[must_use]
pub struct Metric<'a> {
    description: Description<'a>,
    labels: Vec<(&'a str, &'a str)>,
    ticks_per_second: f64,
}

/// What makes a metric one of the 28 types of Windows performance counters.
#[derive(Clone, Copy, Debug)]
pub struct WindowsType<'a> {
    /// The name of its category.
    pub category: &'a str,
    /// The value of .NET's `PerformanceCounterType`, such as `0x0001_0100` for `NumberOfItems64`.
    pub code: u32,
    /// For a base type, the name of the counter that it serves. Otherwise empty.
    pub base_of: &'a str,
    /// The tick rate, for the types that hold time.
    pub ticks_per_second: f64,
}

impl<'a> Metric<'a> {
    /// The exporter adds `_total` to a counter's name, and replaces what a name may not hold.
    pub fn new(name: &'a str) -> Self {
        Self {
            description: Description {
                name,
                ..Description::default()
            },
            labels: Vec::new(),
            ticks_per_second: 1e7,
        }
    }

    /// Sets the help text. The first registration of a name decides it.
    pub fn help(mut self, help: &'a str) -> Self {
        self.description.help = help;
        self
    }

    /// Sets the unit, such as `seconds` or `bytes`. The exporter appends it to a name that lacks
    /// it.
    pub fn unit(mut self, unit: &'a str) -> Self {
        self.description.unit = unit;
        self
    }

    /// Adds a label. An empty value is the same as no label.
    pub fn label(mut self, name: &'a str, value: &'a str) -> Self {
        self.labels
            .extend((!value.is_empty()).then_some((name, value)));
        self
    }

    /// Sets the type for [`performance_counter`](Self::performance_counter). An instance's name
    /// goes in the label `instance_name`.
    pub fn windows_type(mut self, it: WindowsType<'a>) -> Self {
        self.description.category = it.category;
        self.description.base_of = it.base_of;
        self.description.windows_type = it.code;
        self.ticks_per_second = it.ticks_per_second;
        self
    }

    /// Registers a total of whole numbers.
    pub fn counter(&self) -> Counter {
        Counter(self.cell(Shape::plain(Kind::Counter, false)))
    }

    /// Registers a total of fractions, such as seconds.
    pub fn float_counter(&self) -> FloatCounter {
        FloatCounter(self.cell(Shape::plain(Kind::Counter, true)))
    }

    /// Registers a value that goes up and down.
    pub fn gauge(&self) -> Gauge {
        Gauge(self.cell(Shape::plain(Kind::Gauge, true)))
    }

    /// Registers a histogram. `bounds` are upper and inclusive, and ascend; `+Inf` is implied.
    pub fn histogram(&self, bounds: &[f64]) -> Histogram {
        Histogram(self.register(Shape {
            bounds: without_infinity(bounds),
            ..Shape::plain(Kind::Histogram, true)
        }))
    }

    /// Registers a histogram of durations, with `bounds` in seconds and a sum that is exact.
    pub fn timer(&self, bounds: &[f64]) -> Timer {
        Timer(self.register(Shape {
            bounds: without_infinity(bounds),
            divisor: 1e9,
            ..Shape::plain(Kind::Histogram, false)
        }))
    }

    /// Registers a counter of the [`windows_type`](Self::windows_type).
    pub fn performance_counter(&self) -> PerformanceCounter {
        PerformanceCounter(self.cell(Shape {
            divisor: self.ticks_per_second,
            ..Shape::plain(Kind::Windows, false)
        }))
    }

    /// Hides the series. If it is registered again, it starts from zero, and its old handles
    /// work again. Its room in the region is not freed.
    pub fn remove(&self) {
        with_registry(|registry| registry.remove(&self.description, &self.labels));
    }

    fn cell(&self, shape: Shape<'_>) -> crate::handles::Cell {
        self.register(shape)?.cells.first()
    }

    fn register(&self, shape: Shape<'_>) -> Option<&'static Series> {
        with_registry(|registry| registry.register(&self.description, &shape, &self.labels))
    }
}

fn without_infinity(bounds: &[f64]) -> &[f64] {
    bounds.strip_suffix(&[f64::INFINITY]).unwrap_or(bounds)
}
