//! Reads the main section of a jar's manifest.

use std::io::Read;
use std::path::Path;

use flate2::read::DeflateDecoder;
use rawzip::{CompressionMethod, ReaderAt, ZipLocator};

use crate::procfs::Root;

pub const PATH: &str = "META-INF/MANIFEST.MF";
const MAX_BYTES: u64 = 64 << 10;
/// Every tool puts the manifest among the first entries, since Java reads it from there.
const MAX_ENTRIES: usize = 1000;

/// It holds one attribute on each line.
pub struct Manifest(String);

impl Manifest {
    pub fn parse(text: &str) -> Self {
        // A line that starts with a space continues the one before it.
        Self(text.replace("\r\n", "\n").replace("\n ", ""))
    }

    pub fn of_jar(root: &Root, path: &Path) -> Option<Self> {
        let file = root.open_file(path)?;
        Self::of_archive(
            rawzip::FileReader::from(file.as_file().try_clone().ok()?),
            file.metadata().len(),
        )
    }

    pub fn of_archive(content: impl ReaderAt, length: u64) -> Option<Self> {
        let mut buffer = vec![0; rawzip::RECOMMENDED_BUFFER_SIZE];
        let archive = ZipLocator::new()
            .locate_in_reader(content, &mut buffer, length)
            .ok()?;
        let mut entries = archive.entries(&mut buffer);
        for _ in 0..MAX_ENTRIES {
            let header = entries.next_entry().ok()??;
            if header.file_path().as_ref() == PATH.as_bytes() {
                let entry = archive.get_entry(header.wayfinder()).ok()?;
                let (stored, mut bytes) = (entry.reader().take(MAX_BYTES), Vec::new());
                match header.compression_method() == CompressionMethod::DEFLATE {
                    true => DeflateDecoder::new(stored)
                        .take(MAX_BYTES)
                        .read_to_end(&mut bytes),
                    false => { stored }.read_to_end(&mut bytes),
                }
                .ok()?;
                return Some(Self::parse(&String::from_utf8_lossy(&bytes)));
            }
        }
        None
    }

    pub fn get(&self, name: &str) -> Option<&str> {
        let main_section = self.0.lines().take_while(|it| !it.is_empty());
        let (_, value) = main_section
            .filter_map(|it| it.split_once(':'))
            .find(|it| it.0.eq_ignore_ascii_case(name))?;
        Some(value.trim()).filter(|it| !it.is_empty())
    }
}

#[test]
fn long_lines_are_joined_and_only_the_main_section_counts() {
    let manifest = Manifest::parse(
        "Start-Class: com.acme.Ord\r\n ers\r\n\r\nName: a\r\nMain-Class: Other\r\n",
    );
    assert_eq!(
        ["Start-Class", "Main-Class"].map(|it| manifest.get(it)),
        [Some("com.acme.Orders"), None]
    );
}
