//! This module applies field masks and gzip compression to responses.

use std::collections::BTreeMap;
use std::io::Write;

use axum::body::Bytes;
use serde_json::Value;

use super::reply::{ErrorResponse, require};
use crate::schema::Type;

/// Holds a field mask as a tree of the fields to keep. A field with no children is kept whole.
#[derive(Default)]
pub struct FieldMask(BTreeMap<String, FieldMask>);

impl FieldMask {
    /// Parses a mask such as `a(b,c.d),e`, and rejects any field that `message` doesn't have.
    pub fn parse(text: &str, message: Type) -> Result<Self, ErrorResponse> {
        let (mut mask, mut open) = (Self::default(), Vec::<&str>::new());
        for token in text.split_inclusive(['(', ')', ',']) {
            let name = token.trim_end_matches(['(', ')', ',']).trim();
            if !name.is_empty() {
                let path = [&open[..], &[name]].concat().join(".");
                require(message.at(&path).is_some(), || format!("Invalid field selection {path}"))?;
                path.split('.').fold(&mut mask, |mask, key| mask.0.entry(key.into()).or_default());
            }
            match token.chars().last() {
                Some('(') => open.push(name),
                Some(')') => drop(open.pop()),
                _ => {}
            }
        }
        Ok(mask)
    }

    pub fn apply(&self, value: &mut Value) {
        if self.0.is_empty() {
            return;
        }
        match value {
            Value::Array(items) => items.iter_mut().for_each(|item| self.apply(item)),
            Value::Object(fields) => fields.retain(|key, value| {
                let Some(child_mask) = self.0.get(key) else { return false };
                child_mask.apply(value);
                true
            }),
            _ => {}
        }
    }
}

pub fn encode(value: &Value, gzip: bool) -> Bytes {
    compress(serde_json::to_vec(value).unwrap_or_default(), gzip)
}

pub fn compress(json: Vec<u8>, gzip: bool) -> Bytes {
    if !gzip {
        return json.into();
    }
    let mut packed = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::default());
    packed.write_all(&json).and_then(|()| packed.finish()).unwrap_or_default().into()
}
