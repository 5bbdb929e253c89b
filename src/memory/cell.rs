//! Decodes one number from a region, given its offset, type and byte order.

use super::Memory;
use crate::model::Number;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum ByteOrder {
    Little,
    Big,
}

impl ByteOrder {
    /// Loads `N` bytes and returns them least significant first.
    #[inline(always)]
    pub fn load<const N: usize, M: Memory + ?Sized>(
        self,
        memory: &M,
        offset: usize,
    ) -> Option<[u8; N]> {
        let mut bytes = memory.load(offset)?;
        if self == Self::Big {
            bytes.reverse();
        }
        Some(bytes)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Primitive {
    Bool,
    I8,
    U16,
    I16,
    U32,
    I32,
    I64,
    F32,
    F64,
}

impl Primitive {
    pub fn size(self) -> usize {
        match self {
            Self::Bool | Self::I8 => 1,
            Self::U16 | Self::I16 => 2,
            Self::U32 | Self::I32 | Self::F32 => 4,
            Self::I64 | Self::F64 => 8,
        }
    }
}

/// Where a number lies in a region, and how it is encoded.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Cell {
    pub offset: usize,
    pub primitive: Primitive,
    pub order: ByteOrder,
}

/// A [`Cell`] in half the space, for a reader that keeps one for each series.
#[derive(Clone, Copy, Hash)]
pub struct PackedCell(u32, Primitive, ByteOrder);

impl From<Cell> for PackedCell {
    /// No region is so large that an offset does not fit, but if one were, the load would fail.
    fn from(cell: Cell) -> Self {
        Self(
            cell.offset.try_into().unwrap_or(u32::MAX),
            cell.primitive,
            cell.order,
        )
    }
}

impl From<PackedCell> for Cell {
    fn from(PackedCell(offset, primitive, order): PackedCell) -> Self {
        let offset = offset as usize;
        Self {
            offset,
            primitive,
            order,
        }
    }
}

impl Cell {
    #[inline]
    pub fn load<M: Memory + ?Sized>(self, memory: &M) -> Option<Number> {
        use Number::{Float, Int};
        let (order, at) = (self.order, self.offset);
        Some(match self.primitive {
            Primitive::Bool => Int((order.load(memory, at)? != [0]).into()),
            Primitive::I8 => Int(i8::from_le_bytes(order.load(memory, at)?).into()),
            Primitive::U16 => Int(u16::from_le_bytes(order.load(memory, at)?).into()),
            Primitive::I16 => Int(i16::from_le_bytes(order.load(memory, at)?).into()),
            Primitive::U32 => Int(u32::from_le_bytes(order.load(memory, at)?).into()),
            Primitive::I32 => Int(i32::from_le_bytes(order.load(memory, at)?).into()),
            Primitive::I64 => Int(i64::from_le_bytes(order.load(memory, at)?)),
            Primitive::F32 => Float(f32::from_le_bytes(order.load(memory, at)?).into()),
            Primitive::F64 => Float(f64::from_le_bytes(order.load(memory, at)?)),
        })
    }
}
