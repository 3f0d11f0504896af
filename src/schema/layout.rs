//! This module resolves the schema's type names in advance, so that a decoder needs only one lookup per field.

use std::sync::LazyLock;

use rustc_hash::FxHashMap;
use serde::Deserialize;

use super::{EnumNames, SCHEMA, Type};

/// Adds what a field's type doesn't show: that zero differs from absent, or that it is a timestamp or a 32-bit float.
#[derive(Clone, Copy, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(super) enum TypeHint {
    Optional,
    Timestamp,
    Single,
}

/// Describes the type of a field's values.
#[derive(Clone, Copy)]
pub enum ValueType {
    /// An index into `LAYOUTS`.
    Message(usize),
    Enum(&'static EnumNames),
    String,
    Bool,
    Int32,
    Int64,
    Float32,
    Float64,
    Duration,
    Timestamp,
    /// A field or type that is newer than the schema.
    Unknown,
}

/// Says whether a field holds one value, a list or a map.
#[derive(Clone, Copy, PartialEq)]
pub enum Cardinality {
    One,
    List,
    Map,
}

/// Describes how to decode one field of a message.
#[derive(Clone, Copy)]
pub struct Field {
    pub value_type: ValueType,
    pub cardinality: Cardinality,
    /// True if `false`, `0` and `""` differ from an absent field.
    pub keeps_zero: bool,
}

/// Holds the resolved fields of one message type.
pub struct Layout {
    pub message: Type,
    fields: FxHashMap<&'static str, Field>,
}

static LAYOUTS: LazyLock<Vec<Layout>> = LazyLock::new(|| {
    let indices: FxHashMap<&str, usize> = SCHEMA.messages.keys().copied().zip(0..).collect();
    let layout = |(&message, fields): (&&'static str, &FxHashMap<&'static str, &'static str>)| {
        let hint = |name| SCHEMA.marks.get(message)?.get(name).copied();
        let fields = fields.iter().map(|(&name, &kind)| (name, Field::new(Type(kind), hint(name), &indices)));
        Layout { message: Type(message), fields: fields.collect() }
    };
    SCHEMA.messages.iter().map(layout).collect()
});

impl Field {
    pub const UNKNOWN: Self =
        Self { value_type: ValueType::Unknown, cardinality: Cardinality::One, keeps_zero: true };

    fn new(kind: Type, hint: Option<TypeHint>, indices: &FxHashMap<&str, usize>) -> Self {
        let (cardinality, Type(name)) = match (kind.item(), kind.strip_delimiters('{', '}')) {
            (Some(item), _) => (Cardinality::List, item),
            (_, Some(value)) => (Cardinality::Map, value),
            _ => (Cardinality::One, kind),
        };
        let value_type = match (name, hint) {
            (_, Some(TypeHint::Timestamp)) => ValueType::Timestamp,
            (_, Some(TypeHint::Single)) => ValueType::Float32,
            ("string", _) => ValueType::String,
            ("bool", _) => ValueType::Bool,
            ("int32", _) => ValueType::Int32,
            ("int64", _) => ValueType::Int64,
            ("float", _) => ValueType::Float64,
            ("duration", _) => ValueType::Duration,
            _ if let Some(names) = SCHEMA.enums.get(name) => ValueType::Enum(names),
            _ => indices.get(name).map_or(ValueType::Unknown, |index| ValueType::Message(*index)),
        };
        let is_message =
            matches!(value_type, ValueType::Message(_) | ValueType::Duration | ValueType::Unknown);
        Self {
            value_type,
            cardinality,
            keeps_zero: cardinality == Cardinality::One && (is_message || hint.is_some()),
        }
    }

    pub fn for_message(message: Type) -> Self {
        let index = LAYOUTS.iter().position(|layout| layout.message == message);
        Self { value_type: index.map_or(ValueType::Unknown, ValueType::Message), ..Self::UNKNOWN }
    }

    /// Returns the description of this list's items or this map's values.
    pub fn element(self) -> Self {
        Self { value_type: self.value_type, ..Self::UNKNOWN }
    }

    pub fn layout(self) -> Option<&'static Layout> {
        match (self.cardinality, self.value_type) {
            (Cardinality::One, ValueType::Message(index)) => LAYOUTS.get(index),
            _ => None,
        }
    }
}

impl Layout {
    /// Looks up a field by its JSON name or its snake_case proto name, and returns the JSON name with it.
    pub fn field(&self, name: &str) -> Option<(&'static str, Field)> {
        if let Some((name, field)) = self.fields.get_key_value(name) {
            return Some((*name, *field));
        }
        if !name.contains('_') {
            return None;
        }
        let letters = name.replace('_', "");
        let (name, field) = self.fields.iter().find(|(known, _)| known.eq_ignore_ascii_case(&letters))?;
        Some((*name, *field))
    }
}
