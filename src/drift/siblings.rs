//! This module compares live resources with each other, for `fleetglass diff` and for groups of siblings.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use super::{Difference, claim, fields, paths};
use crate::config::Siblings;
use crate::fleet::{Resource, Size, Snapshot, redact_metadata_at};
use crate::schema::Type;

/// Holds one setting that differs between two resources.
#[derive(Clone, Debug, PartialEq)]
pub struct Contrast {
    pub field: String,
    pub left: Value,
    pub right: Value,
}

/// Reports an attempt to compare a cluster with a pool.
#[derive(Debug, thiserror::Error)]
#[error("A cluster can be compared only with a cluster, and a pool with a pool.")]
pub struct UnlikeKinds;

pub(super) fn root(resource: &Resource) -> Type {
    if resource.pool.is_some() { Type::POOL } else { Type::CLUSTER }
}

/// Compares two values in both directions. A map itself always matches, because its entries are compared separately.
pub(super) fn alike(root: Type, path: &str, a: &Value, b: &Value) -> bool {
    a == b
        || root.at(path).is_some_and(Type::is_map)
        || (claim::same(root, path, a, b) && claim::same(root, path, b, a))
}

/// Returns each setting that any member has, with every member's value. Identifying and volatile fields are left out.
fn table(members: &[&Resource]) -> Vec<(String, Vec<Value>)> {
    let all: BTreeSet<String> = members
        .iter()
        .flat_map(|one| claim::leaves(root(one), &one.document().value()).into_keys())
        .collect();
    let is_individual = |path: &str| {
        claim::entry(root(members[0]), path).is_none()
            && path.rsplit('.').next().is_some_and(|name| paths::INDIVIDUAL.contains(&name))
    };
    let settings =
        all.into_iter().filter(|path| !paths::is_under(path, &paths::VOLATILE) && !is_individual(path));
    settings
        .map(|path| (path.clone(), members.iter().map(|one| claim::live(one.document(), &path)).collect()))
        .collect()
}

/// Returns the settings in which two clusters or two pools differ. Node metadata is redacted unless `show_secrets` is set.
pub fn contrast(left: &Resource, right: &Resource, show_secrets: bool) -> Result<Vec<Contrast>, UnlikeKinds> {
    if left.pool.is_some() != right.pool.is_some() {
        return Err(UnlikeKinds);
    }
    let rows = table(&[left, right])
        .into_iter()
        .filter(|(path, values)| !alike(root(left), path, &values[0], &values[1]));
    let settings = rows.map(|(field, values)| {
        let [left, right] = [&values[0], &values[1]]
            .map(|value| if show_secrets { value.clone() } else { redact_metadata_at(&field, value) });
        Contrast { field, left, right }
    });
    let mut contrasts = Vec::new();
    if let (Some(a), Some(b)) = (left.nodes(), right.nodes())
        && a != b
    {
        contrasts.push(Contrast { field: "nodes".into(), left: json!(a), right: json!(b) });
    }
    contrasts.extend(settings);
    Ok(contrasts)
}

pub(super) fn members(snapshot: &Snapshot, group: &Siblings) -> Vec<Resource> {
    let is_users = |one: &Resource| one.pool.as_ref().is_none_or(|pool| pool.size != Size::Managed);
    snapshot
        .resources()
        .filter(|one| group.on.holds(one) && group.filter.get_ref().selects(one) && is_users(one))
        .collect()
}

/// Returns a row if the group has too few members to compare any.
pub(super) fn too_few(members: &[Resource], group: &Siblings) -> Option<Difference> {
    let selected = match members {
        [] => format!("no {}", group.on),
        [only] => format!("only {}", only.id()),
        _ => return None,
    };
    let note = format!("The group {:?} selects {selected}, so it compared nothing.", group.name);
    Some(Difference::of_empty_selection(&source(group), note))
}

fn source(group: &Siblings) -> String {
    format!("siblings: {}", group.name)
}

/// Returns the majority value, or the first if there is no majority, and how many times it occurs.
fn usual(values: &[Value], alike: impl Fn(&Value, &Value) -> bool) -> Option<(&Value, usize)> {
    // This is the Boyer-Moore majority vote. The winner's votes are counted afterwards, since there may be no majority.
    let (mut leader, mut lead) = (values.first()?, 0);
    for value in values {
        if lead == 0 {
            leader = value;
            lead = 1;
        } else if alike(leader, value) {
            lead += 1;
        } else {
            lead -= 1;
        }
    }
    let with_votes = |usual| (usual, values.iter().filter(|value| alike(usual, value)).count());
    let (leader, votes) = with_votes(leader);
    Some(if votes * 2 > values.len() { (leader, votes) } else { with_votes(values.first()?) })
}

/// Returns a row for each setting in which a member differs from the group's majority value.
pub(super) fn odd_ones_out(members: &[Resource], group: &Siblings) -> Vec<Difference> {
    let (stale, members): (Vec<Resource>, Vec<Resource>) =
        members.iter().cloned().partition(|member| member.is_stale());
    let source = source(group);
    let mut differences: Vec<_> = stale
        .iter()
        .map(|one| Difference::new(one.id(), super::Kind::Unknown, &source, "Its project could not be read."))
        .collect();
    let Some(root) = members.first().map(root) else { return differences };
    let mut by_member = vec![Vec::new(); members.len()];
    for (path, values) in table(&members.iter().collect::<Vec<_>>()) {
        let Some((usual, votes)) = usual(&values, |a, b| alike(root, &path, a, b)) else { continue };
        for (i, value) in values.iter().enumerate().filter(|(_, value)| !alike(root, &path, usual, value)) {
            let note = format!("{} of {} have the declared value.", votes, values.len());
            let mut row = Difference {
                note,
                ..fields::changed(&members[i], &source, &path, usual.clone(), value.clone())
            };
            // Without a majority the reference value is arbitrary, so no restore is offered.
            if values.len() > 2 && votes * 2 <= values.len() {
                (row.restore, row.by_new_pool) = (None, None);
            }
            by_member[i].push(row);
        }
    }
    differences.extend(by_member.into_iter().flat_map(fields::merge_echoes));
    differences
}
