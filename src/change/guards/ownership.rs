//! The `owned` guard warns when Terraform or Config Connector would revert a change, or when the change breaks a baseline.

use std::sync::Arc;

use super::Case;
use crate::change::step::Effect;
use crate::change::{Guard, Policy, Verdict};
use crate::drift::{Amendment, ClusterLoss, Declared, Owner, Owners, Sources, Standing};
use crate::fleet::{Cluster, ClusterView, Resource, ResourceId, catalogue};
use crate::text;

const REMEDY: &str = "Make the change there instead.";

pub(super) fn owned(case: &Case) -> Option<Verdict> {
    if matches!(
        case.step.effect,
        Effect::Cancel(_) | Effect::EndSoak | Effect::Cordon | Effect::Drain(_) | Effect::Budget { .. }
    ) {
        return None;
    }
    let sources = case.policy.sources.get();
    let owners = sources.owners(&case.cluster.id);
    let by_tool =
        if owners.is_empty() { by_label(case).map(String::from) } else { by_declaration(case, &owners) };
    let reasons: Vec<String> = by_tool.into_iter().chain(by_baseline(case, &sources)).collect();
    (!reasons.is_empty()).then(|| Guard::Owned.says(reasons.join(" "), REMEDY))
}

/// Returns the edit to the owner's code that matches a plan. `clusters` is `[before, after]`.
pub fn amendment(target: &ResourceId, clusters: [&Arc<Cluster>; 2], policy: &Policy) -> Option<Amendment> {
    let [before, after] =
        clusters.map(|cluster| resources(cluster.clone()).into_iter().find(|one| one.id() == *target));
    let sources = policy.sources.get();
    let owner = sources.owners(&target.cluster).of(target.pool.as_deref()).into_iter().find_map(Owner::of)?;
    owner.following(&before?, after.as_ref())
}

/// Explains how the step conflicts with the declared state. Returning to the declared state is not a risk.
fn by_declaration(case: &Case, owners: &Owners) -> Option<String> {
    let pool = case.subject.id.pool.as_deref();
    let loss = match &case.step.effect {
        Effect::AddPool(id) => {
            let is_listed = owners.of(Some(&id.name)).iter().any(|one| one.standing == Standing::Inline);
            return owners.loss_on_adding().filter(|_| !is_listed).map(|loss| cluster_loss(&loss));
        }
        Effect::DeletePool => owners.loss_on_deleting(pool?),
        _ => None,
    };
    if let Some(loss) = loss {
        return Some(cluster_loss(&loss));
    }
    owners.of(pool).into_iter().find_map(|owner| {
        Some(format!("{} owns this ({}). {}", owner.tool, owner.source, reaction(case, owner)?))
    })
}

fn cluster_loss(loss: &ClusterLoss) -> String {
    let (cluster, why) = match loss {
        ClusterLoss::InlinePools(cluster) if cluster.written.inline_pools => {
            (cluster, "Its code holds the pools inline, in node_pool blocks, so with a pool added or deleted")
        }
        ClusterLoss::InlinePools(cluster) => (
            cluster,
            "If its code holds the pools inline, in node_pool blocks, then with a pool added or deleted",
        ),
        ClusterLoss::DefaultPool(cluster) if cluster.written.node_config => {
            (cluster, "Its own node_config stands for this pool, so without the pool")
        }
        ClusterLoss::DefaultPool(cluster) => (
            cluster,
            "If its code has a node_config of its own, that stands for this pool, and without the pool",
        ),
    };
    format!(
        "Terraform owns the cluster ({}). {why} the next apply can replace the whole cluster, unless ignore_changes covers that.",
        cluster.source
    )
}

/// Describes what the owning tool will do about the change, if anything.
fn reaction(case: &Case, owner: &Declared) -> Option<String> {
    match case.step.effect {
        Effect::DeletePool if owner.standing == Standing::Implied => Some(
            "The cluster's own node settings stand for this pool, and will have nothing to match.".into(),
        ),
        Effect::DeletePool => Some("It will create the pool again.".into()),
        Effect::DeleteVm { .. } => {
            Some(format!("It declares {} per zone, and will go back to that.", owner.per_zone()?))
        }
        Effect::Resize { .. } => reaction_to_resize(owner, case.pool_after()?.even_size()),
        _ => {
            let after = case.pool_after().map_or(&case.step.after.document, |pool| &pool.document);
            let field = &case.step.edits.iter().find(|edit| owner.objects_to(&edit.field, after))?.field;
            Some(format!("It declares another {field}, and will go back to that."))
        }
    }
}

fn reaction_to_resize(owner: &Declared, to: Option<u32>) -> Option<String> {
    if let Some(initial) = owner.initial_node_count.filter(|initial| Some(*initial) != to) {
        let whole = if owner.standing == Standing::Own { "pool" } else { "cluster" };
        return Some(format!(
            "A resize overwrites initial_node_count ({initial}). If the code sets that and ignore_changes doesn't cover it, the next apply destroys the {whole}."
        ));
    }
    let declared = owner.per_zone().filter(|size| Some(*size) != to)?;
    Some(format!("It declares {declared} per zone, and will go back to that."))
}

fn by_label(case: &Case) -> Option<&'static str> {
    if is_upgrade_that_gke_makes_too(case) {
        return None;
    }
    let ports = [catalogue::POOL_PORT, catalogue::DEFAULT_PORT, catalogue::AUTO_PORT];
    let only_the_port =
        !case.step.edits.is_empty() && case.step.edits.iter().all(|edit| ports.contains(&&*edit.field));
    let labelled = |key| case.cluster.label(key) == Some("true");
    // Config Connector has no field for the read-only port.
    if labelled("managed-by-cnrm") && !only_the_port {
        return Some(
            "Its labels say that Config Connector manages this cluster. It reverts fields that it declares.",
        );
    }
    labelled("goog-terraform-provisioned").then_some(match case.step.effect {
        Effect::Resize { .. } => {
            "Its labels say that Terraform manages this cluster. A resize overwrites initial_node_count, which can make the next apply destroy the pool."
        }
        Effect::AddPool(_) | Effect::DeletePool => {
            "Its labels say that Terraform manages this cluster. If its code holds the pools inline, or this is its implied default pool, the next apply can replace the whole cluster."
        }
        _ => "Its labels say that Terraform manages this cluster. The next apply may revert this.",
    })
}

/// Such upgrades are exempt, because code that reverted them would also revert GKE's automatic upgrades.
fn is_upgrade_that_gke_makes_too(case: &Case) -> bool {
    let is_newer = |to| case.subject.version().is_some_and(|from| from <= to);
    match case.step.effect {
        Effect::ControlPlaneVersion(to) => is_newer(to),
        Effect::PoolVersion(to) => {
            is_newer(to) && case.subject.pool.is_some_and(|pool| pool.document.flag("management.autoUpgrade"))
        }
        _ => false,
    }
}

/// Checks every pool too, because a change to a cluster can bring its pools under a baseline rule.
fn by_baseline(case: &Case, sources: &Sources) -> Option<String> {
    let (before, after) = (resources(Arc::new(case.cluster.clone())), resources(case.step.after.clone()));
    let mut breaches = Vec::new();
    for resource in &after {
        let earlier = before.iter().find(|earlier| earlier.id() == resource.id());
        for breach in sources.breaches(earlier, resource) {
            breaches.push(format!("{} to be {} ({})", breach.field, breach.wanted, breach.source));
        }
    }
    breaches.dedup();
    (!breaches.is_empty())
        .then(|| format!("This breaks a baseline, which requires {}.", text::join(breaches, ", and ")))
}

/// Returns a cluster and its pools as the `Resource`s that filters match.
fn resources(cluster: Arc<Cluster>) -> Vec<Resource> {
    Resource::all_of(&ClusterView::alone(cluster)).collect()
}
