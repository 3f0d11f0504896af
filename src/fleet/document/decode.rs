//! This module decodes JSON into a cluster's document in one pass. It converts enum numbers to names and drops credentials.

use std::borrow::Cow;
use std::fmt;

use serde::de::{DeserializeSeed, MapAccess, SeqAccess, Visitor};
use serde::{Deserialize, Deserializer};
use serde_json::Value;

use super::Document;
use super::interner::{Entry, HashedNode, Interner};
use super::node::Node;
use super::scalars::Scalar;
use crate::schema::{Cardinality, Field, Type, ValueType};

/// The only fields of `masterAuth` that are kept.
const PUBLIC_AUTH: [&str; 2] = ["clusterCaCertificate", "clientCertificateConfig"];

/// Selects how strictly JSON is decoded.
#[derive(Clone, Copy, PartialEq)]
pub enum DecodeMode {
    /// Keeps values as they are, for JSON that came from a file or from the SDK.
    Verbatim,
    /// Normalises a raw API response to what the SDK would have produced.
    LikeSdk,
}

/// Holds a cluster's document, still including its pools, and the flags raised while decoding it.
pub struct Decoded {
    pub document: Document,
    pub flags: DecodeFlags,
}

/// Records which credentials were dropped during decoding, and whether any field was malformed.
#[derive(Clone, Copy, Default)]
pub struct DecodeFlags {
    pub basic_auth: bool,
    pub client_certificate: bool,
    /// Set if a known field had the wrong type or a key was repeated. Values were dropped, so the document can't be trusted.
    pub malformed_field: bool,
}

impl Decoded {
    pub fn new<'de, D: Deserializer<'de>>(from: D, mode: DecodeMode) -> Result<Self, D::Error> {
        Interner::on_this_thread(|interner| {
            let mut decoder = Decoder { interner, mode, open: Vec::new(), flags: DecodeFlags::default() };
            let made = ValueSeed { decoder: &mut decoder, field: Field::for_message(Type::CLUSTER) }
                .deserialize(from)?;
            let document = Document(made.map(|made| made.node).unwrap_or_default());
            Ok(Self { document, flags: decoder.flags })
        })
    }
}

impl<'de> Deserialize<'de> for Decoded {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        Self::new(from, DecodeMode::LikeSdk)
    }
}

struct Decoder<'s, 'de> {
    interner: &'s mut Interner,
    mode: DecodeMode,
    /// A stack of the members read so far, for every list and object that is still open.
    open: Vec<Entry<'de>>,
    flags: DecodeFlags,
}

impl<'de> Decoder<'_, 'de> {
    fn is_strict_about(&self, field: Field) -> bool {
        self.mode == DecodeMode::LikeSdk && !matches!(field.value_type, ValueType::Unknown)
    }

    fn scalar(&mut self, field: Field, scalar: Scalar) -> Option<HashedNode> {
        let scalar = if self.is_strict_about(field) {
            let normal = scalar.normalise(field.value_type).filter(|_| field.cardinality == Cardinality::One);
            self.flags.malformed_field |= normal.is_none();
            normal.filter(|normal| field.keeps_zero || !normal.is_zero(field.value_type))?
        } else if field.cardinality == Cardinality::One {
            scalar.with_enum_name(field.value_type)
        } else {
            scalar
        };
        Some(match scalar {
            Scalar::Text(text) => self.interner.text(&text),
            Scalar::Inline(node) => HashedNode::inline(node),
        })
    }

    fn note_secret(&mut self, name: &str, secret: &Value) {
        let is_set = secret.as_str().is_some_and(|text| !text.is_empty());
        self.flags.basic_auth |= is_set && ["username", "password"].contains(&name);
        self.flags.client_certificate |= is_set && ["clientCertificate", "clientKey"].contains(&name);
    }

    /// Closes the list or the object that began at `start`.
    fn close(
        &mut self,
        field: Field,
        start: usize,
        make: fn(&mut Interner, &mut [Entry<'de>]) -> HashedNode,
    ) -> Option<HashedNode> {
        let is_left_out = self.open.len() == start && self.is_strict_about(field) && !field.keeps_zero;
        let made = (!is_left_out).then(|| make(self.interner, &mut self.open[start..]));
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
            self.flags.malformed_field = true;
        }
    }
}

/// Decodes one JSON value, yielding `None` for a value that the SDK would omit.
struct ValueSeed<'a, 's, 'de> {
    decoder: &'a mut Decoder<'s, 'de>,
    field: Field,
}

#[derive(Deserialize)]
struct Key<'a>(#[serde(borrow)] Cow<'a, str>);

impl<'de> DeserializeSeed<'de> for ValueSeed<'_, '_, 'de> {
    type Value = Option<HashedNode>;

    fn deserialize<D: Deserializer<'de>>(self, from: D) -> Result<Option<HashedNode>, D::Error> {
        from.deserialize_any(self)
    }
}

impl<'de> Visitor<'de> for ValueSeed<'_, '_, 'de> {
    type Value = Option<HashedNode>;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("JSON")
    }

    fn visit_unit<E>(self) -> Result<Option<HashedNode>, E> {
        Ok((!self.decoder.is_strict_about(self.field)).then(|| HashedNode::inline(Node::Null)))
    }

    fn visit_bool<E>(self, flag: bool) -> Result<Option<HashedNode>, E> {
        Ok(self.decoder.scalar(self.field, Scalar::Inline(Node::Bool(flag))))
    }

    fn visit_i64<E>(self, number: i64) -> Result<Option<HashedNode>, E> {
        Ok(self.decoder.scalar(self.field, Scalar::Inline(Node::Int(number))))
    }

    fn visit_u64<E>(self, number: u64) -> Result<Option<HashedNode>, E> {
        let node = number.try_into().map_or(Node::Large(number), Node::Int);
        Ok(self.decoder.scalar(self.field, Scalar::Inline(node)))
    }

    fn visit_f64<E>(self, number: f64) -> Result<Option<HashedNode>, E> {
        Ok(self.decoder.scalar(self.field, Scalar::Inline(Node::Float(number))))
    }

    fn visit_str<E>(self, text: &str) -> Result<Option<HashedNode>, E> {
        Ok(self.decoder.scalar(self.field, Scalar::Text(text.into())))
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<Option<HashedNode>, A::Error> {
        let Self { decoder, field } = self;
        let (start, is_list) = (decoder.open.len(), field.cardinality == Cardinality::List);
        decoder.flags.malformed_field |= !is_list && decoder.is_strict_about(field);
        let member = if is_list { field.element() } else { Field::UNKNOWN };
        while let Some(item) = items.next_element_seed(ValueSeed { decoder, field: member })? {
            decoder.flags.malformed_field |= item.is_none();
            decoder.open.extend(item.map(|made| ("".into(), made)));
        }
        Ok(decoder.close(field, start, Interner::list))
    }

    fn visit_map<A: MapAccess<'de>>(self, mut entries: A) -> Result<Option<HashedNode>, A::Error> {
        let Self { decoder, field } = self;
        let (start, layout, is_map) =
            (decoder.open.len(), field.layout(), field.cardinality == Cardinality::Map);
        decoder.flags.malformed_field |= layout.is_none() && !is_map && decoder.is_strict_about(field);
        let holds_secrets = layout.is_some_and(|layout| layout.message == Type("MasterAuth"));
        while let Some(Key(key)) = entries.next_key()? {
            let (key, member) = match layout.and_then(|layout| layout.field(&key)) {
                Some((name, member)) => (name.into(), member),
                None => (key, if is_map { field.element() } else { Field::UNKNOWN }),
            };
            if holds_secrets && !PUBLIC_AUTH.contains(&&*key) {
                decoder.note_secret(&key, &entries.next_value()?);
                continue;
            }
            let value = entries.next_value_seed(ValueSeed { decoder, field: member })?;
            decoder.flags.malformed_field |= is_map && value.is_none();
            decoder.open.extend(value.map(|made| (key, made)));
        }
        decoder.sort_fields(start);
        Ok(decoder.close(field, start, Interner::object))
    }
}
