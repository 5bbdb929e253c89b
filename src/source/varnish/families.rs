//! The families of prometheus_varnish_exporter whose names and help do not come from Varnish's own description.

crate::model::families! {
    FAMILIES:
    UP = gauge("varnish_up", "1 while the child, which serves the requests, runs."),
    VERSION = gauge("varnish_version", "1, with the version in its labels."),
    BACKEND_UP = gauge("varnish_backend_up", "1 if a backend passed its last probe. Without a probe it means nothing: some versions give 0, and others 1."),
    BACKEND_SEEN_UP = gauge("varnish_backend_seen_up", "1 if a passed probe of the backend has been seen in this configuration, so that it has a probe."),
    SESSIONS = bare_counter("varnish_main_sessions", "Sessions, by what happened to them."),
    FETCHES = bare_counter("varnish_main_fetch", "Fetches from a backend, by what kind of answer they got."),
}
