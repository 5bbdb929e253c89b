//! Lists every series of a region with its raw cells, as `name{label="value"}`.

use super::layout::{FamilyRecord, Records, Type};
use crate::model::Number;
use crate::source::{Inventory, Item, RawValue};

pub fn name(family: &FamilyRecord<'_>) -> String {
    match family.kind {
        Type::Windows(_) => format!("{}/{}", family.category, family.name),
        _ => family.name.into(),
    }
}

pub fn list(records: Records<'_>, copy: &[u8]) -> Inventory {
    let items = records.series.iter().map(|series| {
        let family = &records.families[series.family];
        let (type_name, accumulates) = match family.kind {
            Type::Counter => ("counter", true),
            Type::Gauge => ("gauge", false),
            Type::Histogram(_) => ("histogram", true),
            Type::Windows(declared) => (declared.name, declared.meaning.accumulates()),
        };
        let cells = family
            .cells(series.offset)
            .filter_map(|cell| cell.load(copy));
        let mut values = cells.map(|number| match number {
            Number::Int(value) => RawValue::Int(value),
            Number::Float(value) => RawValue::Double(value),
        });
        Item {
            name: Item::labelled(&name(family), series.labels()),
            type_name: type_name.into(),
            unit: "none",
            variability: Item::variability(accumulates),
            value: match family.kind {
                Type::Histogram(_) => Some(RawValue::Vector(values.collect())),
                _ => values.next(),
            },
        }
    });
    Inventory {
        items: items.collect(),
        problems: records.problems,
    }
}
