//! Lists every numeric counter for rules, with its true type and unit. The JVM declares many of
//! them wrongly.

use super::counters::Counters;
use super::layout::{PerfEntry, Units, Variability};
use crate::model::{Computation, Definition, Family, Kind, Scale, Schema, formula, names};

pub fn define(schema: &mut Schema, counters: &Counters<'_>) {
    let mut listed = std::collections::HashSet::new();
    for entry in &counters.table.entries {
        if listed.insert(&entry.name)
            && let Some(definition) = describe(counters, entry)
        {
            schema.add(definition, []);
        }
    }
}

fn describe(counters: &Counters<'_>, entry: &PerfEntry<'_>) -> Option<Definition> {
    let name = &*entry.name;
    let id = counters.id(name)?;
    let (unit, scale) = unit(counters, name, entry.units)?;
    let kind = match entry.variability == Variability::Monotonic || is_cumulative(name) {
        true => Kind::Counter,
        false => Kind::Gauge,
    };
    let mut metric = format!("hotspot_{}", names::split_words(name));
    // Prometheus reserves the suffix `_count` for histograms.
    if kind == Kind::Counter
        && let Some(stem) = metric.strip_suffix("_count")
    {
        metric = stem.into();
    }
    if !metric.ends_with(unit) {
        metric.push_str(unit);
    }
    let family = Family::foreign(kind, &metric, &format!("HotSpot's {name}"), name);
    let value = formula(move |row| row.number(id));
    let mut definition = Definition::new(&family, Computation::Formula(value));
    (definition.scale, definition.is_spare) = (scale, true);
    definition.set_raw(name, &[id]);
    Some(definition)
}

/// Whether the counter belongs to the class library, which declares even its totals as variable.
fn is_from_class_library(name: &str) -> bool {
    let prefixes = ["sun.classloader.", "sun.zip.", "sun.urlClassLoader."];
    prefixes.iter().any(|prefix| name.starts_with(prefix))
}

fn is_cumulative(name: &str) -> bool {
    name == "sun.cls.methodBytes" || is_from_class_library(name)
}

/// Returns the unit suffix and the scale, or `None` if the file lacks what the conversion needs.
fn unit(counters: &Counters<'_>, name: &str, declared: Units) -> Option<(&'static str, Scale)> {
    let seconds = |per_second| ("_seconds", Scale::per(per_second));
    let policy = name.strip_prefix("sun.gc.policy.");
    Some(match (name, declared) {
        ("sun.rt.createVmBeginTime" | "sun.rt.createVmEndTime" | "sun.rt.vmInitDoneTime", _) => {
            seconds(1e3)
        }
        ("sun.cls.defineAppClasses" | "sun.ci.threads", _) => ("", Scale::ONE),
        (_, Units::Bytes)
            if matches!(
                policy,
                Some("boundaryMoved" | "fullFollowsScavenge" | "scavengeSkipped")
            ) =>
        {
            ("", Scale::ONE)
        }
        (_, Units::Bytes) if name.starts_with("sun.gc.tlab.") => {
            ("_bytes", Scale::ONE.times(counters.word_size()? as f64))
        }
        (_, Units::Bytes) => ("_bytes", Scale::ONE),
        (_, Units::Ticks) if policy.is_some() && name.ends_with("Cost") => {
            ("_ratio", Scale::per(100.0))
        }
        (_, Units::Ticks) if policy.is_some() => seconds(1e3),
        (_, Units::Ticks) if name.contains("cpu_time") => seconds(1e9),
        (_, Units::Ticks) => seconds(counters.frequency()?),
        (_, Units::Hertz) => ("_hertz", Scale::ONE),
        _ if is_from_class_library(name) && name.ends_with("Time") => seconds(1e9),
        _ => ("", Scale::ONE),
    })
}
