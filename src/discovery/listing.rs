//! Lists one directory that the operator named. This runs on the thread pool, since it may block.

use std::collections::BTreeMap;
use std::fs::Metadata;
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use super::discovered_target::creation_time;
use super::pool_directory::PoolDirectory;
use crate::model::{Problem, Reason};
use crate::os::thread_pool::Queue;
use crate::os::{Directory, FileId, OpenError};
use crate::source::{HEAD_LENGTH, Region, Source, Sources, Writer};

const MAX_NAMES: usize = 100_000;
const MAX_REGIONS: usize = 10_000;
/// How many files that are not named like regions are opened to see what they are.
const MAX_UNNAMED: usize = 1_000;

#[derive(Clone, Default)]
pub struct Listing {
    /// The files by their full paths.
    pub entries: BTreeMap<PathBuf, ListedFile>,
    /// This is set if workers write their files in the directory, or have done so.
    pub pool_directory: Option<PoolDirectory>,
    /// A problem with the directory itself.
    pub problem: Option<Problem>,
    /// Whether it is where runtimes that share our root make their regions.
    pub is_our_runtimes_home: bool,
    /// The queue of its file system, once that is known.
    pub queue: Option<Queue>,
}

#[derive(Clone)]
pub struct ListedFile {
    pub id: FileId,
    /// The time since 1970, or zero if the file system does not tell.
    pub created: Duration,
    pub content: Content,
}

#[derive(Clone)]
pub enum Content {
    Region(Arc<Source>, Region),
    /// Something with a region's name that cannot be read.
    Refused(Arc<Source>, Problem),
    /// The file was no region when it had this size and modification time.
    Other(u64, Option<SystemTime>),
}

/// Files in `previous` are not opened again, and stay listed if an I/O error hides them.
pub fn list_directory(path: &Path, sources: &Sources, previous: &Listing) -> Listing {
    let mut listing = Listing::default();
    let outcome = Directory::open_at(rustix::fs::CWD, path).and_then(|directory| {
        let directory = Arc::new(directory);
        let metadata = directory.metadata(Path::new("."))?;
        let (id, device, uid) = (FileId::from(&metadata), metadata.dev(), metadata.uid());
        listing.queue = Some(Queue::FileSystem { device, uid });
        listing.pool_directory = previous.pool_directory.clone().filter(|it| it.id == id);
        let mut walk = Walk {
            path,
            directory,
            sources,
            previous,
            listing: &mut listing,
            counts: Counts::default(),
        };
        walk.visit(Path::new("."), None)
    });
    if let Err(error) = outcome {
        if is_io_failure(&error) {
            listing = previous.clone();
        }
        listing.problem = Some(OpenError::from(error).into_problem(path.display()));
    }
    let id = |path: &Path| path.metadata().ok().map(|metadata| FileId::from(&metadata));
    let home = match sources.claim_directory(path) {
        Some(_) => path.parent().and_then(id),
        None => id(path),
    };
    let mut runtimes = sources.runtimes();
    listing.is_our_runtimes_home =
        home.is_some() && runtimes.any(|(_, it)| it.home().and_then(id) == home);
    listing
}

/// Whether an error leaves it unknown which files there are.
fn is_io_failure(error: &io::Error) -> bool {
    use io::ErrorKind::{NotADirectory, NotFound, PermissionDenied};
    !matches!(error.kind(), NotFound | NotADirectory | PermissionDenied)
}

struct Walk<'a> {
    path: &'a Path,
    directory: Arc<Directory>,
    sources: &'a Sources,
    previous: &'a Listing,
    listing: &'a mut Listing,
    counts: Counts,
}

#[derive(Default)]
struct Counts {
    names: usize,
    regions: usize,
    unnamed: usize,
}

impl Walk<'_> {
    /// `owner` is that of a user's own subdirectory, and `None` at the top.
    fn visit(&mut self, relative: &Path, owner: Option<u32>) -> io::Result<()> {
        // Each region takes memory, even if it is then refused.
        let max_regions = MAX_REGIONS.min(2 * self.sources.options.limits.affordable_targets());
        for entry in self.directory.entries(relative)? {
            let (name, _) = entry?;
            self.counts.names += 1;
            if self.counts.names > MAX_NAMES || self.counts.regions >= max_regions {
                self.listing.problem = Some(Problem::new(
                    Reason::TooLarge,
                    format!(
                        "it holds over {MAX_NAMES} names or {max_regions} regions, so some were skipped"
                    ),
                    "delete the files whose processes have ended, or list its subdirectories themselves",
                ));
                break;
            }
            match self
                .sources
                .source_of_worker_file(&name)
                .filter(|_| owner.is_none())
            {
                Some(source) if self.listing.pool_directory.is_none() => {
                    let directory = Arc::clone(&self.directory);
                    self.listing.pool_directory =
                        Some(PoolDirectory::new(source, directory, self.path)?);
                }
                Some(_) => {}
                None => drop(self.consider(&relative.join(name), owner)),
            }
        }
        Ok(())
    }

    fn consider(&mut self, relative: &Path, owner: Option<u32>) -> Option<()> {
        let path = self.path.join(relative.strip_prefix(".").ok()?);
        let subdirectory_source = self
            .sources
            .claim_directory(&path)
            .filter(|_| owner.is_none());
        let claimant = subdirectory_source.or_else(|| Some(self.sources.claim(&path)?.0));
        if claimant.is_none() {
            self.counts.unnamed += 1;
            if self.counts.unnamed > MAX_UNNAMED {
                return None;
            }
        }
        let metadata = match self.directory.metadata(relative) {
            Ok(metadata) => metadata,
            Err(error) if error.kind() == io::ErrorKind::NotFound => return None,
            Err(error) => return self.keep_previous(&path, error),
        };
        let refuse = |error: OpenError| match claimant {
            Some(source) => Content::Refused(source.clone(), error.into_problem(path.display())),
            None => Content::other(&metadata),
        };
        let content = if subdirectory_source.is_some() && metadata.is_dir() {
            match self.visit(relative, Some(metadata.uid())).err()? {
                error if is_io_failure(&error) => return self.keep_previous(&path, error),
                error => refuse(error.into()),
            }
        } else if let Some(known) = self.unchanged(&path, &metadata) {
            known
        } else {
            match self.open(relative, &path, owner) {
                Ok(Some(region)) => region,
                Ok(None) => Content::other(&metadata),
                Err(error) if error.is(io::ErrorKind::NotFound) => return None,
                Err(error) => refuse(error),
            }
        };
        self.counts.regions += usize::from(!matches!(content, Content::Other(..)));
        let entry = ListedFile {
            id: match &content {
                Content::Region(_, region) => region.file.id(),
                _ => FileId::from(&metadata),
            },
            created: creation_time(&metadata),
            content,
        };
        self.listing.entries.insert(path, entry);
        Some(())
    }

    /// Reports an error at `path`. After an I/O error, what was there or below it stays listed.
    fn keep_previous(&mut self, path: &Path, error: io::Error) -> Option<()> {
        if is_io_failure(&error) {
            let from_path = self.previous.entries.range(path.to_owned()..);
            for (path, entry) in from_path.take_while(|(it, _)| it.starts_with(path)) {
                self.listing.entries.insert(path.clone(), entry.clone());
            }
        }
        let problem = OpenError::from(error).into_problem(path.display());
        self.listing.problem.get_or_insert(problem);
        None
    }

    fn unchanged(&self, path: &Path, metadata: &Metadata) -> Option<Content> {
        let known = self.previous.entries.get(path)?;
        let is_same = match known.content {
            Content::Region(..) => true,
            Content::Other(size, time) => {
                size == metadata.len() && time == metadata.modified().ok()
            }
            Content::Refused(..) => false,
        };
        (is_same && known.id == FileId::from(metadata)).then(|| known.content.clone())
    }

    fn open(
        &self,
        relative: &Path,
        path: &Path,
        owner: Option<u32>,
    ) -> Result<Option<Content>, OpenError> {
        let file = self.directory.open_file(relative)?.require_single_link()?;
        if owner.is_some_and(|owner| owner != 0 && owner != file.metadata().uid()) {
            let what = "another user's file in this user's directory";
            return Err(OpenError::NotRegular(what));
        }
        let source = self.sources.detect(path, &file.copy(HEAD_LENGTH)?);
        let region = Region::of_file(file, Writer::Unseen);
        Ok(source.map(|source| Content::Region(Arc::clone(source), region)))
    }
}

impl Content {
    fn other(metadata: &Metadata) -> Self {
        Self::Other(metadata.len(), metadata.modified().ok())
    }
}
