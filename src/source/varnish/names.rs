//! Names a counter as prometheus_varnish_exporter does.
//!
//! A segment's name is a *group*, such as `SMA`, and for most groups a dot and an *instance*, such as `s0`.

use super::description::{Element, Meaning};
use super::families::{FETCHES, SESSIONS};
use crate::model::{Family, Kind};

pub const BACKENDS: &str = "VBE";

/// One counter of every segment of a group.
pub struct Counter {
    pub family: Family,
    /// The value of the label `type`, if several counters share the family.
    pub type_label: Option<String>,
    pub offset: usize,
    pub meaning: Meaning,
}

impl Counter {
    pub fn value_in(&self, body: &[u8]) -> Option<u64> {
        Some(u64::from_le_bytes(*body.get(self.offset..)?.first_chunk()?))
    }
}

pub fn name_counter(group: &str, element: &Element) -> Counter {
    let (name, is_counter) = (
        element.name.to_lowercase(),
        element.meaning == Meaning::Counter,
    );
    let counter = |family, type_label| Counter {
        family,
        type_label,
        offset: element.offset,
        meaning: element.meaning,
    };
    for (prefix, family) in [("sess_", &SESSIONS), ("fetch_", &FETCHES)] {
        if let Some(kind) = name
            .strip_prefix(prefix)
            .filter(|_| group == "MAIN" && is_counter)
        {
            return counter(family.clone(), Some(kind.into()));
        }
    }
    let name = match (group, name.as_str()) {
        ("MAIN", "s_sess") => "varnish_main_sessions_total".into(),
        ("MAIN", "s_fetch") => "varnish_main_fetch_total".into(),
        ("LCK", "creat") => "varnish_lock_created".into(),
        ("LCK", "destroy") => "varnish_lock_destroyed".into(),
        ("LCK", "locks") => "varnish_lock_operations".into(),
        (BACKENDS, _) => format!("varnish_backend_{name}"),
        _ => format!("varnish_{}_{name}", group.to_lowercase()),
    };
    let kind = if is_counter {
        Kind::Counter
    } else {
        Kind::Gauge
    };
    counter(
        Family::foreign(kind, &name, &element.help, &name).bare(),
        None,
    )
}

/// The name of the label that holds the instance.
pub fn instance_label(group: &str, family: &Family) -> &'static str {
    match group {
        "SMA" | "SMF" => "type",
        _ if family.name().starts_with("varnish_lock_") => "target",
        _ => "id",
    }
}

/// The configuration that a backend belongs to, if the operator did not name it: the first, or one that `varnishreload`
/// has loaded. These take each other's place, and their names sort by age.
pub fn unnamed_configuration(instance: &str) -> Option<&str> {
    Some(instance.split_once('.')?.0).filter(|it| *it == "boot" || it.starts_with("reload_"))
}

/// Splits a backend's instance into its name and its address. The name stays the same through `varnishreload`.
pub fn backend_and_server(instance: &str) -> (&str, &str) {
    let name = match instance.split_once('.') {
        Some((_, name)) if unnamed_configuration(instance).is_some() => name,
        _ => instance,
    };
    name.strip_suffix(')')
        .and_then(|it| it.split_once('('))
        .unwrap_or((name, "unknown"))
}
