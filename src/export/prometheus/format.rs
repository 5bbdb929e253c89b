//! Names the formats, and picks the encoder for each.

use std::io::{self, Write};
use std::sync::Arc;

use prometheus_client::encoding::prometheus_text;

use super::by_family::SamplesByFamily;
use super::protobuf::ProtobufEncoder;
use super::text::TextEncoder;
use crate::model::Snapshot;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Format {
    Text,
    /// Version 1.0.0 of the text format, which differs only in that it can have UTF-8 names.
    Text1,
    OpenMetrics,
    Protobuf,
}

impl Format {
    pub fn content_type_with_utf8_names(self) -> String {
        let plain = self
            .content_type()
            .trim_end_matches("; escaping=underscores");
        format!("{plain}; escaping=allow-utf-8")
    }

    pub fn content_type(self) -> &'static str {
        match self {
            Self::Text => prometheus_text::CONTENT_TYPE,
            Self::Text1 => "text/plain; version=1.0.0; charset=utf-8; escaping=underscores",
            Self::OpenMetrics => {
                "application/openmetrics-text; version=1.0.0; charset=utf-8; escaping=underscores"
            }
            Self::Protobuf => {
                "application/vnd.google.protobuf; proto=io.prometheus.client.MetricFamily; \
                 encoding=delimited"
            }
        }
    }
}

/// The chunks of a body, which are encoded only as they are asked for.
pub type Chunks = Box<dyn Iterator<Item = Vec<u8>> + Send>;

pub fn chunks(by_family: Arc<SamplesByFamily>, format: Format) -> Chunks {
    match format {
        Format::Protobuf => Box::new(ProtobufEncoder::new(by_family)),
        _ => Box::new(TextEncoder::new(by_family, format == Format::OpenMetrics)),
    }
}

pub fn encode(snapshot: Snapshot, format: Format, output: &mut dyn Write) -> io::Result<()> {
    let by_family = Arc::new(SamplesByFamily::new(snapshot));
    chunks(by_family, format).try_for_each(|chunk| output.write_all(&chunk))
}
