//! A gzip compressor that is reused, since a new one for each scrape fragments 2 MiB of the heap.
//! flate2 can reset only a bare deflate stream, so the gzip header and trailer are written here.

use std::io::{self, BufWriter, Write};

use flate2::write::DeflateEncoder;
use flate2::{Compression, CrcWriter};

/// RFC 1952: deflate, no flags, no time, unknown system.
const HEADER: [u8; 10] = [0x1f, 0x8b, 8, 0, 0, 0, 0, 0, 0, 0xff];

#[derive(Default)]
pub struct Gzip(Option<DeflateEncoder<Vec<u8>>>);

impl Gzip {
    pub fn compress(
        &mut self,
        write: impl FnOnce(&mut dyn Write) -> io::Result<()>,
    ) -> io::Result<Vec<u8>> {
        // Level 6 costs five times the CPU to save a third of the bytes.
        let new = || DeflateEncoder::new(HEADER.into(), Compression::fast());
        // The encoder is put back only on success, so that a broken stream is never continued.
        let mut encoder = self.0.take().unwrap_or_else(new);
        let mut input = BufWriter::new(CrcWriter::new(&mut encoder));
        write(&mut input)?;
        let input = input.into_inner()?;
        let trailer = [input.crc().sum(), input.crc().amount()].map(u32::to_le_bytes);
        let mut body = encoder.reset(HEADER.into())?;
        body.extend(trailer.as_flattened());
        self.0 = Some(encoder);
        Ok(body)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_body_is_a_whole_gzip_file_even_after_a_failure() {
        let mut gzip = Gzip::default();
        for text in ["first\n".repeat(50_000), String::new(), "third".into()] {
            let body = gzip
                .compress(|output| output.write_all(text.as_bytes()))
                .unwrap();
            assert_eq!(
                io::read_to_string(flate2::read::GzDecoder::new(&*body)).unwrap(),
                text
            );
            if text.is_empty() {
                gzip.compress(|output| {
                    output
                        .write_all(&[1; 99_999])
                        .and(Err(io::ErrorKind::Other.into()))
                })
                .unwrap_err();
            }
        }
    }
}
