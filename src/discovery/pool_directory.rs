//! The directories that workers write to. Each takes one descriptor, however many workers it has.

use std::collections::HashMap;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Weak};
use std::time::Duration;

use super::discovered_target::birth;
use super::pools::Worker;
use super::{Location, TargetKey};
use crate::model::{Problem, Reason, TargetInfo};
use crate::os::{Directory, FdBudget, FileId};
use crate::procfs::Credentials;
use crate::source::{Pool, ReaderOptions, Source};

#[derive(Clone)]
pub struct PoolDirectory {
    source: Arc<dyn Source>,
    pub directory: Arc<Directory>,
    pub id: FileId,
    born: Duration,
    /// As its workers or the operator know it.
    pub path: PathBuf,
}

impl PoolDirectory {
    pub fn new(
        source: &Arc<dyn Source>,
        directory: Arc<Directory>,
        path: &Path,
    ) -> io::Result<Self> {
        let metadata = directory.metadata(Path::new("."))?;
        Ok(Self {
            source: Arc::clone(source),
            id: FileId::from(&metadata),
            born: birth(&metadata),
            path: path.into(),
            directory,
        })
    }

    pub fn open(
        &self,
        on_behalf_of: Option<Credentials>,
        options: &ReaderOptions,
    ) -> Option<Arc<dyn Pool>> {
        Some(
            self.source
                .pool()?
                .open(Arc::clone(&self.directory), on_behalf_of, options),
        )
    }

    /// Without a worker, it has the directory's name.
    pub fn info(&self, worker: Option<&Worker>) -> TargetInfo {
        let unnamed = || TargetInfo {
            name: self
                .path
                .file_name()
                .unwrap_or(self.path.as_os_str())
                .to_string_lossy()
                .into(),
            source: self.source.name().into(),
            ..TargetInfo::default()
        };
        TargetInfo {
            pid: None,
            path: Some(self.path.clone()),
            fingerprint: format!("{}/{}/{:?}", self.id.device, self.id.inode, self.born),
            started: Some(self.born.as_secs_f64()).filter(|&born| born > 0.0),
            ..worker.map_or_else(unnamed, |it| it.info.clone())
        }
    }

    pub fn key(&self) -> TargetKey {
        TargetKey {
            born: self.born,
            place: Location::Pool(self.id),
        }
    }
}

/// With the user whose worker came first.
#[derive(Default)]
pub struct PoolDirectories(HashMap<FileId, (u32, Weak<Directory>)>);

impl PoolDirectories {
    pub fn admit(&mut self, worker: &mut Worker) -> Result<(), Problem> {
        let (uid, pool_directory) = (worker.credentials.uid, &mut worker.pool_directory);
        if let Some(known) = self.0.get(&pool_directory.id).and_then(|it| it.1.upgrade()) {
            pool_directory.directory = known;
            return Ok(());
        }
        self.0.retain(|_, it| it.1.strong_count() > 0);
        let limit = FdBudget::now().pools();
        if self.0.len() >= limit || self.0.values().filter(|it| it.0 == uid).count() >= limit / 2 {
            let cause = format!(
                "there is room for {limit} multiprocess directories, and for half as many of one user"
            );
            return Err(Problem::new(
                Reason::TooLarge,
                cause,
                "raise the exporter's hard limit on open files",
            ));
        }
        self.0.insert(
            pool_directory.id,
            (uid, Arc::downgrade(&pool_directory.directory)),
        );
        Ok(())
    }
}
