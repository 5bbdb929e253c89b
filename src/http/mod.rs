//! The HTTP server: connections, TLS, passwords and routes.

mod access_control;
mod answers;
mod app;
mod auth;
mod coalescing;
mod connection;
mod eviction;
mod gzip;
mod listen;
mod login_queue;
pub mod negotiate;
mod routes;
mod scrape;
mod server;
mod settings;
mod status_page;

pub use self::access_control::AccessControl;
pub use self::listen::ListenAddress;
pub use self::routes::router;
pub use self::server::serve;
pub use self::settings::Settings;
