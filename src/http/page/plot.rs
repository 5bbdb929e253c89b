//! Draws one plot. The lines are an SVG that stretches to any width, and all text is HTML beside it.

use std::fmt::Write;

use maud::{Markup, html};

use super::parts;
use crate::history::{PlotData, WINDOW};
use crate::model::{PlotLines, Quantity};

/// The SVG is this many units wide and high.
const SIZE: f64 = 1000.0;
/// A young target's plot is not stretched to less than this many seconds.
const LEAST_SPAN: f64 = 120.0;

pub fn render(data: &PlotData) -> Markup {
    let quantity = data.plot.quantity;
    let (first, end) = (data.times[0], data.times[data.times.len() - 1]);
    let span = (end - first).clamp(LEAST_SPAN, WINDOW);
    let xs = Vec::from_iter(
        data.times
            .iter()
            .map(|it| (SIZE * (1.0 - (end - it) / span)).round()),
    );
    let highest =
        |(_, values): &(_, Vec<f32>)| f64::from(values.iter().copied().fold(0.0, f32::max));
    let is_limit = |name: &str| name == PlotLines::LIMIT;
    let of_values = data
        .lines
        .iter()
        .filter(|it| !is_limit(&it.0))
        .map(highest)
        .fold(0.0, f64::max);
    // A limit that is far away would flatten the other lines, so only the legend has it.
    let in_view = data
        .lines
        .iter()
        .map(highest)
        .filter(|&it| it <= 8.0 * of_values);
    let top = axis_top(in_view.fold(0.0, f64::max), quantity);
    let text = |value: &f32| {
        if value.is_nan() {
            "–".into()
        } else {
            quantity.format(f64::from(*value))
        }
    };
    let class = |index: usize, name: &str| {
        if is_limit(name) {
            "limit".into()
        } else {
            format!("line{index}")
        }
    };
    html! {
        figure data-xs=(join(&xs, f64::to_string)) data-times=(join(&data.times, |it| format!("{it:.0}"))) {
            figcaption { (data.plot.title) " " span.cursor.muted {} }
            div.scale { @for share in [1.0, 0.5, 0.0] { span { (quantity.format(share * top)) } } }
            svg viewBox={ "0 0 " (SIZE) " " (SIZE) } preserveAspectRatio="none" role="img" aria-label=(data.plot.title) {
                path.grid d={ "M0 0H" (SIZE) "M0 " (SIZE / 2.0) "H" (SIZE) "M0 " (SIZE) "H" (SIZE) } {}
                @for (index, (name, values)) in data.lines.iter().enumerate() {
                    path.(class(index, name)) d=(path(&xs, values, top)) {}
                }
                path.cursor {}
            }
            div.times { (parts::time(end - span)) (parts::time(end)) }
            ul.legend {
                @for (index, (name, values)) in data.lines.iter().enumerate() {
                    li.(class(index, name)) {
                        bdi { (name) } " "
                        b data-values=(join(values, text)) { (text(values.iter().rev().take(3).find(|it| !it.is_nan()).unwrap_or(&f32::NAN))) }
                    }
                }
            }
        }
    }
}

fn join<T>(items: &[T], text: impl Fn(&T) -> String) -> String {
    Vec::from_iter(items.iter().map(text)).join(",")
}

/// A round number in the unit that the axis shows, at or above `highest`, whose half is round too.
fn axis_top(highest: f64, quantity: Quantity) -> f64 {
    let least = match quantity {
        Quantity::Ratio => 0.02,
        Quantity::Seconds => 0.002,
        Quantity::Count | Quantity::PerSecond | Quantity::Bytes => 2.0,
    };
    let highest = highest.max(least);
    let unit = quantity.unit_for(highest).0;
    let power = unit * 10_f64.powf((highest / unit).log10().floor());
    let steps = [1.0, 1.5, 2.0, 3.0, 4.0, 6.0, 8.0, 10.0].map(|it| it * power);
    steps
        .into_iter()
        .filter(|it| quantity != Quantity::Count || it % 2.0 == 0.0)
        .find(|&it| it >= highest * 0.999)
        .unwrap_or(highest)
}

/// A missing value breaks the line. Each piece starts with a line of no length, so a lone point is a dot.
fn path(xs: &[f64], values: &[f32], top: f64) -> String {
    let (mut path, mut is_drawing) = (String::new(), false);
    for (x, &value) in xs.iter().zip(values) {
        let y = (SIZE * (1.0 - f64::from(value) / top)).round();
        let is_shown = (-1.0..=SIZE).contains(&y);
        if is_shown {
            let _ = if is_drawing {
                write!(path, "L{x} {y}")
            } else {
                write!(path, "M{x} {y}h0")
            };
        }
        is_drawing = is_shown;
    }
    path
}

#[test]
fn the_axis_ends_at_a_round_number_and_a_gap_breaks_the_line() {
    const MIB: f64 = 1024.0 * 1024.0;
    assert_eq!(axis_top(128.0 * MIB, Quantity::Bytes), 150.0 * MIB);
    assert_eq!(
        [0.0, 7.0, 10.0].map(|it| axis_top(it, Quantity::Count)),
        [2.0, 8.0, 10.0]
    );
    assert_eq!(
        path(&[0.0, 1.0, 2.0, 3.0], &[0.0, 4.0, f32::NAN, 1.0], 4.0),
        "M0 1000h0L1 0M3 750h0"
    );
}
