//! Announces the applications whose pool has been deleted whole, while their workers write on.
//!
//! Nothing of such a pool can be read. It is a target that is down, so that it does not just vanish.

use std::sync::Arc;

use super::pool_directory::DeletedFiles;
use super::pool_leader::PoolLeader;
use super::{Change, DiscoveredTarget, Location, TargetKey};
use crate::model::TargetInfo;
use crate::procfs::{ExitWatcher, Procfs};

const MAX_POOLS: usize = 16;

#[derive(Default)]
pub struct DeletedPools(Vec<(TargetKey, TargetInfo)>);

impl DeletedPools {
    /// `deleted` are the files that belong to no pool that can be read, in their workers' precedence.
    pub fn publish(
        &mut self,
        deleted: &[&DeletedFiles],
        procfs: &Procfs,
        exits: &ExitWatcher,
        changes: &mut Vec<Change>,
    ) {
        let ended = self
            .0
            .extract_if(.., |(_, info)| !deleted.iter().any(|it| it.were_in(info)));
        changes.extend(ended.map(|(key, _)| Change::Gone(key)));
        for files in deleted {
            if self.0.len() == MAX_POOLS || self.0.iter().any(|(_, info)| files.were_in(info)) {
                continue;
            }
            let key = TargetKey {
                created: files.process.stat.started(),
                location: Location::DeletedPool(files.process.pid, files.path.clone()),
            };
            let info = TargetInfo {
                pid: None,
                path: Some(files.path.clone()),
                ..files.process.info.clone()
            };
            let mut leader = PoolLeader::default();
            leader.follow(&files.process, procfs, exits);
            let discovered = DiscoveredTarget {
                info: info.clone(),
                pool_leader: leader.program,
                problems: vec![files.problem()],
                ..DiscoveredTarget::default()
            };
            changes.push(Change::Found(key.clone(), Arc::new(discovered)));
            self.0.push((key, info));
        }
    }
}
