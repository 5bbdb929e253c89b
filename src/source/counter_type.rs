//! The 28 types of Windows performance counters, as Mono numbers them.

/// What a counter's cell holds, whatever a Windows tool would compute from it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Meaning {
    /// A value that goes up and down.
    Level,
    /// A running total of events.
    Events,
    /// A running total of ticks.
    Time,
    /// A running total of idle ticks.
    IdleTime,
    /// The numerator of a fraction. The base counter holds the denominator.
    Fraction,
    /// A running total of ticks. The base counter counts the operations.
    TimePerOperation,
    /// A running total of items. The base counter counts the operations.
    ItemsPerOperation,
    /// The clock's reading when something started.
    StartTime,
}

impl Meaning {
    /// Whether the counter's base is part of its own series.
    pub fn includes_its_base(self) -> bool {
        matches!(
            self,
            Self::Fraction | Self::TimePerOperation | Self::ItemsPerOperation
        )
    }

    /// Whether the cell is a running total.
    pub fn accumulates(self) -> bool {
        !matches!(self, Self::Level | Self::Fraction | Self::StartTime)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct CounterType {
    /// The name of the member of .NET's `PerformanceCounterType`.
    pub name: &'static str,
    /// That member's value.
    pub code: u32,
    pub meaning: Meaning,
    /// Whether this is a base counter: the denominator of the counter that is declared before it.
    pub is_base: bool,
}

impl CounterType {
    /// Under Mono, one tick is 100 ns for every type.
    pub const TICKS_PER_SECOND: f64 = 1e7;

    pub const ALL: [Self; 28] = [
        counter("NumberOfItemsHEX32", 0x0000_0000, Meaning::Level),
        counter("NumberOfItemsHEX64", 0x0000_0100, Meaning::Level),
        counter("NumberOfItems32", 0x0001_0000, Meaning::Level),
        counter("NumberOfItems64", 0x0001_0100, Meaning::Level),
        counter("CounterDelta32", 0x0040_0400, Meaning::Events),
        counter("CounterDelta64", 0x0040_0500, Meaning::Events),
        counter("SampleCounter", 0x0041_0400, Meaning::Events),
        counter("CountPerTimeInterval32", 0x0045_0400, Meaning::Time),
        counter("CountPerTimeInterval64", 0x0045_0500, Meaning::Time),
        counter("RateOfCountsPerSecond32", 0x1041_0400, Meaning::Events),
        counter("RateOfCountsPerSecond64", 0x1041_0500, Meaning::Events),
        counter("RawFraction", 0x2002_0400, Meaning::Fraction),
        counter("CounterTimer", 0x2041_0500, Meaning::Time),
        counter("Timer100Ns", 0x2051_0500, Meaning::Time),
        counter("SampleFraction", 0x20c2_0400, Meaning::Events),
        counter("CounterTimerInverse", 0x2141_0500, Meaning::IdleTime),
        counter("Timer100NsInverse", 0x2151_0500, Meaning::IdleTime),
        counter("CounterMultiTimer", 0x2241_0500, Meaning::Time),
        counter("CounterMultiTimer100Ns", 0x2251_0500, Meaning::Time),
        counter("CounterMultiTimerInverse", 0x2341_0500, Meaning::IdleTime),
        counter(
            "CounterMultiTimer100NsInverse",
            0x2351_0500,
            Meaning::IdleTime,
        ),
        counter("AverageTimer32", 0x3002_0400, Meaning::TimePerOperation),
        counter("ElapsedTime", 0x3024_0500, Meaning::StartTime),
        counter("AverageCount64", 0x4002_0500, Meaning::ItemsPerOperation),
        base("SampleBase", 0x4003_0401, Meaning::Events),
        base("AverageBase", 0x4003_0402, Meaning::Events),
        base("RawBase", 0x4003_0403, Meaning::Level),
        base("CounterMultiBase", 0x4203_0500, Meaning::Level),
    ];

    pub fn from_code(code: u32) -> Option<Self> {
        Self::ALL.into_iter().find(|it| it.code == code)
    }

    pub fn from_index(index: u8) -> Option<Self> {
        Self::ALL.get(usize::from(index)).copied()
    }
}

const fn counter(name: &'static str, code: u32, meaning: Meaning) -> CounterType {
    CounterType {
        name,
        code,
        meaning,
        is_base: false,
    }
}

const fn base(name: &'static str, code: u32, meaning: Meaning) -> CounterType {
    CounterType {
        is_base: true,
        ..counter(name, code, meaning)
    }
}
