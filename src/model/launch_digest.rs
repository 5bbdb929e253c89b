//! A digest of how a process was started, by which a restarted process is told from its twins.
//!
//! It holds only keyed hashes, since arguments and variables may be secret.

use std::sync::Arc;

use super::keyed_hash;

const MAX_WORDS: usize = 256;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct LaunchDigest {
    /// A hash of the arguments and the working directory together.
    command: u32,
    /// The sorted hashes of each of those, and of each variable.
    words: Option<Arc<[u32]>>,
}

impl LaunchDigest {
    pub fn new<'a>(command: &[&'a str], variables: impl Iterator<Item = &'a str>) -> Self {
        let words = command.iter().copied().chain(variables).take(MAX_WORDS);
        let mut words = Vec::from_iter(words.map(|it| keyed_hash(it) as u32));
        words.sort_unstable();
        words.dedup();
        Self {
            command: keyed_hash(command) as u32,
            words: Some(words.into()),
        }
    }

    pub fn has_command_of(&self, other: &Self) -> bool {
        self.command == other.command
    }

    /// Counts the words that only one of the two has. What changes with every start, such as a version
    /// or systemd's `INVOCATION_ID`, adds the same to the distance from each twin.
    pub fn distance(&self, other: &Self) -> usize {
        let [ours, theirs] = [self, other].map(|it| it.words.as_deref().unwrap_or_default());
        let common = ours
            .iter()
            .filter(|it| theirs.binary_search(it).is_ok())
            .count();
        ours.len() + theirs.len() - 2 * common
    }
}
