//! This module defines the Pending view, which lists each workload with unscheduled Pods and explains why.

use super::inside::NOT_READ;
use super::pane::{Data, Selection};
use super::preview::Height;
use super::table::Table;
use crate::checks::Fix;
use crate::fleet::workloads::PendingGroup;
use crate::fleet::{Resource, ResourceId};
use crate::report::{self, Block, Cell, Tone};
use crate::text::count;
use crate::tui::actions::{Action, External};
use crate::tui::dialog::Form;
use crate::tui::focus::Part;
use crate::tui::view::View;

pub fn pending() -> Table<PendingGroup> {
    Table {
        what: "pending Pods",
        rows,
        columns: |_, _| report::pods::pending_groups(),
        key,
        mark: |group, _| if group.is_refused() { Tone::Warn.of("▲") } else { Tone::Busy.of("◐") },
        selection,
        preview,
        preview_height: Height::Spare,
        banner: |_, _, _| Vec::new(),
        empty,
        scrolls_sideways: false,
        actions: &[
            Action::Fix,
            Action::Drill(View::Pods),
            Action::External(External::K9s),
            Action::Filter,
            Action::Sort,
        ],
    }
}

pub fn key(group: &PendingGroup) -> String {
    format!("{} {}/{}", group.view.cluster.id, group.namespace(), group.first().name)
}

fn cluster(group: &PendingGroup) -> ResourceId {
    group.view.cluster.id.clone().into()
}

fn rows(data: &Data) -> (Vec<PendingGroup>, usize) {
    let snapshot = &data.fleet.snapshot;
    let of_clusters =
        snapshot.clusters().filter_map(|cluster| Some(cluster.workloads()?.pending_groups(&cluster)));
    let mut groups: Vec<PendingGroup> = of_clusters.flatten().collect();
    let total = groups.len();
    groups.retain(|group| {
        let words = format!("{} {} {}", group.namespace(), group.workload(), group.why());
        data.filter.matches_target(snapshot, Some(&cluster(group)), &words)
    });
    groups.sort_by_key(|group| (!group.is_refused(), std::cmp::Reverse(group.pods.len())));
    (groups, total)
}

fn selection(group: &PendingGroup) -> Selection {
    let (fix_on, fix) =
        group.remedy().map(|(pool, remedy)| (pool.clone().into(), Fix::from(remedy).into())).unzip();
    Selection {
        resource: Some(cluster(group)),
        part: Part::Workload {
            namespace: group.namespace().clone(),
            name: group.first().workload_name().into(),
        },
        drills_to: Some(View::Pods),
        fix: Some(fix),
        fix_on,
        ..Selection::default()
    }
}

fn preview(group: &PendingGroup, data: &Data) -> (String, Vec<Block>) {
    let mut why = group.why();
    if let Some((_, remedy)) = group.remedy() {
        why += &data.keys.offer(Action::Fix, Form::from(Fix::from(remedy)).name());
    }
    let answer = Block::Item(Tone::Warn.of("▲"), Cell::plain(why));
    let mut blocks = [vec![answer], report::pods::grounds(group)].concat();
    let unseen = data.fleet.snapshot.clusters().filter(|cluster| !is_seen(cluster));
    let has_failed = |cluster: &Resource| {
        cluster.is_stale() || cluster.workloads().is_some_and(|all| !all.problems().is_empty())
    };
    let (failed, unread): (Vec<_>, Vec<_>) = unseen.partition(has_failed);
    let why = format!("are not seen: press {} for why", data.keys.key(Action::Show(View::Overview)));
    for (clusters, why) in [(failed.len(), &*why), (unread.len(), "have yet to be read")] {
        if clusters > 0 {
            let caveat = format!("The Pods of {} {why}.", count(clusters, "cluster"));
            blocks.push(Block::Item(Cell::unknown(), Cell::plain(caveat)));
        }
    }
    (report::pods::pending_title(group), blocks)
}

fn is_seen(cluster: &Resource) -> bool {
    !cluster.fact("pending_pods").is_null()
}

fn empty(data: &Data) -> Option<String> {
    if !data.reads_workloads {
        return Some(NOT_READ.into());
    }
    let (seen, unseen): (Vec<_>, Vec<_>) = data.fleet.snapshot.clusters().partition(is_seen);
    let overview = data.keys.key(Action::Show(View::Overview));
    match (seen.len(), unseen.len()) {
        (0, 0) => None,
        (seen, 0) => Some(format!("No Pod is pending in {}.", count(seen, "cluster"))),
        (0, _) => Some(format!("No cluster's Pods have been read yet. {overview} lists any that can't be.")),
        (seen, unseen) => Some(format!(
            "No Pod is pending in {}. Another {unseen} can't be seen, or not yet: {overview} says why.",
            count(seen, "cluster")
        )),
    }
}
