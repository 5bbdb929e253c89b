//! Reads the format, compression and timeout that a scraper asks for in its headers.

use std::time::Duration;

use axum::http::{HeaderMap, HeaderName, header};

use crate::export::prometheus::Format;

const TIMEOUT_HEADER: &str = "x-prometheus-scrape-timeout-seconds";
/// Prometheus's own default.
const DEFAULT_TIMEOUT: f64 = 10.0;

pub fn format(headers: &HeaderMap) -> Format {
    best_format(headers).0
}

/// Whether the scraper takes UTF-8 names in the format that it gets.
pub fn accepts_utf8_names(headers: &HeaderMap) -> bool {
    best_format(headers).1
}

/// Picks the supported format with the highest `q` value. The first wins a tie.
fn best_format(headers: &HeaderMap) -> (Format, bool) {
    let supported = header_items(headers, &header::ACCEPT).filter_map(|item| {
        let allows =
            |name, wanted: &[&str]| item.parameter(name).is_none_or(|it| wanted.contains(&it));
        let format = match item.name.to_ascii_lowercase().as_str() {
            "application/openmetrics-text" if allows("version", &["1.0.0", "0.0.1"]) => {
                Format::OpenMetrics
            }
            "application/vnd.google.protobuf"
                if item.parameter("proto") == Some("io.prometheus.client.MetricFamily")
                    && item.parameter("encoding") == Some("delimited") =>
            {
                Format::Protobuf
            }
            "text/plain" if allows("version", &["0.0.4"]) => Format::Text,
            "text/plain" if allows("version", &["1.0.0"]) => Format::Text1,
            "text/*" | "*/*" => Format::Text,
            _ => return None,
        };
        let is_utf8 = format != Format::Text && item.parameter("escaping") == Some("allow-utf-8");
        Some(((format, is_utf8), item.quality())).filter(|&(_, quality)| quality > 0.0)
    });
    let best = supported.reduce(|best, next| if next.1 > best.1 { next } else { best });
    best.map_or((Format::Text, false), |it| it.0)
}

pub fn accepts_gzip(headers: &HeaderMap) -> bool {
    let quality = |name: &str| {
        let mut header_items = header_items(headers, &header::ACCEPT_ENCODING);
        Some(
            header_items
                .find(|item| item.name.eq_ignore_ascii_case(name))?
                .quality(),
        )
    };
    quality("gzip").or_else(|| quality("*")) > Some(0.0)
}

/// How long the scraper will wait.
pub fn timeout(headers: &HeaderMap) -> Duration {
    let text = headers
        .get(TIMEOUT_HEADER)
        .and_then(|value| value.to_str().ok());
    let seconds = text.and_then(|text| text.trim().parse::<f64>().ok());
    let seconds = seconds.filter(|seconds| seconds.is_finite() && *seconds > 0.0);
    Duration::from_secs_f64(seconds.unwrap_or(DEFAULT_TIMEOUT).clamp(0.1, 120.0))
}

/// One item of a list such as `a/b;version=1;q=0.5, c/d`.
struct HeaderItem<'a> {
    name: &'a str,
    parameters: &'a str,
}

impl<'a> HeaderItem<'a> {
    fn parameter(&self, wanted: &str) -> Option<&'a str> {
        let mut pairs = self
            .parameters
            .split(';')
            .filter_map(|pair| pair.split_once('='));
        let (_, value) = pairs.find(|(name, _)| name.trim().eq_ignore_ascii_case(wanted))?;
        Some(value.trim().trim_matches('"'))
    }

    fn quality(&self) -> f32 {
        self.parameter("q")
            .map_or(1.0, |text| text.parse().unwrap_or(0.0))
    }
}

fn header_items<'a>(
    headers: &'a HeaderMap,
    name: &HeaderName,
) -> impl Iterator<Item = HeaderItem<'a>> + use<'a> {
    let lines = headers
        .get_all(name)
        .into_iter()
        .filter_map(|line| line.to_str().ok());
    lines.flat_map(|line| line.split(',')).map(|item| {
        let (name, parameters) = item.split_once(';').unwrap_or((item, ""));
        HeaderItem {
            name: name.trim(),
            parameters,
        }
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn headers(name: &'static str, value: &str) -> HeaderMap {
        HeaderMap::from_iter([(HeaderName::from_static(name), value.parse().unwrap())])
    }

    #[test]
    fn the_best_supported_format_wins() {
        const PROTOBUF: &str = "application/vnd.google.protobuf;\
            proto=io.prometheus.client.MetricFamily;encoding=delimited";
        const OPEN: &str = "application/openmetrics-text";
        for (accept, expected) in [
            (
                format!("{OPEN};version=1.0.0;escaping=allow-utf-8;q=0.6,*/*;q=0.2"),
                Format::OpenMetrics,
            ),
            (
                format!("{PROTOBUF};q=0.6,{OPEN};version=1.0.0;q=0.5"),
                Format::Protobuf,
            ),
            (
                format!("text/plain;q=0.3, {OPEN} ; Q=0.4"),
                Format::OpenMetrics,
            ),
            (format!("text/plain, {OPEN}"), Format::Text),
            (
                format!("{OPEN};version=2.0.0,text/plain;q=0.1"),
                Format::Text,
            ),
            (
                format!("text/plain;version=1.0.0;escaping=dots,{OPEN};q=0.5"),
                Format::Text1,
            ),
            (format!("{OPEN};q=0"), Format::Text),
            (format!("{OPEN};q=NaN"), Format::Text),
            (PROTOBUF.replace("delimited", "text"), Format::Text),
            (";;,=,".into(), Format::Text),
        ] {
            assert_eq!(format(&headers("accept", &accept)), expected, "{accept}");
        }
    }

    #[test]
    fn gzip_is_used_only_if_it_is_acceptable() {
        for (value, expected) in [
            ("gzip", true),
            ("br, GZIP;q=0.5", true),
            ("*", true),
            ("gzip;q=0, *", false),
            ("identity", false),
        ] {
            assert_eq!(
                accepts_gzip(&headers("accept-encoding", value)),
                expected,
                "{value}"
            );
        }
    }

    #[test]
    fn an_unusable_timeout_is_ignored_and_an_extreme_one_clamped() {
        for (value, millis) in [
            ("1.5", 1500),
            ("1e-9", 100),
            ("1e300", 120_000),
            ("-1", 10_000),
            ("inf", 10_000),
            ("soon", 10_000),
        ] {
            assert_eq!(
                timeout(&headers(TIMEOUT_HEADER, value)).as_millis(),
                millis,
                "{value}"
            );
        }
    }
}
