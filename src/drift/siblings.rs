//! This module compares live resources with each other, for `fleetglass diff` and for groups of siblings.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use super::{Difference, claim, fields, paths};
use crate::config::SiblingGroup;
use crate::fleet::{Resource, Size, Snapshot, redact_metadata_at};

/// Holds one setting that differs between two resources.
#[derive(Clone, Debug, PartialEq)]
pub struct SettingDiff {
    pub field: String,
    pub left: Value,
    pub right: Value,
}

/// Reports an attempt to compare a cluster with a pool.
#[derive(Debug, thiserror::Error)]
#[error("A cluster can be compared only with a cluster, and a pool with a pool.")]
pub struct KindMismatch;

/// Returns each setting that any member has, with every member's value. Identifying and volatile fields are left out.
fn settings_table(members: &[&Resource]) -> Vec<(String, Vec<Value>)> {
    let all: BTreeSet<String> = members
        .iter()
        .flat_map(|one| claim::from_document(claim::root_type(one), &one.document().value()).into_keys())
        .collect();
    let is_individual = |path: &str| {
        claim::split_map_entry(claim::root_type(members[0]), path).is_none()
            && path.rsplit('.').next().is_some_and(|name| paths::IDENTIFYING_FIELDS.contains(&name))
    };
    let settings =
        all.into_iter().filter(|path| !paths::is_under(path, &paths::VOLATILE) && !is_individual(path));
    settings
        .map(|path| {
            (path.clone(), members.iter().map(|one| claim::live_value(one.document(), &path)).collect())
        })
        .collect()
}

/// Returns the settings in which two clusters or two pools differ. Node metadata is redacted unless `show_secrets` is set.
pub fn diff_settings(
    left: &Resource,
    right: &Resource,
    show_secrets: bool,
) -> Result<Vec<SettingDiff>, KindMismatch> {
    if left.pool.is_some() != right.pool.is_some() {
        return Err(KindMismatch);
    }
    let rows = settings_table(&[left, right])
        .into_iter()
        .filter(|(path, values)| !claim::equivalent(claim::root_type(left), path, &values[0], &values[1]));
    let settings = rows.map(|(field, values)| {
        let [left, right] = [&values[0], &values[1]]
            .map(|value| if show_secrets { value.clone() } else { redact_metadata_at(&field, value) });
        SettingDiff { field, left, right }
    });
    let mut diffs = Vec::new();
    if let (Some(a), Some(b)) = (left.nodes(), right.nodes())
        && a != b
    {
        diffs.push(SettingDiff { field: "nodes".into(), left: json!(a), right: json!(b) });
    }
    diffs.extend(settings);
    Ok(diffs)
}

pub(super) fn members(snapshot: &Snapshot, group: &SiblingGroup) -> Vec<Resource> {
    let is_users = |one: &Resource| one.pool.as_ref().is_none_or(|pool| pool.size != Size::Managed);
    snapshot
        .resources()
        .filter(|one| group.on.includes(one) && group.filter.get_ref().matches_strictly(one) && is_users(one))
        .collect()
}

/// Returns a row if the group has too few members to compare any.
pub(super) fn too_few_members_row(members: &[Resource], group: &SiblingGroup) -> Option<Difference> {
    let selected = match members {
        [] => format!("no {}", group.on),
        [only] => format!("only {}", only.id()),
        _ => return None,
    };
    let note = format!("The group {:?} selects {selected}, so it compared nothing.", group.name);
    Some(Difference::for_empty_selection(&source(group), note))
}

fn source(group: &SiblingGroup) -> String {
    format!("siblings: {}", group.name)
}

/// Returns the majority value, or the first if there is no majority, and how many times it occurs.
fn majority_value(values: &[Value], alike: impl Fn(&Value, &Value) -> bool) -> Option<(&Value, usize)> {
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
pub(super) fn outlier_rows(members: &[Resource], group: &SiblingGroup) -> Vec<Difference> {
    let (stale, members): (Vec<Resource>, Vec<Resource>) =
        members.iter().cloned().partition(|member| member.is_stale());
    let source = source(group);
    let mut differences: Vec<_> = stale
        .iter()
        .map(|one| Difference::new(one.id(), super::Kind::Unknown, &source, "Its project could not be read."))
        .collect();
    let Some(root) = members.first().map(claim::root_type) else { return differences };
    let mut by_member = vec![Vec::new(); members.len()];
    for (path, values) in settings_table(&members.iter().collect::<Vec<_>>()) {
        let Some((usual, votes)) = majority_value(&values, |a, b| claim::equivalent(root, &path, a, b))
        else {
            continue;
        };
        for (i, value) in
            values.iter().enumerate().filter(|(_, value)| !claim::equivalent(root, &path, usual, value))
        {
            let note = format!("{} of {} have the declared value.", votes, values.len());
            let mut row = Difference {
                note,
                ..fields::changed_row(&members[i], &source, &path, usual.clone(), value.clone())
            };
            // Without a majority the reference value is arbitrary, so no restore is offered.
            if values.len() > 2 && votes * 2 <= values.len() {
                (row.restore, row.restore_by_new_pool) = (None, None);
            }
            by_member[i].push(row);
        }
    }
    differences.extend(by_member.into_iter().flat_map(fields::merge_related_rows));
    differences
}
