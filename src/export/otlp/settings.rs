//! Resolves the `[otlp]` table and the `OTEL_*` variables into one set of options. The file takes
//! precedence, then the variable for metrics, then the variable for all signals.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::Duration;

use axum::http::{HeaderMap, HeaderName, HeaderValue, header};
use serde::Deserialize;

use super::endpoint::Endpoint;
use super::environment::{Environment, Variable};
use super::protocol::Protocol;
use crate::model::Interval;
use crate::tls::{PemFile, PemFiles};

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields, expecting = "a table")]
pub struct Settings {
    endpoint: Option<Endpoint>,
    protocol: Option<Protocol>,
    interval: Option<Interval<100>>,
    timeout: Option<Interval<1>>,
    compression: Option<Compression>,
    headers: Option<Headers>,
    ca_file: PathBuf,
    cert_file: PathBuf,
    key_file: PathBuf,
    names: Names,
    temporality: Option<Temporality>,
    histograms: Option<Histograms>,
    resource_attributes: BTreeMap<String, String>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Compression {
    #[default]
    None,
    Gzip,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Names {
    #[default]
    Semconv,
    Prometheus,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Temporality {
    #[default]
    Cumulative,
    Delta,
    /// Only histograms are deltas. The specification keeps asynchronous counters cumulative, and
    /// every counter here is asynchronous.
    LowMemory,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Histograms {
    #[default]
    #[serde(alias = "explicit_bucket_histogram")]
    Explicit,
    #[serde(alias = "base2_exponential_bucket_histogram")]
    Exponential,
}

/// Extra request headers. Each value is marked sensitive, so that `Debug` does not print it.
#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(try_from = "BTreeMap<String, String>")]
struct Headers(HeaderMap);

impl TryFrom<BTreeMap<String, String>> for Headers {
    type Error = String;

    fn try_from(pairs: BTreeMap<String, String>) -> Result<Self, String> {
        const MAX_HEADERS: usize = 100;
        const RESERVED: [HeaderName; 6] = [
            header::CONTENT_TYPE,
            header::CONTENT_LENGTH,
            header::CONTENT_ENCODING,
            header::TRANSFER_ENCODING,
            header::TE,
            header::CONNECTION,
        ];
        /// These say only what a request says anyway, so they are left out and not refused.
        const IMPLIED: [(&str, &str); 4] = [
            ("content-type", "application/x-protobuf"),
            ("content-type", "application/grpc"),
            ("te", "trailers"),
            ("connection", "keep-alive"),
        ];
        if pairs.len() > MAX_HEADERS {
            return Err(format!("the limit is {MAX_HEADERS} headers; remove some"));
        }
        let mut headers = HeaderMap::new();
        for (name, value) in pairs {
            let name = HeaderName::try_from(name).map_err(|_| "a header's name is illegal; use letters, digits and `-`, with no space or colon")?;
            if IMPLIED.contains(&(name.as_str(), &value.trim().to_ascii_lowercase())) {
                continue;
            }
            if RESERVED.contains(&name) {
                return Err(format!("the exporter sets `{name}` itself; remove it"));
            }
            let illegal = |_| {
                format!(
                    "the value of `{name}` holds a line break or another control character; remove it"
                )
            };
            let mut value = HeaderValue::try_from(value.trim()).map_err(illegal)?;
            value.set_sensitive(true);
            headers.insert(name, value);
        }
        Ok(Self(headers))
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Options {
    /// The full URL, including the path for metrics.
    pub endpoint: Endpoint,
    pub protocol: Protocol,
    pub interval: Duration,
    /// The time limit for one request.
    pub timeout: Duration,
    /// The time limit for a whole push, including its retries.
    pub push_timeout: Duration,
    pub compression: Compression,
    pub headers: HeaderMap,
    pub tls: PemFiles,
    pub names: Names,
    pub temporality: Temporality,
    pub histograms: Histograms,
    pub attributes: BTreeMap<String, String>,
    /// The `service.name` of the exporter's own resource.
    pub service_name: Option<String>,
}

impl Options {
    /// Returns `None` if pushing is off. An error starts with the name of the setting.
    pub fn resolve(
        file: Option<&Settings>,
        lookup: &dyn Fn(&str) -> Option<String>,
    ) -> Result<Option<Self>, String> {
        let env = Environment(lookup);
        if !is_enabled(file.is_some(), &env) {
            return Ok(None);
        }
        let file = file.cloned().unwrap_or_default();
        let protocol = file
            .protocol
            .or_else(|| env.exporter("PROTOCOL").find_map(Variable::choice))
            .unwrap_or_default();
        let seconds = Duration::from_secs;
        let from_env = env
            .get("OTEL_RESOURCE_ATTRIBUTES")
            .and_then(Variable::attributes);
        let attributes = from_env
            .into_iter()
            .flatten()
            .chain(file.resource_attributes.clone());
        let metrics = |ending| env.get(&format!("OTEL_EXPORTER_OTLP_METRICS_{ending}"));
        Ok(Some(Self {
            endpoint: endpoint(&file, protocol, &env)?,
            protocol,
            interval: (file.interval.map(|it| it.0))
                .or_else(|| env.get("OTEL_METRIC_EXPORT_INTERVAL")?.interval())
                .unwrap_or(seconds(60)),
            timeout: (file.timeout.map(|it| it.0))
                .or_else(|| env.exporter("TIMEOUT").find_map(Variable::timeout))
                .unwrap_or(seconds(10)),
            push_timeout: env
                .get("OTEL_METRIC_EXPORT_TIMEOUT")
                .and_then(Variable::timeout)
                .unwrap_or(file.timeout.map_or(seconds(30), |it| it.0.max(seconds(30)))),
            compression: file
                .compression
                .or_else(|| env.exporter("COMPRESSION").find_map(Variable::choice))
                .unwrap_or_default(),
            tls: pem_files(&file, &env)?,
            names: file.names,
            temporality: file
                .temporality
                .or_else(|| metrics("TEMPORALITY_PREFERENCE")?.choice())
                .unwrap_or_default(),
            histograms: file
                .histograms
                .or_else(|| metrics("DEFAULT_HISTOGRAM_AGGREGATION")?.choice())
                .unwrap_or_default(),
            attributes: attributes.collect(),
            service_name: env.get("OTEL_SERVICE_NAME").map(|it| it.value),
            headers: file.headers.map_or_else(|| headers(&env), Ok)?.0,
        }))
    }
}

fn is_enabled(has_table: bool, env: &Environment<'_>) -> bool {
    if env.get("OTEL_SDK_DISABLED").is_some_and(|it| it.is_true()) {
        return false;
    }
    let has_endpoint = || env.exporter("ENDPOINT").next().is_some();
    let Some(exporters) = env.get("OTEL_METRICS_EXPORTER").filter(|_| !has_table) else {
        return has_table || has_endpoint();
    };
    let names = |wanted: &[&str]| {
        exporters
            .value
            .split(',')
            .any(|it| wanted.contains(&&*it.trim().to_ascii_lowercase()))
    };
    if !names(&["otlp", "none", "prometheus"]) {
        tracing::warn!(
            "OTEL_METRICS_EXPORTER is ignored: it names none of otlp, prometheus and none"
        );
        return has_endpoint();
    }
    names(&["otlp"])
}

fn endpoint(
    file: &Settings,
    protocol: Protocol,
    env: &Environment<'_>,
) -> Result<Endpoint, String> {
    let is_http = protocol == Protocol::Http;
    let (endpoint, is_exact) = match (&file.endpoint, env.exporter("ENDPOINT").next()) {
        (Some(endpoint), _) => (endpoint.clone(), endpoint.is_complete()),
        (None, None) => (Endpoint::default_for(protocol), false),
        (None, Some(Variable { name, mut value })) => {
            // gRPC's own form of an address names the resolver, and says nothing about TLS.
            if !is_http && let Some(address) = value.strip_prefix("dns:///") {
                value = address.into();
            }
            if !is_http && !value.contains("://") {
                let is_insecure = env
                    .exporter("INSECURE")
                    .next()
                    .is_some_and(|it| it.is_true());
                value.insert_str(0, if is_insecure { "http://" } else { "https://" });
            }
            (
                Endpoint::try_from(value).map_err(|error| format!("{name}: {error}"))?,
                name.contains("METRICS"),
            )
        }
    };
    Ok(if is_exact && is_http {
        endpoint
    } else {
        endpoint.completed(protocol)
    })
}

fn headers(env: &Environment<'_>) -> Result<Headers, String> {
    let Some(variable) = env.exporter("HEADERS").next() else {
        return Ok(Headers::default());
    };
    let headers = variable
        .pairs()
        .and_then(|pairs| Headers::try_from(BTreeMap::from_iter(pairs)));
    headers.map_err(|error| format!("{}: {error}", variable.name))
}

fn pem_files(file: &Settings, env: &Environment<'_>) -> Result<PemFiles, String> {
    let named = |key: &str, path: &PathBuf, ending| {
        let from_env = || {
            env.exporter(ending)
                .find_map(|it| PemFile::named(&it.name, it.value))
        };
        PemFile::named(key, path).or_else(from_env)
    };
    let chain_and_key = [
        named("otlp.cert_file", &file.cert_file, "CLIENT_CERTIFICATE"),
        named("otlp.key_file", &file.key_file, "CLIENT_KEY"),
    ];
    let settings = [
        "otlp.cert_file or OTEL_EXPORTER_OTLP_CLIENT_CERTIFICATE",
        "otlp.key_file or OTEL_EXPORTER_OTLP_CLIENT_KEY",
    ];
    PemFiles::new(
        chain_and_key,
        settings,
        named("otlp.ca_file", &file.ca_file, "CERTIFICATE"),
    )
    .map_err(|error| error.to_string())
}

#[cfg(test)]
pub(super) mod tests {
    use super::*;

    /// `variables` is `NAME=value NAME=value`, with `~` for `OTEL_EXPORTER_OTLP_`.
    pub fn resolve(file: Option<&str>, variables: &str) -> Result<Option<Options>, String> {
        let variables = variables.replace('~', "OTEL_EXPORTER_OTLP_");
        let lookup = |name: &str| {
            Some(
                variables
                    .split(' ')
                    .find_map(|it| it.strip_prefix(name)?.strip_prefix('='))?
                    .into(),
            )
        };
        Options::resolve(
            file.map(|text| toml::from_str(text).unwrap()).as_ref(),
            &lookup,
        )
    }

    #[test]
    fn the_url_follows_the_specification() {
        const GRPC: &str = "/opentelemetry.proto.collector.metrics.v1.MetricsService/Export";
        for (file, variables, expected) in [
            (Some(""), "", "http://localhost:4318/v1/metrics"),
            (None, "~ENDPOINT=http://a:1/b/", "http://a:1/b/v1/metrics"),
            (
                None,
                "~ENDPOINT=http://a ~METRICS_ENDPOINT=https://c/d?e",
                "https://c/d?e",
            ),
            (
                None,
                "~ENDPOINT=http://a ~METRICS_ENDPOINT=",
                "http://a/v1/metrics",
            ),
            (None, "~METRICS_ENDPOINT=http://[::1]:9", "http://[::1]:9/"),
            (
                Some("endpoint = 'http://f'"),
                "~METRICS_ENDPOINT=http://a",
                "http://f/v1/metrics",
            ),
            (
                Some("endpoint = 'http://f/v1/metrics'"),
                "",
                "http://f/v1/metrics",
            ),
            (
                None,
                "OTEL_METRICS_EXPORTER=otlp ~PROTOCOL=GRPC",
                "http://localhost:4317*",
            ),
            (None, "~ENDPOINT=a:1 ~PROTOCOL=grpc", "https://a:1*"),
            (None, "~ENDPOINT=dns:///a:1 ~PROTOCOL=grpc", "https://a:1*"),
            (
                None,
                "~ENDPOINT=http://a/b/v1/metrics",
                "http://a/b/v1/metrics",
            ),
            (
                Some("endpoint = 'http://f/v1/metrics/'"),
                "",
                "http://f/v1/metrics",
            ),
            (None, "~ENDPOINT=http://a:/b", "http://a/b/v1/metrics"),
            (
                None,
                "~METRICS_ENDPOINT=https://[::1]:?k=v",
                "https://[::1]/?k=v",
            ),
            (
                None,
                "~ENDPOINT=a:1 ~PROTOCOL=grpc ~METRICS_INSECURE=no ~INSECURE=true",
                "https://a:1*",
            ),
            (
                None,
                "~ENDPOINT=a:1 ~METRICS_PROTOCOL=grpc ~PROTOCOL=http/protobuf ~INSECURE=true",
                "http://a:1*",
            ),
        ] {
            let options = resolve(file, variables).unwrap().unwrap();
            assert_eq!(
                options.endpoint.uri().to_string(),
                expected.replace('*', GRPC)
            );
        }
    }

    #[test]
    fn pushing_is_off_unless_asked_for_and_can_be_turned_off() {
        for (file, variables) in [
            (None, "OTEL_SERVICE_NAME=a"),
            (None, "~ENDPOINT=http://a OTEL_METRICS_EXPORTER=none"),
            (Some(""), "OTEL_SDK_DISABLED=TRUE"),
        ] {
            assert_eq!(resolve(file, variables), Ok(None));
        }
    }

    #[test]
    fn an_unusable_value_is_as_good_as_none() {
        let unusable = "~PROTOCOL=http/json ~COMPRESSION=zstd ~TIMEOUT=5s OTEL_METRIC_EXPORT_INTERVAL=-1 \
            OTEL_SDK_DISABLED=1 ~METRICS_TEMPORALITY_PREFERENCE=both OTEL_RESOURCE_ATTRIBUTES=a=b,c";
        assert_eq!(resolve(Some(""), unusable), resolve(Some(""), ""));
        let options = resolve(
            Some(""),
            "~METRICS_TIMEOUT=x ~TIMEOUT=7 ~HEADERS=a=b%20c%2Cd==,",
        )
        .unwrap()
        .unwrap();
        assert_eq!(
            (options.timeout.as_millis(), options.headers["a"].as_bytes()),
            (7, &b"b c,d=="[..])
        );
    }

    #[test]
    fn a_malformed_endpoint_or_header_is_an_error_that_quotes_nothing() {
        for variable in [
            "~ENDPOINT=SECRET:4318",
            "~ENDPOINT=http://a:SECRET@b",
            "~ENDPOINT=http://SECRET:99999",
            "~ENDPOINT=ftp://SECRET",
            "~HEADERS=a=b,SECRET",
            "~HEADERS=Content-Type=text/SECRET",
            "~HEADERS=key:%20SECRET=",
            "~METRICS_HEADERS=a=SEC%0ARET",
        ] {
            let error = resolve(Some(""), variable).unwrap_err();
            let name = variable
                .split('=')
                .next()
                .unwrap()
                .replace('~', "OTEL_EXPORTER_OTLP_");
            assert!(
                error.starts_with(&name)
                    && error.contains("; ")
                    && !error.to_uppercase().contains("SEC"),
                "{error}"
            );
        }
    }
}
