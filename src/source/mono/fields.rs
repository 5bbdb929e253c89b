//! The fields of the fixed block that the runtime really writes. The others always hold zero.

use super::layout::Header;
use crate::memory::{ByteOrder, Cell, Primitive};
use crate::model::{Problem, Reason};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Variant {
    /// Mono 5 and 6.
    A,
    /// Mono 5 and 6 on 32-bit x86, where 64-bit fields are only 4-aligned.
    B,
    /// Mono 4, where heap sizes have 32 bits.
    C,
}

#[derive(Clone, Copy, Debug)]
pub struct Block {
    pub variant: Variant,
    start: usize,
    order: ByteOrder,
}

impl Block {
    pub fn of(header: &Header) -> Result<Self, Problem> {
        let variant = match header.fixed_block.len() {
            296 => Variant::A,
            288 => Variant::B,
            264 => Variant::C,
            length => {
                let cause = format!("built-in counters of {length} bytes are in no known version");
                return Err(Problem::at(22, Reason::UnknownVersion, cause));
            }
        };
        Ok(Self {
            variant,
            start: header.fixed_block.start,
            order: header.order,
        })
    }

    pub fn cell(self, field: &Field) -> Cell {
        let primitive = match (field.kind, self.variant) {
            (Kind::Counter, _) | (Kind::HeapSize, Variant::C) => Primitive::U32,
            (Kind::Level, _) => Primitive::I32,
            (Kind::WideTotal | Kind::HeapSize, _) => Primitive::I64,
        };
        Cell {
            offset: self.start + field.offsets[self.variant as usize],
            primitive,
            order: self.order,
        }
    }
}

/// What a field really holds. Mono declares most totals as plain numbers.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Counter,
    WideTotal,
    Level,
    HeapSize,
}

#[derive(Debug)]
pub struct Field {
    /// The field's name in Mono, as `<category>/<counter>`.
    pub name: &'static str,
    pub kind: Kind,
    /// The offset from the start of the block in variants A, B and C.
    offsets: [usize; 3],
}

macro_rules! fields {
    ($($constant:ident = $kind:ident $offsets:tt $name:literal,)*) => {
        $(pub static $constant: Field = Field { name: $name, kind: Kind::$kind, offsets: $offsets };)*
        pub static ALL: &[&Field] = &[$(&$constant),*];
    };
}

fields! {
    JIT_METHODS = Counter [0, 0, 0] ".NET CLR JIT/# of IL Methods JITted",
    JIT_BYTES = Counter [4, 4, 4] ".NET CLR JIT/# of IL Bytes JITted",
    THROWN = Counter [16, 16, 16] ".NET CLR Exceptions/# of Exceps Thrown",
    FILTERS = Counter [20, 20, 20] ".NET CLR Exceptions/# of Filters/Sec",
    FINALLYS = Counter [24, 24, 24] ".NET CLR Exceptions/# of Finallys/Sec",
    CATCH_DEPTH = Counter [28, 28, 28] ".NET CLR Exceptions/Throw to Catch Depth/Sec",
    REQUESTS_QUEUED = Level [32, 32, 32] "ASP.NET/Requests Queued",
    REQUESTS = Counter [36, 36, 36] "ASP.NET/Requests Total",
    GEN_0 = Counter [40, 40, 40] ".NET CLR Memory/# Gen 0 Collections",
    GEN_1 = Counter [44, 44, 44] ".NET CLR Memory/# Gen 1 Collections",
    GC_HANDLES = Level [96, 96, 84] ".NET CLR Memory/# GC Handles",
    INDUCED = Counter [104, 104, 92] ".NET CLR Memory/# Induced GC",
    HEAP_USED = HeapSize [112, 112, 100] ".NET CLR Memory/# Bytes in all Heaps",
    HEAP_COMMITTED = HeapSize [120, 120, 104] ".NET CLR Memory/# Total committed Bytes",
    SYNC_BLOCKS = Level [140, 140, 116] ".NET CLR Memory/# of Sink Blocks in use",
    DOMAINS = Level [176, 176, 152] ".NET CLR Loading/Current appdomains",
    DOMAINS_CREATED = Counter [180, 180, 156] ".NET CLR Loading/Total Appdomains",
    LOADER_HEAP = Level [196, 196, 172] ".NET CLR Loading/Bytes in Loader Heap",
    CONTENTIONS = Counter [204, 204, 180] ".NET CLR LocksAndThreads/Total # of Contentions",
    QUEUE_LENGTH = Level [208, 208, 184] ".NET CLR LocksAndThreads/Current Queue Length",
    QUEUE_PEAK = Counter [212, 212, 188] ".NET CLR LocksAndThreads/Queue Length Peak",
    POOL_THREADS = Counter [264, 264, 256] "Mono Threadpool/# of Threads",
    POOL_ITEMS = WideTotal [272, 268, 240] "Mono Threadpool/Work Items Added",
}
