//! Finds the proxy for an endpoint, from `HTTPS_PROXY` and the variables that go with it.

use std::net::Ipv6Addr;

use axum::http::Uri;
use hyper_util::client::proxy::matcher::{Intercept, Matcher};

use super::environment::Environment;

/// `destination` has a port, and the scheme `https` if a proxy would be used with CONNECT. An error
/// starts with the name of the variable.
pub fn find(destination: &Uri, env: &Environment<'_>) -> Result<Option<Intercept>, String> {
    let variable = |name: &'static str| {
        let variable = env.get(name).or_else(|| env.get(&name.to_lowercase()))?;
        Some((name, variable.value))
    };
    let name = match destination.scheme_str() {
        Some("https") => "HTTPS_PROXY",
        _ => "HTTP_PROXY",
    };
    let Some((name, url)) = variable(name).or_else(|| variable("ALL_PROXY")) else {
        return Ok(None);
    };
    let no_proxy = variable("NO_PROXY").unwrap_or_default().1;
    let entries = no_proxy.split(',').map(str::trim);
    let hosts = Vec::from_iter(entries.filter_map(|it| for_matcher(it, destination))).join(",");
    let intercept = |url: &str| {
        let matcher = Matcher::builder().all(url).no(&hosts).build();
        matcher.intercept(destination)
    };
    if intercept("http://proxy").is_none() {
        return Ok(None);
    }
    let proxy = intercept(&url).filter(|proxy| proxy.uri().scheme_str() == Some("http"));
    proxy.map(Some).ok_or(format!(
        "{name}: this is no http:// URL; correct it, or list the endpoint in NO_PROXY"
    ))
}

/// Rewrites an entry of `NO_PROXY` for the matcher, which knows no ports, brackets or `*.`, and
/// whose `*` does not match IP addresses. Returns `None` if it cannot apply to `destination`.
fn for_matcher<'a>(entry: &'a str, destination: &Uri) -> Option<&'a str> {
    let has_no_port = entry.ends_with(']') || entry.contains('/');
    let host = match entry.rsplit_once(':') {
        Some((host, port)) if !has_no_port && entry.parse::<Ipv6Addr>().is_err() => {
            (port.parse().ok() == destination.port_u16()).then_some(host)?
        }
        _ => entry,
    };
    match host.strip_prefix("*.") {
        Some(domain) if domain.eq_ignore_ascii_case(destination.host()?) => None,
        Some(domain) => Some(domain),
        None if host == "*" => Some("*,0.0.0.0/0,::/0"),
        None => Some(host.trim_matches(['[', ']'])),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_proxy_takes_the_forms_that_go_does() {
        for (no_proxy, authority, is_direct) in [
            ("*.corp.test", "otel.corp.test:4318", true),
            ("*.corp.test:4318", "a.b.CORP.test:4318", true),
            ("*.corp.test:4317", "otel.corp.test:4318", false),
            ("*.corp.test", "corp.test:4318", false),
            ("*.corp.test", "xcorp.test:4318", false),
            ("a, corp.test", "otel.corp.test:4318", true),
            ("[::1]:4318", "[::1]:4318", true),
            ("[::1]:4317", "[::1]:4318", false),
            ("[::1]", "[::1]:4318", true),
            ("fd00::1:80", "[fd00::1:80]:80", true),
            ("fd00::1:80", "[fd00::1]:80", false),
            ("fd00::/8", "[fd00::1]:80", true),
            ("127.0.0.0/8", "127.0.0.1:80", true),
            ("127.0.0.1:80", "127.0.0.1:80", true),
            ("*", "[::1]:80", true),
        ] {
            let lookup = |name: &str| match name {
                "http_proxy" => Some("http://127.0.0.1:3128".into()),
                "NO_PROXY" => Some(no_proxy.into()),
                _ => None,
            };
            let destination = format!("http://{authority}").parse().unwrap();
            let proxy = find(&destination, &Environment(&lookup)).unwrap();
            assert_eq!(proxy.is_none(), is_direct, "{no_proxy} for {authority}");
        }
    }
}
