//! Compresses a body chunk by chunk.
//!
//! One compressor is kept for the next body, since a new one for each scrape fragments 2 MiB of the
//! heap. flate2 can reset only a bare deflate stream, so the gzip header and trailer are written here.

use std::io::Write;

use flate2::write::DeflateEncoder;
use flate2::{Compression, Crc};
use parking_lot::Mutex;

use crate::export::prometheus::Chunks;

/// RFC 1952: deflate, no flags, no time, unknown system.
const HEADER: [u8; 10] = [0x1f, 0x8b, 8, 0, 0, 0, 0, 0, 0, 0xff];
/// The memory of one compressor.
pub const COMPRESSOR_BYTES: usize = 448 << 10;
/// Output is held back until there is this much, which saves system calls.
const MIN_CHUNK: usize = 24 << 10;

static SPARE: Mutex<Option<DeflateEncoder<Vec<u8>>>> = Mutex::new(None);

pub fn compress(mut input: Chunks) -> Chunks {
    // Level 6 costs five times the CPU to save a third of the bytes.
    let new = || DeflateEncoder::new(HEADER.into(), Compression::fast());
    let (mut compressor, mut crc) = (Some(SPARE.lock().take().unwrap_or_else(new)), Crc::new());
    // Writing to a `Vec` cannot fail.
    Box::new(std::iter::from_fn(move || {
        for chunk in input.by_ref() {
            let compressor = compressor.as_mut()?;
            crc.update(&chunk);
            compressor.write_all(&chunk).ok()?;
            if compressor.get_ref().len() >= MIN_CHUNK {
                return Some(std::mem::take(compressor.get_mut()));
            }
        }
        // Only a compressor that has finished is kept, so that a broken stream is never continued.
        let mut compressor = compressor.take()?;
        let mut last = compressor.reset(HEADER.into()).ok()?;
        last.extend(
            [crc.sum(), crc.amount()]
                .map(u32::to_le_bytes)
                .as_flattened(),
        );
        *SPARE.lock() = Some(compressor);
        Some(last)
    }))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_body_is_a_whole_gzip_file_even_after_one_that_was_abandoned() {
        for count in [200_000, 0, 1] {
            let lines = move || (0..count).map(|it: u64| format!("{}\n", it * it).into_bytes());
            let body = Vec::from_iter(compress(Box::new(lines())).flatten());
            let text = std::io::read_to_string(flate2::read::GzDecoder::new(&*body)).unwrap();
            assert!(text.bytes().eq(lines().flatten()));
            compress(Box::new((0..).map(|it: u64| it.to_le_bytes().into()))).next();
        }
    }
}
