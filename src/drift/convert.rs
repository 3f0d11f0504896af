//! This module converts Terraform attributes or a manifest's spec to a document in the GKE API's shape.

use serde_json::{Map, Value, json};

use super::attributes::{Target, UncomparedReason, block_type, normalise_name, target};
use super::claim;
use super::error::{AttributeError, Cause};
use super::tool::Tool;
use crate::fleet::{lookup, metadata_digest, plain_text, put};
use crate::schema::Type;

/// Describes an attribute that has a value but is not compared.
#[derive(Clone, Debug, PartialEq)]
pub struct Uncompared {
    pub attribute: String,
    pub reason: UncomparedReason,
    /// False if the value means the same as omitting the attribute.
    pub is_set: bool,
    /// Shows whether a plan changes the value. The value itself may be a secret, so it is not kept.
    pub(super) digest: Value,
}

/// Converts one resource's attributes, and collects the ones that can't be compared.
pub struct Converter<'a> {
    pub root: Type,
    pub tool: Tool,
    /// Resolves a Config Connector reference to the resource's name in Google Cloud.
    pub resolve: &'a dyn Fn(&str, &Value) -> Option<String>,
    pub uncompared: Vec<Uncompared>,
}

impl Uncompared {
    pub fn hides_drift(&self) -> bool {
        self.reason.hides_drift() && self.is_set
    }
}

/// Returns true if `value` means the same as omitting its attribute.
fn is_off(value: &Value) -> bool {
    match value {
        Value::Array(items) => items.iter().all(is_off),
        Value::Object(fields) => match fields.get("disabled") {
            Some(disabled) => *disabled == true,
            None => fields.values().all(is_off),
        },
        _ => claim::is_unset("", value),
    }
}

impl Converter<'_> {
    /// An empty block becomes `{}`, and a value that was unset becomes `""`.
    pub fn document(&mut self, attributes: &Value) -> Result<Value, Cause> {
        self.block(self.root, "", attributes)
    }

    fn block(&mut self, message: Type, at: &str, attributes: &Value) -> Result<Value, Cause> {
        let fields = attributes.as_object().ok_or_else(|| AttributeError::NotABlock.at(at))?;
        let mut document = json!({});
        for (name, value) in fields {
            let attribute = format!("{at}.{name}");
            match target(self.root, message, &attribute) {
                Target::HandledElsewhere => {}
                Target::Skipped(reason) => self.skip(&attribute, reason, value),
                Target::Field(path, field) => {
                    merge_at(&mut document, path, self.value(field, &attribute, value)?)
                }
            }
        }
        // In Terraform, the presence of these blocks enables them.
        if message == Type("MasterAuthorizedNetworksConfig") || message == Type("NodePoolAutoscaling") {
            document["enabled"] = json!(true);
        }
        Ok(document)
    }

    fn skip(&mut self, attribute: &str, reason: UncomparedReason, value: &Value) {
        if plain_text(value).is_empty() {
            return;
        }
        let digest = if reason.hides_drift() { metadata_digest("", value) } else { Value::Null };
        self.uncompared.push(Uncompared {
            attribute: attribute[1..].into(),
            reason,
            is_set: !is_off(value),
            digest,
        });
    }

    fn value(&mut self, field: Type, at: &str, value: &Value) -> Result<Value, Cause> {
        let Some(message) = block_type(field) else { return self.scalar(field, at, value) };
        let blocks = match value {
            Value::Null => return Ok(Value::Null),
            Value::Array(blocks) => &blocks[..],
            one => std::slice::from_ref(one),
        };
        // Modules use a count of 0 to mean no accelerator.
        let is_nothing = |block: &Value| {
            block.is_null() || message == Type("AcceleratorConfig") && plain_text(&block["count"]) == "0"
        };
        let present = || blocks.iter().filter(|block| !is_nothing(block));
        let converted =
            present().map(|block| self.block(message, at, block)).collect::<Result<Vec<_>, _>>()?;
        Ok(if field.is_map() {
            let names = present()
                .map(|block| plain_text(block.get("exclusion_name").unwrap_or(&block["exclusionName"])));
            names.zip(converted).collect::<Map<_, _>>().into()
        } else if field.item().is_some() {
            converted.into()
        } else {
            match converted.into_iter().next() {
                None => json!({}),
                Some(block) if block == json!({}) => Value::Null,
                Some(block) => block,
            }
        })
    }

    fn scalar(&mut self, field: Type, at: &str, value: &Value) -> Result<Value, Cause> {
        let text = plain_text(value);
        // Terraform's JSON holds only rendered values, and node metadata may hold scripts.
        let may_be_template = !self.tool.is_terraform() && !at.ends_with("metadata");
        if may_be_template && (text.contains("${") || text.contains("{{")) {
            return Err(AttributeError::Template.at(at));
        }
        validate_scalar(field, at, value, &text).map_err(|error| error.at(at))?;
        Ok(match value {
            // In a state, null means that the field was unset. In other sources it declares nothing.
            Value::Null if self.tool != Tool::TerraformState => Value::Null,
            Value::Null if field.is_map() => json!({}),
            Value::Null => json!(""),
            Value::Object(_) if at.ends_with("Ref") => json!((self.resolve)(at, value)),
            Value::Object(_) if !field.is_map() => return Err(AttributeError::NotSingle.at(at)),
            Value::String(_) if field == Type("bool") && !text.is_empty() => {
                json!(["true", "vpc_native"].contains(&&*text.to_lowercase()))
            }
            Value::String(_) if normalise_name(at).ends_with("nodemetadata") => match text.as_str() {
                "GKE_METADATA_SERVER" => json!("GKE_METADATA"),
                "EXPOSE" => json!("GCE_METADATA"),
                _ => Value::Null,
            },
            other => other.clone(),
        })
    }
}

/// Merges `value` in at `path`, because two attributes can share an object and the beta provider has two names for one field.
fn merge_at(document: &mut Value, path: &str, value: Value) {
    if value.is_null() || value == "" && lookup(document, path).is_some() {
        return;
    }
    let mut patch = Value::Null;
    put(&mut patch, path, value);
    json_patch::merge(document, &patch);
}

fn validate_scalar(field: Type, at: &str, value: &Value, text: &str) -> Result<(), AttributeError> {
    let is_number = matches!(field, Type("int32" | "int64" | "float"));
    if is_number && !text.is_empty() && text.parse::<f64>().is_err() {
        return Err(AttributeError::NotANumber);
    }
    // YAML reads an unquoted 1.30 as the number 1.3.
    if value.is_f64() && normalise_name(at).ends_with("version") && text.len() == "1.3".len() {
        return Err(AttributeError::UnquotedVersion(text.into()));
    }
    Ok(())
}
