//! This module defines the `Summary` trait, and converts nodes, PDBs and events to their summaries.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::sync::Arc;

use jiff::Timestamp;
use k8s_openapi::api::core::v1 as core;
use k8s_openapi::api::policy::v1::PodDisruptionBudget;
use k8s_openapi::apimachinery::pkg::api::resource::Quantity;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{ManagedFieldsEntry, Time};
use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;
use serde::de::DeserializeOwned;

use crate::fleet::Taint;
use crate::fleet::workloads::{
    Allowance, Amounts, Budget, Event, Labels, Name, Node, Readiness, Shape, Share, Tally,
};
use crate::text;

const LONGEST_MESSAGE: usize = 1000;

/// A `Summary` is the compact form in which one kind of Kubernetes object is kept.
pub trait Summary: Sized + Send + Sync + 'static {
    type Object: DeserializeOwned;
    const PATH: &'static str;
    /// The kind's plural name, for error messages.
    const WHAT: &'static str;

    /// Whether to list namespace by namespace for a user who has permissions in only some namespaces.
    const IS_LISTED_BY_NAMESPACE: bool = false;

    /// Returns `None` if the object lacks a required field or has an invalid one.
    fn of(object: Self::Object, names: &mut Names) -> Option<Self>;

    /// Returns the object's namespace and name. Only the kinds that are watched need to override this.
    fn key(&self) -> (Name, Name) {
        Default::default()
    }
}

/// Deduplicates the strings and Pod shapes that many objects repeat.
#[derive(Default)]
pub struct Names(HashSet<Name>, BTreeSet<Arc<Shape>>);

impl Names {
    pub fn of(&mut self, text: &str) -> Name {
        self.0.get(text).cloned().unwrap_or_else(|| {
            let name = Name::from(text);
            self.0.insert(name.clone());
            name
        })
    }

    pub fn shape(&mut self, shape: Shape) -> Arc<Shape> {
        self.1.get(&shape).cloned().unwrap_or_else(|| {
            let shape = Arc::new(shape);
            self.1.insert(shape.clone());
            shape
        })
    }
}

pub fn time(time: Option<&Time>) -> Option<Timestamp> {
    Timestamp::from_second(time?.0.as_second()).ok()
}

pub fn amounts(listed: Option<&BTreeMap<String, Quantity>>) -> Option<Amounts> {
    Amounts::parse(listed.into_iter().flatten().map(|(name, quantity)| (name.as_str(), quantity.0.as_str())))
}

/// Shortens a message to one line of readable length.
pub fn message(text: &str) -> String {
    text::shortened(text.trim(), LONGEST_MESSAGE)
}

fn unsigned(number: i32) -> u32 {
    number.try_into().unwrap_or(0)
}

impl Summary for Node {
    type Object = core::Node;
    const PATH: &'static str = "/api/v1/nodes";
    const WHAT: &'static str = "nodes";

    fn of(node: core::Node, names: &mut Names) -> Option<Self> {
        let (spec, status) = (node.spec.unwrap_or_default(), node.status.unwrap_or_default());
        let name = names.of(&node.metadata.name?);
        let listed = node.metadata.labels.unwrap_or_default();
        let listed = listed.iter().map(|(key, value)| (key.as_str(), value.as_str()));
        let labels: Labels = listed
            .chain([(Labels::NAME_FIELD, &*name)])
            .map(|(key, value)| (names.of(key), names.of(value)))
            .collect();
        let conditions = status.conditions.unwrap_or_default();
        let pressures = conditions.iter().filter(|one| one.status == "True" && Node::is_pressure(&one.type_));
        let taint = |taint: core::Taint| {
            Taint::of_kubernetes(taint.key, taint.value.unwrap_or_default(), &taint.effect)
        };
        let vm = spec.provider_id.as_deref().and_then(|id| id.strip_prefix("gce://")?.rsplit('/').next());
        Some(Self {
            pool: labels.get(Node::POOL_LABEL).map(|pool| names.of(pool)),
            vm: vm.map_or(name.clone(), |vm| names.of(vm)),
            created: time(node.metadata.creation_timestamp.as_ref()),
            kubelet: status
                .node_info
                .and_then(|info| info.kubelet_version.trim_start_matches('v').parse().ok()),
            readiness: readiness(conditions.iter().find(|one| one.type_ == "Ready")),
            pressures: pressures.map(|one| names.of(&one.type_)).collect(),
            cordoned: spec.unschedulable == Some(true),
            cordoned_by: node
                .metadata
                .managed_fields
                .iter()
                .flatten()
                .find_map(cordoner)
                .map(|manager| names.of(manager)),
            taints: spec.taints.into_iter().flatten().map(taint).collect(),
            allocatable: amounts(status.allocatable.as_ref())?,
            name,
            labels,
        })
    }

    fn key(&self) -> (Name, Name) {
        (Name::default(), self.name.clone())
    }
}

/// Returns the entry's field manager, if that owns the node's cordon.
fn cordoner(entry: &ManagedFieldsEntry) -> Option<&str> {
    entry.fields_v1.as_ref()?.0.pointer("/f:spec/f:unschedulable")?;
    entry.manager.as_deref()
}

fn readiness(condition: Option<&core::NodeCondition>) -> Readiness {
    let since = condition.and_then(|condition| time(condition.last_transition_time.as_ref()));
    match condition {
        Some(condition) if condition.status == "True" => Readiness::Ready,
        Some(condition) if condition.status == "False" => {
            let why = condition.message.as_ref().or(condition.reason.as_ref());
            Readiness::NotReady { since, why: why.map(|why| message(why)).unwrap_or_default() }
        }
        _ => Readiness::Silent { since },
    }
}

fn share(given: Option<&IntOrString>) -> Option<Share> {
    match given? {
        IntOrString::Int(pods) => Some(Share::Pods(unsigned(*pods))),
        IntOrString::String(percent) => percent.parse().ok(),
    }
}

impl Summary for Budget {
    type Object = PodDisruptionBudget;
    const PATH: &'static str = "/apis/policy/v1/poddisruptionbudgets";
    const WHAT: &'static str = "disruption budgets";
    const IS_LISTED_BY_NAMESPACE: bool = true;

    fn of(budget: PodDisruptionBudget, names: &mut Names) -> Option<Self> {
        let is_current = budget.status.as_ref().is_some_and(|status| {
            budget.metadata.generation.is_none() || status.observed_generation == budget.metadata.generation
        });
        let (spec, status) = (budget.spec.unwrap_or_default(), budget.status.unwrap_or_default());
        let failure = status.conditions.iter().flatten().find(|condition| condition.reason == "SyncFailed");
        let tally = Tally {
            allowed: unsigned(status.disruptions_allowed),
            healthy: unsigned(status.current_healthy),
            wanted: unsigned(status.desired_healthy),
            expected: unsigned(status.expected_pods),
        };
        Some(Self {
            namespace: names.of(&budget.metadata.namespace?),
            name: budget.metadata.name?.into(),
            selector: super::shapes::selector(spec.selector.as_ref()),
            allowance: (share(spec.min_available.as_ref()).map(Allowance::MinAvailable))
                .or(share(spec.max_unavailable.as_ref()).map(Allowance::MaxUnavailable)),
            spares_no_unready: spec.unhealthy_pod_eviction_policy.as_deref() == Some("AlwaysAllow"),
            tally: (is_current && failure.is_none()).then_some(tally),
            fault: failure.map(|failure| text::hearsay(&failure.message)),
        })
    }
}

impl Summary for Event {
    type Object = core::Event;
    const PATH: &'static str = "/api/v1/events";
    const WHAT: &'static str = "events";

    fn of(event: core::Event, names: &mut Names) -> Option<Self> {
        let (about, series) = (event.involved_object, event.series.unwrap_or_default());
        // The scheduler's events have only the newer timestamp fields, and no `lastTimestamp`.
        let precise = series.last_observed_time.or(event.event_time);
        let precise = precise.and_then(|at| Timestamp::from_second(at.0.as_second()).ok());
        let mut name = |text: Option<String>| names.of(&text.unwrap_or_default());
        Some(Self {
            kind: name(about.kind),
            namespace: name(about.namespace),
            name: name(about.name),
            reason: name(event.reason),
            message: message(&event.message.unwrap_or_default()),
            is_warning: event.type_.as_deref() == Some("Warning"),
            count: unsigned(series.count.or(event.count).unwrap_or(1)),
            at: time(event.last_timestamp.as_ref())
                .max(precise)
                .or(time(event.metadata.creation_timestamp.as_ref())),
        })
    }
}
