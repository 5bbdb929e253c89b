//! Runs the evaluator, the metadata's parser and the walkers of objects on arbitrary bytes.

use super::evaluator::{BUFFER, Call, Evaluator};
use super::metadata::{FieldRows, Metadata};
use super::thread_pool::ThreadPool;
use super::types::{Layout, Types, first_string};
use crate::process_memory::{Address, AddressSpace, Fault, MemoryView};

/// The bytes lie at address 0 and repeat, so that most pointers lead somewhere.
pub struct FlatMemory<'a>(pub &'a [u8]);

impl AddressSpace for FlatMemory<'_> {
    fn read(&self, address: Address, buffer: &mut [u8]) -> Result<(), Fault> {
        let start = (address.0 as usize)
            .checked_rem(self.0.len())
            .filter(|_| address.0 < 1 << 47);
        let bytes = self.0[start.ok_or(Fault::Unreadable)?..]
            .iter()
            .chain(self.0.iter().cycle());
        buffer
            .iter_mut()
            .zip(bytes)
            .for_each(|(place, &byte)| *place = byte);
        Ok(())
    }

    fn library_base(&self, _: &str) -> Result<Address, Fault> {
        Ok(Address(0))
    }

    fn private_symbols(&self, _: &str, names: &[&str]) -> Vec<Option<u64>> {
        vec![None; names.len()]
    }
}

pub fn fuzz(bytes: &[u8]) {
    let space = FlatMemory(bytes);
    let view = || MemoryView::new(&space, 300);
    let call = Call {
        arguments: [BUFFER, 0],
        ends_with_virtual_call: bytes.len() & 1 == 1,
        skips_nested_calls: bytes.len() & 2 == 2,
        ..Call::default()
    };
    let mut evaluator = Evaluator::new(vec![Address(0)..Address(bytes.len() as u64)]);
    let _ = evaluator.evaluate(&view(), call).map(|it| it.u64());
    if let Ok(metadata) = Metadata::read(&view(), Address(0)) {
        metadata.field("System.Environment", "s_commandLineArgs");
    }
    if let Ok(image) = super::image::Image::find(&view()) {
        drop((
            image.version(),
            image.functions(&view()),
            image.globals(&view()),
        ));
    }
    drop(first_string(&view(), Address(0)));
    for layout in [8, 10].into_iter().filter_map(Layout::of) {
        let types = Types {
            layout,
            module: Address(0),
            type_map: Address(0),
        };
        let rows = FieldRows {
            of_type: 0,
            of_field: 0,
            fields_in_type: 4,
        };
        ThreadPool::new(|_, _| Some(rows)).read(&types, &view());
        drop(Types::find(&view(), layout, &[Address(0)]));
    }
}

#[cfg(test)]
proptest::proptest! {
    #![proptest_config(crate::model::testing::seeded())]
    /// Zeros and small numbers make pointers that lead somewhere, and lists that run in circles.
    #[test]
    fn no_bytes_make_it_panic_or_hang(bytes in proptest::collection::vec(proptest::prop_oneof![4 => proptest::strategy::Just(0), 1 => 0..=u8::MAX], 0..256)) {
        fuzz(&bytes);
    }
}
