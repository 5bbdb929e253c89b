//! Lists every entry of a file, spelled and ordered as `jstat -snap` does.

use super::layout::{PerfEntry, Table, Units, Variability};
use crate::memory::{Cell, Primitive};
use crate::model::Number;
use crate::source::{Inventory, Item, RawValue};

pub fn list(table: Table<'_>) -> Inventory {
    let items = table.entries.iter().map(|entry| item(&table, entry));
    let mut items: Vec<_> = items.collect();
    items.sort_by(|a, b| a.name.cmp(&b.name));
    Inventory {
        items,
        problems: table.problems,
    }
}

fn item(table: &Table<'_>, entry: &PerfEntry<'_>) -> Item {
    let mut elements = table.cells(entry).map(|cell| decode(cell, table.bytes));
    let element_type = java_type(entry.primitive);
    let (type_name, value) = if entry.is_string() {
        let text = table.string(entry).into_owned();
        ("string".into(), Some(RawValue::Text(text)))
    } else if entry.is_vector {
        let elements: Option<_> = elements.collect();
        (format!("{element_type}[]"), elements.map(RawValue::Vector))
    } else {
        (element_type.into(), elements.next().flatten())
    };
    Item {
        name: entry.name.to_string(),
        type_name,
        unit: match entry.units {
            Units::None => "none",
            Units::Bytes => "bytes",
            Units::Ticks => "ticks",
            Units::Events => "events",
            Units::String => "string",
            Units::Hertz => "hertz",
        },
        variability: match entry.variability {
            Variability::Constant => "constant",
            Variability::Monotonic => "monotonic",
            Variability::Variable => "variable",
        },
        value,
    }
}

fn decode(cell: Cell, bytes: &[u8]) -> Option<RawValue> {
    Some(match (cell.primitive, cell.load(bytes)?) {
        (Primitive::Bool, Number::Int(value)) => RawValue::Bool(value != 0),
        (Primitive::F32, Number::Float(value)) => RawValue::Single(value as f32),
        (_, Number::Int(value)) => RawValue::Int(value),
        (_, Number::Float(value)) => RawValue::Double(value),
    })
}

fn java_type(primitive: Primitive) -> &'static str {
    match primitive {
        Primitive::Bool => "boolean",
        Primitive::I8 => "byte",
        Primitive::U16 => "char",
        Primitive::I16 => "short",
        Primitive::I32 | Primitive::U32 => "int",
        Primitive::I64 => "long",
        Primitive::F32 => "float",
        Primitive::F64 => "double",
    }
}
