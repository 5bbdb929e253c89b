//! Renders `/target?id=ID`: one target's findings, plots and details.

use maud::{Markup, html};

use super::{layout, parts, plot};
use crate::export::report::{Report, TargetReport};
use crate::export::report_table::{COLUMNS, findings_of};
use crate::history::PlotData;
use crate::model::Quantity;

/// Returns whether anything is known of the ID, and the page.
pub fn render(report: &Report, id: &str, plots: &[PlotData]) -> (bool, String) {
    let entry = report
        .targets
        .iter()
        .chain(&report.ended)
        .find(|it| it.id.as_deref() == Some(id));
    let is_known = entry.is_some() || !plots.is_empty();
    let content = html! {
        section #target data-live {
            @match entry {
                Some(entry) => (heading(entry)),
                None => {
                    h1 { bdi { (id) } }
                    p.muted { "No target has this ID now. " a href="./" { "See all targets." } }
                }
            }
            @if !plots.is_empty() {
                div.plots { @for data in plots { (plot::render(data)) } }
            } @else if is_known {
                p.muted { "There are no plots for it." }
            }
            @if let Some(entry) = entry { (details(entry)) }
        }
    };
    (is_known, layout::page(report, id, content))
}

fn heading(entry: &TargetReport) -> Markup {
    let values = COLUMNS.iter().map(|it| (it.heading, it.text(entry)));
    html! {
        h1 { bdi { (entry.name) } (parts::labels(entry)) }
        dl.values {
            div { dt { "State" } dd { (parts::state(entry)) } }
            @for (heading, text) in values.filter(|it| !it.1.is_empty()) { div { dt { (heading) } dd { (text) } } }
        }
        ul { @for (_, finding) in findings_of(&[entry]) { (parts::finding(None, finding)) } }
    }
}

fn details(entry: &TargetReport) -> Markup {
    let facts = [
        ("Source", entry.source.clone()),
        ("Version", entry.version.clone()),
        ("PID", entry.pid.map(|it| it.to_string())),
    ];
    html! {
        @for problem in &entry.problems { p.problem { (parts::problem(problem)) } }
        @if let Some(hint) = &entry.hint { p.problem { (hint.cause) br; b { "How: " } (hint.remedy) } }
        @for note in &entry.notes { p.problem { b { "Note: " } (note) } }
        dl.values {
            @for (heading, text) in facts {
                @if let Some(text) = text.filter(|it| !it.is_empty()) { div { dt { (heading) } dd { bdi { (text) } } } }
            }
            @if entry.state != TargetReport::ENDED {
                div { dt { "Series" } dd { a href=(parts::link("metrics", &[("target", entry.title())])) { (entry.series) } } }
                div { dt { "Read in" } dd { (Quantity::Seconds.format(entry.read_seconds)) } }
            }
        }
    }
}
