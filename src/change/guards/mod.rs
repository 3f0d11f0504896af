//! This module runs the guards on a drafted step. The `invalid` guard is raised while drafting, and `changed` mainly by the executor.

mod deprecation;
mod disruption;
mod impact;
mod lists;
mod ownership;
mod supply;
mod system;
mod workloads;

use std::sync::Arc;

pub(super) use ownership::amendment;

use super::draft::{Stop, Subject};
use super::step::Effect;
use super::{Boundary, Change, Guard, Reason, Step, Verdict, WorkloadAccess};
use crate::config::Growth;
use crate::fleet::maintenance::{Exclusion, Scope, Window};
use crate::fleet::{
    Cluster, Objection, Operation, OperationKind, Pool, Protected, ResourceId, Size, State, catalogue,
};
use crate::text::{self, count};

/// Holds the user's settings that govern changes.
#[derive(Clone, Debug, Default)]
pub struct Policy {
    /// In read-only mode, the reason for it.
    pub read_only: Option<&'static str>,
    pub context: Option<String>,
    pub boundary: Boundary,
    pub protected: Protected,
    /// The entries of `protected` that match nothing, once the fleet has been searched for them.
    pub unmatched_protection: Arc<tokio::sync::OnceCell<Vec<String>>>,
    pub workloads: WorkloadAccess,
    pub growth: Growth,
    pub rollout: crate::config::RolloutConfig,
    /// The declared state, which shows whether Terraform or Config Connector owns a resource.
    pub sources: crate::drift::Shared,
    /// The user's reason for the change, which each plan records in the journal.
    pub reason: Option<Reason>,
}

impl Policy {
    /// Returns the policy for replanning a confirmed change. A reason is no longer required, since nobody is there to give one.
    pub fn as_confirmed(&self, reason: Option<&Reason>) -> Self {
        let protected = Protected { require_reason: false, ..self.protected.clone() };
        Self { reason: reason.cloned(), protected, ..self.clone() }
    }
}

/// Holds everything that a guard can inspect.
struct Case<'a> {
    subject: &'a Subject<'a>,
    cluster: &'a Cluster,
    step: &'a Step,
    policy: &'a Policy,
}

const GUARDS: [fn(&Case) -> Option<Verdict>; 21] = [
    busy,
    version,
    system::last_system_pool,
    autoscaled,
    big_shrink,
    system::system_pods,
    disruption::evicts_pods,
    disruption::all_unavailable,
    big_growth,
    size_unknown,
    downgrade,
    ownership::owned,
    protected,
    unmatched_protection,
    no_reason,
    workloads::loosens_budget,
    supply::reservation,
    supply::below_minimum,
    disruption::recreates_nodes,
    outside_window,
    zonal_control_plane,
];

pub(super) fn judge(subject: &Subject, step: &Step, policy: &Policy) -> Vec<Verdict> {
    let case = Case { subject, cluster: subject.cluster(), step, policy };
    GUARDS
        .iter()
        .filter_map(|guard| guard(&case))
        .chain(exclusions(&case))
        .chain(lists::judge(&case))
        .chain(deprecation::judge(&case))
        .chain(workloads::judge(&case))
        .collect()
}

pub(super) fn read_only(policy: &Policy) -> Option<Verdict> {
    Some(Guard::ReadOnly.says(policy.read_only?, "Start fleetglass without that to make changes."))
}

/// Runs before drafting, because there is no request to show for a pool that Autopilot manages.
pub(super) fn autopilot(subject: &Subject, change: &Change) -> Option<Stop> {
    let is_on_nodes = change.is_inside() && !matches!(change, Change::SetBudget(..));
    let verdict = if subject.cluster().is_autopilot()
        && (subject.pool.is_some() || matches!(change, Change::Resize(_)) || is_on_nodes)
    {
        let remedy = "Size follows the Pods' requests. Upgrade the control plane, or close the port, on the cluster itself.";
        Guard::Autopilot.says(
            format!("{} is an Autopilot cluster: its pools are Google's.", subject.id.cluster.name),
            remedy,
        )
    } else if subject.pool?.size == Size::Managed && !matches!(change, Change::Upgrade(_)) {
        Guard::Autopilot.says("Autopilot manages this pool.", "It can only be upgraded.")
    } else {
        return None;
    };
    Some(Stop::Blocked(verdict))
}

impl Case<'_> {
    fn pool_after(&self) -> Option<&Pool> {
        self.step.pools(self.subject.id, self.cluster)[1]
    }

    /// Returns what protects the step's target, in words.
    fn protection(&self) -> Option<String> {
        self.policy.protected.reason(self.cluster, self.subject.id.pool.as_deref())
    }

    /// Returns the pool's live node count before the step.
    fn size(&self) -> Option<u32> {
        match self.step.effect {
            Effect::AddPool(_) => Some(0),
            _ => self.subject.pool?.size.total(),
        }
    }

    /// Returns the minimum and maximum node count after the step, if the step affects size.
    fn bounds(&self) -> Option<(u32, u32)> {
        match self.step.effect {
            Effect::Resize { total } | Effect::DeleteVm { total } => Some((total, total)),
            Effect::AddPool(_) | Effect::Zones => self.pool_after()?.size.total().map(|total| (total, total)),
            Effect::Limits => {
                self.pool_after().and_then(|pool| Some(pool.limits()?.total(pool.zone_count())))
            }
            _ => None,
        }
    }

    fn replaces_nodes(&self) -> bool {
        self.step.effect.replaces_nodes(self.cluster)
    }

    fn is_disruptive(&self) -> bool {
        self.replaces_nodes() || matches!(self.step.effect, Effect::ControlPlaneVersion(_))
    }
}

fn busy(case: &Case) -> Option<Verdict> {
    // `Cancel` and `EndSoak` act on the running operation, GKE lets `Management` overlap others, and the rest don't go through GKE.
    if matches!(
        case.step.effect,
        Effect::Cancel(_)
            | Effect::EndSoak
            | Effect::Management
            | Effect::Cordon
            | Effect::Drain(_)
            | Effect::Budget { .. }
    ) {
        return None;
    }
    let operations = match case.subject.operations() {
        Ok(operations) => operations,
        Err(problem) => {
            return Some(
                Guard::Busy
                    .says(format!("An operation may be running. {}", problem.message), &problem.remedy),
            );
        }
    };
    let whole_cluster =
        case.subject.pool.is_none() || matches!(case.step.effect, Effect::AddPool(_) | Effect::DeletePool);
    let conflicts = |operation: &&Operation| match operation.kind {
        OperationKind::SetNodePoolManagement | OperationKind::AutoRepairNodes => false,
        OperationKind::CreateNodePool | OperationKind::DeleteNodePool => true,
        _ => {
            whole_cluster
                || operation.is_on(case.subject.id)
                || operation.target.as_ref().is_some_and(|on| on.pool.is_none())
        }
    };
    let operation = operations.into_iter().filter(|operation| operation.is_active()).find(conflicts)?;
    let on = operation.target.as_ref().map(|target| target.short()).unwrap_or_default();
    let remedy = if operation.kind == OperationKind::UpgradeNodes && operation.state != State::Cancelling {
        "Wait for it, or cancel it."
    } else {
        "Wait for it to end."
    };
    Some(Guard::Busy.says(
        format!("\"{}\" is {} on {on} ({}).", operation.kind.in_words(), operation.state, operation.id),
        remedy,
    ))
}

fn version(case: &Case) -> Option<Verdict> {
    let offer = case.subject.view.offer().latest()?;
    let is_half_upgraded = |pool: &&Arc<Pool>| case.subject.view.is_half_upgraded(pool);
    let raises_minor = matches!(case.step.effect, Effect::ControlPlaneVersion(to) if case.cluster.version.is_some_and(|from| from.minor() < to.minor()));
    // A pool reports its target version as soon as an upgrade starts, even if some nodes were never upgraded.
    if raises_minor
        && !case.cluster.is_autopilot()
        && let Some(pool) = case.cluster.pools.iter().find(is_half_upgraded)
    {
        let reason = format!(
            "The last upgrade of {} stopped part way, so some of its nodes may be too far behind.",
            pool.id.name
        );
        return Some(Guard::Version.says(reason, "Resume it first."));
    }
    let objection = match case.step.effect {
        Effect::PoolVersion(to) => offer.pool_objection(case.cluster, to),
        Effect::ControlPlaneVersion(to) => offer.control_plane_objection(case.cluster, to),
        Effect::AddPool(_) => offer.pool_objection(case.cluster, case.pool_after()?.version?),
        _ => None,
    }?;
    let remedy = match objection {
        Objection::LeavesPoolsBehind { .. } => "Upgrade the pools first.".into(),
        _ => case.subject.valid_versions(),
    };
    Some(Guard::Version.says(objection.to_string(), remedy))
}

fn autoscaled(case: &Case) -> Option<Verdict> {
    let limits = case.subject.pool?.limits().filter(|_| matches!(case.step.effect, Effect::Resize { .. }))?;
    let reason = format!("The autoscaler sizes this pool ({limits}), and may undo a manual resize.");
    Some(Guard::Autoscaled.says(reason, "Edit its limits instead."))
}

fn big_shrink(case: &Case) -> Option<Verdict> {
    let before = case.size();
    if case.step.effect == Effect::DeletePool {
        let whole = case.subject.view.workloads().and_then(|workloads| workloads.whole().ok());
        if whole.is_some_and(|whole| whole.is_drained(case.subject.id.name())) {
            return None;
        }
        let nodes = before.map_or("all its nodes".into(), |nodes| format!("its {}", count(nodes, "node")));
        return Some(
            Guard::BigShrink
                .says(format!("The pool and {nodes} are deleted."), "Move its workloads off first."),
        );
    }
    if case.step.effect == Effect::Zones {
        // Count only the zones that are kept, since the new zones' nodes may never be created.
        let zones = case.pool_after()?.zones();
        let kept = case.subject.pool?.per_zone()?.into_iter().filter(|(zone, _)| zones.contains(zone));
        return shrinks_much(before, kept.map(|(_, size)| size).sum());
    }
    shrinks_much(before, case.bounds()?.1)
}

/// Checks a node removal as a whole, because each of its steps deletes only one node.
pub(super) fn big_removal(target: &ResourceId, before: &Cluster, after: &Cluster) -> Option<Verdict> {
    let size = |cluster: &Cluster| cluster.pool(target.pool.as_ref()?)?.size.total();
    shrinks_much(size(before), size(after)?)
}

fn shrinks_much(before: Option<u32>, after: u32) -> Option<Verdict> {
    let reason = match (before, after) {
        (None | Some(1..), 0) => "The pool would have no nodes.".into(),
        (Some(before), after) if u64::from(after) * 2 < before.into() => {
            format!("The pool would lose over half of its nodes: {before} → {after}.")
        }
        _ => return None,
    };
    Some(Guard::BigShrink.says(reason, "Shrink in smaller steps, and watch for pending Pods."))
}

fn big_growth(case: &Case) -> Option<Verdict> {
    let (after, before, Growth { growth_factor, growth_nodes }) =
        (case.bounds()?.0, case.size(), case.policy.growth);
    let room = case.step.after.pod_range_room(case.pool_after()?);
    if let Some(room) = room.filter(|room| after > *room && Some(after) > before) {
        let reason = format!("Its Pod range has room for {}, not {after}.", count(room, "node"));
        return Some(Guard::BigGrowth.says(reason, "Add a Pod range, or a pool with fewer Pods per node."));
    }
    let before = before?;
    (f64::from(after) > f64::from(before) * growth_factor && after.saturating_sub(before) > growth_nodes)
        .then(|| {
            Guard::BigGrowth.says(
                format!("The pool would grow from {before} to {after} nodes."),
                "Check the count, and the quota.",
            )
        })
}

fn size_unknown(case: &Case) -> Option<Verdict> {
    let about_size =
        case.bounds().is_some() || matches!(case.step.effect, Effect::DeletePool | Effect::Zones);
    (about_size && case.size().is_none()).then(|| {
        let reason = "The live size could not be read, so this may remove more nodes than you think.";
        Guard::SizeUnknown.says(reason, "Reading it needs roles/compute.viewer.")
    })
}

fn downgrade(case: &Case) -> Option<Verdict> {
    let (Effect::PoolVersion(to) | Effect::ControlPlaneVersion(to)) = case.step.effect else { return None };
    let from = case.subject.version().filter(|from| to < *from)?;
    Some(
        Guard::Downgrade.says(
            format!("{to} is older than {from}."),
            "Add an exclusion too, or auto-upgrade will undo it.",
        ),
    )
}

/// Returns one verdict for each exclusion, so that accepting one doesn't accept the others.
fn exclusions(case: &Case) -> Vec<Verdict> {
    let changes_minor = match case.step.effect {
        Effect::PoolVersion(to) | Effect::ControlPlaneVersion(to) => {
            case.subject.version().is_none_or(|from| from.minor() != to.minor())
        }
        _ => false,
    };
    let covers = |exclusion: &Exclusion| match exclusion.scope {
        Scope::NoUpgrades => case.is_disruptive(),
        Scope::NoMinorUpgrades => changes_minor,
        Scope::NoMinorOrNodeUpgrades => changes_minor || case.replaces_nodes(),
    };
    let of_cluster = Exclusion::all(case.cluster);
    let verdict = |found: Exclusion| {
        let reason = format!(
            "The exclusion {} says {}, and GKE ignores it for manual changes.",
            found.name,
            found.terms()
        );
        let about = if of_cluster.contains(&found) { found.name } else { case.subject.id.short() };
        Guard::Exclusion.says(reason, "Wait, or ask whoever set it.").about([about])
    };
    let in_force = Exclusion::in_force(case.cluster, case.subject.pool, case.subject.view.read_at());
    in_force.into_iter().filter(covers).map(verdict).collect()
}

fn protected(case: &Case) -> Option<Verdict> {
    let reason = format!("The config protects {} by {}.", case.cluster.id.name, case.protection()?);
    Some(Guard::Protected.says(reason, "Make sure that it is the cluster you mean."))
}

fn unmatched_protection(case: &Case) -> Option<Verdict> {
    let entries = case.policy.unmatched_protection.get().filter(|entries| !entries.is_empty())?;
    let reason =
        format!("Under [protected], {} matches nothing that could be read.", text::join(entries, " and "));
    Some(Guard::UnmatchedProtection.says(reason, "Correct the config, or it protects nothing."))
}

fn no_reason(case: &Case) -> Option<Verdict> {
    let Policy { protected, reason, .. } = case.policy;
    (protected.require_reason && reason.is_none() && case.protection().is_some()).then(|| {
        Guard::NoReason.says(
            format!("The config asks for a reason for each change to {}.", case.cluster.id.name),
            "Give one with --reason, or in the dashboard's Reason field.",
        )
    })
}

fn outside_window(case: &Case) -> Option<Verdict> {
    let now = case.subject.view.read_at();
    let window = Window::of(case.cluster, now).filter(|_| case.is_disruptive())?;
    window.next(now).filter(|start| *start > now)?;
    Some(Guard::OutsideWindow.says(
        "This starts now, outside the maintenance window.",
        format!("The next opens {}.", window.next_in_words(now)),
    ))
}

fn zonal_control_plane(case: &Case) -> Option<Verdict> {
    let restarts = matches!(case.step.effect, Effect::ControlPlaneVersion(_))
        || case.step.edits.iter().any(|edit| edit.field == catalogue::CONFIG_CONNECTOR);
    (restarts && case.cluster.id.location.is_zone()).then(|| {
        Guard::ZonalControlPlane.says(
            "The control plane is zonal: its API server will be away for some minutes.",
            "Workloads keep running.",
        )
    })
}
