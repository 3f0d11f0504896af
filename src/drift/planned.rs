//! This module reports what a Terraform plan will do to a resource.
//! Auto-upgrade and autoscaling can explain an outdated state, but never make a planned change `Expected`.

use std::collections::BTreeSet;

use serde_json::Value;

use super::added::{self, TAINTS};
use super::attributes::{SIZE, VERSION_FLOOR};
use super::claim::{self, is_unset};
use super::declared::Declared;
use super::fields::{self, CONTROL_PLANE_VERSION, POOL_VERSION};
use super::paths::is_under;
use super::{Difference, Kind, cost, siblings};
use crate::fleet::catalogue::Cost;
use crate::fleet::{Document, Resource, Version, VersionPrefix, plain};
use crate::schema::Type;

/// Classifies a destructive change. The most severe sorts first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, strum::Display)]
#[strum(serialize_all = "UPPERCASE")]
pub enum Harm {
    Destroy,
    Replace,
    Downgrade,
    Shrink,
    Remove,
}

/// Describes what the next `terraform apply` will do to a resource.
#[derive(Clone, Debug)]
pub enum Intent {
    Destroy(Trigger),
    Replace(Trigger),
    Update(Vec<Edit>),
}

/// Explains why a resource will be destroyed or replaced.
#[derive(Clone, Debug)]
pub enum Trigger {
    /// The Terraform attributes that force the replacement, and the change to the first of them.
    Attributes(Vec<String>, Edit),
    Tainted,
    Requested,
    NotInCode,
    RemoveDefaultPool,
    Unstated,
}

/// Describes a planned change to one field.
#[derive(Clone, Debug)]
pub struct Edit {
    /// The API path, or the attribute's name if it has no API field.
    pub path: String,
    pub before: Value,
    pub after: Value,
}

/// Returns the fields that differ between two declarations of one resource.
pub fn edits(before: &Declared, after: &Declared) -> Vec<Edit> {
    let root = before.place.root();
    let paths: BTreeSet<&String> = before.claims.keys().chain(after.claims.keys()).collect();
    let mut edits = Vec::new();
    for path in paths {
        let [old, new] = [before, after].map(|side| side.claims.get(path).cloned().unwrap_or_default());
        // The provider acts on a minimum version only if it is above the live version, which is reported as drift anyway.
        let is_inert = [VERSION_FLOOR, CONTROL_PLANE_VERSION].contains(&path.as_str())
            || [SIZE, POOL_VERSION].contains(&path.as_str()) && plain(&new).is_empty();
        if !is_inert && !siblings::alike(root, path, &old, &new) {
            edits.push(Edit { path: path.clone(), before: old, after: new });
        }
    }
    edits.extend(uncompared_edits(before, after));
    edits
}

/// Returns the changes to uncompared attributes. The values may be secrets, so digests replace them.
fn uncompared_edits(before: &Declared, after: &Declared) -> Vec<Edit> {
    let all = before.uncompared.iter().chain(&after.uncompared);
    let attributes: BTreeSet<&String> =
        all.filter(|one| one.hides_drift()).map(|one| &one.attribute).collect();
    let edit = |attribute: &String| {
        let [before, after] = [before, after].map(|side| {
            let found = side.uncompared.iter().find(|one| one.attribute == *attribute && one.is_set);
            found.map(|one| one.digest.clone()).unwrap_or_default()
        });
        Edit { path: attribute.clone(), before, after }
    };
    attributes.into_iter().map(edit).filter(|edit| edit.before != edit.after).collect()
}

/// Adds a row for each planned change, replacing the plain comparison rows for the same field.
pub fn lay_over(differences: &mut Vec<Difference>, declared: &Declared, live: &Resource) {
    let rows = rows(declared, &live.id().to_string(), Some(live));
    for mut row in rows {
        if let Some(field) = row.field.clone() {
            let is_replaced =
                |d: &mut Difference| d.field.as_deref().is_some_and(|own| is_under(own, &[&field]));
            let replaced: Vec<Difference> = differences.extract_if(.., is_replaced).collect();
            // No restore is offered for a destructive change, since restoring would make that change.
            if let ([compared], None) = (&replaced[..], row.harm) {
                (row.restore, row.critical) = (compared.restore.clone(), compared.critical);
            }
        }
        differences.push(row);
    }
}

/// Returns the plan's destructive changes to a resource that can't be read. `cluster` is in the form of `Difference::resource`.
pub fn harm(declared: &Declared, cluster: &str) -> Vec<Difference> {
    let resource = match &declared.place.pool {
        Some(pool) => format!("{cluster}/{pool}"),
        None => cluster.into(),
    };
    let mut rows = rows(declared, &resource, None);
    rows.retain(|row| row.harm.is_some());
    fields::merge_echoes(rows)
}

fn rows(declared: &Declared, resource: &str, live: Option<&Resource>) -> Vec<Difference> {
    let blank = || Difference::new(resource, Kind::Changed, &declared.source, "");
    match &declared.intent {
        None => Vec::new(),
        Some(Intent::Destroy(trigger)) => vec![loss(declared, Harm::Destroy, trigger, blank())],
        Some(Intent::Replace(trigger)) => vec![loss(declared, Harm::Replace, trigger, blank())],
        Some(Intent::Update(edits)) => {
            edits.iter().filter_map(|edit| update(declared, edit, live, blank())).collect()
        }
    }
}

fn loss(declared: &Declared, harm: Harm, trigger: &Trigger, blank: Difference) -> Difference {
    let (noun, cost) = match declared.place.pool {
        Some(_) => ("pool", Cost::NewPool),
        None => ("cluster", Cost::NewCluster),
    };
    let verb = if harm == Harm::Destroy { "destroyed" } else { "replaced" };
    let why = match trigger {
        Trigger::Attributes(names, _) if names == &["initial_node_count"] => {
            ", because of initial_node_count. Add that to ignore_changes".into()
        }
        Trigger::Attributes(names, _) => format!(", because of {}", names.join(", ")),
        Trigger::Tainted => ", because it is tainted. `terraform untaint` clears that".into(),
        Trigger::Requested => ", because -replace or replace_triggered_by asks for it".into(),
        Trigger::NotInCode => ", because the code no longer has it".into(),
        Trigger::RemoveDefaultPool => ", because of remove_default_node_pool".into(),
        Trigger::Unstated => String::new(),
    };
    let note = format!("The {noun} will be {verb} by Terraform{why}.");
    let row = Difference { harm: Some(harm), critical: true, cost: Some(cost), note, ..blank };
    match trigger {
        Trigger::Attributes(_, Edit { path, before, after }) => {
            Difference { field: Some(path.clone()), declared: after.clone(), live: before.clone(), ..row }
        }
        _ => row,
    }
}

/// Returns the row for a planned field change, or `None` if the resource already has the planned value.
fn update(
    declared: &Declared,
    edit: &Edit,
    live: Option<&Resource>,
    blank: Difference,
) -> Option<Difference> {
    let (root, path) = (declared.place.root(), edit.path.as_str());
    let now = live.and_then(|live| present_value(live, path)).unwrap_or_else(|| edit.before.clone());
    let after =
        if edit.after == "" && claim::entry(root, path).is_none() { &Value::Null } else { &edit.after };
    let unseen = Document::default();
    let document = live.map_or(&unseen, Resource::document);
    if is_already(root, path, &now, after, document) {
        return None;
    }
    let harm = judge(declared, path, &now, after, document);
    let note = match harm {
        Some(Harm::Downgrade) => "The plan will downgrade it.",
        Some(Harm::Shrink) if path == SIZE => "The plan will shrink it. Counted per zone.",
        Some(Harm::Shrink) => "The plan will shrink it.",
        Some(_) => "The plan will remove this.",
        None => "The plan will change this.",
    };
    Some(Difference {
        field: Some(path.into()),
        cost: (path == SIZE || root.at(path).is_some()).then(|| cost::of(root, path, after, &now)),
        critical: matches!(harm, Some(Harm::Downgrade | Harm::Shrink)),
        declared: after.clone(),
        live: now,
        note: note.into(),
        harm,
        ..blank
    })
}

/// Returns `None` if the size is unknown or `path` is not an API field.
fn present_value(live: &Resource, path: &str) -> Option<Value> {
    let root = siblings::root(live);
    if path == SIZE {
        return fields::per_zone(live.pool.as_ref()?).map(Value::from);
    }
    root.at(path).map(|_| claim::live(live.document(), path))
}

fn is_already(root: Type, path: &str, now: &Value, after: &Value, document: &Document) -> bool {
    match path {
        TAINTS => added::own_taints(now, document) == added::own_taints(after, document),
        POOL_VERSION => versions(now, after).is_some_and(|(now, after)| after.matches(now)),
        _ => siblings::alike(root, path, now, after),
    }
}

fn versions(now: &Value, after: &Value) -> Option<(Version, VersionPrefix)> {
    Some((plain(now).parse().ok()?, plain(after).parse().ok()?))
}

/// Returns the harm, if any, of changing a field from `now` to `after`.
pub fn judge(
    declared: &Declared,
    path: &str,
    now: &Value,
    after: &Value,
    document: &Document,
) -> Option<Harm> {
    let count = |value: &Value| plain(value).parse::<u32>().ok();
    let loses_an_item = || {
        let is_kept =
            |item| after.as_array().into_iter().flatten().any(|kept| claim::covers(path, kept, item));
        !now.as_array().into_iter().flatten().all(is_kept)
    };
    match path {
        POOL_VERSION => {
            let (now, after) = versions(now, after)?;
            after.locate(now).is_gt().then_some(Harm::Downgrade)
        }
        SIZE => (count(after) < count(now)).then_some(Harm::Shrink),
        "autoscaling.maxNodeCount" | "autoscaling.totalMaxNodeCount" => {
            // Zero means that the pool switches between per-zone and total limits.
            (count(after) > Some(0) && count(after) < count(now)).then_some(Harm::Shrink)
        }
        "locations" => {
            let is_kept = |zone: &Value| {
                let is_own = declared.place.pool.is_none() && *zone == *declared.place.location;
                is_own || after.as_array().is_some_and(|zones| zones.contains(zone))
            };
            let drops_a_zone = !now.as_array().into_iter().flatten().all(is_kept);
            drops_a_zone.then_some(Harm::Shrink)
        }
        TAINTS => {
            let kept = added::own_taints(after, document);
            added::own_taints(now, document).iter().any(|taint| !kept.contains(taint)).then_some(Harm::Remove)
        }
        _ if path.ends_with("PortEnabled") => None,
        _ if path.ends_with(".disabled") => (*after == true).then_some(Harm::Remove),
        _ if claim::entry(declared.place.root(), path).is_some() => after.is_null().then_some(Harm::Remove),
        // A count that goes to zero is set, not removed.
        _ if after.is_number() => None,
        _ => (is_unset(path, after) || loses_an_item()).then_some(Harm::Remove),
    }
}
