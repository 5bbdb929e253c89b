//! Answers Prometheus's HTTP service discovery, listing each target as a scrape target of its own.

use std::collections::BTreeMap;

use serde::Serialize;

use crate::model::Snapshot;
use crate::procfs::host_name;

#[derive(Serialize)]
pub struct Group {
    targets: [String; 1],
    labels: BTreeMap<String, String>,
}

/// Returns one group for each served target, and one for each expected service that has none, whose
/// `up` is then 0. Identity labels get the prefix `__meta_shm_`, since the series carry them already
/// and plain target labels would clash.
pub fn groups(snapshot: &Snapshot, address: &str, is_tls: bool) -> Vec<Group> {
    let host = host_name();
    let served = snapshot
        .targets
        .iter()
        .filter(|target| target.state.is_served());
    let served = served.map(|target| &target.identity);
    let missing = snapshot.missing_services.iter();
    let missing = missing.filter(|service| served.clone().all(|it| it.id != service.id));
    let groups = served.clone().chain(missing).map(|identity| {
        let meta = identity
            .labels
            .iter()
            .map(|(name, value)| (format!("__meta_shm_{name}"), value.to_string()));
        let own = [
            ("__param_target", identity.id.clone()),
            ("instance", format!("{host}/{}", identity.id)),
            ("__meta_shm_source", identity.info.source.clone()),
        ];
        let own = own
            .into_iter()
            .chain(is_tls.then(|| ("__scheme__", "https".into())));
        Group {
            targets: [address.into()],
            labels: meta
                .chain(own.map(|(name, value)| (name.into(), value)))
                .collect(),
        }
    });
    groups.collect()
}
