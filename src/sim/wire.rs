//! What happens to an answer on its way out: the field mask, and gzip.

use std::collections::BTreeMap;
use std::io::Write;

use axum::body::Bytes;
use serde_json::Value;

use super::reply::{Refusal, require};
use crate::schema::Type;

/// The fields to keep. One with nothing below it is kept whole.
#[derive(Default)]
pub struct Mask(BTreeMap<String, Mask>);

impl Mask {
    /// `a(b,c.d),e`. A name that the message lacks is refused.
    pub fn parse(text: &str, message: Type) -> Result<Self, Refusal> {
        let (mut mask, mut open) = (Self::default(), Vec::<&str>::new());
        for piece in text.split_inclusive(['(', ')', ',']) {
            let name = piece.trim_end_matches(['(', ')', ',']).trim();
            if !name.is_empty() {
                let path = [&open[..], &[name]].concat().join(".");
                require(message.at(&path).is_some(), || format!("Invalid field selection {path}"))?;
                path.split('.').fold(&mut mask, |mask, key| mask.0.entry(key.into()).or_default());
            }
            match piece.chars().last() {
                Some('(') => open.push(name),
                Some(')') => drop(open.pop()),
                _ => {}
            }
        }
        Ok(mask)
    }

    pub fn apply(&self, value: &mut Value) {
        match value {
            _ if self.0.is_empty() => {}
            Value::Array(items) => items.iter_mut().for_each(|item| self.apply(item)),
            Value::Object(fields) => {
                fields.retain(|key, value| self.0.get(key).map(|below| below.apply(value)).is_some())
            }
            _ => {}
        }
    }
}

pub fn encode(value: &Value, gzip: bool) -> Bytes {
    pack(serde_json::to_vec(value).unwrap_or_default(), gzip)
}

pub fn pack(json: Vec<u8>, gzip: bool) -> Bytes {
    if !gzip {
        return json.into();
    }
    let mut packed = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::default());
    packed.write_all(&json).and_then(|()| packed.finish()).unwrap_or_default().into()
}
