//! Live resources against each other.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use super::{Difference, claim, fields, paths};
use crate::config::Siblings;
use crate::fleet::{Resource, Size, Snapshot, redact_metadata_at};
use crate::schema::Type;

#[derive(Clone, Debug, PartialEq)]
pub struct Contrast {
    pub field: String,
    pub left: Value,
    pub right: Value,
}

#[derive(Debug, thiserror::Error)]
#[error("A cluster can be compared only with a cluster, and a pool with a pool.")]
pub struct UnlikeKinds;

pub(super) fn root(resource: &Resource) -> Type {
    if resource.pool.is_some() { Type::POOL } else { Type::CLUSTER }
}

/// Whether each value has all that the other has. A map is compared by its entries.
pub(super) fn alike(root: Type, path: &str, a: &Value, b: &Value) -> bool {
    a == b
        || root.at(path).is_some_and(Type::is_map)
        || (claim::same(root, path, a, b) && claim::same(root, path, b, a))
}

/// Every setting that any of them has, with each one's value. What names a resource is left out.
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

/// The settings in which two clusters, or two pools, differ. Node metadata is redacted unless `show_secrets` is set.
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
    let sizes = left.nodes().zip(right.nodes()).filter(|(a, b)| a != b);
    Ok(sizes
        .map(|(a, b)| Contrast { field: "nodes".into(), left: json!(a), right: json!(b) })
        .into_iter()
        .chain(settings)
        .collect())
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

/// Returns the value that more than half have, or else the first, with how many have it.
fn usual(values: &[Value], alike: impl Fn(&Value, &Value) -> bool) -> Option<(&Value, usize)> {
    // Boyer and Moore's vote: only a majority can outlast being cancelled against every other value.
    let (mut leader, mut lead) = (values.first()?, 0);
    for value in values {
        (leader, lead) = match lead {
            0 => (value, 1),
            _ => (leader, if alike(leader, value) { lead + 1 } else { lead - 1 }),
        };
    }
    let with_votes = |usual| (usual, values.iter().filter(|value| alike(usual, value)).count());
    let (leader, votes) = with_votes(leader);
    Some(if votes * 2 > values.len() { (leader, votes) } else { with_votes(values.first()?) })
}

/// Returns a row for each setting in which a member differs from the usual value.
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
            // Without a majority the choice of value is arbitrary, so nothing offers to spread it.
            if values.len() > 2 && votes * 2 <= values.len() {
                (row.restore, row.by_new_pool) = (None, None);
            }
            by_member[i].push(row);
        }
    }
    differences.extend(by_member.into_iter().flat_map(fields::merge_echoes));
    differences
}
