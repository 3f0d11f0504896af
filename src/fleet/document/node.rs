//! This module stores JSON as an immutable tree of 16-byte nodes, whose subtrees can be shared between documents.

use std::fmt;
use std::hash::{Hash, Hasher};
use std::sync::Arc;

use arcstr::ArcStr;
use serde::{Serialize, Serializer};
use serde_json::{Number, Value};
use triomphe::ThinArc;

/// Holds an object's keys in sorted order. Objects with the same keys share one list.
pub type Keys = Arc<[Box<str>]>;

/// Holds one JSON value. Strings, lists and objects are reference-counted, so cloning is cheap.
#[derive(Clone, Default)]
pub enum Node {
    #[default]
    Null,
    Bool(bool),
    Int(i64),
    /// An integer that is too large for [`Node::Int`].
    Large(u64),
    Float(f64),
    Text(ArcStr),
    List(ThinArc<(), Node>),
    Object(ThinArc<Keys, Node>),
}

impl Node {
    pub fn list(items: impl ExactSizeIterator<Item = Self>) -> Self {
        Self::List(ThinArc::from_header_and_iter((), items))
    }

    pub fn object(keys: Keys, values: impl ExactSizeIterator<Item = Self>) -> Self {
        Self::Object(ThinArc::from_header_and_iter(keys, values))
    }

    pub fn as_str(&self) -> Option<&str> {
        match self {
            Self::Text(text) => Some(text),
            _ => None,
        }
    }

    pub fn as_f64(&self) -> Option<f64> {
        match *self {
            Self::Int(number) => Some(number as f64),
            Self::Large(number) => Some(number as f64),
            Self::Float(number) => Some(number),
            _ => None,
        }
    }

    /// Returns a list's items, or an empty slice for any other value.
    pub fn items(&self) -> &[Self] {
        match self {
            Self::List(list) => &list.slice,
            _ => &[],
        }
    }

    /// Returns an object's fields, or an empty iterator for any other value.
    pub fn fields(&self) -> impl ExactSizeIterator<Item = (&str, &Self)> {
        let (keys, values): (&[Box<str>], &[Self]) = match self {
            Self::Object(object) => (&object.header.header, &object.slice),
            _ => (&[], &[]),
        };
        keys.iter().map(|key| &**key).zip(values)
    }

    pub fn get(&self, key: &str) -> Option<&Self> {
        /// Up to this many keys, a linear scan beats a binary search, because most keys differ in length.
        const FEW: usize = 96;
        let Self::Object(object) = self else { return None };
        let keys = &object.header.header;
        let index = match keys.len() {
            ..=FEW => keys.iter().position(|own| **own == *key),
            _ => keys.binary_search_by(|own| (**own).cmp(key)).ok(),
        };
        object.slice.get(index?)
    }
}

impl PartialEq for Node {
    fn eq(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Null, Self::Null) => true,
            (Self::Bool(a), Self::Bool(b)) => a == b,
            (Self::Int(a), Self::Int(b)) => a == b,
            (Self::Large(a), Self::Large(b)) => a == b,
            (Self::Float(a), Self::Float(b)) => a.to_bits() == b.to_bits(),
            (Self::Text(a), Self::Text(b)) => ArcStr::ptr_eq(a, b) || a == b,
            (Self::List(a), Self::List(b)) => a.heap_ptr() == b.heap_ptr() || a.slice == b.slice,
            (Self::Object(a), Self::Object(b)) => {
                a.heap_ptr() == b.heap_ptr() || (a.header.header == b.header.header && a.slice == b.slice)
            }
            _ => false,
        }
    }
}

impl Eq for Node {}

impl Hash for Node {
    fn hash<H: Hasher>(&self, state: &mut H) {
        std::mem::discriminant(self).hash(state);
        match self {
            Self::Null => {}
            Self::Bool(flag) => flag.hash(state),
            Self::Int(number) => number.hash(state),
            Self::Large(number) => number.hash(state),
            Self::Float(number) => number.to_bits().hash(state),
            Self::Text(text) => text.hash(state),
            Self::List(list) => list.slice.hash(state),
            Self::Object(_) => self.fields().for_each(|field| field.hash(state)),
        }
    }
}

impl From<&Value> for Node {
    fn from(value: &Value) -> Self {
        match value {
            Value::Null => Self::Null,
            Value::Bool(flag) => Self::Bool(*flag),
            Value::Number(number) => (number.as_i64().map(Self::Int))
                .or(number.as_u64().map(Self::Large))
                .or(number.as_f64().map(Self::Float))
                .unwrap_or_default(),
            Value::String(text) => Self::Text(text.into()),
            Value::Array(items) => Self::list(items.iter().map(Self::from)),
            Value::Object(fields) => {
                let mut fields: Vec<_> = fields.iter().collect();
                fields.sort_by_key(|(key, _)| *key);
                let keys = fields.iter().map(|(key, _)| key.as_str().into()).collect();
                Self::object(keys, fields.into_iter().map(|(_, value)| value.into()))
            }
        }
    }
}

impl From<&Node> for Value {
    fn from(node: &Node) -> Self {
        match node {
            Node::Null => Self::Null,
            Node::Bool(flag) => (*flag).into(),
            Node::Int(number) => (*number).into(),
            Node::Large(number) => (*number).into(),
            Node::Float(number) => Number::from_f64(*number).map_or(Self::Null, Self::Number),
            Node::Text(text) => text.as_str().into(),
            Node::List(_) => Self::Array(node.items().iter().map(Self::from).collect()),
            Node::Object(_) => {
                Self::Object(node.fields().map(|(key, own)| (key.into(), own.into())).collect())
            }
        }
    }
}

impl Serialize for Node {
    fn serialize<S: Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        match self {
            Self::Text(text) => to.serialize_str(text),
            Self::List(_) => to.collect_seq(self.items()),
            Self::Object(_) => to.collect_map(self.fields()),
            _ => Value::from(self).serialize(to),
        }
    }
}

impl fmt::Debug for Node {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}", Value::from(self))
    }
}
