//! `process_*`, from procfs, as one more reader's schema and row.

use std::sync::{Arc, LazyLock};

use crate::model::{CounterId, Family, Number, Row, Schema};
use crate::procfs::Usage;
use crate::procfs::families::*;

type Column = (&'static Family, fn(&Usage) -> Option<Number>);

static COLUMNS: [Column; 6] = [
    (&CPU, |usage| Some(Number::Float(usage.cpu_seconds))),
    (&RESIDENT, |usage| int(usage.resident_bytes)),
    (&VIRTUAL, |usage| int(usage.virtual_bytes)),
    (&OPEN_FDS, |usage| int(usage.open_descriptors?)),
    (&MAX_FDS, |usage| int(usage.max_descriptors?)),
    (&START_TIME, |usage| {
        Some(Number::Float(usage.start_seconds))
    }),
];

static SCHEMA: LazyLock<Arc<Schema>> = LazyLock::new(|| {
    let mut schema = Schema::default();
    for (index, (family, _)) in COLUMNS.iter().enumerate() {
        schema.define(family, [], move |row| row.number(CounterId(index)));
    }
    Arc::new(schema)
});

pub fn fill(row: &mut Row, usage: &Usage) -> &'static Arc<Schema> {
    row.clear();
    row.numbers
        .extend(COLUMNS.iter().map(|(_, value)| value(usage)));
    &SCHEMA
}

fn int(value: u64) -> Option<Number> {
    value.try_into().ok().map(Number::Int)
}
