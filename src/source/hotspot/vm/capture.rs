//! An address space made from a capture of a real JVM, for tests and for fuzzing.
//!
//! A capture holds only the words that were read from the JVM, in that order. Gzipped, it is the library's
//! base and then runs of words: each run is an address, a count and the words.

use std::collections::HashMap;
use std::io::Read;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, LazyLock};

use parking_lot::Mutex;

use super::attachment::Attachment;
use super::field_listing;
use super::object_access::ObjectAccess;
use super::perf_block::PerfBlockReader;
use super::reader::JvmReader;
use crate::model::{Family, Field, Kind, Row, Scale, label};
use crate::process_memory::{Address, AddressSpace, Fault};
use crate::source::{ParsePermit, Reader, ReaderOptions};

const PAGE: u64 = 4096;

macro_rules! captures {
    ($($name:literal),*) => {
        pub static CAPTURES: LazyLock<Vec<Capture>> = LazyLock::new(|| vec![$(
            Capture::parse($name, include_bytes!(concat!("../../../../tests/fixtures/jvm-captures/", $name, ".gz")))
        ),*]);
    };
}
captures!("jdk8-parallel", "jdk17-g1", "jdk25-zgc");

pub struct Capture {
    pub name: &'static str,
    base: Address,
    /// The address of each word.
    pub words: Vec<u64>,
    pages: HashMap<u64, Vec<u8>>,
}

impl Capture {
    fn parse(name: &'static str, gzipped: &[u8]) -> Self {
        let mut bytes = Vec::new();
        flate2::read::GzDecoder::new(gzipped)
            .read_to_end(&mut bytes)
            .unwrap();
        let mut numbers = bytes.as_chunks().0.iter().map(|&it| u64::from_le_bytes(it));
        let (base, mut words, mut pages) =
            (Address(numbers.next().unwrap()), Vec::new(), HashMap::new());
        while let Some((start, count)) = numbers.next().zip(numbers.next()) {
            for (address, value) in (start..)
                .step_by(8)
                .zip(numbers.by_ref().take(count as usize))
            {
                let page = pages
                    .entry(address / PAGE)
                    .or_insert_with(|| vec![0; PAGE as usize]);
                page[(address % PAGE) as usize..][..8].copy_from_slice(&value.to_le_bytes());
                words.push(address);
            }
        }
        Self {
            name,
            base,
            words,
            pages,
        }
    }

    pub fn word(&self, address: u64) -> u64 {
        let page = self.pages.get(&(address / PAGE));
        page.and_then(|it| it[(address % PAGE) as usize..].first_chunk())
            .map_or(0, |&it| u64::from_le_bytes(it))
    }
}

/// A capture in which words can be overwritten.
pub struct FakeMemory {
    capture: &'static Capture,
    patches: Mutex<Vec<(u64, u64)>>,
    pub reads: AtomicUsize,
}

impl FakeMemory {
    pub fn new(capture: &'static Capture) -> Arc<Self> {
        Arc::new(Self {
            capture,
            patches: Mutex::default(),
            reads: AtomicUsize::new(0),
        })
    }

    pub fn write(&self, address: u64, value: u64) {
        self.patches.lock().push((address, value));
    }
}

impl AddressSpace for FakeMemory {
    fn read(&self, Address(start): Address, buffer: &mut [u8]) -> Result<(), Fault> {
        self.reads.fetch_add(1, Relaxed);
        let mut filled = 0;
        while filled < buffer.len() {
            let address = start.wrapping_add(filled as u64);
            let page = self
                .capture
                .pages
                .get(&(address / PAGE))
                .ok_or(Fault::Unreadable)?;
            let rest = &page[(address % PAGE) as usize..];
            let length = rest.len().min(buffer.len() - filled);
            buffer[filled..][..length].copy_from_slice(&rest[..length]);
            filled += length;
        }
        for &(address, value) in &*self.patches.lock() {
            let place = buffer.get_mut(address.wrapping_sub(start) as usize..);
            if let Some(place) = place.and_then(|it| it.first_chunk_mut()) {
                *place = value.to_le_bytes();
            }
        }
        Ok(())
    }

    fn library_base(&self, _: &str) -> Result<Address, Fault> {
        Ok(self.capture.base)
    }

    fn private_symbols(&self, _: &str, names: &[&str]) -> Vec<Option<u64>> {
        vec![None; names.len()]
    }
}

/// Both readers of a JVM. The second has a `[[field]]` for a few paths of each kind.
pub fn readers(space: &Arc<impl AddressSpace + 'static>) -> [Box<dyn Reader>; 2] {
    let paths = [
        "count",
        "boxed",
        "hits",
        "seconds",
        "treeSet",
        "arrayDeque",
        "keySet",
        "pool.borrowed",
        "pools[0].borrowed",
    ];
    let field = |name: &str| Field {
        path: format!("Truth.{name}").try_into().unwrap(),
        family: Family::published(Kind::Gauge, "field", ""),
        labels: vec![label("path", format!("Truth.{name}"))],
        scale: Scale::ONE,
    };
    let mut reader = JvmReader::new(space.clone(), None);
    reader.set_fields(&paths.map(field).into());
    let block = PerfBlockReader::new(
        space.clone(),
        None,
        Default::default(),
        &ReaderOptions::default(),
    );
    [Box::new(block), Box::new(reader)]
}

/// Runs every walker once. Returns how many paths were listed.
pub fn walk_everything(space: &dyn AddressSpace, readers: &mut [Box<dyn Reader>]) -> usize {
    for reader in readers {
        reader.has_changed();
        drop(reader.read(&mut Row::default(), &mut ParsePermit::new(true)));
    }
    let (mut attachment, mut count) = (Attachment::new(), 0);
    if let Ok(objects) = attachment.get(space, ObjectAccess::new) {
        let _ = field_listing::list(space, objects, "Truth.p", &mut |_, _| {
            count += 1;
            count < 100
        });
    }
    count
}

/// The first byte chooses a capture. Each further eight overwrite one of its words, before the readers
/// attach or after.
pub fn fuzz(bytes: &[u8]) {
    let Some((&choice, patches)) = bytes.split_first() else {
        return;
    };
    let capture = &CAPTURES[usize::from(choice) % CAPTURES.len()];
    let space = FakeMemory::new(capture);
    let (mut readers, mut is_attached) = (readers(&space), false);
    for &[action, range, a, b, c, d, e, f] in patches.as_chunks().0.iter().take(16) {
        // The words that were read last are those of the walkers, so most choices fall on them.
        let word = |index: [u8; 2]| {
            let from_end = (usize::from(u16::from_le_bytes(index)) << 2 >> (range % 8))
                + usize::from(range >> 6);
            capture.words[capture.words.len() - 1 - from_end % capture.words.len()]
        };
        let (address, other, operand) = (
            word([a, b]),
            word([c, d]),
            u64::from(u32::from_le_bytes([c, d, e, f])),
        );
        let old = capture.word(address);
        if action >= 128 && !std::mem::replace(&mut is_attached, true) {
            walk_everything(&*space, &mut readers);
        }
        let value = match action % 8 {
            0 => 0,
            1 => u64::MAX >> (e % 64),
            2 => address.wrapping_sub(8 * u64::from(e)),
            3 => capture.word(other),
            4 => other,
            5 => old.wrapping_add_signed((e as i8).into()),
            6 => old ^ 1 << (e % 64),
            _ => old ^ operand << (32 * (range & 1)),
        };
        space.write(address, value);
    }
    walk_everything(&*space, &mut readers);
    let bytes: usize = readers.iter().map(|it| it.heap_bytes()).sum();
    assert!(
        bytes < 1 << 20 && space.reads.load(Relaxed) < 3_000_000,
        "{}",
        capture.name
    );
}
