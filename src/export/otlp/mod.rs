//! Pushes snapshots by OTLP, over HTTP or gRPC.

mod delivery;
mod endpoint;
mod environment;
mod history;
mod metrics;
mod points;
mod protobuf;
mod protocol;
mod proxy;
mod push;
mod pusher;
mod reply;
mod request;
mod resource;
mod settings;
mod streams;
#[cfg(test)]
mod tests;
mod transport;

pub use self::pusher::{PushConfig, Pusher};
pub use self::settings::{Options, Settings};
pub use self::transport::Transport;
