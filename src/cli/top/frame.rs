//! Lays out one reading as lines of text.

use unicode_width::{UnicodeWidthChar, UnicodeWidthStr};

use super::feed::Reading;
use crate::export::report::TargetReport;
use crate::export::report_table::{
    COLUMNS, Column, count_states, duration_of, findings_of, select,
};
use crate::model::Severity;
use crate::model::names::printable;

/// What the user has chosen with the keys.
#[derive(Default)]
pub struct View {
    pub sort: Option<&'static Column>,
    pub filter: String,
    pub is_typing: bool,
    /// How many targets are scrolled past.
    pub skipped: usize,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Style {
    Plain,
    Muted,
    Heading,
    Finding(Severity),
}

pub struct Line {
    pub text: String,
    pub style: Style,
}

/// `size` is the terminal's columns and rows. Without one, nothing is cut.
pub fn lines(reading: &Reading, view: &mut View, size: Option<(usize, usize)>) -> Vec<Line> {
    let (width, height) = size.unwrap_or((usize::MAX, usize::MAX));
    let line = |style, text: &str| Line {
        text: cut(&printable(text), width),
        style,
    };
    let mut lines = vec![line(Style::Muted, &reading.origin)];
    let report = match &reading.report {
        Ok(report) => report,
        Err(why) => {
            lines.push(line(
                Style::Finding(Severity::Critical),
                &format!("There is no reading, because {why}."),
            ));
            return lines;
        }
    };
    let all = report.targets.iter().chain(&report.ended);
    let entries = select(all.clone(), &view.filter, view.sort);
    let findings = findings_of(&entries);
    let counts = count_states(all).map(|(state, count)| format!("{count} {state}"));
    let plural = if findings.len() == 1 { "" } else { "s" };
    lines.push(line(
        Style::Plain,
        &format!(
            "{}; {} finding{plural}",
            Vec::from_iter(counts).join(", "),
            findings.len()
        ),
    ));
    for warning in report.warnings.iter().take(height / 8) {
        lines.push(line(Style::Finding(Severity::Warning), warning));
    }

    // The findings get up to half of the screen, with their advice if all of that fits.
    let room = (height / 2).saturating_sub(lines.len());
    for (entry, finding) in findings.iter().take(room) {
        let duration = duration_of(finding)
            .map(|it| format!(" {it}"))
            .unwrap_or_default();
        let text = format!(
            "{}: {}{duration}. {}",
            entry.title(),
            finding.kind,
            finding.text
        );
        lines.push(line(Style::Finding(finding.severity), &text));
        if 2 * findings.len() <= room {
            lines.push(line(Style::Muted, &format!("  {}", finding.advice)));
        }
    }
    lines.push(line(Style::Plain, ""));

    let room = height.saturating_sub(lines.len() + 2);
    view.skipped = view.skipped.min(entries.len().saturating_sub(room));
    let shown = Vec::from_iter(entries.iter().skip(view.skipped).take(room).copied());
    let styles = shown.iter().map(|entry| {
        let severity = entry.findings.iter().map(|it| it.severity).min();
        severity.map_or(
            if entry.state == "up" {
                Style::Plain
            } else {
                Style::Muted
            },
            Style::Finding,
        )
    });
    let rows = table(&shown, view.sort)
        .into_iter()
        .zip([Style::Heading].into_iter().chain(styles));
    lines.extend(rows.map(|(text, style)| line(style, &text)));
    if size.is_some() {
        lines.resize_with(height.saturating_sub(1), || line(Style::Plain, ""));
        let position = format!(
            "{} to {} of {}",
            view.skipped + shown.len().min(1),
            view.skipped + shown.len(),
            entries.len()
        );
        lines.push(line(
            Style::Muted,
            &match (view.is_typing, &*view.filter) {
                (true, filter) => format!("Filter: {filter}_"),
                (false, "") => format!("{position}   q quit   ↑↓ scroll   ←→ sort   / filter"),
                (false, filter) => format!("{position} with \"{filter}\"   q quit   Esc show all"),
            },
        ));
    }
    lines
}

/// The heading and a line for each entry. The name comes last, where a narrow terminal cuts only its end.
fn table(entries: &[&TargetReport], sort: Option<&Column>) -> Vec<String> {
    let mark = |column: &Column| {
        if sort.is_some_and(|it| it.heading == column.heading) {
            "▾"
        } else {
            ""
        }
    };
    let mut heading = vec!["PID".to_owned(), "STATE".into(), "SOURCE".into()];
    heading.extend(
        COLUMNS
            .iter()
            .map(|it| it.heading.to_uppercase() + mark(it)),
    );
    let rows = entries.iter().map(|entry| {
        let pid = entry.pid.map(|it| it.to_string());
        let cells = [pid, Some(entry.shown_state().into()), entry.source.clone()]
            .map(Option::unwrap_or_default);
        let cells = cells
            .into_iter()
            .chain(COLUMNS.iter().map(|it| it.text(entry)));
        (
            Vec::from_iter(cells.map(|it| if it.is_empty() { "-".into() } else { it })),
            entry.title(),
        )
    });
    let rows = Vec::from_iter([(heading, "TARGET")].into_iter().chain(rows));
    let width = |column: usize| rows.iter().map(|it| it.0[column].width()).max();
    let widths = Vec::from_iter((0..3 + COLUMNS.len()).filter_map(width));
    let text = |(cells, name): &(Vec<String>, &str)| {
        let padded = cells
            .iter()
            .zip(&widths)
            .enumerate()
            .map(|(column, (cell, &width))| match column {
                1 | 2 => format!("{cell:<width$} "),
                _ => format!("{cell:>width$} "),
            });
        format!("{} {name}", String::from_iter(padded))
    };
    rows.iter().map(text).collect()
}

fn cut(text: &str, mut width: usize) -> String {
    let fits = |it: &char| {
        width
            .checked_sub(it.width().unwrap_or(0))
            .map(|left| width = left)
            .is_some()
    };
    text.chars().take_while(fits).collect()
}

#[test]
fn a_frame_fits_any_terminal_and_a_name_cannot_control_it() {
    use crate::cli::daemon_client::DaemonReport;
    use crate::model::Finding;

    let target = |number| TargetReport {
        name: format!("{number:04}\x1b[2J\n{}", "温".repeat(60)),
        findings: vec![Finding::critical("frozen", "", "")],
        ..TargetReport::default()
    };
    let reading = Reading {
        origin: String::new(),
        report: Ok(DaemonReport {
            targets: (1..=1000).map(target).collect(),
            ..DaemonReport::default()
        }),
    };
    let view = &mut View {
        skipped: usize::MAX,
        ..View::default()
    };
    for (width, height) in [(80, 24), (1, 1), (0, 0), (200, 3)] {
        let lines = lines(&reading, view, Some((width, height)));
        assert_eq!(lines.len(), height.max(1));
        assert!(
            lines
                .iter()
                .all(|it| it.text.width() <= width && !it.text.contains(char::is_control))
        );
        assert!(
            height < 24
                || (lines[22].text.contains("1000")
                    && lines[23].text.starts_with("992 to 1000 of 1000"))
        );
    }
}
