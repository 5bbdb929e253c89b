//! The two protocols over which OTLP can be pushed.

use serde::Deserialize;

#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize)]
pub enum Protocol {
    #[default]
    #[serde(rename = "http/protobuf")]
    Http,
    #[serde(rename = "grpc")]
    Grpc,
}

impl Protocol {
    /// What to say when a receiver seems to speak the other protocol.
    pub fn advice_on_mismatch(self) -> &'static str {
        match self {
            Self::Http => {
                "the receiver seems to speak gRPC; set otlp.protocol or OTEL_EXPORTER_OTLP_PROTOCOL to \"grpc\", or use its port for HTTP, usually 4318"
            }
            Self::Grpc => {
                "the receiver seems to speak HTTP/1.1; set otlp.protocol or OTEL_EXPORTER_OTLP_PROTOCOL to \"http/protobuf\", or use its port for gRPC, usually 4317"
            }
        }
    }
}
