//! Maps the `nginx_*` families to the metrics of the OpenTelemetry Collector's `nginx` receiver.

use super::families::*;
use crate::model::{Convention, Form, Instrument, Translation};

static ACCEPTED_INSTRUMENT: Instrument = Instrument::new(
    "nginx.connections_accepted",
    "connections",
    "Client connections accepted.",
);
static HANDLED_INSTRUMENT: Instrument = Instrument::new(
    "nginx.connections_handled",
    "connections",
    "Client connections handled.",
);
static REQUESTS_INSTRUMENT: Instrument =
    Instrument::new("nginx.requests", "requests", "HTTP requests begun.");
static CURRENT: Instrument = Instrument::new(
    "nginx.connections_current",
    "connections",
    "Client connections, by state.",
);

pub fn list() -> Vec<Convention> {
    let in_state = |state| Translation {
        text_attribute: Some(("state", state)),
        ..Translation::new(&CURRENT)
    };
    let translations = [
        (&ACCEPTED, Translation::new(&ACCEPTED_INSTRUMENT)),
        (&HANDLED, Translation::new(&HANDLED_INSTRUMENT)),
        (&REQUESTS, Translation::new(&REQUESTS_INSTRUMENT)),
        (&ACTIVE, in_state("active")),
        (&READING, in_state("reading")),
        (&WRITING, in_state("writing")),
        (&WAITING, in_state("waiting")),
    ];
    translations
        .map(|(family, it)| Convention {
            family,
            form: Form::Translated(it),
        })
        .into()
}
