//! Appends protobuf fields to a buffer, for messages that are never built as structs.

use prost::encoding::{WireType, encode_key, encode_varint, encoded_len_varint, key_len};

/// The most bytes that the length of a field takes.
const LENGTH_BYTES: usize = 5;
/// The most bytes that a field takes besides its content, if its number is under 16.
pub const FIELD_OVERHEAD: usize = 1 + LENGTH_BYTES;

/// A nested message whose length is not known yet. The innermost must be closed first.
pub struct OpenMessage {
    content: usize,
}

impl OpenMessage {
    pub fn new(field: u32, buffer: &mut Vec<u8>) -> Self {
        encode_key(field, WireType::LengthDelimited, buffer);
        buffer.extend_from_slice(&[0; LENGTH_BYTES]);
        let content = buffer.len();
        Self { content }
    }

    /// Writes the length, and moves the content up to it.
    pub fn close(self, buffer: &mut Vec<u8>) {
        let (at, length) = (self.content - LENGTH_BYTES, buffer.len() - self.content);
        encode_varint(length as u64, &mut &mut buffer[at..self.content]);
        let content = at + encoded_len_varint(length as u64);
        buffer.copy_within(self.content.., content);
        buffer.truncate(content + length);
    }
}

/// Appends a string, or a message that is encoded already.
pub fn put_bytes(field: u32, content: &[u8], buffer: &mut Vec<u8>) {
    put_key_and_length(field, content.len(), buffer);
    buffer.extend_from_slice(content);
}

fn put_key_and_length(field: u32, length: usize, buffer: &mut Vec<u8>) {
    encode_key(field, WireType::LengthDelimited, buffer);
    encode_varint(length as u64, buffer);
}

/// OTLP's `AnyValue`.
#[derive(Clone, Copy)]
pub enum AnyValue<'a> {
    Text(&'a str),
    Bool(bool),
    Int(u32),
}

/// Appends OTLP's `KeyValue`.
pub fn put_attribute(field: u32, key: &str, value: AnyValue<'_>, buffer: &mut Vec<u8>) {
    const KEY: u32 = 1;
    const VALUE: u32 = 2;
    const STRING_VALUE: u32 = 1;
    const BOOL_VALUE: u32 = 2;
    const INT_VALUE: u32 = 3;
    let with_prefix = |length: usize| key_len(1) + encoded_len_varint(length as u64) + length;
    let value_length = match value {
        AnyValue::Text(text) => with_prefix(text.len()),
        AnyValue::Bool(flag) => prost::encoding::bool::encoded_len(BOOL_VALUE, &flag),
        AnyValue::Int(number) => prost::encoding::uint32::encoded_len(INT_VALUE, &number),
    };
    let length = with_prefix(key.len()) + with_prefix(value_length);
    put_key_and_length(field, length, buffer);
    put_bytes(KEY, key.as_bytes(), buffer);
    put_key_and_length(VALUE, value_length, buffer);
    match value {
        AnyValue::Text(text) => put_bytes(STRING_VALUE, text.as_bytes(), buffer),
        AnyValue::Bool(flag) => prost::encoding::bool::encode(BOOL_VALUE, &flag, buffer),
        AnyValue::Int(number) => prost::encoding::uint32::encode(INT_VALUE, &number, buffer),
    }
}

/// Appends the encoded messages of one repeated field under another field number. Both numbers
/// must be under 16.
pub fn put_renumbered(field: u32, mut messages: &[u8], buffer: &mut Vec<u8>) {
    while let Some((_key, mut rest)) = messages.split_first()
        && let Ok(length) = prost::decode_length_delimiter(&mut rest)
    {
        put_bytes(field, &rest[..length], buffer);
        messages = &rest[length..];
    }
}
