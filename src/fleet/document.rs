//! An API document, read by dotted path.

use std::str::FromStr;

use serde::Serialize;
use serde_json::{Map, Value};

use crate::text;

/// The API leaves out `false`, `0`, `""` and `[]`, so the plain accessors read absence as those.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
#[serde(transparent)]
pub struct Document(Value);

impl Document {
    pub fn new(value: Value) -> Self {
        Self(value)
    }

    pub fn value(&self) -> &Value {
        &self.0
    }

    pub fn get(&self, path: &str) -> Option<&Value> {
        lookup(&self.0, path)
    }

    /// A copy of what is at `path`, or null.
    pub fn copy(&self, path: &str) -> Value {
        self.get(path).cloned().unwrap_or_default()
    }

    pub fn text(&self, path: &str) -> Option<&str> {
        self.get(path)?.as_str().filter(|text| !text.is_empty())
    }

    pub fn parse<T: FromStr>(&self, path: &str) -> Option<T> {
        self.text(path)?.parse().ok()
    }

    pub fn flag(&self, path: &str) -> bool {
        self.get(path) == Some(&Value::Bool(true))
    }

    /// A count. The API writes 64-bit ones as strings.
    pub fn count(&self, path: &str) -> Option<u32> {
        self.get(path).and_then(|value| plain(value).parse().ok())
    }

    pub fn list(&self, path: &str) -> &[Value] {
        self.get(path).and_then(Value::as_array).map_or(&[], Vec::as_slice)
    }

    pub fn texts(&self, path: &str) -> impl Iterator<Item = &str> {
        self.list(path).iter().filter_map(Value::as_str)
    }

    pub fn entries(&self, path: &str) -> impl Iterator<Item = (&String, &Value)> {
        self.get(path).and_then(Value::as_object).into_iter().flatten()
    }

    /// Every value at `path`, looking inside each list on the way: `config.taints.key` gives all the keys.
    pub fn all(&self, path: &str) -> Vec<&Value> {
        fn walk<'a>(value: &'a Value, path: Option<&str>, found: &mut Vec<&'a Value>) {
            match (value, path) {
                (Value::Array(items), _) => items.iter().for_each(|item| walk(item, path, found)),
                (_, None) => found.push(value),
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

/// Takes one step along a path. The last key may hold dots, as labels do.
fn step<'a, 'p>(value: &'a Value, path: &'p str) -> Option<(&'a Value, Option<&'p str>)> {
    if let Some(child) = value.get(path) {
        return Some((child, None));
    }
    let (head, rest) = path.split_once('.')?;
    Some((value.get(head)?, Some(rest)))
}

pub fn lookup<'a>(value: &'a Value, path: &str) -> Option<&'a Value> {
    match step(value, path)? {
        (child, Some(rest)) => lookup(child, rest),
        (child, None) => Some(child).filter(|child| !child.is_null()),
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
        None if value.is_null() => drop(fields.remove(path)),
        None => drop(fields.insert(path.to_owned(), value)),
    }
}

/// A value as people would type it: no quotes, lists and maps with commas.
pub fn plain(value: &Value) -> String {
    let nested =
        |value: &Value| if value.is_object() { format!("{{{}}}", plain(value)) } else { plain(value) };
    match value {
        Value::Null => String::new(),
        Value::String(text) => text.clone(),
        Value::Array(items) => text::join(items.iter().map(nested), ","),
        Value::Object(fields) => {
            text::join(fields.iter().map(|(key, value)| format!("{key}={}", nested(value))), ",")
        }
        // Some tools write every number with a point.
        Value::Number(number) => number.to_string().trim_end_matches(".0").to_owned(),
        other => other.to_string(),
    }
}

/// Every leaf with its path. A list of scalars is one leaf.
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

/// A node metadata value as a digest. Metadata is free-form, and may hold secrets.
pub fn conceal(key: &str, value: &Value) -> Value {
    match plain(value) {
        _ if value.is_null() => Value::Null,
        text if key == "disable-legacy-endpoints" || text.starts_with("sha256:") => text.into(),
        text => format!("sha256:{:x}", <sha2::Sha256 as sha2::Digest>::digest(text)).into(),
    }
}
