//! This module extracts the scheduling constraints from a Pod's spec.

use std::collections::BTreeMap;

use k8s_openapi::api::core::v1 as core;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{LabelSelector, ObjectMeta};

use super::summary::Names;
use crate::fleet::Taint;
use crate::fleet::workloads::{
    Claim, ComputeClass, Labels, Name, Needs, Owner, Peers, Requirement, Role, Selector, Shape, Spread,
    Terms, Toleration,
};

/// These schedulers filter nodes in the same way as the default scheduler.
const KNOWN_SCHEDULERS: [&str; 2] = ["default-scheduler", "gke.io/optimize-utilization-scheduler"];
const USUAL_GRACE: u64 = 30;

/// Builds a Pod's shape, leaving the requests for the caller to fill in.
pub fn of(metadata: &ObjectMeta, spec: &core::PodSpec, owner: Option<&Owner>, names: &mut Names) -> Shape {
    let (namespace, role) =
        (names.of(metadata.namespace.as_deref().unwrap_or_default()), role(metadata, owner));
    let labels: Labels =
        metadata.labels.iter().flatten().map(|(key, value)| (names.of(key), names.of(value))).collect();
    let (near, apart) = required_peers(spec);
    let volumes = || spec.volumes.iter().flatten();
    let claim = |claim: &core::PersistentVolumeClaimVolumeSource| Claim {
        namespace: namespace.clone(),
        name: claim.claim_name.as_str().into(),
    };
    let mut needs = needs(spec);
    // Drop a DaemonSet Pod's node affinity, because each one selects its own node.
    if role == Role::Daemon {
        needs.affinity = None;
    }
    Shape {
        ports: host_ports(spec).map(|port| names.of(&port)).collect(),
        claims: volumes().filter_map(|volume| volume.persistent_volume_claim.as_ref()).map(claim).collect(),
        near: near.iter().map(|term| peers(term, &namespace)).collect(),
        apart: apart.iter().map(|term| peers(term, &namespace)).collect(),
        spread: hard_spreads(spec).map(|rule| spread(rule, &namespace, &labels)).collect(),
        has_local_data: volumes()
            .filter_map(|volume| volume.empty_dir.as_ref())
            .any(|folder| folder.medium.as_deref().is_none_or(str::is_empty)),
        grace_seconds: spec.termination_grace_period_seconds.map_or(USUAL_GRACE, i64::unsigned_abs),
        priority: spec.priority.unwrap_or(0),
        never_preempts: spec.preemption_policy.as_deref() == Some("Never"),
        is_gated: spec.scheduling_gates.as_ref().is_some_and(|gates| !gates.is_empty()),
        runs_to_completion: matches!(spec.restart_policy.as_deref(), Some("Never" | "OnFailure"))
            || owner.is_some_and(|owner| &*owner.kind == "Job"),
        is_unsafe_to_evict: annotation(metadata, "cluster-autoscaler.kubernetes.io/safe-to-evict")
            == Some("false"),
        unmodelled: unmodelled(spec),
        requests: Default::default(),
        namespace,
        role,
        labels,
        needs,
    }
}

fn annotation<'a>(metadata: &'a ObjectMeta, key: &str) -> Option<&'a str> {
    metadata.annotations.as_ref()?.get(key).map(String::as_str)
}

fn role(metadata: &ObjectMeta, owner: Option<&Owner>) -> Role {
    let is_mirror = annotation(metadata, "kubernetes.io/config.mirror").is_some();
    // The autoscaler puts this annotation on its balloon Pods.
    let belongs_to_node =
        annotation(metadata, "cluster-autoscaler.kubernetes.io/daemonset-pod") == Some("true");
    if is_mirror || belongs_to_node {
        return Role::Daemon;
    }
    match owner.map(|owner| &*owner.kind) {
        Some("DaemonSet" | "Node") => Role::Daemon,
        Some(_) => Role::Replica,
        None => Role::Bare,
    }
}

fn host_ports(spec: &core::PodSpec) -> impl Iterator<Item = String> {
    let sidecars =
        spec.init_containers.iter().flatten().filter(|one| one.restart_policy.as_deref() == Some("Always"));
    let ports = spec.containers.iter().chain(sidecars).flat_map(|container| container.ports.iter().flatten());
    ports.filter_map(|port| {
        Some(format!(
            "{}/{}",
            port.protocol.as_deref().unwrap_or("TCP"),
            port.host_port.filter(|port| *port > 0)?
        ))
    })
}

/// Returns the Pod's required affinity terms and its required anti-affinity terms.
fn required_peers(spec: &core::PodSpec) -> (&[core::PodAffinityTerm], &[core::PodAffinityTerm]) {
    let all = spec.affinity.as_ref();
    let near = all.and_then(|all| {
        all.pod_affinity.as_ref()?.required_during_scheduling_ignored_during_execution.as_deref()
    });
    let apart = all.and_then(|all| {
        all.pod_anti_affinity.as_ref()?.required_during_scheduling_ignored_during_execution.as_deref()
    });
    (near.unwrap_or_default(), apart.unwrap_or_default())
}

fn hard_spreads(spec: &core::PodSpec) -> impl Iterator<Item = &core::TopologySpreadConstraint> {
    spec.topology_spread_constraints
        .iter()
        .flatten()
        .filter(|rule| rule.when_unsatisfiable == "DoNotSchedule")
}

fn has_device_claims(spec: &core::PodSpec) -> bool {
    spec.resource_claims.as_ref().is_some_and(|claims| !claims.is_empty())
}

fn unmodelled(spec: &core::PodSpec) -> Vec<&'static str> {
    let picks_namespaces = |term: &core::PodAffinityTerm| {
        selector(term.namespace_selector.as_ref()).0.is_some_and(|all| !all.is_empty())
    };
    let has_inline_disk = spec.volumes.iter().flatten().any(|volume| volume.gce_persistent_disk.is_some());
    let rules = [
        (has_device_claims(spec), "device claims"),
        (
            spec.scheduler_name.as_deref().is_some_and(|name| !KNOWN_SCHEDULERS.contains(&name)),
            "a scheduler of its own",
        ),
        (required_peers(spec).0.iter().any(picks_namespaces), "affinity to namespaces by their labels"),
        (has_inline_disk, "a disk without a claim"),
    ];
    rules.into_iter().filter_map(|(applies, name)| applies.then_some(name)).collect()
}

/// Converts an affinity term. A `namespaceSelector` is treated as matching all namespaces, which is conservative for anti-affinity.
fn peers(term: &core::PodAffinityTerm, own: &Name) -> Peers {
    let listed: Vec<Name> = term.namespaces.iter().flatten().map(|name| name.as_str().into()).collect();
    let namespaces = if listed.is_empty() { vec![own.clone()] } else { listed };
    Peers {
        namespaces: term.namespace_selector.is_none().then_some(namespaces),
        selector: selector(term.label_selector.as_ref()),
        topology: term.topology_key.clone(),
    }
}

fn spread(rule: &core::TopologySpreadConstraint, namespace: &Name, labels: &Labels) -> Spread {
    let mut selector = selector(rule.label_selector.as_ref());
    if let Some(all) = &mut selector.0 {
        all.extend(
            rule.match_label_keys
                .iter()
                .flatten()
                .filter_map(|key| Some(Requirement::equal(key, labels.get(key)?))),
        );
    }
    Spread {
        peers: Peers {
            namespaces: Some(vec![namespace.clone()]),
            selector,
            topology: rule.topology_key.clone(),
        },
        max_skew: rule.max_skew.unsigned_abs(),
        min_domains: rule.min_domains.unwrap_or(1).unsigned_abs() as usize,
        heeds_affinity: rule.node_affinity_policy.as_deref() != Some("Ignore"),
        heeds_taints: rule.node_taints_policy.as_deref() == Some("Honor"),
    }
}

fn equalities(labels: Option<&BTreeMap<String, String>>) -> impl Iterator<Item = Requirement> {
    labels.into_iter().flatten().map(|(key, value)| Requirement::equal(key, value))
}

pub fn selector(selector: Option<&LabelSelector>) -> Selector {
    Selector(selector.and_then(|selector| {
        let expressions = selector.match_expressions.iter().flatten().map(|one| {
            Some(Requirement {
                key: one.key.clone(),
                operator: one.operator.parse().ok()?,
                values: one.values.clone().unwrap_or_default(),
            })
        });
        equalities(selector.match_labels.as_ref()).map(Some).chain(expressions).collect()
    }))
}

pub fn needs(spec: &core::PodSpec) -> Needs {
    let affinity = spec.affinity.as_ref();
    let required = affinity.and_then(|all| {
        all.node_affinity.as_ref()?.required_during_scheduling_ignored_during_execution.as_ref()
    });
    let mut needs = Needs {
        selector: equalities(spec.node_selector.as_ref()).collect(),
        affinity: required.map(terms),
        tolerations: spec.tolerations.iter().flatten().filter_map(toleration).collect(),
        runtime_class: spec.runtime_class_name.clone(),
        other_rules: other_rules(spec),
    };
    // GKE lets a Pod that selects a ComputeClass tolerate its taint.
    let of_class = |class: &str| Toleration {
        key: ComputeClass::LABEL.into(),
        value: Some(class.into()),
        effect: String::new(),
    };
    needs.tolerations.extend(needs.compute_class().map(of_class));
    needs
}

fn other_rules(spec: &core::PodSpec) -> Vec<&'static str> {
    let (near, apart) = required_peers(spec);
    let rules = [
        (!near.is_empty(), "Pod affinity"),
        (!apart.is_empty(), "Pod anti-affinity"),
        (hard_spreads(spec).next().is_some(), "topology spread"),
        (host_ports(spec).next().is_some(), "host ports"),
        (has_device_claims(spec), "device claims"),
    ];
    rules.into_iter().filter_map(|(applies, name)| applies.then_some(name)).collect()
}

/// Returns `None` for an unknown operator, since such a toleration tolerates nothing.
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

/// Converts a node selector. A term with an unknown operator matches nothing, as in the scheduler.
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
