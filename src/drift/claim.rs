//! A claim is one API path with the value that someone wants there. This is how values are compared.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Value, json};

use super::paths::{self, is_under};
use super::spelling::same_text;
use crate::fleet::catalogue::{self, Setting};
use crate::fleet::maintenance::EXCLUSIONS;
use crate::fleet::{Document, conceal, plain};
use crate::schema::Type;

/// By path. An empty string says that the field is unset.
pub type Claims = BTreeMap<String, Value>;

/// A document's leaves. A list is one leaf, and so is each entry of a map, and `{}` for a map with none.
pub fn leaves(root: Type, document: &Value) -> Claims {
    let mut claims = Claims::new();
    walk(Some(root), String::new(), document, &mut claims);
    claims
}

/// Those at or below one path.
pub fn leaves_at(root: Type, document: &Document, path: &str) -> Claims {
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
        // An empty object says that whatever it could turn on is off.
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
        _ => drop(claims.insert(path, value.clone())),
    }
}

pub fn setting(root: Type, path: &str) -> Option<&'static Setting> {
    if root == Type::POOL { catalogue::POOL } else { catalogue::CLUSTER }
        .iter()
        .find(|setting| setting.path == path)
}

/// The map that a path is an entry of, and its key.
pub fn entry(root: Type, path: &str) -> Option<(&str, &str)> {
    let (mut here, mut at) = (root, 0);
    for name in path.split('.') {
        if here.is_map() {
            return Some((&path[..at - 1], &path[at..]));
        }
        (here, at) = (here.item().unwrap_or(here).field(name)?, at + name.len() + 1);
    }
    None
}

/// The live value, from the newer field where the older is gone.
pub fn live(document: &Document, path: &str) -> Value {
    let twin = || {
        let mut pairs = paths::TWINS[..6].iter().flat_map(|(old, new)| [(old, new), (new, old)]);
        pairs.find_map(|(this, other)| document.get(&format!("{other}{}", path.strip_prefix(this)?)))
    };
    document.get(path).or_else(twin).or_else(|| inferred(document, path)).unwrap_or_default()
}

/// What other fields say of one that is absent.
fn inferred(document: &Document, path: &str) -> Option<Value> {
    let is_so = match path {
        "privateClusterConfig.enablePrivateEndpoint" => {
            let endpoints = "controlPlaneEndpointsConfig.ipEndpointsConfig";
            document.flag(&format!("{endpoints}.enabled"))
                && document.switch(&format!("{endpoints}.enablePublicEndpoint")) == Some(false)
        }
        _ => off_while_absent(path).is_some_and(|add_on| !document.has(add_on)),
    };
    is_so.then_some(Value::Bool(true))
}

/// The add-on whose `disabled` this is, if it is one that is off while its block is absent.
pub fn off_while_absent(path: &str) -> Option<&str> {
    path.strip_suffix(".disabled").filter(|add_on| paths::OFF_WHILE_ABSENT.contains(add_on))
}

/// Whether a value is its type's zero, in a field that has no twin to look in and is no entry of a map.
pub fn is_plain_zero(root: Type, path: &str, value: &Value) -> bool {
    let is_zero = *value == false
        || *value == 0
        || value.as_array().is_some_and(Vec::is_empty)
        || *value == "" && entry(root, path).is_none();
    let has_twin = || paths::TWINS.iter().any(|(old, new)| path.starts_with(old) || path.starts_with(new));
    is_zero && !has_twin() && off_while_absent(path).is_none()
}

/// Whether a value says no more than its absence would.
pub fn is_unset(path: &str, value: &Value) -> bool {
    match value {
        Value::Object(fields) => fields.iter().all(|(key, value)| is_unset(&format!("{path}.{key}"), value)),
        Value::Array(items) => items.is_empty(),
        _ => {
            let text = plain(value);
            ["", "false", "0", "0.0"].contains(&&*text)
                || text.ends_with("UNSPECIFIED")
                || paths::DEFAULTS
                    .iter()
                    .any(|(end, default)| path.ends_with(end) && text.eq_ignore_ascii_case(default))
        }
    }
}

pub fn same(root: Type, path: &str, declared: &Value, live: &Value) -> bool {
    if let Some((map, key)) = entry(root, path).filter(|_| !declared.is_object() && !live.is_object()) {
        // Either side may come from a snapshot, which holds node metadata as digests.
        if map.ends_with("metadata") {
            return conceal(key, declared) == conceal(key, live);
        }
        return declared.is_null() == live.is_null() && plain(declared) == plain(live);
    }
    if path != EXCLUSIONS && is_under(path, &[EXCLUSIONS]) && declared.is_object() && live.is_object() {
        return same_exclusion(declared, live);
    }
    // Only the kubelet tells `false` from absent, and has defaults other than zero.
    match setting(root, path)
        .filter(|setting| setting.is_under(catalogue::KUBELET) || setting.path.ends_with("PortEnabled"))
    {
        Some(setting) => {
            setting.same(Some(declared).filter(|value| **value != 0 || path.contains("shutdown")), Some(live))
        }
        None => covers(path, declared, live),
    }
}

/// GKE writes the end of an exclusion that lasts until the end of support, and moves it with each minor.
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

/// Whether `live` has all that `declared` says. Within a list's items, GKE may add more.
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
                scopes.iter().map(|scope| paths::scope(&plain(scope)).to_owned()).collect::<BTreeSet<_>>()
            };
            set(wanted)
                .symmetric_difference(&set(found))
                .all(|scope| path.starts_with("autoscaling") && scope == "monitoring.write")
        }
        (Value::Array(wanted), Value::Array(found)) => {
            wanted.iter().all(|item| found.iter().any(|other| covers(path, item, other)))
                && found.iter().all(|other| wanted.iter().any(|item| covers(path, item, other)))
        }
        _ => same_text(path, &plain(declared), &plain(live)),
    }
}
