//! The `[labels]` table of the configuration, and the labels and the ID that it gives a target.

use std::collections::BTreeSet;
use std::sync::LazyLock;

use serde::Deserialize;

use crate::model::{Identity, IdentityLabel, Labels, TargetInfo, label};

const DEFAULT_IDENTITY: [IdentityLabel; 5] = [
    IdentityLabel::ProcessName,
    IdentityLabel::Namespace,
    IdentityLabel::Pod,
    IdentityLabel::Container,
    IdentityLabel::Unit,
];

/// Separates a slot from the rest of an ID.
pub const SLOT_MARK: char = '~';

static HOST: LazyLock<String> = LazyLock::new(crate::procfs::host_name);

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields, expecting = "a table")]
pub struct LabelSettings {
    pub identity: BTreeSet<IdentityLabel>,
    pub naming: Naming,
    pub exported: Exported,
}

#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Naming {
    Program,
    Service,
}

/// When a series' own label that could be taken for a target's gets the prefix `exported_`.
#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Exported {
    Always,
    OnCollision,
}

impl Default for LabelSettings {
    fn default() -> Self {
        Self {
            identity: DEFAULT_IDENTITY.into(),
            naming: Naming::Program,
            exported: Exported::Always,
        }
    }
}

impl LabelSettings {
    /// A target's ID without its slot.
    pub fn id_stem(&self, info: &TargetInfo) -> String {
        let mut in_id = self.identity.clone();
        // `instance` is made from the ID, and may be the only label that is shown.
        if in_id.remove(&IdentityLabel::Instance) {
            in_id.extend(DEFAULT_IDENTITY);
        }
        let escape = |text: String| {
            text.replace('%', "%25")
                .replace('/', "%2F")
                .replace(SLOT_MARK, "%7E")
        };
        let values = in_id.iter().filter_map(|&which| value(which, info));
        let added = info
            .labels
            .iter()
            .map(|(name, value)| format!("{name}={value}"));
        let stem = Vec::from_iter(values.chain(added).map(escape)).join("/");
        if stem.is_empty() {
            "target".into()
        } else {
            stem
        }
    }

    /// A target's labels without its slot.
    pub fn labels(&self, id: &str, info: &TargetInfo) -> Labels {
        let shown = self.identity.iter().filter_map(|&which| {
            let value = match which {
                IdentityLabel::Instance => format!("{}/{id}", *HOST),
                _ => value(which, info)?,
            };
            Some(label(which.name(), value))
        });
        shown.chain(info.labels.iter().cloned()).collect()
    }

    /// The identity of a target's service. It has nothing that may differ between the service's processes.
    pub fn service_of(&self, target: &TargetInfo) -> Identity {
        let shown = |which, text: &Option<String>| {
            let is_shown = |it| self.identity.contains(&it);
            text.clone()
                .filter(|_| is_shown(which) || is_shown(IdentityLabel::Instance))
        };
        let mut info = TargetInfo {
            name: target.name.clone(),
            user: target
                .user
                .clone()
                .filter(|_| self.identity.contains(&IdentityLabel::User)),
            labels: target.labels.clone(),
            ..TargetInfo::default()
        };
        let (from, to) = (&target.placement, &mut info.placement);
        to.namespace = shown(IdentityLabel::Namespace, &from.namespace);
        to.pod = shown(IdentityLabel::Pod, &from.pod);
        to.container = shown(IdentityLabel::Container, &from.container);
        to.unit = shown(IdentityLabel::Unit, &from.unit);
        let id = self.id_stem(&info);
        Identity::new(id.clone(), self.labels(&id, &info), info)
    }

    /// An expected service always shows its name, since nothing else is known of it before it runs.
    pub fn expected_service_of(&self, target: &TargetInfo) -> Identity {
        let mut settings = self.clone();
        settings.identity.insert(IdentityLabel::ProcessName);
        settings.service_of(target)
    }
}

/// An empty value counts as none, since to Prometheus the two are the same.
fn value(which: IdentityLabel, info: &TargetInfo) -> Option<String> {
    let placement = &info.placement;
    let value = match which {
        IdentityLabel::ProcessName => Some(info.name.clone()),
        IdentityLabel::Namespace => placement.namespace.clone(),
        IdentityLabel::Pod => placement.pod.clone(),
        IdentityLabel::Container => placement.container.clone(),
        IdentityLabel::Unit => placement.unit.clone(),
        IdentityLabel::User => info.user.clone(),
        IdentityLabel::Pid => info.pid.map(|pid| pid.to_string()),
        IdentityLabel::Instance => None,
    };
    value.filter(|value| !value.is_empty())
}
