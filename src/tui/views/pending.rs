//! This module defines the Pending view, which lists each workload with unscheduled Pods and explains why.

use super::pane::{Selection, ViewData};
use super::preview::PreviewHeight;
use super::table::TableView;
use super::workloads::WORKLOADS_NOT_READ;
use crate::change::Template;
use crate::fleet::workloads::PendingGroup;
use crate::fleet::{Resource, ResourceId};
use crate::report::{self, Block, Cell, Tone};
use crate::text::count;
use crate::tui::actions::{Action, ExternalAction};
use crate::tui::focus::FocusPart;
use crate::tui::view::View;

pub fn pending() -> TableView<PendingGroup> {
    TableView {
        row_noun: "pending Pods",
        rows,
        columns: |_, _| report::pods::pending_columns(),
        key,
        mark: |group, _| if group.is_unschedulable() { Tone::Warn.of("▲") } else { Tone::Busy.of("◐") },
        selection,
        preview,
        preview_height: PreviewHeight::Remaining,
        banner: |_, _, _| Vec::new(),
        empty,
        scrolls_sideways: false,
        actions: &[
            Action::Fix,
            Action::DrillDown(View::Pods),
            Action::External(ExternalAction::K9s),
            Action::Filter,
            Action::Sort,
        ],
    }
}

pub fn key(group: &PendingGroup) -> String {
    format!("{} {}/{}", group.cluster.id, group.namespace(), group.first().name)
}

fn cluster(group: &PendingGroup) -> ResourceId {
    group.cluster.id.clone().into()
}

fn rows(data: &ViewData) -> (Vec<PendingGroup>, usize) {
    let snapshot = &data.fleet.snapshot;
    let of_clusters =
        snapshot.clusters().filter_map(|cluster| Some(cluster.workloads()?.pending_groups(&cluster.cluster)));
    let mut groups: Vec<PendingGroup> = of_clusters.flatten().collect();
    let total = groups.len();
    groups.retain(|group| {
        let words = format!("{} {} {}", group.namespace(), group.workload(), group.explanation());
        data.filter.matches_target(snapshot, Some(&cluster(group)), &words)
    });
    groups.sort_by_key(|group| (!group.is_unschedulable(), std::cmp::Reverse(group.pods.len())));
    (groups, total)
}

fn selection(group: &PendingGroup) -> Selection {
    let (fix_target, fix) =
        group.remedy().map(|(pool, remedy)| (pool.clone().into(), Template::from(remedy))).unzip();
    Selection {
        resource: Some(cluster(group)),
        part: FocusPart::Workload {
            namespace: group.namespace().clone(),
            name: group.first().workload_name().into(),
        },
        drills_to: Some(View::Pods),
        fix: Some(fix),
        fix_target,
        ..Selection::default()
    }
}

fn preview(group: &PendingGroup, data: &ViewData) -> (String, Vec<Block>) {
    let mut why = group.explanation();
    if let Some((_, remedy)) = group.remedy() {
        why += &data.keys.inline_hint(Action::Fix, Template::from(remedy).title());
    }
    let answer = Block::Item(Tone::Warn.of("▲"), Cell::plain(why));
    let mut blocks = [vec![answer], report::pods::pending_details(group)].concat();
    let without_pods = data.fleet.snapshot.clusters().filter(|cluster| !pods_were_read(cluster));
    let has_failed = |cluster: &Resource| {
        cluster.is_stale() || cluster.workloads().is_some_and(|all| !all.problems().is_empty())
    };
    let (failed, unread): (Vec<_>, Vec<_>) = without_pods.partition(has_failed);
    let why = format!("are not seen: press {} for why", data.keys.key(Action::Show(View::Overview)));
    for (clusters, why) in [(failed.len(), &*why), (unread.len(), "have yet to be read")] {
        if clusters > 0 {
            let caveat = format!("The Pods of {} {why}.", count(clusters, "cluster"));
            blocks.push(Block::Item(Cell::unknown(), Cell::plain(caveat)));
        }
    }
    (report::pods::pending_title(group), blocks)
}

fn pods_were_read(cluster: &Resource) -> bool {
    !cluster.fact("pending_pods").is_null()
}

fn empty(data: &ViewData) -> Option<String> {
    if !data.reads_workloads {
        return Some(WORKLOADS_NOT_READ.into());
    }
    let (seen, without_pods): (Vec<_>, Vec<_>) = data.fleet.snapshot.clusters().partition(pods_were_read);
    let overview = data.keys.key(Action::Show(View::Overview));
    match (seen.len(), without_pods.len()) {
        (0, 0) => None,
        (seen, 0) => Some(format!("No Pod is pending in {}.", count(seen, "cluster"))),
        (0, _) => Some(format!("No cluster's Pods have been read yet. {overview} lists any that can't be.")),
        (seen, without_pods) => Some(format!(
            "No Pod is pending in {}. Another {without_pods} can't be seen, or not yet: {overview} says why.",
            count(seen, "cluster")
        )),
    }
}
