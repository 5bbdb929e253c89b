//! The names of nginx-prometheus-exporter.

crate::model::families! {
    FAMILIES:
    UP = gauge("nginx_up", "1 while the counters can be read."),
    ACCEPTED = bare_counter("nginx_connections_accepted", "Client connections accepted."),
    HANDLED = bare_counter("nginx_connections_handled", "Client connections accepted, less those dropped for lack of resources."),
    REQUESTS = counter("nginx_http_requests", "HTTP requests begun."),
    ACTIVE = gauge("nginx_connections_active", "Open client connections."),
    READING = gauge("nginx_connections_reading", "Requests whose header is still arriving."),
    WRITING = gauge("nginx_connections_writing", "Requests that are being answered, or that wait for an upstream."),
    WAITING = gauge("nginx_connections_waiting", "Open client connections that have no request."),
}
