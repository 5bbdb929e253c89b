//! Interprets a receiver's reply, following the sections "OTLP/HTTP Response" and "OTLP/gRPC
//! Response" of the specification.

use std::time::{Duration, SystemTime};

use axum::http::{HeaderMap, StatusCode, header};
use base64::Engine;
use opentelemetry_proto::tonic::collector::metrics::v1::{
    ExportMetricsPartialSuccess, ExportMetricsServiceResponse,
};
use percent_encoding::percent_decode;
use prost::Message;

#[derive(Debug, PartialEq)]
pub enum Outcome {
    /// The receiver took the request, though it may have rejected some points or sent a warning.
    Accepted {
        rejected: u64,
        warning: Option<String>,
    },
    /// The request failed and must not be retried.
    Refused(String),
    /// The request may be retried, after the delay that the receiver asks for, if any.
    Retry(String, Option<Duration>),
}

impl Outcome {
    pub fn reason_mut(&mut self) -> Option<&mut String> {
        match self {
            Self::Accepted { warning, .. } => warning.as_mut(),
            Self::Refused(reason) | Self::Retry(reason, _) => Some(reason),
        }
    }
}

/// `google.rpc.Status`.
#[derive(Message)]
struct Status {
    #[prost(string, tag = "2")]
    message: String,
    #[prost(message, repeated, tag = "3")]
    details: Vec<Any>,
}

#[derive(Message)]
struct Any {
    #[prost(string, tag = "1")]
    type_url: String,
    #[prost(bytes, tag = "2")]
    value: Vec<u8>,
}

#[derive(Message)]
struct RetryInfo {
    #[prost(message, tag = "1")]
    delay: Option<Delay>,
}

#[derive(Message)]
struct Delay {
    #[prost(uint64, tag = "1")]
    seconds: u64,
    #[prost(uint32, tag = "2")]
    nanos: u32,
}

/// `body` is `None` if it could not be decompressed.
pub fn of_http(status: StatusCode, headers: &HeaderMap, body: Option<&[u8]>) -> Outcome {
    if status.is_success() {
        return accepted(body);
    }
    let detail = body.and_then(|body| error_message(headers, body));
    let reason = explain(format!("HTTP {status}"), &detail.unwrap_or_default());
    match status.as_u16() {
        429 | 502 | 503 | 504 => Outcome::Retry(reason, retry_after(headers)),
        _ => Outcome::Refused(reason),
    }
}

/// The specification wants a `Status`, but receivers and proxies also send plain text and JSON.
fn error_message(headers: &HeaderMap, body: &[u8]) -> Option<String> {
    if let Some(status) = Status::decode(body)
        .ok()
        .filter(|it| !it.message.is_empty())
    {
        return Some(status.message);
    }
    if let Ok(json) = serde_json::from_slice::<serde_json::Value>(body) {
        let message = ["message", "error"]
            .iter()
            .find_map(|key| json[key].as_str());
        return Some(message.map_or_else(|| json.to_string(), Into::into));
    }
    let text = str::from_utf8(body).ok()?.trim();
    // A page is mostly markup, and may quote a secret in an encoding that hides it from masking.
    let kind = headers
        .get(header::CONTENT_TYPE)
        .and_then(|it| it.to_str().ok());
    let is_page = text.starts_with('<') || kind.is_some_and(|it| it.contains("html"));
    let is_binary = text.contains(|c: char| c.is_control() && !c.is_whitespace());
    (!is_page && !is_binary).then(|| text.into())
}

/// Interprets a gRPC reply. `headers` includes the trailers, and `message` has no length prefix.
pub fn of_grpc(status: StatusCode, headers: &HeaderMap, message: Option<&[u8]>) -> Outcome {
    const RESOURCE_EXHAUSTED: u8 = 8;
    /// CANCELLED, DEADLINE_EXCEEDED, ABORTED, OUT_OF_RANGE, UNAVAILABLE and DATA_LOSS.
    const RETRYABLE: [u8; 6] = [1, 4, 10, 11, 14, 15];
    let code = headers
        .get("grpc-status")
        .and_then(|it| it.to_str().ok()?.parse::<u8>().ok());
    let Some(code) = code else {
        return match status {
            StatusCode::OK => {
                Outcome::Refused("the answer is not gRPC; check the port and the protocol".into())
            }
            _ => of_http(status, headers, message),
        };
    };
    let detail = headers
        .get("grpc-message")
        .map(|it| percent_decode(it.as_bytes()).decode_utf8_lossy());
    let reason = explain(format!("gRPC status {code}"), &detail.unwrap_or_default());
    match (code, retry_info(headers)) {
        (0, _) => accepted(message),
        (RESOURCE_EXHAUSTED, delay @ Some(_)) => Outcome::Retry(reason, delay),
        (_, delay) if RETRYABLE.contains(&code) => Outcome::Retry(reason, delay),
        _ => Outcome::Refused(reason),
    }
}

/// gRPC maps a stream's reset codes to statuses, of which OTLP retries only those of these two.
pub fn of_reset(reason: h2::Reason) -> Outcome {
    let text = format!("the gRPC stream was reset with {reason:?}");
    match reason {
        h2::Reason::REFUSED_STREAM | h2::Reason::CANCEL => Outcome::Retry(text, None),
        _ => Outcome::Refused(text),
    }
}

fn accepted(body: Option<&[u8]>) -> Outcome {
    let Some(response) = body.and_then(decode_response) else {
        return Outcome::Refused(
            "the answer is not OTLP, and may be a login page; check the endpoint's URL and headers"
                .into(),
        );
    };
    let partial = response.partial_success.unwrap_or_default();
    let rejected = u64::try_from(partial.rejected_data_points).unwrap_or(0);
    let warning = match (rejected, partial.error_message.as_str()) {
        (0, "") => None,
        (0, detail) => Some(explain("the receiver warns".into(), detail)),
        (_, detail) => Some(explain(
            format!("the receiver rejected {rejected} points"),
            detail,
        )),
    };
    Outcome::Accepted { rejected, warning }
}

/// A receiver that answers protobuf in OTLP's JSON has still taken the request.
fn decode_response(body: &[u8]) -> Option<ExportMetricsServiceResponse> {
    let Ok(json) = serde_json::from_slice::<serde_json::Value>(body) else {
        return ExportMetricsServiceResponse::decode(body).ok();
    };
    if json.as_object()?.keys().any(|key| key != "partialSuccess") {
        return None;
    }
    let partial = &json["partialSuccess"];
    let rejected = &partial["rejectedDataPoints"];
    let rejected = rejected
        .as_i64()
        .or_else(|| rejected.as_str()?.parse().ok());
    Some(ExportMetricsServiceResponse {
        partial_success: Some(ExportMetricsPartialSuccess {
            rejected_data_points: rejected.unwrap_or(0),
            error_message: partial["errorMessage"].as_str().unwrap_or("").into(),
        }),
    })
}

fn explain(what: String, detail: &str) -> String {
    match detail {
        "" => what,
        _ => format!("{what}: {detail}"),
    }
}

fn retry_after(headers: &HeaderMap) -> Option<Duration> {
    let text = headers.get(header::RETRY_AFTER)?.to_str().ok()?.trim();
    let until_date = || {
        Some(
            httpdate::parse_http_date(text)
                .ok()?
                .duration_since(SystemTime::now())
                .unwrap_or_default(),
        )
    };
    text.parse()
        .ok()
        .map(Duration::from_secs)
        .or_else(until_date)
}

fn retry_info(headers: &HeaderMap) -> Option<Duration> {
    let encoded = headers
        .get("grpc-status-details-bin")?
        .to_str()
        .ok()?
        .trim_end_matches('=');
    let bytes = base64::engine::general_purpose::STANDARD_NO_PAD
        .decode(encoded)
        .ok()?;
    let details = Status::decode(&*bytes).ok()?.details;
    let info = details
        .iter()
        .find(|it| it.type_url.ends_with("/google.rpc.RetryInfo"))?;
    let delay = RetryInfo::decode(&*info.value)
        .ok()?
        .delay
        .unwrap_or_default();
    Some(
        Duration::from_secs(delay.seconds).saturating_add(Duration::from_nanos(delay.nanos.into())),
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_delay_is_seconds_or_a_date() {
        let delay = |text: &str| {
            retry_after(&HeaderMap::from_iter([(
                header::RETRY_AFTER,
                text.parse().unwrap(),
            )]))
        };
        assert_eq!(delay("120"), Some(Duration::from_secs(120)));
        assert_eq!(delay("Sun, 06 Nov 1994 08:49:37 GMT"), Some(Duration::ZERO));
        assert!(delay("Fri, 01 Jan 2100 00:00:00 GMT").unwrap() > Duration::from_secs(86_400));
        assert_eq!(delay("-1"), None);
    }
}
