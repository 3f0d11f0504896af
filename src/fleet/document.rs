//! An API document, read by dotted path.

use std::str::FromStr;

use jsonbb::ValueRef;
use serde::Serialize;
use serde_json::{Map, Value};

use crate::schema::Type;
use crate::text;

/// Held in one block of memory, which is about a fifth of what a tree of maps takes. So whatever
/// returns a [`Value`] makes a copy, and the narrower accessors are much cheaper.
///
/// The API leaves out `false`, `0`, `""` and `[]`, so the plain accessors read absence as those.
#[derive(Clone, Debug, Default, Serialize)]
#[serde(transparent)]
pub struct Document(jsonbb::Value);

impl PartialEq for Document {
    fn eq(&self, other: &Self) -> bool {
        self.0.as_bytes() == other.0.as_bytes() || self.0 == other.0
    }
}

impl Document {
    pub fn new(value: Value) -> Self {
        Self(value.into())
    }

    /// A message of the API with its enums by name. `keep` is asked about each field, and the message that it is in.
    pub(super) fn named(message: Type, value: ValueRef, keep: &impl Fn(Type, &str) -> bool) -> Self {
        let mut builder = jsonbb::Builder::<Vec<u8>>::with_capacity(value.capacity() + 512);
        message.copy_with_names(value, keep, &mut builder);
        Self(builder.finish())
    }

    pub fn value(&self) -> Value {
        self.0.as_ref().into()
    }

    fn at(&self, mut path: &str) -> Option<ValueRef<'_>> {
        let mut value = self.0.as_ref();
        loop {
            match step(value, path)? {
                (child, Some(rest)) => (value, path) = (child, rest),
                (child, None) => return Some(child).filter(|child| !child.is_null()),
            }
        }
    }

    pub fn has(&self, path: &str) -> bool {
        self.at(path).is_some()
    }

    pub fn get(&self, path: &str) -> Option<Value> {
        self.at(path).map(Value::from)
    }

    /// For many paths in sorted order.
    pub fn cursor<'p>(&self) -> Cursor<'_, 'p> {
        Cursor { root: self.0.as_ref(), open: Vec::new() }
    }

    /// The object at `path` as it is stored. Objects with the same bytes are equal.
    pub fn bytes(&self, path: &str) -> &[u8] {
        self.at(path).filter(|value| value.is_object()).map_or(&[], |object| object.to_raw_parts().1)
    }

    /// What is at `path`, or null.
    pub fn copy(&self, path: &str) -> Value {
        self.get(path).unwrap_or_default()
    }

    /// What is at `path`, as a document of its own.
    pub fn part(&self, path: &str) -> Self {
        Self(self.at(path).map(ValueRef::to_owned).unwrap_or_default())
    }

    pub fn text(&self, path: &str) -> Option<&str> {
        self.at(path)?.as_str().filter(|text| !text.is_empty())
    }

    pub fn parse<T: FromStr>(&self, path: &str) -> Option<T> {
        self.text(path)?.parse().ok()
    }

    pub fn flag(&self, path: &str) -> bool {
        self.switch(path) == Some(true)
    }

    /// A flag for which absent and `false` differ.
    pub fn switch(&self, path: &str) -> Option<bool> {
        self.at(path)?.as_bool()
    }

    /// A count. The API writes 64-bit ones as strings.
    pub fn count(&self, path: &str) -> Option<u32> {
        match self.at(path)? {
            ValueRef::String(text) => text.as_str().parse().ok(),
            other => other
                .as_f64()
                .filter(|n| n.fract() == 0.0 && (0.0..=u32::MAX.into()).contains(n))
                .map(|n| n as u32),
        }
    }

    fn items(&self, path: &str) -> impl Iterator<Item = ValueRef<'_>> + use<'_> {
        self.at(path).and_then(ValueRef::as_array).into_iter().flat_map(|items| items.iter())
    }

    pub fn length(&self, path: &str) -> usize {
        self.items(path).count()
    }

    pub fn list(&self, path: &str) -> Vec<Value> {
        self.items(path).map(Value::from).collect()
    }

    pub fn texts(&self, path: &str) -> impl Iterator<Item = &str> + use<'_> {
        self.items(path).filter_map(ValueRef::as_str)
    }

    /// One entry of a map of texts, such as a label.
    pub fn entry(&self, path: &str, key: &str) -> Option<&str> {
        self.at(path)?.as_object()?.get(key)?.as_str()
    }

    pub fn keys(&self, path: &str) -> impl Iterator<Item = &str> + use<'_> {
        self.at(path).and_then(ValueRef::as_object).into_iter().flat_map(|fields| fields.keys())
    }

    pub fn entries(&self, path: &str) -> impl Iterator<Item = (&str, Value)> + use<'_> {
        let fields = self.at(path).and_then(ValueRef::as_object).into_iter().flat_map(|fields| fields.iter());
        fields.map(|(key, value)| (key, value.into()))
    }

    /// Every value at `path`, looking inside each list on the way: `config.taints.key` gives all the keys.
    pub fn all(&self, path: &str) -> Vec<Value> {
        fn walk(value: ValueRef, path: Option<&str>, found: &mut Vec<Value>) {
            match (value, path) {
                (ValueRef::Array(items), _) => items.iter().for_each(|item| walk(item, path, found)),
                (_, None) => found.push(value.into()),
                (_, Some(path)) => {
                    if let Some((child, rest)) = step(value, path) {
                        walk(child, rest, found);
                    }
                }
            }
        }
        let mut found = Vec::new();
        walk(self.0.as_ref(), Some(path), &mut found);
        found
    }
}

/// Reads a document without walking again the steps that a path shares with the one before.
pub struct Cursor<'a, 'p> {
    root: ValueRef<'a>,
    /// The objects on the way to the last path, each with its own path and a dot.
    open: Vec<(&'p str, ValueRef<'a>)>,
}

impl<'a, 'p> Cursor<'a, 'p> {
    fn at(&mut self, path: &'p str) -> Option<ValueRef<'a>> {
        while self.open.pop_if(|(prefix, _)| !path.starts_with(*prefix)).is_some() {}
        loop {
            let (prefix, value) = self.open.last().copied().unwrap_or(("", self.root));
            match step(value, &path[prefix.len()..])? {
                (child, Some(rest)) => self.open.push((&path[..path.len() - rest.len()], child)),
                (child, None) => return Some(child).filter(|child| !child.is_null()),
            }
        }
    }

    /// Whether exactly this value is at `path`, a 64-bit number being the same as its text. `None` if nothing is.
    pub fn is(&mut self, path: &'p str, value: &Value) -> Option<bool> {
        fn equal(own: ValueRef, other: &Value) -> bool {
            match (own, other) {
                (ValueRef::String(own), Value::String(other)) => own.as_str() == other,
                (ValueRef::String(own), Value::Number(other)) => {
                    own.as_str().parse().ok().is_some_and(|own| other.as_i64() == Some(own))
                }
                (ValueRef::Array(own), Value::Array(other)) => {
                    own.len() == other.len() && own.iter().zip(other).all(|(own, other)| equal(own, other))
                }
                _ => Value::from(own) == *other,
            }
        }
        self.at(path).map(|own| equal(own, value))
    }
}

/// Takes one step along a path. The last key may hold dots, as labels do.
fn step<'a, 'p>(value: ValueRef<'a>, path: &'p str) -> Option<(ValueRef<'a>, Option<&'p str>)> {
    let fields = value.as_object()?;
    let dot = path.bytes().position(|byte| byte == b'.');
    let below = dot.and_then(|dot| Some((fields.get(&path[..dot])?, &path[dot + 1..])));
    match below {
        Some((child @ (ValueRef::Object(_) | ValueRef::Array(_)), rest)) => Some((child, Some(rest))),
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

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_cursor_finds_what_a_lookup_does_whichever_path_came_before() {
        let config =
            json!({"labels": {"a.b/c": "x", "a": "y"}, "taints": [{"key": "k"}], "spot": true, "nil": null});
        let document = Document::new(json!({"config": config, "configs": {"spot": false}, "spot": 1}));
        let paths = "config config.labels.a.b/c config.labels.a config.labels.spot config.taints.key \
            config.taints config.spot config.nil configs.spot config.gone.spot spot";
        for before in paths.split(' ') {
            for path in paths.split(' ') {
                let mut cursor = document.cursor();
                cursor.at(before);
                assert_eq!(cursor.at(path).map(Value::from), document.get(path), "{before}, then {path}");
            }
        }
    }
}
