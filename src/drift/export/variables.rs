//! This module replaces node metadata values in exported Terraform code with sensitive input variables.

use serde_json::{Map, Value, json};

use super::gather::{Block, Item};
use super::hcl;
use crate::fleet::redact_metadata_at;
use crate::text;

/// A `Variable` is a sensitive Terraform input that holds one node metadata value.
pub struct Variable {
    pub name: String,
    /// The metadata key whose value the variable holds.
    key: String,
}

impl Variable {
    pub fn declaration(&self) -> String {
        let attributes = vec![
            ("description", Item::Value(json!(format!("The value of the node metadata key {}.", self.key)))),
            ("type", Item::Expression("string".into())),
            ("sensitive", Item::Value(json!(true))),
        ];
        hcl::block(&format!("variable \"{}\"", self.name), &attributes, "")
    }
}

/// Replaces each possible secret in a pool's node metadata with a variable, and returns the variables.
/// Their names start with the resource's `label`, so that several exports can share a module.
pub fn replace_metadata(pool: &mut Block, label: &str) -> Vec<Variable> {
    let Some(Item::Block(config)) = attribute(pool, "node_config") else { return Vec::new() };
    let Some(metadata) = attribute(config, "metadata") else { return Vec::new() };
    let Item::Value(Value::Object(entries)) = metadata else { return Vec::new() };
    let (expression, variables) = with_variables(entries, label);
    *metadata = Item::Expression(expression);
    variables
}

fn attribute<'a>(block: &'a mut Block, name: &str) -> Option<&'a mut Item> {
    block.iter_mut().find(|(own, _)| *own == name).map(|(_, item)| item)
}

fn with_variables(metadata: &Map<String, Value>, label: &str) -> (String, Vec<Variable>) {
    let (mut entries, mut variables) = (Vec::new(), Vec::<Variable>::new());
    for (key, value) in metadata {
        if redact_metadata_at(&format!("config.metadata.{key}"), value) == *value {
            entries.push(format!("{} = {}", hcl::quoted(key), hcl::expression(value)));
            continue;
        }
        // A hyphen is valid in a variable's name, but a shell can't set TF_VAR_a-b.
        let stem = format!("{label}_metadata_{}", key.replace(|c: char| !c.is_ascii_alphanumeric(), "_"));
        let (mut name, mut number) = (stem.clone(), 1);
        while variables.iter().any(|taken| taken.name == name) {
            number += 1;
            name = format!("{stem}_{number}");
        }
        entries.push(format!("{} = var.{name}", hcl::quoted(key)));
        variables.push(Variable { name, key: key.clone() });
    }
    (format!("{{ {} }}", text::join(entries, ", ")), variables)
}
