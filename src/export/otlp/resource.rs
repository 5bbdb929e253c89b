//! Encodes the OTLP `Resource` that identifies a target or the exporter.

use std::collections::BTreeMap;

use super::protobuf::{AnyValue, put_attribute};
use super::settings::Options;
use crate::model::{Identity, TargetInfo};
use crate::procfs;

pub struct Resources {
    boot_id: String,
    host: String,
}

impl Resources {
    pub fn new() -> Self {
        Self {
            boot_id: procfs::boot_id(),
            host: procfs::host_name(),
        }
    }

    pub fn of_target(&self, identity: &Identity, options: &Options) -> Vec<u8> {
        let identifies_target = |key: &str| {
            matches!(key, "service.name" | "service.instance.id") || key.starts_with("process.")
        };
        let labels = identity.info.labels.iter().map(|it| (&*it.0, &*it.1));
        let id = ("shm_exporter.target.id", identity.id.as_str());
        let configured = configured(options).filter(|(key, _)| !identifies_target(key));
        self.encode(&identity.info, labels.chain([id]).chain(configured))
    }

    pub fn of_daemon(&self, daemon: &TargetInfo, options: &Options) -> Vec<u8> {
        let version = [("service.version", env!("CARGO_PKG_VERSION"))].into_iter();
        let name = options
            .service_name
            .as_deref()
            .map(|it| ("service.name", it));
        self.encode(daemon, version.chain(configured(options)).chain(name))
    }

    /// Each attribute in `added` overrides any earlier one with its key.
    fn encode<'a>(
        &self,
        info: &TargetInfo,
        added: impl Iterator<Item = (&'a str, &'a str)>,
    ) -> Vec<u8> {
        const ATTRIBUTES: u32 = 1;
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
        let mut attributes = BTreeMap::new();
        for (key, text) in texts {
            attributes.extend(text.map(|it| (key, AnyValue::Text(it))));
        }
        attributes.extend(info.pid.map(|pid| ("process.pid", AnyValue::Int(pid))));
        for (key, text) in added {
            attributes.insert(key, AnyValue::Text(text));
        }
        let mut resource = Vec::with_capacity(1024);
        for (key, value) in attributes {
            put_attribute(ATTRIBUTES, key, value, &mut resource);
        }
        resource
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

fn configured(options: &Options) -> impl Iterator<Item = (&str, &str)> {
    options.attributes.iter().map(|it| (&**it.0, &**it.1))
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
