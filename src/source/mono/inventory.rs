//! Lists every counter of a region, as `<category>/<counter>`.

use super::custom::full_name;
use super::fields::{self, Block, Kind};
use super::layout::Area;
use crate::memory::{Cell, Primitive};
use crate::model::Number;
use crate::source::counter_type::Meaning;
use crate::source::{Inventory, Item, RawValue};

pub fn list(mut area: Area<'_>) -> Inventory {
    let bytes = area.bytes;
    let value = |cell: &Cell| match cell.load(bytes)? {
        Number::Int(value) => Some(RawValue::Int(value)),
        Number::Float(_) => None,
    };
    let mut items = Vec::new();

    match Block::of(&area.header) {
        Ok(block) => items.extend(fields::ALL.iter().map(|field| {
            let cell = block.cell(field);
            let type_name = match cell.primitive {
                Primitive::U32 => "uint",
                Primitive::I32 => "int",
                _ => "long",
            };
            Item {
                name: field.name.into(),
                type_name: type_name.into(),
                unit: if field.name.contains("Bytes") {
                    "bytes"
                } else {
                    "none"
                },
                variability: Item::variability(matches!(
                    field.kind,
                    Kind::Counter | Kind::WideTotal
                )),
                value: value(&cell),
            }
        })),
        Err(unknown) => area.problems.push(unknown),
    }

    for category in &area.categories {
        for counter in &category.counters {
            let Some(declared) = counter.declared else {
                continue;
            };
            let unit = match declared.meaning {
                Meaning::Level | Meaning::Fraction => "none",
                Meaning::Events | Meaning::ItemsPerOperation => "events",
                Meaning::Time
                | Meaning::IdleTime
                | Meaning::TimePerOperation
                | Meaning::StartTime => "ticks",
            };
            let name = full_name(category, counter);
            for record in 0..counter.cells.len().max(1) {
                items.push(Item {
                    name: match record {
                        0 => name.clone(),
                        _ => format!("{name}#{}", record + 1),
                    },
                    type_name: declared.name.into(),
                    unit,
                    variability: Item::variability(declared.meaning.accumulates()),
                    value: counter.cells.get(record).and_then(value),
                });
            }
        }
    }
    Inventory {
        items,
        problems: area.problems,
    }
}
