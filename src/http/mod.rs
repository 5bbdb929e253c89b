//! The HTTP server: connections, TLS, passwords and routes.

mod access_control;
mod answers;
mod app;
mod auth;
mod coalescing;
mod connection;
mod eviction;
mod gzip;
mod history_updates;
mod listen;
mod login_queue;
pub mod negotiate;
mod page;
mod routes;
mod scrape;
mod server;
mod settings;

pub use self::access_control::AccessControl;
pub use self::history_updates::update_history;
pub use self::listen::ListenAddress;
pub use self::routes::router;
pub use self::server::serve;
pub use self::settings::Settings;
