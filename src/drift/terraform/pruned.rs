//! This module parses Terraform JSON and drops non-GKE resources as it reads, since they can be most of a state
//! and hold its secrets. Any other JSON object is kept whole.

use std::fmt;

use serde::Deserialize;
use serde::de::{DeserializeSeed, Deserializer, Error, IgnoredAny, MapAccess, SeqAccess, Visitor};
use serde_json::{Map, Value};

use super::{CLUSTER, POOL};

/// Wraps a JSON document that was deserialised without its non-GKE Terraform resources.
pub struct PrunedJson(Value);

impl From<PrunedJson> for Value {
    fn from(pruned: PrunedJson) -> Self {
        pruned.0
    }
}

impl<'de> Deserialize<'de> for PrunedJson {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Level::Module.deserialize(deserializer).map(Self)
    }
}

/// Identifies the kind of object being read, alone or in a list.
#[derive(Clone, Copy, PartialEq)]
enum Level {
    /// A module, or the top level of the document.
    Module,
    Resource,
    /// The `module_calls` map in a plan's configuration.
    Calls,
    Call,
}

impl<'de> DeserializeSeed<'de> for Level {
    type Value = Value;

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<Value, D::Error> {
        deserializer.deserialize_any(self)
    }
}

impl<'de> Visitor<'de> for Level {
    type Value = Value;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("an object or a list")
    }

    fn visit_unit<E: Error>(self) -> Result<Value, E> {
        Ok(Value::Null)
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<Value, A::Error> {
        let mut kept = Vec::new();
        while let Some(item) = items.next_element_seed(self)? {
            if !item.is_null() {
                kept.push(item);
            }
        }
        Ok(kept.into())
    }

    fn visit_map<A: MapAccess<'de>>(self, mut fields: A) -> Result<Value, A::Error> {
        let mut kept = Map::new();
        while let Some(key) = fields.next_key::<String>()? {
            let value = match (self, key.as_str()) {
                (
                    Self::Module,
                    "values" | "planned_values" | "prior_state" | "configuration" | "root_module"
                    | "child_modules",
                ) => fields.next_value_seed(Self::Module)?,
                (Self::Module, "resources" | "resource_changes") => fields.next_value_seed(Self::Resource)?,
                (Self::Module, "module_calls") => fields.next_value_seed(Self::Calls)?,
                (Self::Calls, _) => fields.next_value_seed(Self::Call)?,
                (Self::Call, "module") => fields.next_value_seed(Self::Module)?,
                (Self::Module, "resource_drift" | "outputs" | "output_changes")
                | (Self::Call, _)
                | (Self::Resource, "sensitive_values") => {
                    fields.next_value::<IgnoredAny>()?;
                    Value::Null
                }
                _ => fields.next_value()?,
            };
            if self == Self::Resource && key == "type" && value != CLUSTER && value != POOL {
                while fields.next_entry::<IgnoredAny, IgnoredAny>()?.is_some() {}
                return Ok(Value::Null);
            }
            kept.insert(key, value);
        }
        Ok(kept.into())
    }
}
