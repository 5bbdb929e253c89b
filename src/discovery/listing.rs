//! One listing of a directory that the operator named.

use std::collections::BTreeMap;
use std::fs::Metadata;
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use super::Region;
use super::discovered_target::birth;
use super::pool_directory::PoolDirectory;
use crate::model::{Problem, Reason};
use crate::os::{Directory, FileId, ForeignFile, OpenError};
use crate::source::{HEAD_LENGTH, Source, Sources, Writer};

const MAX_NAMES: usize = 100_000;
const MAX_REGIONS: usize = 10_000;
/// How many files that are not named like regions are opened to see what they are.
const MAX_UNNAMED: usize = 1_000;

#[derive(Clone, Default)]
pub struct Listing {
    /// By full path.
    pub entries: BTreeMap<PathBuf, ListedFile>,
    /// If workers write their files in it, or have.
    pub pool_directory: Option<PoolDirectory>,
    /// With the directory itself.
    pub problem: Option<Problem>,
    /// Whether it is where runtimes that share our root make their regions.
    pub is_our_runtimes_home: bool,
}

#[derive(Clone)]
pub struct ListedFile {
    pub id: FileId,
    /// Since 1970, or zero if the file system does not tell.
    pub born: Duration,
    pub content: Content,
}

#[derive(Clone)]
pub enum Content {
    Region(Region),
    /// Something with a region's name that cannot be read.
    Refused(Arc<dyn Source>, Problem),
    /// No region, as of this size and modification time.
    Other(u64, Option<SystemTime>),
}

/// May block for as long as the file system does. Files in `previous` are not opened again.
pub fn listing(path: &Path, sources: &Sources, previous: &Listing) -> Listing {
    let mut listing = Listing::default();
    let outcome = Directory::open_at(rustix::fs::CWD, path).and_then(|directory| {
        let directory = Arc::new(directory);
        let id = FileId::from(&directory.metadata(Path::new("."))?);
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
        listing.problem = Some(OpenError::from(error).into_problem(path.display()));
    }
    let id = |path: &Path| path.metadata().ok().map(|metadata| FileId::from(&metadata));
    let home = match sources.claim_directory(path) {
        Some(_) => path.parent().and_then(id),
        None => id(path),
    };
    let mut runtimes = sources.runtimes();
    listing.is_our_runtimes_home = home.is_some() && runtimes.any(|(_, it)| id(it.home()) == home);
    listing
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
        for name in self.directory.names(relative)? {
            self.counts.names += 1;
            if self.counts.names > MAX_NAMES || self.counts.regions >= MAX_REGIONS {
                self.listing.problem = Some(Problem::new(
                    Reason::TooLarge,
                    format!(
                        "it holds over {MAX_NAMES} names or {MAX_REGIONS} regions, so some were skipped"
                    ),
                    "remove what is stale, or list the hsperfdata_* directories themselves",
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
            Err(error) => {
                let problem = OpenError::from(error).into_problem(path.display());
                self.listing.problem.get_or_insert(problem);
                return None;
            }
        };
        let refuse = |error: OpenError| match claimant {
            Some(source) => Content::Refused(source.clone(), error.into_problem(path.display())),
            None => Content::other(&metadata),
        };
        let content = if subdirectory_source.is_some() && metadata.is_dir() {
            refuse(self.visit(relative, Some(metadata.uid())).err()?.into())
        } else if let Some(known) = self.unchanged(&path, &metadata) {
            known
        } else {
            match self.open(relative, &path, owner) {
                Ok(Some(region)) => Content::Region(region),
                Ok(None) => Content::other(&metadata),
                Err(error) if error.is(io::ErrorKind::NotFound) => return None,
                Err(error) => refuse(error),
            }
        };
        self.counts.regions += usize::from(!matches!(content, Content::Other(..)));
        let entry = ListedFile {
            id: match &content {
                Content::Region(region) => region.file.id(),
                _ => FileId::from(&metadata),
            },
            born: birth(&metadata),
            content,
        };
        self.listing.entries.insert(path, entry);
        Some(())
    }

    fn unchanged(&self, path: &Path, metadata: &Metadata) -> Option<Content> {
        let known = self.previous.entries.get(path)?;
        let is_same = match known.content {
            Content::Region(_) => true,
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
    ) -> Result<Option<Region>, OpenError> {
        let file = self.directory.open_file(relative)?;
        require_own_file(&file, owner)?;
        let source = self.sources.detect(path, &file.copy(HEAD_LENGTH)?);
        Ok(source.map(|source| Region {
            source: Arc::clone(source),
            file: Arc::new(file),
            writer: Writer::Unseen,
            mapped: None,
        }))
    }
}

impl Content {
    fn other(metadata: &Metadata) -> Self {
        Self::Other(metadata.len(), metadata.modified().ok())
    }
}

/// A hard link would have us read a file for someone who cannot read it themselves.
fn require_own_file(file: &ForeignFile, directory_owner: Option<u32>) -> Result<(), OpenError> {
    let metadata = file.metadata();
    let is_foreign = directory_owner.is_some_and(|owner| owner != 0 && owner != metadata.uid());
    if metadata.nlink() > 1 {
        Err(OpenError::NotRegular("a hard link"))
    } else if is_foreign {
        Err(OpenError::NotRegular(
            "another user's file in this user's directory",
        ))
    } else {
        Ok(())
    }
}
