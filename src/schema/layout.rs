//! This module resolves the schema's type names in advance, so that a decoder needs only one lookup per field.

use std::sync::LazyLock;

use rustc_hash::FxHashMap;
use serde::Deserialize;

use super::{Names, SCHEMA, Type};

/// Adds what a field's type doesn't show: that zero differs from absent, or that it is a timestamp or a 32-bit float.
#[derive(Clone, Copy, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(super) enum Mark {
    Optional,
    Timestamp,
    Single,
}

/// Describes the type of a field's values.
#[derive(Clone, Copy)]
pub enum Form {
    /// An index into `LAYOUTS`.
    Message(usize),
    Enum(&'static Names),
    Text,
    Flag,
    Int32,
    Int64,
    Single,
    Double,
    Duration,
    Timestamp,
    /// A field or type that is newer than the schema.
    Unknown,
}

/// Says whether a field holds one value, a list or a map.
#[derive(Clone, Copy, PartialEq)]
pub enum Many {
    One,
    List,
    Map,
}

/// Describes how to decode one field of a message.
#[derive(Clone, Copy)]
pub struct Field {
    pub form: Form,
    pub many: Many,
    /// True if `false`, `0` and `""` differ from an absent field.
    pub keeps_zero: bool,
}

/// Holds the resolved fields of one message type.
pub struct Layout {
    pub message: Type,
    fields: FxHashMap<&'static str, Field>,
}

static LAYOUTS: LazyLock<Vec<Layout>> = LazyLock::new(|| {
    let places: FxHashMap<&str, usize> = SCHEMA.messages.keys().copied().zip(0..).collect();
    let layout = |(&message, fields): (&&'static str, &FxHashMap<&'static str, &'static str>)| {
        let mark = |name| SCHEMA.marks.get(message)?.get(name).copied();
        let fields = fields.iter().map(|(&name, &kind)| (name, Field::new(Type(kind), mark(name), &places)));
        Layout { message: Type(message), fields: fields.collect() }
    };
    SCHEMA.messages.iter().map(layout).collect()
});

impl Field {
    pub const UNKNOWN: Self = Self { form: Form::Unknown, many: Many::One, keeps_zero: true };

    fn new(kind: Type, mark: Option<Mark>, places: &FxHashMap<&str, usize>) -> Self {
        let (many, Type(name)) = match (kind.item(), kind.inside('{', '}')) {
            (Some(item), _) => (Many::List, item),
            (_, Some(value)) => (Many::Map, value),
            _ => (Many::One, kind),
        };
        let form = match (name, mark) {
            (_, Some(Mark::Timestamp)) => Form::Timestamp,
            (_, Some(Mark::Single)) => Form::Single,
            ("string", _) => Form::Text,
            ("bool", _) => Form::Flag,
            ("int32", _) => Form::Int32,
            ("int64", _) => Form::Int64,
            ("float", _) => Form::Double,
            ("duration", _) => Form::Duration,
            _ if let Some(names) = SCHEMA.enums.get(name) => Form::Enum(names),
            _ => places.get(name).map_or(Form::Unknown, |place| Form::Message(*place)),
        };
        let is_message = matches!(form, Form::Message(_) | Form::Duration | Form::Unknown);
        Self { form, many, keeps_zero: many == Many::One && (is_message || mark.is_some()) }
    }

    pub fn of(message: Type) -> Self {
        let place = LAYOUTS.iter().position(|layout| layout.message == message);
        Self { form: place.map_or(Form::Unknown, Form::Message), ..Self::UNKNOWN }
    }

    /// Returns the description of this list's items or this map's values.
    pub fn member(self) -> Self {
        Self { form: self.form, ..Self::UNKNOWN }
    }

    pub fn layout(self) -> Option<&'static Layout> {
        match (self.many, self.form) {
            (Many::One, Form::Message(place)) => LAYOUTS.get(place),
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
