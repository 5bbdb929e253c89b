//! Names the formats, and encodes a whole snapshot in one of them.

use std::io::{self, Write};
use std::sync::Arc;

use prometheus_client::encoding::{prometheus_protobuf, prometheus_text};

use super::by_family::SamplesByFamily;
use super::protobuf;
use super::text::TextEncoder;
use crate::model::Snapshot;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Format {
    Text,
    OpenMetrics,
    Protobuf,
}

impl Format {
    pub fn content_type(self) -> &'static str {
        match self {
            Self::Text => prometheus_text::CONTENT_TYPE,
            Self::OpenMetrics => "application/openmetrics-text; version=1.0.0; charset=utf-8",
            Self::Protobuf => {
                "application/vnd.google.protobuf; proto=io.prometheus.client.MetricFamily; \
                 encoding=delimited"
            }
        }
    }
}

pub fn encode(snapshot: Snapshot, format: Format, output: &mut dyn Write) -> io::Result<()> {
    let by_family = Arc::new(SamplesByFamily::new(snapshot));
    if format == Format::Protobuf {
        let bytes = prometheus_protobuf::encode_to_vec(&protobuf::registry(by_family));
        return output.write_all(&bytes.map_err(io::Error::other)?);
    }
    TextEncoder::new(by_family, format == Format::OpenMetrics)
        .try_for_each(|chunk| output.write_all(chunk.as_bytes()))
}
