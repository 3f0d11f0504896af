//! These guards report what happens to the Pods that a step evicts.

use jiff::SignedDuration;

use super::Case;
use crate::change::step::Effect;
use crate::change::{Change, Guard, Level, Verdict, preflight};
use crate::fleet::Strategy;
use crate::fleet::workloads::{Blockade, Fit, HoldKind, Impact, Outage, users_first};
use crate::text::{self, count, some_of};

/// Evicting a younger Job Pod is only a note: it loses little work, and a CronJob would otherwise stop a rollout at random.
const LONG_RUN: SignedDuration = SignedDuration::from_mins(5);

pub(super) fn judge(case: &Case, impact: &Impact) -> Vec<Verdict> {
    let single = [fit(case, impact), local_volumes(case, impact), unattachable(impact), jobs(case, impact)];
    budgets(case, impact)
        .into_iter()
        .chain(single.into_iter().flatten())
        .chain(webhooks(impact))
        .chain(losses(impact))
        .collect()
}

/// Returns the workloads' namespaces. Consent is given by namespace, since Pods come and go while a job runs.
pub(super) fn namespaces<'a>(
    workloads: impl IntoIterator<Item = &'a String>,
) -> impl Iterator<Item = &'a str> {
    workloads.into_iter().filter_map(|workload| workload.split('/').next())
}

/// Returns one verdict for each PDB, so that accepting one doesn't accept the others.
fn budgets(case: &Case, impact: &Impact) -> Vec<Verdict> {
    let is_blue_green = |pool| matches!(preflight::strategy(case.step, pool), Strategy::BlueGreen { .. });
    let then = match case.step.effect {
        Effect::Drain(_) => "The drain waits for it, and never breaks it.",
        _ if !preflight::heeds_budgets(case.subject, case.step) => "GKE will break it at once.",
        Effect::Recreate { .. } if case.subject.pool.is_some_and(is_blue_green) => {
            "GKE heeds it until the soak ends, and then breaks it."
        }
        _ => "GKE waits for it, usually an hour for each node, and then breaks it.",
    };
    let verdicts = impact.holds.iter().map(|hold| {
        let remedy = match hold.kind {
            HoldKind::Never => "Add a replica, or loosen the budget.",
            HoldKind::Overlap => "Narrow one of their selectors.",
            HoldKind::NotNow => "Mend its Pods first.",
            HoldKind::TooFew => "Drain the nodes first.",
            HoldKind::Spread => "Give the spread nodeTaintsPolicy: Honor, or raise the surge.",
        };
        let reason = format!("The budget {} {}. {then}", hold.budget, hold.standing);
        Guard::Budget.says(reason, remedy).about([&hold.budget])
    });
    verdicts.collect()
}

fn fit(case: &Case, impact: &Impact) -> Option<Verdict> {
    match impact.fit.as_ref()? {
        Fit::Fits { .. } => None,
        Fit::Unsure(doubts) => {
            let reason = format!("Whether the Pods fit is not known: {}.", some_of(doubts.iter()));
            Some(Guard::WorkloadsUnknown.says(reason, "Check those by hand.").about(["unmodelled rules"]))
        }
        Fit::Strands(stranded) => {
            let describe = |workload: &String| match impact.shut_out.get(workload) {
                Some(why) => format!("{} of {workload} ({why})", stranded[workload]),
                None => format!("{} of {workload}", stranded[workload]),
            };
            let named = some_of(users_first(stranded.keys()).into_iter().map(describe));
            let reason =
                format!("{} may find no node: {named}.", count(stranded.values().sum::<usize>(), "Pod"));
            let remedy = if !impact.labels_set_by_hand.is_empty() {
                let edits =
                    text::join(impact.labels_set_by_hand.iter().map(|label| format!("labels.{label}")), " ");
                format!(
                    "That label is on a node and not on its pool. First run `fleetglass set {} {edits}`.",
                    case.subject.id.short()
                )
            } else if case.cluster.document.flag("autoscaling.enableNodeAutoprovisioning") {
                "Auto-provisioning may add a pool within the cluster's resource limits, which is not counted."
                    .into()
            } else if let Some(smallest) = case.step.sizing.and_then(|sizing| sizing.smallest) {
                format!("The smallest size that fits is {smallest} per zone.")
            } else {
                "First make room in a pool that suits them.".into()
            };
            Some(Guard::NoRoom.says(reason, remedy).about(namespaces(stranded.keys())))
        }
    }
}

fn losses(impact: &Impact) -> impl Iterator<Item = Verdict> {
    let kinds = [
        (
            Guard::BarePods,
            &impact.bare,
            "Nothing will bring back a Pod that has no controller",
            "Save what it holds, or let it finish.",
        ),
        (
            Guard::NotSafeToEvict,
            &impact.unsafe_to_evict,
            "These are marked safe-to-evict: \"false\", and would be evicted all the same",
            "Ask their owners, or wait until they have finished.",
        ),
        (Guard::LocalData, &impact.local_data, "What is in an emptyDir is lost", ""),
        (
            Guard::SingleReplica,
            &impact.never_let_go,
            "The drain will wait for these, which have only one of their Pods Ready",
            "Mend the others first.",
        ),
        (Guard::SingleReplica, &impact.only_replicas, "Down while its only Pod moves", ""),
        (
            Guard::SingleReplica,
            &impact.all_at_once,
            "All its Pods may be down at once",
            "A disruption budget would pace them.",
        ),
    ];
    let found = kinds.into_iter().filter(|(_, workloads, ..)| !workloads.is_empty());
    found.map(|(guard, workloads, what, remedy)| {
        guard.says(format!("{what}: {}.", some_of(workloads.iter())), remedy).about(namespaces(workloads))
    })
}

fn local_volumes(case: &Case, impact: &Impact) -> Option<Verdict> {
    let workloads = &impact.local_volumes;
    if workloads.is_empty() {
        return None;
    }
    let named = some_of(workloads.iter());
    let reason = match &case.step.change {
        Change::Drain(draining) if !draining.is_removal && !draining.is_migration => format!(
            "A local volume ties these to their node, so they are down until it is uncordoned, and their data is lost if it is deleted: {named}."
        ),
        _ => format!(
            "A local volume goes with its node, so the data of these is lost, and they stay pending: {named}."
        ),
    };
    let remedy = "More room is no remedy. Copy the data first, and delete each claim afterwards.";
    Some(Guard::LocalVolume.says(reason, remedy).about(namespaces(workloads)))
}

fn unattachable(impact: &Impact) -> Option<Verdict> {
    let workloads = &impact.unattachable;
    if workloads.is_empty() {
        return None;
    }
    let named = some_of(
        users_first(workloads.iter().map(|(workload, why)| format!("{workload} ({why})"))).into_iter(),
    );
    let reason = format!("These may be scheduled and then never start: {named}.");
    let remedy = "Move their data to a disk type that the machine takes, or keep them on another series.";
    Some(Guard::VolumeAttach.says(reason, remedy).about(namespaces(workloads.keys())))
}

fn jobs(case: &Case, impact: &Impact) -> Option<Verdict> {
    let now = case.subject.view.read_at();
    let is_long = |began: &Option<_>| began.is_none_or(|began| now.duration_since(began) >= LONG_RUN);
    let level = if impact.jobs.values().any(is_long) { Level::Risk } else { Level::Note };
    let workloads = users_first(
        impact.jobs.iter().filter(|(_, began)| level == Level::Note || is_long(began)).map(|it| it.0),
    );
    if workloads.is_empty() {
        return None;
    }
    let reason = format!(
        "A running Job loses its work, and fails if it has no retry left: {}.",
        some_of(workloads.iter())
    );
    let verdict = Guard::RunningJob.says(reason, "Cordon the nodes, and let it finish.");
    Some(Verdict { level, ..verdict.about(namespaces(workloads)) })
}

/// Returns one verdict for each webhook, so that accepting one doesn't accept the others.
fn webhooks(impact: &Impact) -> Vec<Verdict> {
    let Some(blockades) = &impact.blockades else {
        let reason =
            "The webhooks can't be read, so one that is down may keep the evicted Pods from coming back.";
        return vec![
            Guard::WorkloadsUnknown.says(reason, "roles/container.viewer can list them.").about(["webhooks"]),
        ];
    };
    let verdict = |Blockade { webhook, outage, workloads }: &Blockade| {
        let (level, remedy) = match outage {
            Outage::Down(_) => (Level::Risk, "Mend it, or remove it."),
            Outage::Deadlock(_) => (Level::Risk, "Exempt that namespace from it, or drain the nodes first."),
            Outage::Lost(_) => (Level::Risk, "Make room for it first."),
            Outage::Passing(_) => {
                (Level::Note, "A second replica with a disruption budget would keep it up.")
            }
        };
        let reason = format!(
            "The webhook {} fails closed, and {outage}. Meanwhile no Pod of these comes back: {}.",
            text::excerpt(webhook),
            some_of(workloads.iter())
        );
        Verdict { level, ..Guard::Webhook.says(reason, remedy).about([webhook]) }
    };
    blockades.iter().map(verdict).collect()
}
