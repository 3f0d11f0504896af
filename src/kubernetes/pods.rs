//! A Pod, cut down to what is kept: never its containers, their environment or its annotations.

use k8s_openapi::api::core::v1 as core;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;

use super::summary::{Names, Summary, amounts, message, time};
use crate::fleet::Taint;
use crate::fleet::workloads::{
    Amounts, Claim, Labels, Name, Needs, Owner, Phase, Pod, Refusal, Requirement, Terms, Toleration,
    Unplaced, Wanted,
};

impl Summary for Pod {
    type Object = core::Pod;
    const PATH: &'static str = "/api/v1/pods";
    const WHAT: &'static str = "Pods";

    fn of(core::Pod { metadata, spec, status }: core::Pod, names: &mut Names) -> Option<Self> {
        let (spec, status) = (spec.unwrap_or_default(), status.unwrap_or_default());
        let namespace = names.of(metadata.namespace.as_ref()?);
        let phase = status.phase.as_deref().and_then(|phase| phase.parse().ok()).unwrap_or_default();
        let node = spec.node_name.as_deref().filter(|node| !node.is_empty()).map(|node| names.of(node));
        let is_waiting = node.is_none() && phase == Phase::Pending && metadata.deletion_timestamp.is_none();
        let restarts = status.container_statuses.iter().flatten().map(|one| one.restart_count.unsigned_abs());
        Some(Self {
            name: metadata.name.as_deref()?.into(),
            reason: reason(&metadata, &status).map(|reason| names.of(reason)),
            owner: owner(&metadata, names),
            created: time(metadata.creation_timestamp.as_ref()),
            is_ready: condition(&status, "Ready").is_some_and(|ready| ready.status == "True"),
            restarts: restarts.fold(0, u32::saturating_add),
            is_sandboxed: spec.runtime_class_name.as_deref() == Some("gvisor"),
            requests: requests(&spec, &status)?,
            unplaced: is_waiting.then(|| Box::new(unplaced(&namespace, &spec, &status))),
            namespace,
            node,
            phase,
        })
    }

    fn key(&self) -> (Name, Name) {
        (self.namespace.clone(), self.name.clone())
    }
}

fn condition<'a>(status: &'a core::PodStatus, name: &str) -> Option<&'a core::PodCondition> {
    status.conditions.iter().flatten().find(|condition| condition.type_ == name)
}

fn unscheduled(status: &core::PodStatus) -> Option<&core::PodCondition> {
    condition(status, "PodScheduled").filter(|scheduled| scheduled.status == "False")
}

fn container_statuses(status: &core::PodStatus) -> impl Iterator<Item = &core::ContainerStatus> {
    status.init_container_statuses.iter().chain(&status.container_statuses).flatten()
}

fn reason<'a>(metadata: &ObjectMeta, status: &'a core::PodStatus) -> Option<&'a str> {
    let of_container = |container: &'a core::ContainerStatus| {
        let state = container.state.as_ref()?;
        let failure = || state.terminated.as_ref().filter(|ended| ended.exit_code != 0)?.reason.as_deref();
        state.waiting.as_ref().and_then(|waiting| waiting.reason.as_deref()).or_else(failure)
    };
    if metadata.deletion_timestamp.is_some() {
        return Some("Terminating");
    }
    let of_containers = || container_statuses(status).find_map(of_container);
    status.reason.as_deref().or_else(|| unscheduled(status)?.reason.as_deref()).or_else(of_containers)
}

fn owner(metadata: &ObjectMeta, names: &mut Names) -> Option<Owner> {
    let controller =
        metadata.owner_references.iter().flatten().find(|owner| owner.controller == Some(true))?;
    // A Deployment names each ReplicaSet after itself and the hash of its template.
    let hash = metadata.labels.as_ref().and_then(|labels| labels.get("pod-template-hash"));
    let deployment = hash.and_then(|hash| controller.name.strip_suffix(hash.as_str())?.strip_suffix('-'));
    Some(match deployment.filter(|_| controller.kind == "ReplicaSet") {
        Some(name) => Owner { kind: names.of("Deployment"), name: names.of(name) },
        None => Owner { kind: names.of(&controller.kind), name: names.of(&controller.name) },
    })
}

/// As the scheduler counts: the most that runs at any one time, and then the runtime's overhead.
fn requests(spec: &core::PodSpec, status: &core::PodStatus) -> Option<Amounts> {
    let (mut total, mut during_start) = (Amounts::default(), Amounts::default());
    for container in spec.init_containers.iter().flatten() {
        let mut with_sidecars = container_requests(container, status)?;
        with_sidecars.add(&total);
        during_start.raise_to(&with_sidecars);
        if container.restart_policy.as_deref() == Some("Always") {
            total = with_sidecars;
        }
    }
    for container in &spec.containers {
        total.add(&container_requests(container, status)?);
    }
    total.raise_to(&during_start);
    let of_pod = spec.resources.as_ref().and_then(|resources| resources.requests.as_ref());
    let stated = amounts(of_pod)?;
    for resource in of_pod.into_iter().flatten().map(|(name, _)| Wanted::named(name)) {
        total.set(resource.clone(), stated.get(&resource));
    }
    total.add(&amounts(spec.overhead.as_ref())?);
    Some(total)
}

/// During a resize in place, the larger of what is asked for and what is held.
fn container_requests(container: &core::Container, status: &core::PodStatus) -> Option<Amounts> {
    let mut asked = amounts(container.resources.as_ref().and_then(|resources| resources.requests.as_ref()))?;
    let own = container_statuses(status).find(|own| own.name == container.name);
    let Some((own, held)) = own.and_then(|own| Some((own, own.resources.as_ref()?))) else {
        return Some(asked);
    };
    if condition(status, "PodResizePending")
        .is_some_and(|resize| resize.reason.as_deref() == Some("Infeasible"))
    {
        asked = Amounts::default();
    }
    asked.raise_to(&amounts(held.requests.as_ref())?);
    asked.raise_to(&amounts(own.allocated_resources.as_ref())?);
    Some(asked)
}

fn unplaced(namespace: &Name, spec: &core::PodSpec, status: &core::PodStatus) -> Unplaced {
    let claims = spec.volumes.iter().flatten().filter_map(|volume| volume.persistent_volume_claim.as_ref());
    let verdict = unscheduled(status);
    Unplaced {
        needs: needs(spec),
        claims: claims
            .map(|claim| Claim { namespace: namespace.clone(), name: claim.claim_name.as_str().into() })
            .collect(),
        refusal: verdict.filter(|verdict| verdict.reason.as_deref() != Some("SchedulingGated")).map(refusal),
        scheduler_says: verdict.and_then(|verdict| verdict.message.as_deref()).map(message),
    }
}

fn refusal(verdict: &core::PodCondition) -> Refusal {
    let said = verdict.message.as_deref().unwrap_or_default().to_lowercase();
    if said.contains("persistentvolumeclaim") {
        Refusal::Claim
    } else if said.contains("insufficient ") || said.contains("too many pods") {
        Refusal::Room
    } else {
        Refusal::Other
    }
}

fn needs(spec: &core::PodSpec) -> Needs {
    let affinity = spec.affinity.as_ref();
    let required = affinity.and_then(|all| {
        all.node_affinity.as_ref()?.required_during_scheduling_ignored_during_execution.as_ref()
    });
    Needs {
        selector: spec
            .node_selector
            .iter()
            .flatten()
            .map(|(key, value)| Requirement::equal(key, value))
            .collect(),
        affinity: required.map(terms),
        tolerations: spec.tolerations.iter().flatten().filter_map(toleration).collect(),
        runtime_class: spec.runtime_class_name.clone(),
        other_rules: other_rules(spec),
    }
}

fn other_rules(spec: &core::PodSpec) -> Vec<&'static str> {
    let affinity = spec.affinity.clone().unwrap_or_default();
    let has = |terms: Option<Vec<core::PodAffinityTerm>>| terms.is_some_and(|terms| !terms.is_empty());
    let mut spread = spec.topology_spread_constraints.iter().flatten();
    let mut ports = spec.containers.iter().flat_map(|container| container.ports.iter().flatten());
    let rules = [
        (
            has(affinity
                .pod_affinity
                .and_then(|own| own.required_during_scheduling_ignored_during_execution)),
            "Pod affinity",
        ),
        (
            has(affinity
                .pod_anti_affinity
                .and_then(|own| own.required_during_scheduling_ignored_during_execution)),
            "Pod anti-affinity",
        ),
        (spread.any(|rule| rule.when_unsatisfiable == "DoNotSchedule"), "topology spread"),
        (ports.any(|port| port.host_port.is_some_and(|port| port > 0)), "host ports"),
        (spec.resource_claims.as_ref().is_some_and(|claims| !claims.is_empty()), "device claims"),
    ];
    rules.into_iter().filter_map(|(applies, name)| applies.then_some(name)).collect()
}

/// One with an operator that is not known tolerates nothing.
fn toleration(toleration: &core::Toleration) -> Option<Toleration> {
    let value = match toleration.operator.as_deref() {
        Some("Exists") => None,
        None | Some("" | "Equal") => Some(toleration.value.clone().unwrap_or_default()),
        Some(_) => return None,
    };
    let effect =
        Taint::of_kubernetes(String::new(), String::new(), toleration.effect.as_deref().unwrap_or_default())
            .effect;
    Some(Toleration { key: toleration.key.clone().unwrap_or_default(), value, effect })
}

/// A term with an operator that is not known matches nothing, as it does for the scheduler.
pub fn terms(selector: &core::NodeSelector) -> Terms {
    let requirement = |one: &core::NodeSelectorRequirement, key: &str| {
        Some(Requirement {
            key: key.into(),
            operator: one.operator.parse().ok()?,
            values: one.values.clone().unwrap_or_default(),
        })
    };
    let term = |term: &core::NodeSelectorTerm| {
        let labels = term.match_expressions.iter().flatten().map(|one| requirement(one, &one.key));
        let fields = term.match_fields.iter().flatten().map(|one| requirement(one, Labels::NAME_FIELD));
        labels.chain(fields).collect::<Option<Vec<_>>>().unwrap_or_default()
    };
    Terms(selector.node_selector_terms.iter().map(term).collect())
}
