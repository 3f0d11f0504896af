//! This module flattens documents to claims and compares their values. A claim is an API path with its declared value.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Value, json};

use super::normalisation::same_text;
use super::paths::{self, is_under};
use crate::fleet::catalogue::{self, Setting};
use crate::fleet::maintenance::EXCLUSIONS;
use crate::fleet::{Document, Resource, metadata_digest, plain_text};
use crate::schema::Type;

/// Maps API paths to declared values. An empty string declares that the field is unset.
pub type Claims = BTreeMap<String, Value>;

/// Flattens a document to claims. A list is one claim. A map gives one claim per entry, and `{}` at its own path.
pub fn from_document(root: Type, document: &Value) -> Claims {
    let mut claims = Claims::new();
    walk(Some(root), String::new(), document, &mut claims);
    claims
}

/// Flattens the part of a document at or below `path`.
pub fn from_subtree(root: Type, document: &Document, path: &str) -> Claims {
    let mut claims = Claims::new();
    document.get(path).iter().for_each(|value| walk(root.at(path), path.into(), value, &mut claims));
    claims
}

fn walk(field: Option<Type>, path: String, value: &Value, claims: &mut Claims) {
    let below = |key: &str| if path.is_empty() { key.to_owned() } else { format!("{path}.{key}") };
    match value {
        Value::Null => {}
        Value::Object(entries) if field.is_some_and(Type::is_map) => {
            claims.extend(entries.iter().map(|(key, value)| (below(key), value.clone())));
            claims.insert(path, json!({}));
        }
        Value::Object(fields) if !fields.is_empty() => {
            fields.iter().for_each(|(key, value)| {
                walk(field.and_then(|field| field.field(key)), below(key), value, claims)
            });
        }
        // An empty object declares that everything it could enable is off.
        Value::Object(_) if is_under(&path, &[catalogue::KUBELET]) => {
            claims.extend(
                catalogue::kubelet()
                    .filter(|setting| setting.is_under(&path))
                    .map(|setting| (setting.path.into(), json!(""))),
            );
        }
        Value::Object(_) => {
            let switches = ["enabled", "disabled", "type"]
                .into_iter()
                .filter(|key| field.and_then(|field| field.field(key)).is_some());
            claims.extend(switches.map(|key| (below(key), json!(""))));
        }
        _ => {
            claims.insert(path, value.clone());
        }
    }
}

pub fn setting(root: Type, path: &str) -> Option<&'static Setting> {
    let settings = if root == Type::POOL { catalogue::POOL } else { catalogue::CLUSTER };
    settings.iter().find(|setting| setting.path == path)
}

/// If `path` leads into a map, returns the map's path and the entry's key.
pub fn split_map_entry(root: Type, path: &str) -> Option<(&str, &str)> {
    let (mut here, mut at) = (root, 0);
    for name in path.split('.') {
        if here.is_map() {
            return Some((&path[..at - 1], &path[at..]));
        }
        (here, at) = (here.item().unwrap_or(here).field(name)?, at + name.len() + 1);
    }
    None
}

/// Returns the live value at `path`. If the field is absent, an equivalent field or an inferred value is used.
pub fn live_value(document: &Document, path: &str) -> Value {
    let twin = || {
        let mut pairs = paths::EQUIVALENT_FIELDS[..6].iter().flat_map(|(old, new)| [(old, new), (new, old)]);
        pairs.find_map(|(this, other)| document.get(&format!("{other}{}", path.strip_prefix(this)?)))
    };
    document.get(path).or_else(twin).or_else(|| inferred(document, path)).unwrap_or_default()
}

/// Infers the value of an absent field from other fields.
fn inferred(document: &Document, path: &str) -> Option<Value> {
    let is_so = match path {
        "privateClusterConfig.enablePrivateEndpoint" => {
            let endpoints = "controlPlaneEndpointsConfig.ipEndpointsConfig";
            document.flag(&format!("{endpoints}.enabled"))
                && document.optional_flag(&format!("{endpoints}.enablePublicEndpoint")) == Some(false)
        }
        _ => off_while_absent(path).is_some_and(|add_on| !document.has(add_on)),
    };
    is_so.then_some(Value::Bool(true))
}

/// If `path` is the `disabled` flag of an add-on in `OFF_WHILE_ABSENT`, returns the add-on's path.
pub fn off_while_absent(path: &str) -> Option<&str> {
    path.strip_suffix(".disabled").filter(|add_on| paths::OFF_WHILE_ABSENT.contains(add_on))
}

/// Returns true if `value` is a zero value that an absent field matches. Empty map entries, fields with an
/// equivalent field and add-ons in `OFF_WHILE_ABSENT` need the full comparison.
pub fn is_plain_zero(root: Type, path: &str, value: &Value) -> bool {
    let is_zero = *value == false
        || *value == 0
        || value.as_array().is_some_and(Vec::is_empty)
        || *value == "" && split_map_entry(root, path).is_none();
    let has_twin =
        || paths::EQUIVALENT_FIELDS.iter().any(|(old, new)| path.starts_with(old) || path.starts_with(new));
    is_zero && !has_twin() && off_while_absent(path).is_none()
}

/// Returns true if `value` means the same as leaving the field out.
pub fn is_unset(path: &str, value: &Value) -> bool {
    match value {
        Value::Object(fields) => fields.iter().all(|(key, value)| is_unset(&format!("{path}.{key}"), value)),
        Value::Array(items) => items.is_empty(),
        _ => {
            let text = plain_text(value);
            ["", "false", "0", "0.0"].contains(&&*text)
                || text.ends_with("UNSPECIFIED")
                || paths::DEFAULTS
                    .iter()
                    .any(|(end, default)| path.ends_with(end) && text.eq_ignore_ascii_case(default))
        }
    }
}

pub fn values_match(root: Type, path: &str, declared: &Value, live: &Value) -> bool {
    if let Some((map, key)) =
        split_map_entry(root, path).filter(|_| !declared.is_object() && !live.is_object())
    {
        // Either side may come from a snapshot, which holds node metadata as digests.
        if map.ends_with("metadata") {
            return metadata_digest(key, declared) == metadata_digest(key, live);
        }
        return declared.is_null() == live.is_null() && plain_text(declared) == plain_text(live);
    }
    if path != EXCLUSIONS && is_under(path, &[EXCLUSIONS]) && declared.is_object() && live.is_object() {
        return same_exclusion(declared, live);
    }
    // Only kubelet settings distinguish `false` from absent and have non-zero defaults.
    match setting(root, path)
        .filter(|setting| setting.is_under(catalogue::KUBELET) || setting.path.ends_with("PortEnabled"))
    {
        Some(setting) => setting.values_equal(
            Some(declared).filter(|value| **value != 0 || path.contains("shutdown")),
            Some(live),
        ),
        None => covers(path, declared, live),
    }
}

/// Compares maintenance exclusions. For one that lasts until end of support, GKE sets the end time and moves it with each minor.
fn same_exclusion(declared: &Value, live: &Value) -> bool {
    let (options, live_options) =
        (&declared["maintenanceExclusionOptions"], &live["maintenanceExclusionOptions"]);
    let same_option = |name: &str| covers(name, &options[name], &live_options[name]);
    let same_time = |name: &str| covers(name, &declared[name], &live[name]);
    let renews = !is_unset("", &options["endTimeBehavior"]);
    same_option("scope")
        && same_option("endTimeBehavior")
        && same_time("startTime")
        && (renews || same_time("endTime"))
}

/// Returns true if `live` has everything in `declared`. GKE may add extra fields to a list's items.
pub fn covers(path: &str, declared: &Value, live: &Value) -> bool {
    match (declared, live) {
        (Value::Object(fields), Value::Object(_)) => fields.iter().all(|(key, value)| {
            let path = format!("{path}.{key}");
            is_unset(&path, value) && (value.is_object() || key != "value")
                || covers(&path, value, &live[key])
        }),
        _ if is_unset(path, declared) || is_unset(path, live) => {
            is_unset(path, declared) && is_unset(path, live)
        }
        (Value::Array(wanted), Value::Array(found)) if path.ends_with("oauthScopes") => {
            let set = |scopes: &[Value]| {
                scopes
                    .iter()
                    .map(|scope| paths::normalise_oauth_scope(&plain_text(scope)).to_owned())
                    .collect::<BTreeSet<_>>()
            };
            set(wanted)
                .symmetric_difference(&set(found))
                .all(|scope| path.starts_with("autoscaling") && scope == "monitoring.write")
        }
        (Value::Array(wanted), Value::Array(found)) => {
            wanted.iter().all(|item| found.iter().any(|other| covers(path, item, other)))
                && found.iter().all(|other| wanted.iter().any(|item| covers(path, item, other)))
        }
        _ => same_text(path, &plain_text(declared), &plain_text(live)),
    }
}

pub fn root_type(resource: &Resource) -> Type {
    if resource.pool.is_some() { Type::POOL } else { Type::CLUSTER }
}

/// Compares two values in both directions. A map itself always matches, because its entries are compared separately.
pub fn equivalent(root: Type, path: &str, a: &Value, b: &Value) -> bool {
    a == b
        || root.at(path).is_some_and(Type::is_map)
        || (values_match(root, path, a, b) && values_match(root, path, b, a))
}
