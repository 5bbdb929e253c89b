//! Maps the `apache_*` families to the metrics of the OpenTelemetry Collector's `apache` receiver.

use super::families::*;
use super::scoreboard::STATES;
use crate::model::{Attributes, Convention, Form, Instrument, Translation};

static REQUESTS: Instrument =
    Instrument::new("apache.requests", "{requests}", "Requests answered.");
static TRAFFIC: Instrument = Instrument::new("apache.traffic", "By", "Data sent.");
static REQUEST_TIME: Instrument =
    Instrument::new("apache.request.time", "ms", "Time spent on requests.");
static TIME_UP: Instrument = Instrument::new(
    "apache.uptime",
    "s",
    "Time since the start or the last full restart.",
);
static BUSY_OR_IDLE: Instrument = Instrument::new(
    "apache.workers",
    "{workers}",
    "Workers that are busy or idle.",
);
static BY_STATE: Instrument =
    Instrument::new("apache.scoreboard", "{workers}", "Workers in each state.");
static CURRENT: Instrument = Instrument::new(
    "apache.current_connections",
    "{connections}",
    "Open connections.",
);
static ASYNC: Instrument = Instrument::new(
    "apache.connections.async",
    "{connections}",
    "Connections that hold no worker, by state.",
);
static CPU_TIME: Instrument = Instrument::new(
    "apache.cpu.time",
    "s",
    "CPU time of the server itself and of its children.",
);
static LOAD: Instrument = Instrument::new(
    "apache.cpu.load",
    "%",
    "CPU time as a percentage of the uptime.",
);

pub fn list() -> Vec<Convention> {
    let translations = [
        (&ACCESSES, Translation::new(&REQUESTS)),
        (&SENT_BYTES, Translation::new(&TRAFFIC)),
        (&DURATION, Translation::new(&REQUEST_TIME)),
        (&UPTIME, Translation::new(&TIME_UP)),
        (&WORKERS, Translation::new(&BUSY_OR_IDLE)),
        (
            &SCOREBOARD,
            Translation {
                relabel: rename_state,
                ..Translation::new(&BY_STATE)
            },
        ),
        (
            &CONNECTIONS,
            Translation {
                selects: |it| it.get("state").is_some_and(|state| state == "total"),
                relabel: |name, _| (name == "state").then(Vec::new),
                ..Translation::new(&CURRENT)
            },
        ),
        (
            &CONNECTIONS,
            Translation {
                selects: |it| it.get("state").is_some_and(|state| state != "total"),
                relabel: |name, value| {
                    (name == "state").then(|| vec![("connection_state", value.into())])
                },
                ..Translation::new(&ASYNC)
            },
        ),
        (&CPU_SECONDS, Translation::new(&CPU_TIME)),
        (
            &CPU_LOAD,
            Translation {
                stays_gauge: true,
                ..Translation::new(&LOAD)
            },
        ),
    ];
    let translated = translations.map(|(family, it)| Convention {
        family,
        form: Form::Translated(it),
    });
    let omitted = [&SENT_KILOBYTES, &CPU_MILLIS].map(|family| Convention {
        family,
        form: Form::Omitted,
    });
    translated.into_iter().chain(omitted).collect()
}

fn rename_state(name: &str, value: &str) -> Option<Attributes> {
    let state = STATES.iter().find(|it| name == "state" && it.0 == value)?;
    Some(vec![("state", state.1.into())])
}
