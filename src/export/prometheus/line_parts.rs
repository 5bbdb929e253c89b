//! Appends the parts of a line of the text formats.

use std::ops::Range;

use crate::model::{LabelText, Number};

/// Most parts of a line are shorter than this.
const COPY_LENGTH: usize = 64;

/// A piece of a line, such as a name or some labels, together with the text that follows it where it is stored.
///
/// A copy of a fixed length takes a few instructions and no call of `memcpy`. So a short part is appended by
/// copying `COPY_LENGTH` bytes, and cutting off the excess.
#[derive(Clone, Copy)]
pub struct Part<'a> {
    from: &'a [u8],
    length: usize,
}

impl<'a> Part<'a> {
    #[inline(always)]
    pub fn of(text: &'a [u8], range: Range<usize>) -> Self {
        Self {
            length: range.end - range.start,
            from: &text[range.start..],
        }
    }

    #[inline(always)]
    pub fn bytes(self) -> &'a [u8] {
        &self.from[..self.length]
    }

    /// For a part that was cut from labels.
    pub fn label_text(self) -> LabelText<'a> {
        LabelText(str::from_utf8(self.bytes()).expect("labels are cut between characters"))
    }

    #[inline(always)]
    pub fn append_to(self, text: &mut Vec<u8>) {
        match self.from.first_chunk::<COPY_LENGTH>() {
            _ if self.length == 0 => {}
            Some(with_excess) if self.length <= COPY_LENGTH => {
                let end = text.len() + self.length;
                text.extend_from_slice(with_excess);
                text.truncate(end);
            }
            _ => text.extend_from_slice(self.bytes()),
        }
    }
}

impl<'a> From<&'a str> for Part<'a> {
    fn from(text: &'a str) -> Self {
        Self::of(text.as_bytes(), 0..text.len())
    }
}

/// Lengthens `text`, so that even its last part is quick to append. Returns the range that it had.
pub fn pad(text: &mut Vec<u8>) -> Range<usize> {
    let length = text.len();
    text.extend_from_slice(&[0; COPY_LENGTH]);
    0..length
}

#[inline(always)]
pub fn append<const N: usize>(text: &mut Vec<u8>, parts: [&str; N]) {
    for part in parts {
        if !part.is_empty() {
            text.extend_from_slice(part.as_bytes());
        }
    }
}

/// Appends all that stands between a name and a value. Each of `labels` is in the form of `LabelText`.
#[inline(always)]
pub fn append_labels<const N: usize>(text: &mut Vec<u8>, labels: [Part<'_>; N]) {
    text.push(b'{');
    for part in labels {
        part.append_to(text);
    }
    match text.pop() {
        Some(b',') => text.extend_from_slice(b"} "),
        _ => text.push(b' '),
    }
}

#[inline(always)]
pub fn append_value(text: &mut Vec<u8>, value: Number) {
    match value {
        Number::Int(digit @ 0..=9) => text.push(b'0' + digit as u8),
        Number::Int(value) => append(text, [itoa::Buffer::new().format(value)]),
        Number::Float(f64::INFINITY) => append(text, ["+Inf"]),
        Number::Float(f64::NEG_INFINITY) => append(text, ["-Inf"]),
        Number::Float(value) => append(text, [dtoa::Buffer::new().format(value)]),
    }
    text.push(b'\n');
}
