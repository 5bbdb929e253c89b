//! The points of one target's plots.

use std::borrow::Cow;

use crate::model::{Plot, PlotLines, PlotReading, TargetSnapshot};

/// How far a timeline goes back from its last point, in seconds.
pub const WINDOW: f64 = 900.0;
const MAX_LINES: usize = 80;
/// A plot of shares shows this many, those with the most.
const MAX_SHARES: usize = 6;
/// A mean is taken over this many seconds, and needs at least the second number.
const MEAN_SECONDS: (f64, f64) = (60.0, 10.0);

#[derive(Default)]
pub struct Timeline {
    /// In Unix time.
    times: Vec<f64>,
    lines: Vec<Line>,
    /// The time of the last point of each process that another has followed. Lines are broken after it.
    interruptions: Vec<f64>,
}

struct Line {
    plot: &'static Plot,
    name: Cow<'static, str>,
    /// The two totals of a rate or ratio at the last point. They are NaN if that point had none.
    totals: [f64; 2],
    /// One for each of the times. NaN means that there was none.
    values: Vec<f32>,
}

/// One plot, ready to be drawn.
pub struct PlotData {
    pub plot: &'static Plot,
    pub times: Vec<f64>,
    pub lines: Vec<(String, Vec<f32>)>,
}

impl Timeline {
    pub fn last_time(&self) -> Option<f64> {
        self.times.last().copied()
    }

    pub fn point_count(&self) -> usize {
        self.times.len()
    }

    pub fn add(&mut self, target: &TargetSnapshot, plots: impl Iterator<Item = &'static Plot>) {
        let expired = self.times.partition_point(|&it| it < target.time - WINDOW);
        self.keep_points(|index| index >= expired);
        self.add_empty_point(target.time);
        // One break between two points is enough.
        let times = &self.times;
        self.interruptions.retain(|&it| it >= times[0]);
        self.interruptions
            .dedup_by_key(|time| times.partition_point(|it| it <= time));
        let (mut readings, mut was_read) = (PlotLines::default(), [false; MAX_LINES]);
        for plot in plots {
            (plot.read)(target, &mut readings);
            for (name, reading) in readings.0.drain(..) {
                if let Some(index) = self.line(plot, name) {
                    self.lines[index].set_last(reading, target.time);
                    was_read[index] = true;
                }
            }
        }
        let mut was_read = was_read.into_iter();
        self.lines.retain_mut(|line| {
            let was_read = was_read.next() == Some(true);
            if !was_read {
                line.totals = [f64::NAN; 2];
            }
            was_read || line.values.iter().any(|it| !it.is_nan())
        });
        self.lines.shrink_to_fit();
    }

    /// Leaves a gap in every line, for a new process whose totals begin again.
    pub fn interrupt(&mut self) {
        let last = self
            .last_time()
            .filter(|it| self.interruptions.last() != Some(it));
        self.interruptions.extend(last);
        self.lines
            .iter_mut()
            .for_each(|it| it.totals = [f64::NAN; 2]);
    }

    /// Drops every other point, but not the last, until it fits. If nothing fits, it drops all.
    pub fn shrink_to(&mut self, max_bytes: usize) {
        while self.heap_bytes() > max_bytes {
            let count = self.times.len();
            if count <= 2 {
                // The last time stays, since it tells when the next point is due.
                self.keep_points(|index| index + 1 == count);
                (self.lines, self.interruptions) = (Vec::new(), Vec::new());
                return;
            }
            self.keep_points(|index| (count - index) % 2 == 1);
            self.times.shrink_to_fit();
            self.lines
                .iter_mut()
                .for_each(|it| it.values.shrink_to_fit());
        }
    }

    pub fn heap_bytes(&self) -> usize {
        let of_line = |it: &Line| size_of::<Line>() + 32 + it.name.len() + 4 * it.values.capacity();
        8 * (self.times.capacity() + self.interruptions.len())
            + self.lines.iter().map(of_line).sum::<usize>()
    }

    /// The mean of a plot's first line over the last minute of this process.
    pub fn recent_mean(&self, plot: &Plot) -> Option<f64> {
        let line = self.lines.iter().find(|it| std::ptr::eq(it.plot, plot))?;
        let (mut sum, mut seconds) = (0.0, 0.0);
        for (span, &value) in self.times.windows(2).zip(line.values.get(1..)?).rev() {
            let is_interruption = self.interruptions.last() >= Some(&span[0]);
            if is_interruption || self.last_time()? - span[1] >= MEAN_SECONDS.0 {
                break;
            } else if !value.is_nan() {
                sum += f64::from(value) * (span[1] - span[0]);
                seconds += span[1] - span[0];
            }
        }
        (seconds >= MEAN_SECONDS.1).then(|| sum / seconds)
    }

    /// `order` has the plots that it may hold, in the order in which they are shown.
    pub fn plots(&self, order: impl Iterator<Item = &'static Plot>) -> Vec<PlotData> {
        let data = order.map(|plot| {
            let lines = self.lines.iter().filter(|it| std::ptr::eq(it.plot, plot));
            let mut lines =
                Vec::from_iter(lines.map(|it| (it.name.to_string(), it.values.clone())));
            let mut times = self.times.clone();
            for &time in self.interruptions.iter().rev() {
                let after = self.times.partition_point(|&it| it <= time);
                if (1..self.times.len()).contains(&after) {
                    times.insert(after, self.times[after - 1]);
                    lines.iter_mut().for_each(|it| it.1.insert(after, f32::NAN));
                }
            }
            if plot.has_shares {
                multiply_shares(&mut lines);
            }
            PlotData { plot, times, lines }
        });
        data.filter(|it| !it.lines.is_empty()).collect()
    }

    fn line(&mut self, plot: &'static Plot, name: Cow<'static, str>) -> Option<usize> {
        let known = self
            .lines
            .iter()
            .position(|it| std::ptr::eq(it.plot, plot) && it.name == name);
        known.or_else(|| {
            let index = Some(self.lines.len()).filter(|&it| it < MAX_LINES)?;
            self.lines.push(Line {
                plot,
                name,
                totals: [f64::NAN; 2],
                values: vec![f32::NAN; self.times.len()],
            });
            Some(index)
        })
    }

    fn add_empty_point(&mut self, time: f64) {
        push_sparingly(&mut self.times, time);
        self.lines
            .iter_mut()
            .for_each(|it| push_sparingly(&mut it.values, f32::NAN));
    }

    fn keep_points(&mut self, is_kept: impl Fn(usize) -> bool) {
        fn keep<T>(list: &mut Vec<T>, is_kept: &impl Fn(usize) -> bool) {
            let mut indexes = 0..;
            list.retain(|_| indexes.next().is_some_and(is_kept));
        }
        keep(&mut self.times, &is_kept);
        self.lines
            .iter_mut()
            .for_each(|it| keep(&mut it.values, &is_kept));
    }
}

impl Line {
    fn set_last(&mut self, reading: PlotReading, time: f64) {
        let mut growth = |totals: [f64; 2]| {
            let before = std::mem::replace(&mut self.totals, totals);
            let (above, below) = (totals[0] - before[0], totals[1] - before[1]);
            if above >= 0.0 && below > 0.0 {
                above / below
            } else {
                f64::NAN
            }
        };
        let value = match reading {
            PlotReading::Level(value) => value,
            PlotReading::Rate(total) => growth([total, time]),
            PlotReading::Ratio(above, below) => growth([above, below]),
        };
        if let Some(last) = self
            .values
            .last_mut()
            .filter(|_| (value as f32).is_finite())
        {
            *last = value as f32;
        }
    }
}

/// A `Vec` would double its room, and leave up to half of the history's memory unused.
fn push_sparingly<T>(list: &mut Vec<T>, item: T) {
    if list.len() == list.capacity() {
        list.reserve_exact(5);
    }
    list.push(item);
}

/// Turns the shares into parts of the first line. A share is known only at the points where its totals were
/// refreshed, and holds for the points since the refresh before.
fn multiply_shares(lines: &mut Vec<(String, Vec<f32>)>) {
    let Some(((_, whole), shares)) = lines.split_first_mut() else {
        return;
    };
    for (_, values) in shares.iter_mut() {
        let mut share = f32::NAN;
        for (value, &whole) in values.iter_mut().zip(whole.iter()).rev() {
            if !value.is_nan() || whole.is_nan() {
                share = *value;
            }
            *value = if whole == 0.0 { 0.0 } else { share * whole };
        }
    }
    let size = |line: &(String, Vec<f32>)| line.1.iter().filter(|it| !it.is_nan()).sum::<f32>();
    shares.sort_by(|a, b| size(b).total_cmp(&size(a)));
    let used = shares
        .iter()
        .take(MAX_SHARES)
        .filter(|it| size(it) > 0.0)
        .count();
    lines.truncate(1 + used);
}
