//! Reads Terraform's JSON without keeping the resources that aren't GKE's. They can be most of a
//! state, and hold its secrets. Any other JSON object comes through whole.

use std::fmt;

use serde::Deserialize;
use serde::de::{DeserializeSeed, Deserializer, Error, IgnoredAny, MapAccess, SeqAccess, Visitor};
use serde_json::{Map, Value};

use super::{CLUSTER, POOL};

pub struct Pruned(Value);

impl From<Pruned> for Value {
    fn from(pruned: Pruned) -> Self {
        pruned.0
    }
}

impl<'de> Deserialize<'de> for Pruned {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Level::Module.deserialize(deserializer).map(Self)
    }
}

/// What is being read, or a list of which.
#[derive(Clone, Copy, PartialEq)]
enum Level {
    /// The whole document too.
    Module,
    Resource,
    /// A configuration's calls of modules, by name.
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
            kept.extend(Some(item).filter(|item| !item.is_null()));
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
                    fields.next_value::<IgnoredAny>().map(|_| Value::Null)?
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
