//! This module reads from a plan's `resource_changes` what will happen to each resource, and why.

use serde_json::{Map, Value};

use super::instances::{Action, Instance};
use super::{convert, default_pool, items};
use crate::drift::attributes::{self, Target};
use crate::drift::claim::is_unset;
use crate::drift::declared::{
    ActionReason, DEFAULT_POOL, Declaration, DeclarationKind, DeclaredId, FieldChange, PlannedAction,
};
use crate::drift::error::Cause;
use crate::drift::paths::is_under;
use crate::drift::planned;
use crate::drift::tool::Tool;
use crate::fleet::plain_text;
use crate::schema::Type;
use crate::text;

/// Records the planned action on a resource's declaration, and on its inline and default pools.
pub fn attach(instance: &Instance, own: &mut Declaration, pools: &mut Vec<Declaration>) -> Result<(), Cause> {
    own.planned_action = match instance.action {
        Action::Nothing => None,
        Action::ReplaceTainted => Some(PlannedAction::Replace(ActionReason::Tainted)),
        Action::Destroy(entry) => Some(PlannedAction::Destroy(stated_reason(entry))),
        Action::Replace(entry) => {
            Some(PlannedAction::Replace(replacement_reason(entry, own, &instance.attributes)?))
        }
        Action::Update(entry) => {
            let (before, after) = (&entry["change"]["before"], &*instance.attributes);
            if !instance.is_pool {
                attach_to_pools(own, pools, before, after)?;
            }
            own.set_in_code.version |= instance.is_pool && before["version"] != after["version"];
            update_action(&own.id, before, after)?
        }
    };
    Ok(())
}

/// Converts attributes as if they came from a state, so that nulls become unset values and removals show.
fn convert_as_state(id: &DeclaredId, attributes: &Value) -> Result<Declaration, Cause> {
    convert(id.clone(), Tool::TerraformState, "", attributes)
}

fn update_action(id: &DeclaredId, before: &Value, after: &Value) -> Result<Option<PlannedAction>, Cause> {
    if before == after || !before.is_object() {
        return Ok(None);
    }
    let mut edits = planned::field_changes(&convert_as_state(id, before)?, &convert_as_state(id, after)?);
    // The provider doesn't remove a cluster label that the code never set.
    let is_kept = |key: &str| after["effective_labels"].get(key).is_some();
    edits.retain(|edit| {
        !(edit.after.is_null() && edit.path.strip_prefix("resourceLabels.").is_some_and(is_kept))
    });
    Ok((!edits.is_empty()).then_some(PlannedAction::Update(edits)))
}

/// A cluster update can change its inline pools, and its default pool through `node_config` and `node_version`.
fn attach_to_pools(
    cluster: &Declaration,
    pools: &mut Vec<Declaration>,
    before: &Value,
    after: &Value,
) -> Result<(), Cause> {
    fn inline<'a>(cluster: &'a Value, name: Option<&str>) -> Option<&'a Value> {
        items(&cluster["node_pool"]).iter().find(|pool| pool["name"].as_str() == name)
    }
    for pool in pools.iter_mut() {
        let name = pool.id.pool.as_deref();
        if let (Some(before), Some(after)) = (inline(before, name), inline(after, name)) {
            pool.planned_action = update_action(&pool.id, before, after)?;
        }
    }
    let id = cluster.id.with_pool(DEFAULT_POOL);
    let action = if !cluster.removes_default_pool {
        update_action(&id, &default_pool(before), &default_pool(after))?
    } else if before["remove_default_node_pool"] == true {
        None
    } else {
        Some(PlannedAction::Destroy(ActionReason::RemoveDefaultPool))
    };
    if action.is_some() {
        let blank = Declaration::new(id, cluster.tool, cluster.source.clone(), &Value::Null);
        pools.push(Declaration { kind: DeclarationKind::Implied, planned_action: action, ..blank });
    }
    Ok(())
}

fn stated_reason(entry: &Value) -> ActionReason {
    match entry["action_reason"].as_str().unwrap_or_default() {
        "replace_because_tainted" => ActionReason::Tainted,
        "replace_by_request" | "replace_by_triggers" => ActionReason::Requested,
        reason if reason.starts_with("delete_because_") => ActionReason::NotInCode,
        _ => ActionReason::Unstated,
    }
}

fn replacement_reason(entry: &Value, own: &Declaration, after: &Value) -> Result<ActionReason, Cause> {
    let (before, paths) = (&entry["change"]["before"], items(&entry["change"]["replace_paths"]));
    let Some(first) = paths.first() else { return Ok(stated_reason(entry)) };
    let mut names: Vec<String> =
        paths.iter().map(|steps| text::excerpt(&attribute_names(steps).join("."))).collect();
    names.dedup();
    let edit = match api_path(own.id.root_type(), &attribute_names(first)).filter(|_| before.is_object()) {
        Some(path) => {
            let (before, after) = (convert_as_state(&own.id, before)?, convert_as_state(&own.id, after)?);
            FieldChange { before: value_at(&before, &path), after: value_at(&after, &path), path }
        }
        None => {
            let path = if names[0] == "initial_node_count" { "initialNodeCount" } else { &names[0] };
            FieldChange {
                path: path.into(),
                before: safe_summary(before, first),
                after: safe_summary(after, first),
            }
        }
    };
    Ok(ActionReason::Attributes(names, edit))
}

/// Returns the attribute names in a `replace_paths` entry, without the list indexes.
fn attribute_names(steps: &Value) -> Vec<&str> {
    items(steps).iter().filter_map(Value::as_str).collect()
}

/// Returns the API path that an attribute sets. The path stops at the first list or map.
fn api_path(root: Type, words: &[&str]) -> Option<String> {
    let (mut parent, mut attribute, mut steps) = (root, String::new(), Vec::new());
    for word in words {
        attribute = format!("{attribute}.{word}");
        let Target::Field(step, field) = attributes::target(root, parent, &attribute) else { return None };
        steps.push(step);
        if !field.is_message() {
            break;
        }
        parent = field;
    }
    Some(steps.join(".")).filter(|path| !path.is_empty())
}

/// Returns the claim at `path` or, for a block, an object of the claims below it that are set.
fn value_at(declared: &Declaration, path: &str) -> Value {
    if let Some(value) = declared.claims.get(path).filter(|value| !value.is_object()) {
        return if *value == "" { Value::Null } else { value.clone() };
    }
    let below = declared.claims.iter().filter(|(own, value)| is_under(own, &[path]) && !is_unset(own, value));
    let set: Map<String, Value> =
        below.map(|(own, value)| (own[path.len()..].trim_start_matches('.').into(), value.clone())).collect();
    if set.is_empty() { Value::Null } else { set.into() }
}

/// Summarises an attribute that has no API field, leaving out anything that could be a secret.
fn safe_summary(attributes: &Value, steps: &Value) -> Value {
    if attribute_names(steps).iter().any(|word| ["metadata", "master_auth"].contains(word)) {
        return Value::Null;
    }
    let pointer: String = items(steps).iter().map(|step| format!("/{}", plain_text(step))).collect();
    match attributes.pointer(&pointer) {
        Some(Value::Array(items)) => {
            let shown = items.iter().map(|item| item.get("name").unwrap_or(item));
            shown.filter(|item| !item.is_object()).cloned().collect()
        }
        Some(Value::Object(_)) | None => Value::Null,
        Some(value) => value.clone(),
    }
}
