//! These guards warn when assigning a whole list, such as `labels=…`, removes entries that the user didn't repeat.

use std::collections::BTreeSet;

use super::GuardInput;
use crate::change::sandbox::without_sandbox_keys;
use crate::change::{Change, Guard, Verdict};
use crate::fleet::catalogue::{self, Setting};
use crate::fleet::{Document, ValueKind};
use crate::text;

/// Each list's alias, its guard, and advice on how to keep its other entries.
const LISTS: [(&str, Guard, &str); 4] = [
    ("labels", Guard::DropsLabels, "labels.KEY=VALUE changes one and keeps the rest."),
    ("taints", Guard::DropsTaints, "taints.KEY=VALUE:EFFECT changes one and keeps the rest."),
    (
        "tags",
        Guard::DropsTags,
        "Firewall rules may depend on them. List every tag that the pool should keep.",
    ),
    ("unsafe-sysctls", Guard::DropsSysctls, "List every sysctl that the pool should keep."),
];

impl Guard {
    /// Returns true for this module's guards. They don't apply to an undo, which restores a whole list on purpose.
    pub(in crate::change) fn is_list_guard(self) -> bool {
        LISTS.iter().any(|(_, guard, _)| *guard == self)
    }
}

pub(super) fn evaluate(input: &GuardInput) -> Vec<Verdict> {
    let (Change::Set(assignments) | Change::CopyPool { edits: assignments, .. }) = &input.step.change else {
        return Vec::new();
    };
    let Some((before, after)) = input.subject.pool.zip(input.pool_after()) else { return Vec::new() };
    let mut verdicts = Vec::new();
    for assignment in assignments {
        let Some(setting) = catalogue::find(catalogue::POOL, &assignment.path) else { continue };
        let Some((alias, guard, remedy)) = LISTS.iter().find(|(alias, ..)| *alias == setting.alias) else {
            continue;
        };
        let dropped = &keys(setting, &before.document) - &keys(setting, &after.document);
        if !dropped.is_empty() {
            let reason =
                format!("{alias}= replaces the whole list, and so removes {}.", text::join(&dropped, ", "));
            verdicts.push(guard.verdict(reason, *remedy).about(dropped));
        }
    }
    verdicts
}

/// Returns the keys of a pool's labels or taints, or the items of another list.
fn keys(setting: &Setting, pool: &Document) -> BTreeSet<String> {
    let shown = setting.read(&without_sandbox_keys(pool));
    let key = |entry: &str| match setting.kind {
        ValueKind::Labels | ValueKind::Taints => entry.split(['=', ':']).next().unwrap_or(entry).to_owned(),
        _ => entry.to_owned(),
    };
    shown.split(',').filter(|entry| !entry.is_empty()).map(key).collect()
}
