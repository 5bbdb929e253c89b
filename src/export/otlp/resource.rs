//! Builds the OTLP resource attributes that identify a target or the exporter.

use std::collections::BTreeMap;

use opentelemetry_proto::tonic::common::v1::any_value::Value;
use opentelemetry_proto::tonic::common::v1::{AnyValue, KeyValue};
use opentelemetry_proto::tonic::resource::v1::Resource;

use super::settings::Options;
use crate::model::{Identity, TargetInfo};
use crate::procfs;

pub fn attribute(key: impl Into<String>, value: Value) -> KeyValue {
    KeyValue {
        key: key.into(),
        value: Some(AnyValue { value: Some(value) }),
        ..KeyValue::default()
    }
}

pub fn text(value: impl Into<String>) -> Value {
    Value::StringValue(value.into())
}

pub struct Resources {
    boot_id: String,
    host: String,
}

type Attributes = BTreeMap<String, Value>;

impl Resources {
    pub fn new() -> Self {
        Self {
            boot_id: procfs::boot_id(),
            host: procfs::host_name(),
        }
    }

    pub fn of_target(&self, identity: &Identity, options: &Options) -> Resource {
        let info = &identity.info;
        let mut attributes = self.common_attributes(info);
        attributes.extend(
            info.labels
                .iter()
                .map(|(name, value)| (name.to_string(), text(&**value))),
        );
        attributes.insert("shm_exporter.target.id".into(), text(&identity.id));
        let identifies_target = |key: &str| {
            matches!(key, "service.name" | "service.instance.id") || key.starts_with("process.")
        };
        let added = options
            .attributes
            .iter()
            .filter(|(key, _)| !identifies_target(key));
        attributes.extend(added.map(|(key, value)| (key.clone(), text(value))));
        resource(attributes)
    }

    pub fn of_daemon(&self, daemon: &TargetInfo, options: &Options) -> Resource {
        let mut attributes = self.common_attributes(daemon);
        attributes.insert("service.version".into(), text(env!("CARGO_PKG_VERSION")));
        let name = options
            .service_name
            .iter()
            .map(|name| ("service.name", name));
        let added = options
            .attributes
            .iter()
            .map(|(key, value)| (key.as_str(), value))
            .chain(name);
        attributes.extend(added.map(|(key, value)| (key.into(), text(value))));
        resource(attributes)
    }

    fn common_attributes(&self, info: &TargetInfo) -> Attributes {
        let (placement, runtime) = (&info.placement, info.runtime.as_ref());
        let executable = info.executable.as_deref();
        let in_pod = placement.pod.is_some() || placement.pod_uid.is_some();
        let path = info.path.as_ref().map(|path| path.to_string_lossy());
        let instance_id = self.instance_id(info);
        let texts = [
            ("service.name", Some(info.name.as_str())),
            ("service.instance.id", Some(&instance_id)),
            (
                "process.executable.name",
                executable.and_then(|path| path.rsplit('/').next()),
            ),
            (
                "process.executable.path",
                executable.filter(|path| path.starts_with('/')),
            ),
            ("process.owner", info.user.as_deref()),
            ("process.runtime.name", runtime.map(|it| it.name.as_str())),
            (
                "process.runtime.version",
                runtime.and_then(|it| it.version.as_deref()),
            ),
            (
                "process.runtime.description",
                runtime.and_then(|it| it.description.as_deref()),
            ),
            ("host.name", Some(&self.host)),
            ("host.arch", Some(architecture())),
            ("os.type", Some("linux")),
            ("container.id", placement.container_id.as_deref()),
            (
                if in_pod {
                    "k8s.container.name"
                } else {
                    "container.name"
                },
                placement.container_name(),
            ),
            ("k8s.namespace.name", placement.namespace.as_deref()),
            ("k8s.pod.name", placement.pod.as_deref()),
            ("k8s.pod.uid", placement.pod_uid.as_deref()),
            ("systemd.unit", placement.unit.as_deref()),
            ("file.path", path.as_deref()),
        ];
        let texts = texts
            .into_iter()
            .filter_map(|(key, value)| Some((key, text(value?))));
        let pid = info
            .pid
            .map(|pid| ("process.pid", Value::IntValue(pid.into())));
        texts
            .chain(pid)
            .map(|(key, value)| (key.into(), value))
            .collect()
    }

    /// Derives a UUID from the boot ID and the fingerprint. The target's ID would not do, since
    /// slots are assigned anew when the exporter restarts.
    fn instance_id(&self, info: &TargetInfo) -> String {
        let seed = format!("{}/{}", self.boot_id.trim(), info.fingerprint);
        let digest = aws_lc_rs::digest::digest(&aws_lc_rs::digest::SHA256, seed.as_bytes());
        let bytes = digest.as_ref().first_chunk().copied().unwrap_or_default();
        uuid::Builder::from_custom_bytes(bytes)
            .into_uuid()
            .to_string()
    }
}

fn resource(attributes: Attributes) -> Resource {
    Resource {
        attributes: attributes
            .into_iter()
            .map(|(key, value)| attribute(key, value))
            .collect(),
        ..Resource::default()
    }
}

fn architecture() -> &'static str {
    match std::env::consts::ARCH {
        "x86_64" => "amd64",
        "aarch64" => "arm64",
        "arm" => "arm32",
        "powerpc64" => "ppc64",
        other => other,
    }
}
