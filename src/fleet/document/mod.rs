//! This module stores API documents compactly and reads their fields by dotted path.

mod decode;
mod interner;
mod node;
mod scalars;

use std::str::FromStr;

pub use decode::{DecodeMode, Decoded};
use interner::Interner;
use node::Node;
use serde::Serialize;
use serde_json::{Map, Value};

use crate::text;

/// Holds a JSON API document that shares equal subtrees with other documents and is cheap to clone.
/// Accessors that return a [`Value`] make a copy, so the typed accessors are much cheaper.
///
/// The API omits `false`, `0`, `""` and `[]`, so the simple accessors treat a missing field like those values.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize)]
#[serde(transparent)]
pub struct Document(Node);

impl Document {
    pub fn new(value: Value) -> Self {
        Self((&value).into())
    }

    pub fn value(&self) -> Value {
        (&self.0).into()
    }

    /// Returns the document without the top-level list `key`, and that list's items. Returns `None` if the field is not a list.
    pub(super) fn split_off(&self, key: &str) -> Option<(Self, Vec<Self>)> {
        let items = match self.0.get(key) {
            None => return Some((self.clone(), Vec::new())),
            Some(list @ (Node::List(_) | Node::Null)) => list.items(),
            Some(_) => return None,
        };
        let others: Vec<_> = self.0.fields().filter(|(own, _)| *own != key).collect();
        let keys = Interner::on_this_thread(|interner| interner.keys(others.iter().map(|(key, _)| *key)));
        let rest = Node::object(keys, others.into_iter().map(|(_, node)| node.clone()));
        Some((Self(rest), items.iter().cloned().map(Self).collect()))
    }

    fn at(&self, mut path: &str) -> Option<&Node> {
        let mut value = &self.0;
        loop {
            match step(value, path)? {
                (child, Some(rest)) => (value, path) = (child, rest),
                (child, None) => return Some(child).filter(|child| !matches!(child, Node::Null)),
            }
        }
    }

    pub fn has(&self, path: &str) -> bool {
        self.at(path).is_some()
    }

    pub fn get(&self, path: &str) -> Option<Value> {
        self.at(path).map(Value::from)
    }

    /// Returns a cursor, which is faster for reading many paths in sorted order.
    pub fn cursor<'p>(&self) -> Cursor<'_, 'p> {
        Cursor { root: &self.0, open: Vec::new() }
    }

    /// Returns a copy of the value at `path`, or null.
    pub fn get_or_null(&self, path: &str) -> Value {
        self.get(path).unwrap_or_default()
    }

    /// Returns the value at `path` as a separate document.
    pub fn subdocument(&self, path: &str) -> Self {
        Self(self.at(path).cloned().unwrap_or_default())
    }

    pub fn text(&self, path: &str) -> Option<&str> {
        self.at(path)?.as_str().filter(|text| !text.is_empty())
    }

    pub fn parse<T: FromStr>(&self, path: &str) -> Option<T> {
        self.text(path)?.parse().ok()
    }

    pub fn flag(&self, path: &str) -> bool {
        self.optional_flag(path) == Some(true)
    }

    /// Reads a boolean for which a missing field and `false` mean different things.
    pub fn optional_flag(&self, path: &str) -> Option<bool> {
        match self.at(path)? {
            Node::Bool(flag) => Some(*flag),
            _ => None,
        }
    }

    /// Reads a non-negative integer. The API writes 64-bit integers as strings, so those are accepted too.
    pub fn count(&self, path: &str) -> Option<u32> {
        match self.at(path)? {
            Node::Text(text) => text.parse().ok(),
            other => other
                .as_f64()
                .filter(|n| n.fract() == 0.0 && (0.0..=u32::MAX.into()).contains(n))
                .map(|n| n as u32),
        }
    }

    fn items(&self, path: &str) -> std::slice::Iter<'_, Node> {
        self.at(path).map(Node::items).unwrap_or_default().iter()
    }

    pub fn list_len(&self, path: &str) -> usize {
        self.items(path).len()
    }

    pub fn list(&self, path: &str) -> Vec<Value> {
        self.items(path).map(Value::from).collect()
    }

    pub fn texts(&self, path: &str) -> impl Iterator<Item = &str> + use<'_> {
        self.items(path).filter_map(Node::as_str)
    }

    /// Returns one entry of a string map, such as a label.
    pub fn entry(&self, path: &str, key: &str) -> Option<&str> {
        self.at(path)?.get(key)?.as_str()
    }

    pub fn keys(&self, path: &str) -> impl Iterator<Item = &str> + use<'_> {
        self.at(path).into_iter().flat_map(Node::fields).map(|(key, _)| key)
    }

    pub fn entries(&self, path: &str) -> impl Iterator<Item = (&str, Value)> + use<'_> {
        self.at(path).into_iter().flat_map(Node::fields).map(|(key, value)| (key, value.into()))
    }

    /// Returns every value at `path`, descending into each list on the way. For example, `config.taints.key` gives all taint keys.
    pub fn all(&self, path: &str) -> Vec<Value> {
        fn walk(value: &Node, path: Option<&str>, found: &mut Vec<Value>) {
            match (value, path) {
                (Node::List(_), _) => value.items().iter().for_each(|item| walk(item, path, found)),
                (_, None) => found.push(value.into()),
                (_, Some(path)) => {
                    if let Some((child, rest)) = step(value, path) {
                        walk(child, rest, found);
                    }
                }
            }
        }
        let mut found = Vec::new();
        walk(&self.0, Some(path), &mut found);
        found
    }
}

/// Reads paths from a document without walking again the prefix that a path shares with the previous one.
pub struct Cursor<'a, 'p> {
    root: &'a Node,
    /// The objects along the previous path, each with its own path including the trailing dot.
    open: Vec<(&'p str, &'a Node)>,
}

impl<'a, 'p> Cursor<'a, 'p> {
    fn at(&mut self, path: &'p str) -> Option<&'a Node> {
        while self.open.pop_if(|(prefix, _)| !path.starts_with(*prefix)).is_some() {}
        loop {
            let (prefix, value) = self.open.last().copied().unwrap_or(("", self.root));
            match step(value, &path[prefix.len()..])? {
                (child, Some(rest)) => self.open.push((&path[..path.len() - rest.len()], child)),
                (child, None) => return Some(child).filter(|child| !matches!(child, Node::Null)),
            }
        }
    }

    /// Returns whether the value at `path` equals `value`, or `None` if there is none. An integer equals its string form in the document.
    pub fn equals(&mut self, path: &'p str, value: &Value) -> Option<bool> {
        fn equal(own: &Node, other: &Value) -> bool {
            match (own, other) {
                (Node::Text(own), Value::String(other)) => own == other,
                (Node::Text(own), Value::Number(other)) => {
                    own.parse().ok().is_some_and(|own| other.as_i64() == Some(own))
                }
                (Node::List(_), Value::Array(other)) => {
                    let own = own.items();
                    own.len() == other.len() && own.iter().zip(other).all(|(own, other)| equal(own, other))
                }
                _ => Value::from(own) == *other,
            }
        }
        self.at(path).map(|own| equal(own, value))
    }
}

/// Follows one segment of a path, returning the child and the rest of the path. The last key may contain dots, as label keys do.
fn step<'a, 'p>(fields: &'a Node, path: &'p str) -> Option<(&'a Node, Option<&'p str>)> {
    let dot = path.bytes().position(|byte| byte == b'.');
    let below = dot.and_then(|dot| Some((fields.get(&path[..dot])?, &path[dot + 1..])));
    match below {
        Some((child @ (Node::Object(_) | Node::List(_)), rest)) => Some((child, Some(rest))),
        _ => Some((fields.get(path)?, None)),
    }
}

pub fn lookup<'a>(value: &'a Value, path: &str) -> Option<&'a Value> {
    match value.get(path) {
        Some(child) => Some(child).filter(|child| !child.is_null()),
        None => path.split_once('.').and_then(|(head, rest)| lookup(value.get(head)?, rest)),
    }
}

/// Writes `value` at a path of plain field names. Null removes the field.
pub fn put(target: &mut Value, path: &str, value: Value) {
    if value.is_null() && lookup(target, path).is_none() {
        return;
    }
    if !target.is_object() {
        *target = Map::new().into();
    }
    let Some(fields) = target.as_object_mut() else { return };
    match path.split_once('.') {
        Some((head, rest)) => put(fields.entry(head).or_insert(Value::Null), rest, value),
        None if value.is_null() => {
            fields.remove(path);
        }
        None => {
            fields.insert(path.to_owned(), value);
        }
    }
}

/// Formats a value as a user would type it: without quotes, and with commas between the items of lists and maps.
pub fn plain_text(value: &Value) -> String {
    let nested = |value: &Value| {
        if value.is_object() { format!("{{{}}}", plain_text(value)) } else { plain_text(value) }
    };
    match value {
        Value::Null => String::new(),
        Value::String(text) => text.clone(),
        Value::Array(items) => text::join(items.iter().map(nested), ","),
        Value::Object(fields) => {
            text::join(fields.iter().map(|(key, value)| format!("{key}={}", nested(value))), ",")
        }
        // Some tools write whole numbers with a decimal point.
        Value::Number(number) => number.to_string().trim_end_matches(".0").to_owned(),
        other => other.to_string(),
    }
}

/// Returns every leaf value with its path. A list of scalars counts as one leaf.
pub fn flatten(value: &Value) -> Vec<(String, &Value)> {
    fn walk<'a>(path: String, value: &'a Value, leaves: &mut Vec<(String, &'a Value)>) {
        let below = |key: &str| if path.is_empty() { key.to_owned() } else { format!("{path}.{key}") };
        match value {
            Value::Object(fields) if !fields.is_empty() => {
                fields.iter().for_each(|(key, value)| walk(below(key), value, leaves));
            }
            Value::Array(items) if items.iter().any(Value::is_object) => {
                items.iter().enumerate().for_each(|(i, item)| walk(below(&i.to_string()), item, leaves));
            }
            _ => leaves.push((path, value)),
        }
    }
    let mut leaves = Vec::new();
    walk(String::new(), value, &mut leaves);
    leaves
}

#[cfg(test)]
mod tests;
