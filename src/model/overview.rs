//! What the status page and `top` show of a source's series. A source gives this as data, so that neither
//! depends on a source.

use std::borrow::Cow;

use super::{Finding, Quantity, TargetSnapshot};

pub struct Overview {
    pub plots: &'static [Plot],
    /// Adds what one read shows to be wrong.
    pub check: fn(&TargetSnapshot, &mut Vec<Finding>),
    /// The bytes in use in the heap, and its limit.
    pub heap: fn(&TargetSnapshot) -> Option<(f64, f64)>,
    /// The total of its pauses for garbage collection, with the one under way.
    pub paused_seconds: fn(&TargetSnapshot) -> Option<f64>,
}

impl Overview {
    pub const EMPTY: Self = Self {
        plots: &[],
        check: |_, _| {},
        heap: |_| None,
        paused_seconds: |_| None,
    };
}

pub struct Plot {
    pub title: &'static str,
    pub quantity: Quantity,
    pub read: fn(&TargetSnapshot, &mut PlotLines),
    /// Whether the lines after the first are shares of it, whose totals are refreshed less often.
    pub has_shares: bool,
    /// Makes a finding from the mean of the first line over the last minute.
    pub check: Option<fn(f64) -> Option<Finding>>,
}

impl Plot {
    pub const fn new(
        title: &'static str,
        quantity: Quantity,
        read: fn(&TargetSnapshot, &mut PlotLines),
    ) -> Self {
        Self {
            title,
            quantity,
            read,
            has_shares: false,
            check: None,
        }
    }
}

/// What one read gives for one line of a plot.
#[derive(Clone, Copy)]
pub enum PlotReading {
    Level(f64),
    /// A total, whose growth per second is plotted.
    Rate(f64),
    /// Two totals. The growth of the first is divided by that of the second.
    Ratio(f64, f64),
}

#[derive(Default)]
pub struct PlotLines(pub Vec<(Cow<'static, str>, PlotReading)>);

impl PlotLines {
    /// The name of a line that is drawn dashed, as a limit.
    pub const LIMIT: &str = "limit";

    pub fn level(&mut self, name: impl Into<Cow<'static, str>>, value: Option<f64>) {
        self.0
            .extend(value.map(|it| (name.into(), PlotReading::Level(it))));
    }

    pub fn limit(&mut self, value: Option<f64>) {
        self.level(Self::LIMIT, value.filter(|&it| it > 0.0));
    }

    pub fn rate(&mut self, name: impl Into<Cow<'static, str>>, total: Option<f64>) {
        self.0
            .extend(total.map(|it| (name.into(), PlotReading::Rate(it))));
    }

    pub fn ratio(&mut self, name: impl Into<Cow<'static, str>>, totals: Option<(f64, f64)>) {
        self.0
            .extend(totals.map(|it| (name.into(), PlotReading::Ratio(it.0, it.1))));
    }
}

/// Says how full something is, as in "93 % full (60 MiB of 64 MiB)", if that is more than `threshold`.
pub fn fullness_above(
    threshold: f64,
    used: Option<f64>,
    limit: Option<f64>,
    quantity: Quantity,
) -> Option<String> {
    let (used, limit) = (used?, limit.filter(|&it| it > 0.0)?);
    (used / limit > threshold).then(|| {
        let [used_text, limit_text] = [used, limit].map(|it| quantity.format(it));
        format!(
            "{} full ({used_text} of {limit_text})",
            Quantity::Ratio.format(used / limit)
        )
    })
}
