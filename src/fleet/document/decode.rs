//! This module decodes JSON into a cluster's document in one pass. It converts enum numbers to names and drops credentials.

use std::borrow::Cow;
use std::fmt;

use serde::de::{DeserializeSeed, MapAccess, SeqAccess, Visitor};
use serde::{Deserialize, Deserializer};
use serde_json::Value;

use super::Document;
use super::node::Node;
use super::scalars::Scalar;
use super::sharing::{Entry, Made, Sharing};
use crate::schema::{Field, Form, Many, Type};

/// The only fields of `masterAuth` that are kept.
const PUBLIC_AUTH: [&str; 2] = ["clusterCaCertificate", "clientCertificateConfig"];

/// Selects how strictly JSON is decoded.
#[derive(Clone, Copy, PartialEq)]
pub enum Manner {
    /// Keeps values as they are, for JSON that came from a file or from the SDK.
    AsItIs,
    /// Normalises a raw API response to what the SDK would have produced.
    AsTheSdk,
}

/// Holds a cluster's document, still including its pools, and the flags raised while decoding it.
pub struct Decoded {
    pub document: Document,
    pub noticed: Noticed,
}

/// Records which credentials were dropped during decoding, and whether any field was malformed.
#[derive(Clone, Copy, Default)]
pub struct Noticed {
    pub basic_auth: bool,
    pub client_certificate: bool,
    /// Set if a known field had the wrong type or a key was repeated. Values were dropped, so the document can't be trusted.
    pub odd_field: bool,
}

impl Decoded {
    pub fn new<'de, D: Deserializer<'de>>(from: D, manner: Manner) -> Result<Self, D::Error> {
        Sharing::on_this_thread(|sharing| {
            let mut decoder = Decoder { sharing, manner, open: Vec::new(), noticed: Noticed::default() };
            let made = Step { decoder: &mut decoder, field: Field::of(Type::CLUSTER) }.deserialize(from)?;
            let document = Document(made.map(|made| made.node).unwrap_or_default());
            Ok(Self { document, noticed: decoder.noticed })
        })
    }
}

impl<'de> Deserialize<'de> for Decoded {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        Self::new(from, Manner::AsTheSdk)
    }
}

struct Decoder<'s, 'de> {
    sharing: &'s mut Sharing,
    manner: Manner,
    /// A stack of the members read so far, for every list and object that is still open.
    open: Vec<Entry<'de>>,
    noticed: Noticed,
}

impl<'de> Decoder<'_, 'de> {
    fn is_strict_about(&self, field: Field) -> bool {
        self.manner == Manner::AsTheSdk && !matches!(field.form, Form::Unknown)
    }

    fn scalar(&mut self, field: Field, scalar: Scalar) -> Option<Made> {
        let scalar = if self.is_strict_about(field) {
            let normal = scalar.normal(field.form).filter(|_| field.many == Many::One);
            self.noticed.odd_field |= normal.is_none();
            normal.filter(|normal| field.keeps_zero || !normal.is_zero(field.form))?
        } else if field.many == Many::One {
            scalar.named(field.form)
        } else {
            scalar
        };
        Some(match scalar {
            Scalar::Text(text) => self.sharing.text(&text),
            Scalar::Small(node) => Made::small(node),
        })
    }

    fn note_secret(&mut self, name: &str, secret: &Value) {
        let is_set = secret.as_str().is_some_and(|text| !text.is_empty());
        self.noticed.basic_auth |= is_set && ["username", "password"].contains(&name);
        self.noticed.client_certificate |= is_set && ["clientCertificate", "clientKey"].contains(&name);
    }

    /// Closes the list or the object that began at `start`.
    fn close(
        &mut self,
        field: Field,
        start: usize,
        make: fn(&mut Sharing, &mut [Entry<'de>]) -> Made,
    ) -> Option<Made> {
        let is_left_out = self.open.len() == start && self.is_strict_about(field) && !field.keeps_zero;
        let made = (!is_left_out).then(|| make(self.sharing, &mut self.open[start..]));
        self.open.truncate(start);
        made
    }

    /// Sorts an object's fields. A repeated key, which only a raw response can have, is ambiguous and so counts as malformed.
    fn sort_fields(&mut self, start: usize) {
        let fields = &mut self.open[start..];
        fields.sort_unstable_by(|(a, _), (b, _)| a.cmp(b));
        if fields.windows(2).any(|pair| pair[0].0 == pair[1].0) {
            let mut fields = self.open.split_off(start);
            fields.dedup_by(|(a, _), (b, _)| a == b);
            self.open.extend(fields);
            self.noticed.odd_field = true;
        }
    }
}

/// Decodes one JSON value, yielding `None` for a value that the SDK would omit.
struct Step<'a, 's, 'de> {
    decoder: &'a mut Decoder<'s, 'de>,
    field: Field,
}

#[derive(Deserialize)]
struct Key<'a>(#[serde(borrow)] Cow<'a, str>);

impl<'de> DeserializeSeed<'de> for Step<'_, '_, 'de> {
    type Value = Option<Made>;

    fn deserialize<D: Deserializer<'de>>(self, from: D) -> Result<Option<Made>, D::Error> {
        from.deserialize_any(self)
    }
}

impl<'de> Visitor<'de> for Step<'_, '_, 'de> {
    type Value = Option<Made>;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("JSON")
    }

    fn visit_unit<E>(self) -> Result<Option<Made>, E> {
        Ok((!self.decoder.is_strict_about(self.field)).then(|| Made::small(Node::Null)))
    }

    fn visit_bool<E>(self, flag: bool) -> Result<Option<Made>, E> {
        Ok(self.decoder.scalar(self.field, Scalar::Small(Node::Bool(flag))))
    }

    fn visit_i64<E>(self, number: i64) -> Result<Option<Made>, E> {
        Ok(self.decoder.scalar(self.field, Scalar::Small(Node::Int(number))))
    }

    fn visit_u64<E>(self, number: u64) -> Result<Option<Made>, E> {
        let node = number.try_into().map_or(Node::Large(number), Node::Int);
        Ok(self.decoder.scalar(self.field, Scalar::Small(node)))
    }

    fn visit_f64<E>(self, number: f64) -> Result<Option<Made>, E> {
        Ok(self.decoder.scalar(self.field, Scalar::Small(Node::Float(number))))
    }

    fn visit_str<E>(self, text: &str) -> Result<Option<Made>, E> {
        Ok(self.decoder.scalar(self.field, Scalar::Text(text.into())))
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<Option<Made>, A::Error> {
        let Self { decoder, field } = self;
        let (start, is_list) = (decoder.open.len(), field.many == Many::List);
        decoder.noticed.odd_field |= !is_list && decoder.is_strict_about(field);
        let member = if is_list { field.member() } else { Field::UNKNOWN };
        while let Some(item) = items.next_element_seed(Step { decoder, field: member })? {
            decoder.noticed.odd_field |= item.is_none();
            decoder.open.extend(item.map(|made| ("".into(), made)));
        }
        Ok(decoder.close(field, start, Sharing::list))
    }

    fn visit_map<A: MapAccess<'de>>(self, mut entries: A) -> Result<Option<Made>, A::Error> {
        let Self { decoder, field } = self;
        let (start, layout, is_map) = (decoder.open.len(), field.layout(), field.many == Many::Map);
        decoder.noticed.odd_field |= layout.is_none() && !is_map && decoder.is_strict_about(field);
        let holds_secrets = layout.is_some_and(|layout| layout.message == Type("MasterAuth"));
        while let Some(Key(key)) = entries.next_key()? {
            let (key, member) = match layout.and_then(|layout| layout.field(&key)) {
                Some((name, member)) => (name.into(), member),
                None => (key, if is_map { field.member() } else { Field::UNKNOWN }),
            };
            if holds_secrets && !PUBLIC_AUTH.contains(&&*key) {
                decoder.note_secret(&key, &entries.next_value()?);
                continue;
            }
            let value = entries.next_value_seed(Step { decoder, field: member })?;
            decoder.noticed.odd_field |= is_map && value.is_none();
            decoder.open.extend(value.map(|made| (key, made)));
        }
        decoder.sort_fields(start);
        Ok(decoder.close(field, start, Sharing::object))
    }
}
