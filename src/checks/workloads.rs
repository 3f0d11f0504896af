//! These rules check nodes, Pods, PDBs and other Kubernetes objects.
//! They report nothing if workloads were not read, because that failure is reported once elsewhere.

use super::rule::Severity::{Critical, Info, Warning};
use super::rule::{Answer, Fix, On, QUIET, Rule, Subject, Unknown, hit, when};
use crate::fleet::workloads::{Budget, Node, Readiness, Remedy, is_system};
use crate::fleet::{Observed, Pool, Sandbox, Size};
use crate::text::{self, count, some_of};

pub const PODS_PENDING: &str = "pods-pending";
pub const BUDGET_BLOCKS: &str = "budget-blocks-drain";
/// The rules whose findings are explained by the list of nodes.
pub const NODE_RULES: [&str; 5] =
    ["node-not-ready", "nodes-cordoned", "vm-not-joined", "node-pressure", "node-version-mismatch"];

pub static RULES: &[Rule] = &[
    Rule {
        id: PODS_PENDING,
        severity: Warning,
        about: "The scheduler can find no node for some Pods.",
        fix: "Make room in the pool that would suit them: fleetglass get pods ID --filter pending.",
        on: On::Clusters(pods_pending),
    },
    Rule {
        id: "node-not-ready",
        severity: Warning,
        about: "A node is not Ready, other than in its first three minutes. Critical when none of a pool's is.",
        fix: "Look at it: fleetglass get nodes ID --workloads. Auto-repair replaces it after about ten minutes, or remove-node now.",
        on: On::Both(node_not_ready),
    },
    Rule {
        id: "vm-not-joined",
        severity: Warning,
        about: "A pool's VM is running, but is no node of the cluster.",
        fix: "If it is over a few minutes old, read its serial console. The usual causes are its service account, a firewall or DNS.",
        on: On::Pools(vm_not_joined),
    },
    Rule {
        id: "node-pressure",
        severity: Warning,
        about: "A node is short of memory, disk or process ids, or reports another fault.",
        fix: "Find the Pods that use more than they request, or give the pool larger machines or disks.",
        on: On::Both(node_pressure),
    },
    Rule {
        id: BUDGET_BLOCKS,
        severity: Warning,
        about: "A disruption budget allows no eviction, so each drain waits an hour and then breaks it.",
        fix: "Add a replica, mend the Pods that are not ready, or loosen the budget: fleetglass get budgets ID.",
        on: On::Clusters(budget_blocks_drain),
    },
    Rule {
        id: "node-version-mismatch",
        severity: Warning,
        about: "With no upgrade running, a node's kubelet is not on its pool's version.",
        fix: "Resume the pool's upgrade.",
        on: On::Pools(node_version_mismatch),
    },
    Rule {
        id: "webhook-blocks-upgrade",
        severity: Warning,
        about: "A webhook that fails closed has no endpoint, or intercepts what GKE must write during an upgrade.",
        fix: "Exempt kube-system and cluster-wide objects from it, set failurePolicy to Ignore, or remove it.",
        on: On::Clusters(webhook_blocks_upgrade),
    },
    Rule {
        id: "compute-class-misconfigured",
        severity: Warning,
        about: "GKE reports that a ComputeClass is unhealthy or misconfigured, so its Pods may get no node.",
        fix: "Mend what GKE names: kubectl describe computeclass NAME.",
        on: On::Clusters(class_misconfigured),
    },
    Rule {
        id: "deprecated-api",
        severity: Info,
        about: "Something still calls an API that a later minor removes. A warning when that is the next minor.",
        fix: "Find the caller in the audit log, by the label k8s.io/removed-release, and move it to the newer API.",
        on: On::Clusters(deprecated_api),
    },
    Rule {
        id: "sandbox-unused",
        severity: Info,
        about: "A sandbox pool has nodes, and no sandboxed Pod runs on them.",
        fix: "Give the Pods that are meant for it runtimeClassName: gvisor, or shrink it.",
        on: On::Pools(sandbox_unused),
    },
];

/// Returns a pool's nodes or, for a cluster, the nodes that no checked pool covers, such as Autopilot's.
pub(super) fn own_nodes<'a>(s: &'a Subject) -> Vec<&'a Node> {
    let has_rules = |pool: &str| s.cluster().pool(pool).is_some_and(|pool| pool.size != Size::Managed);
    let is_own = |node: &&Node| match &s.resource.pool {
        Some(pool) => node.pool.as_ref() == Some(&pool.id.name),
        None => !node.pool.as_deref().is_some_and(has_rules),
    };
    let all = s.resource.workloads().into_iter().flat_map(|workloads| workloads.current_nodes());
    all.map(|node| &**node).filter(is_own).collect()
}

/// Unwraps data that only some reads fetch. If it was fetched and that failed, the rule's result is unknown.
fn extra<'a, T>(part: Option<&'a Observed<T>>, why: &'static str) -> Result<Option<&'a T>, Unknown> {
    match part {
        Some(Observed::Failed(_)) => Err(Unknown(why)),
        part => Ok(part.and_then(|part| part.as_ref().current())),
    }
}

fn pods_pending(s: &Subject) -> Answer {
    let Some(workloads) = s.resource.workloads() else { return QUIET };
    let mut groups = workloads.pending_groups(s.resource);
    groups.retain(|group| group.is_trouble());
    let Some(largest) = groups.first() else { return QUIET };
    let total: usize = groups.iter().map(|group| group.pods.len()).sum();
    let pods = count(total, "Pod");
    let others =
        if groups.len() > 1 { format!(" and {}", count(groups.len() - 1, "other")) } else { String::new() };
    let found = hit(format!(
        "{pods} pending, of {}/{}{others}. {}",
        largest.namespace(),
        largest.first().workload_name(),
        largest.why()
    ))
    .of(total);
    Ok(Some(match largest.remedy() {
        Some((pool, remedy)) => found.fixed_on(pool, remedy.into()),
        None => found,
    }))
}

impl From<Remedy> for Fix {
    fn from(remedy: Remedy) -> Self {
        match remedy {
            Remedy::RaiseMaximum => Self::Autoscaling,
            Remedy::Resize => Self::Resize,
            Remedy::OtherMachines => Self::CopyPool,
            Remedy::ChangeMachines => Self::ChangeMachines,
            Remedy::LeaveStockout => Self::WaysOut,
            Remedy::SandboxPool => Self::CopySandboxed,
        }
    }
}

fn node_not_ready(s: &Subject) -> Answer {
    let nodes = own_nodes(s);
    let unready: Vec<&Node> = nodes
        .iter()
        .copied()
        .filter(|node| !node.is_ready() && !node.is_leaving() && !node.is_starting(s.now))
        .collect();
    let Some(first) = unready.first() else { return QUIET };
    let (since, why) = match &first.readiness {
        Readiness::NotReady { since, why } => (since, why.as_str()),
        Readiness::Silent { since } => (since, "Its kubelet has stopped reporting."),
        Readiness::Ready => return QUIET,
    };
    let lasting =
        since.map(|at| format!(", for {}", text::span(s.now.duration_since(at)))).unwrap_or_default();
    let names = some_of(unready.iter().map(|node| &node.name));
    let found = hit(format!(
        "{} of {} not Ready: {names}{lasting}. {why}",
        unready.len(),
        count(nodes.len(), "node")
    )
    .trim_end());
    let lacks_repair =
        s.resource.pool.as_ref().is_some_and(|pool| !pool.document.flag("management.autoRepair"));
    let fix = if lacks_repair {
        Some(Fix::Set(&[("auto-repair", "true")]))
    } else if unready.len() == 1 && s.resource.pool.is_some() {
        // If several nodes are NotReady, the cause is probably elsewhere and removing them won't help.
        Some(Fix::RemoveNode(first.name.clone()))
    } else {
        None
    };
    let found = found.fixed_by(fix).of(unready.len());
    let is_outage =
        unready.len() == nodes.len() && s.resource.pool.is_some() && s.resource.active_operation().is_none();
    Ok(Some(if is_outage { found.ranked(Critical) } else { found }))
}

fn vm_not_joined(s: &Subject, pool: &Pool) -> Answer {
    let listed = s.resource.workloads().and_then(|workloads| workloads.unjoined.get(&pool.id.name));
    let Some(listed) = listed.filter(|_| s.resource.active_operation().is_none()) else { return QUIET };
    let vms = listed.as_ref().ok_or(Unknown("it lacks nodes, and its VMs can't be listed"))?;
    when(!vms.is_empty(), || {
        hit(format!("{} running, but not in the cluster: {}.", count(vms.len(), "VM"), some_of(vms.iter())))
            .of(vms.len())
    })
}

fn node_pressure(s: &Subject) -> Answer {
    let pressed: Vec<&Node> = own_nodes(s).into_iter().filter(|node| !node.pressures.is_empty()).collect();
    when(!pressed.is_empty(), || {
        let named =
            pressed.iter().map(|node| format!("{} ({})", node.name, text::join(&node.pressures, ", ")));
        hit(format!("{} under pressure: {}.", count(pressed.len(), "node"), some_of(named))).of(pressed.len())
    })
}

fn budget_blocks_drain(s: &Subject) -> Answer {
    let mut blocking: Vec<&Budget> =
        s.resource.workloads().into_iter().flat_map(|all| all.blocking_budgets()).collect();
    blocking.sort_by_key(|budget| (is_system(&budget.namespace), !budget.always_blocks()));
    let describe = |budget: &&Budget| format!("{} {}", budget.id(), budget.standing());
    when(!blocking.is_empty(), || {
        hit(format!("The budget {}.", some_of(blocking.iter().map(describe))))
            .fixed_by(Fix::LoosenBudget)
            .of(blocking.len())
    })
}

fn node_version_mismatch(s: &Subject, pool: &Pool) -> Answer {
    let is_changing = s.resource.active_operation().is_some();
    let Some((census, target)) = s.resource.census().zip(pool.version).filter(|_| !is_changing) else {
        return QUIET;
    };
    let others: Vec<_> = census.versions.iter().filter(|(version, _)| **version != target).collect();
    when(!others.is_empty(), || {
        let running =
            others.iter().map(|(version, nodes)| format!("{} on {version}", count(**nodes, "node")));
        hit(format!("Its version is {target}, but it has {}.", some_of(running))).fixed_by(Fix::Resume)
    })
}

fn webhook_blocks_upgrade(s: &Subject) -> Answer {
    let webhooks = extra(s.resource.workloads().map(|all| &all.webhooks), "its webhooks can't be read")?;
    Ok(webhooks.filter(|found| !found.is_empty()).map(|found| {
        let named =
            found.iter().map(|webhook| format!("{} fails closed, and {}", webhook.name, webhook.hazard));
        hit(format!("The webhook {}.", some_of(named)))
    }))
}

fn class_misconfigured(s: &Subject) -> Answer {
    let classes = s.resource.workloads().into_iter().flat_map(|all| all.compute_classes());
    let faults = classes
        .filter_map(|class| Some(format!("{}: {}", class.name, class.faults.first()?)))
        .collect::<Vec<_>>();
    when(!faults.is_empty(), || hit(format!("The ComputeClass {}.", some_of(faults.iter()))).of(faults.len()))
}

fn deprecated_api(s: &Subject) -> Answer {
    let apis = extra(s.resource.workloads().map(|all| &all.deprecated), "its /metrics can't be read")?;
    let doomed: Vec<_> = apis
        .into_iter()
        .flat_map(|all| all.iter())
        .filter_map(|one| Some((one.removed_in?, &one.api)))
        .collect();
    let Some((soonest, _)) = doomed.first() else { return QUIET };
    let found = hit(format!(
        "Still in use: {}.",
        some_of(doomed.iter().map(|(minor, api)| format!("{api} (gone in {minor})")))
    ));
    Ok(Some(if *soonest <= s.version()?.minor().next() { found.ranked(Warning) } else { found }))
}

fn sandbox_unused(s: &Subject, pool: &Pool) -> Answer {
    let is_counted =
        s.resource.workloads().is_some_and(|workloads| workloads.usage.as_ref().current().is_some());
    let census = s.resource.census().filter(|_| is_counted && pool.sandbox() == Some(Sandbox::Gvisor));
    let idle = census.filter(|census| census.load.as_ref().is_some_and(|load| load.sandboxed == 0));
    Ok(idle.map(|census| {
        let fix = if pool.limits().is_some() { Fix::Autoscaling } else { Fix::Resize };
        hit(format!("No Pod on its {} uses gVisor.", count(census.nodes, "node"))).fixed_by(fix)
    }))
}
