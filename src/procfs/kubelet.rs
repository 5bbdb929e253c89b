//! The names of pods and containers, from the kubelet's log directories.
//!
//! ```text
//! <pods>/<namespace>_<pod>_<uid>/<container>/
//! <containers>/<pod>_<namespace>_<container>-<id>.log    cut at 251 bytes before .log
//! ```

use std::path::{Path, PathBuf};

use crate::model::Placement;

const CUT_AT: usize = 251;
/// Of a cut id that has nothing else to vouch for it.
const SHORTEST_ID: usize = 8;
const MAX_ENTRIES: usize = 100_000;

#[derive(Clone, Debug, Default)]
pub struct KubeletLogs {
    pub pods: PathBuf,
    pub containers: PathBuf,
}

impl KubeletLogs {
    /// What they do not tell stays as it is.
    pub fn name(&self, placement: &mut Placement) {
        let Some(id) = placement.container_id.as_deref() else {
            return;
        };
        let links = names_in(&self.containers);
        let links: Vec<_> = links
            .iter()
            .filter_map(|it| it.strip_suffix(".log"))
            .collect();
        let directories = placement
            .pod_uid
            .as_ref()
            .map(|_| names_in(&self.pods))
            .unwrap_or_default();
        let pod = directories.iter().find_map(|directory| {
            let [namespace, pod, uid] = fields(directory)?;
            (Some(uid) == placement.pod_uid.as_deref()).then_some((directory, namespace, pod))
        });

        if let Some([pod, namespace, container]) = only(links.iter().filter_map(|it| by_id(it, id)))
        {
            (placement.namespace, placement.pod) = (Some(namespace.into()), Some(pod.into()));
            placement.container = Some(container.into());
        } else if let Some((directory, namespace, pod)) = pod {
            let containers = names_in(&self.pods.join(directory));
            let has_link = |container: &&String| {
                let whole = format!("{pod}_{namespace}_{container}-{id}");
                links.contains(&whole.get(..CUT_AT).unwrap_or(&whole))
            };
            let container = only(containers.iter().filter(has_link)).or(only(containers.iter()));
            (placement.namespace, placement.pod) = (Some(namespace.into()), Some(pod.into()));
            placement.container = container
                .filter(|it| is_name(it))
                .cloned()
                .or(placement.container.take());
        }
    }
}

fn by_id<'a>(link: &'a str, id: &str) -> Option<[&'a str; 3]> {
    let [pod, namespace, rest] = fields(link)?;
    let (container, part) = rest.rsplit_once('-')?;
    let is_cut = link.len() == CUT_AT && part.len() >= SHORTEST_ID;
    (is_name(container) && (part == id || (is_cut && id.starts_with(part))))
        .then_some([pod, namespace, container])
}

fn fields(name: &str) -> Option<[&str; 3]> {
    let fields: [_; 3] = name.split('_').collect::<Vec<_>>().try_into().ok()?;
    fields.iter().all(|it| is_name(it)).then_some(fields)
}

fn is_name(text: &str) -> bool {
    !text.is_empty()
        && text
            .bytes()
            .all(|it| matches!(it, b'a'..=b'z' | b'0'..=b'9' | b'-' | b'.'))
}

fn only<T>(mut items: impl Iterator<Item = T>) -> Option<T> {
    items.next().filter(|_| items.next().is_none())
}

fn names_in(directory: &Path) -> Vec<String> {
    let entries = directory
        .read_dir()
        .into_iter()
        .flatten()
        .map_while(Result::ok);
    entries
        .take(MAX_ENTRIES)
        .filter_map(|it| it.file_name().into_string().ok())
        .collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    const ID: &str = "0123456789abcdef0123456789abcdef0123456789abcdef0123456789abcdef";

    /// `namespace/pod/container`, with `-` for what is unknown.
    fn names(pod_directories: &[&str], links: &[String]) -> String {
        let root = tempfile::tempdir().unwrap();
        let logs = KubeletLogs {
            pods: root.path().join("pods"),
            containers: root.path().join("containers"),
        };
        let links = links
            .iter()
            .map(|it| logs.containers.join(format!("{it:.251}.log")));
        for path in pod_directories
            .iter()
            .map(|it| logs.pods.join(it))
            .chain(links)
        {
            std::fs::create_dir_all(path).unwrap();
        }
        let mut placement = Placement {
            pod_uid: Some("u-1".into()),
            container: Some("0123".into()),
            container_id: Some(ID.into()),
            ..Placement::default()
        };
        logs.name(&mut placement);
        [placement.namespace, placement.pod, placement.container]
            .map(|it| it.unwrap_or("-".into()))
            .join("/")
    }

    #[test]
    fn either_directory_gives_what_it_can() {
        let links = [
            format!("api-7_shop_my-app-{ID}"),
            format!("api-7_shop_proxy-{}", "f".repeat(64)),
        ];
        assert_eq!(names(&[], &links), "shop/api-7/my-app");
        assert_eq!(
            names(&["shop_api-7_u-1/app", "shop_db_u-2/db"], &[]),
            "shop/api-7/app"
        );
        assert_eq!(
            names(&["shop_api-7_u-1/app", "shop_api-7_u-1/proxy"], &[]),
            "shop/api-7/0123"
        );
    }

    #[test]
    fn a_cut_id_counts_only_if_it_is_unique() {
        let link =
            |length, container, id: &str| format!("{}_shop_{container}-{id}", "p".repeat(length));
        assert!(
            names(
                &[],
                &[link(225, "app", ID), link(225, "web", &"f".repeat(64))]
            )
            .ends_with("p/app")
        );
        assert_eq!(
            names(&[], &[link(225, "app", ID), link(225, "web", ID)]),
            "-/-/0123"
        );
        let directories = ["app", "web"].map(|it| format!("shop_{}_u-1/{it}", "p".repeat(238)));
        let links = [link(238, "app", ID), link(238, "web", "ffff")];
        assert!(names(&[&directories[0], &directories[1]], &links).ends_with("p/app"));
    }

    #[test]
    fn odd_names_leave_the_id() {
        let links = [
            format!("a_b_c_d-{ID}"),
            format!("_shop_app-{ID}"),
            format!("a\"\n_shop_app-{ID}"),
            "a_b_c-0123456789".into(),
        ];
        assert_eq!(names(&["u-1/app", "shop__u-1/app"], &links), "-/-/0123");
    }
}
