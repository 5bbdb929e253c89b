//! `/proc/<pid>/cgroup`: the container, pod or systemd service that a process is in.

use std::collections::BTreeSet;

use super::Process;
use crate::model::Placement;

const SHORT_ID_LENGTH: usize = 12;

impl Process {
    /// With the path of its cgroup in each hierarchy.
    pub fn placement(&self) -> (Placement, Vec<String>) {
        let cgroups = self.read_text("cgroup").unwrap_or_default();
        let distinct: BTreeSet<_> = paths(&cgroups).collect();
        (
            parse(&cgroups),
            distinct.into_iter().map(Into::into).collect(),
        )
    }
}

fn paths(cgroups: &str) -> impl DoubleEndedIterator<Item = &str> {
    cgroups
        .lines()
        .filter_map(|line| line.splitn(3, ':').nth(2))
}

pub(super) fn parse(cgroups: &str) -> Placement {
    // Innermost first, and the unified hierarchy, which comes last, before the others.
    let groups = || paths(cgroups).flat_map(|path| path.split(['/', ':'])).rev();
    let container_id = groups().find_map(container_id);
    let short_id = container_id.map(|id| &id[..SHORT_ID_LENGTH]);
    let is_service = |group: &&str| group.ends_with(".service") && !group.starts_with("user@");
    // Above a container, the service is the container engine's.
    let unit = paths(cgroups).rev().find_map(|path| {
        let is_container =
            |group: &str| self::container_id(group).is_some() || group.starts_with("lxc.payload");
        let mut inside = path.rsplit(['/', ':']).take_while(|it| !is_container(it));
        inside
            .find(is_service)
            .filter(|_| container_id.is_none_or(|id| path.contains(id)))
    });
    Placement {
        pod_uid: groups().find_map(pod_uid),
        container: short_id
            .or_else(|| paths(cgroups).rev().find_map(lxc_name))
            .map(Into::into),
        container_id: container_id.map(Into::into),
        unit: unit.map(Into::into),
        ..Placement::default()
    }
}

/// `lxc.payload.<name>`, or before LXC 4 and in Proxmox, `lxc.payload/<name>` and `lxc/<name>`.
fn lxc_name(path: &str) -> Option<&str> {
    let mut tails = ["/lxc.payload.", "/lxc.payload/", "/lxc/"]
        .into_iter()
        .filter_map(|it| path.rsplit_once(it));
    tails
        .next()?
        .1
        .split('/')
        .next()
        .filter(|name| !name.is_empty())
}

/// `<id>`, or `<engine>-<id>.scope`.
fn container_id(group: &str) -> Option<&str> {
    let name = group.strip_suffix(".scope").unwrap_or(group);
    let id = name.rsplit('-').next()?;
    (id.len() == 64 && is_hex(id) && !name.contains("conmon")).then_some(id)
}

/// `pod<uid>`, or `kubepods-<class>-pod<uid with underscores>.slice`.
fn pod_uid(group: &str) -> Option<String> {
    let (_, uid) = group.trim_end_matches(".slice").rsplit_once("pod")?;
    let uid = uid.replace('_', "-");
    let digits = uid.replace('-', "");
    (digits.len() == 32 && is_hex(&digits)).then_some(uid)
}

fn is_hex(text: &str) -> bool {
    text.bytes().all(|byte| byte.is_ascii_hexdigit())
}

#[cfg(test)]
mod tests {
    use super::*;

    const ID: &str = "0123456789abcdef0123456789abcdef0123456789abcdef0123456789abcdef";
    const UID: &str = "aaaaaaaa-bbbb-cccc-dddd-eeeeeeeeeeee";

    #[test]
    fn each_engine_gives_its_container_and_pod() {
        let slice = format!("kubepods-burstable-pod{}.slice", UID.replace('-', "_"));
        for (cgroups, pod_uid) in [
            (format!("4:memory:/docker/{ID}\n0::/"), None),
            (format!("0::/system.slice/docker-{ID}.scope"), None),
            (
                format!("0::/machine.slice/libpod-{ID}.scope/container"),
                None,
            ),
            (format!("0::/../cri-containerd-{ID}.scope"), None),
            (
                format!("3:cpu:/kubepods/besteffort/pod{UID}/{ID}"),
                Some(UID),
            ),
            (
                format!("0::/kubepods.slice/{slice}/crio-{ID}.scope"),
                Some(UID),
            ),
            (
                format!("0::/containerd.service/{slice}:cri-containerd:{ID}"),
                Some(UID),
            ),
        ] {
            let placement = parse(&cgroups);
            assert_eq!(placement.container_id.as_deref(), Some(ID), "{cgroups}");
            assert_eq!(placement.container.as_deref(), Some("0123456789ab"));
            assert_eq!(placement.pod_uid.as_deref(), pod_uid, "{cgroups}");
            assert_eq!(placement.unit, None, "{cgroups}");
        }
    }

    #[test]
    fn an_lxc_container_has_its_name_and_its_own_services() {
        for path in ["/lxc.payload.web", "/lxc.payload/web", "/lxc/web/ns"] {
            let placement = parse(&format!("0::{path}/system.slice/app.service"));
            assert_eq!(
                [placement.container, placement.unit],
                ["web", "app.service"].map(|it| Some(it.into()))
            );
        }
        assert_eq!(parse("0::/lxc.monitor.web").container, None);
    }

    #[test]
    fn only_a_service_is_a_unit() {
        let unit = |cgroups| parse(cgroups).unit;
        assert_eq!(
            unit("0::/system.slice/kafka.service").unwrap(),
            "kafka.service"
        );
        assert_eq!(
            unit("0::/user@1.service/app.slice/a.service").unwrap(),
            "a.service"
        );
        assert_eq!(unit("0::/user@1.service/app.slice/terminal-7.scope"), None);
        assert_eq!(unit("0::/user.slice/session-3.scope"), None);
    }
}
