//! Pushes snapshots by OTLP, over HTTP or gRPC.

mod endpoint;
mod environment;
mod metrics;
mod points;
mod protocol;
mod proxy;
mod push;
mod pusher;
mod reply;
mod resource;
mod settings;
mod streams;
mod transport;

pub use self::pusher::{PushConfig, Pusher};
pub use self::settings::{Options, Settings};
pub use self::transport::Transport;
