//! This module evaluates node selectors, node affinity and tolerations as the scheduler does.

use std::fmt;

use super::Name;
use crate::fleet::Taint;
use crate::text;

/// Holds an object's labels, sorted by key. The strings are shared, since a pool's nodes have mostly the same labels.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Labels(Vec<(Name, Name)>);

/// Mirrors the operator of a selector requirement.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, strum::EnumString)]
pub enum Operator {
    In,
    NotIn,
    Exists,
    DoesNotExist,
    Gt,
    Lt,
}

/// Holds one expression of a label selector or a node selector.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Requirement {
    pub key: String,
    pub operator: Operator,
    pub values: Vec<String>,
}

/// Mirrors `nodeSelectorTerms`: a node matches if it meets all requirements of any one term. An empty term matches nothing.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct NodeSelectorTerms(pub Vec<Vec<Requirement>>);

/// Mirrors a Pod's toleration.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Toleration {
    /// An empty key matches every key.
    pub key: String,
    /// `None` matches every value.
    pub value: Option<String>,
    /// The effect as GKE's API writes it, such as `NO_SCHEDULE`. An empty effect matches every effect.
    pub effect: String,
}

/// Holds what a Pod requires of a node apart from resources: its selector, affinity, tolerations and RuntimeClass.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct NodeConstraints {
    pub selector: Vec<Requirement>,
    pub affinity: Option<NodeSelectorTerms>,
    pub tolerations: Vec<Toleration>,
    pub runtime_class: Option<String>,
    /// Names of the Pod's constraints that depend on other Pods. The explanation for a pending Pod doesn't evaluate them.
    pub unevaluated: Vec<&'static str>,
}

impl FromIterator<(Name, Name)> for Labels {
    /// If a key is repeated, the last value wins.
    fn from_iter<I: IntoIterator<Item = (Name, Name)>>(pairs: I) -> Self {
        Self(pairs.into_iter().collect::<std::collections::BTreeMap<_, _>>().into_iter().collect())
    }
}

impl Labels {
    /// The pseudo-label that holds a node's name, so that `matchFields` can be evaluated like a label requirement.
    pub const NAME_FIELD: &str = "metadata.name";

    pub fn get(&self, key: &str) -> Option<&str> {
        self.0.binary_search_by(|(own, _)| (**own).cmp(key)).ok().map(|index| &*self.0[index].1)
    }

    pub fn iter(&self) -> impl Iterator<Item = (Name, Name)> {
        self.0.iter().cloned()
    }
}

impl Requirement {
    pub fn equal(key: &str, value: &str) -> Self {
        Self { key: key.into(), operator: Operator::In, values: vec![value.into()] }
    }

    pub fn matches(&self, labels: &Labels) -> bool {
        let value = labels.get(&self.key);
        let is_listed = value.is_some_and(|value| self.values.iter().any(|listed| listed == value));
        let order = || Some(value?.parse::<i64>().ok()?.cmp(&self.values.first()?.parse().ok()?));
        match self.operator {
            Operator::In => is_listed,
            Operator::NotIn => !is_listed,
            Operator::Exists => value.is_some(),
            Operator::DoesNotExist => value.is_none(),
            Operator::Gt => order().is_some_and(|order| order.is_gt()),
            Operator::Lt => order().is_some_and(|order| order.is_lt()),
        }
    }
}

impl fmt::Display for Requirement {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (key, values) = (&self.key, text::join(&self.values, " or "));
        match self.operator {
            Operator::In => write!(f, "{key}={values}"),
            Operator::NotIn => write!(f, "{key} other than {values}"),
            Operator::Exists => write!(f, "the label {key}"),
            Operator::DoesNotExist => write!(f, "no label {key}"),
            Operator::Gt => write!(f, "{key}>{values}"),
            Operator::Lt => write!(f, "{key}<{values}"),
        }
    }
}

impl NodeSelectorTerms {
    /// Returns the node label keys that the terms mention.
    pub fn keys(&self) -> impl Iterator<Item = &str> {
        self.0.iter().flatten().map(|one| one.key.as_str())
    }
    pub fn matches(&self, labels: &Labels) -> bool {
        self.0.iter().any(|term| !term.is_empty() && term.iter().all(|one| one.matches(labels)))
    }

    /// If no term matches, returns the first failing requirement of the term with the fewest failures.
    pub fn unmet(&self, labels: &Labels) -> Option<Requirement> {
        let failing = |term: &Vec<Requirement>| {
            term.iter().filter(|one| !one.matches(labels)).cloned().collect::<Vec<_>>()
        };
        match self.0.iter().filter(|term| !term.is_empty()).map(failing).min_by_key(Vec::len) {
            Some(closest) => closest.into_iter().next(),
            None => {
                Some(Requirement { key: "an empty term".into(), operator: Operator::In, values: Vec::new() })
            }
        }
    }
}

impl Toleration {
    fn tolerates(&self, taint: &Taint) -> bool {
        (self.key.is_empty() || self.key == taint.key)
            && self.value.as_ref().is_none_or(|value| *value == taint.value)
            && (self.effect.is_empty() || self.effect == taint.effect)
    }
}

impl NodeConstraints {
    /// Returns the node label keys that the selector and the affinity mention.
    pub fn keys(&self) -> impl Iterator<Item = &str> {
        self.selector
            .iter()
            .map(|one| one.key.as_str())
            .chain(self.affinity.iter().flat_map(NodeSelectorTerms::keys))
    }

    /// Returns the values that the Pod requires for a label, by its selector or by its only affinity term.
    pub(super) fn required_values(&self, key: &str) -> Option<&[String]> {
        let term = self.affinity.iter().filter(|terms| terms.0.len() == 1).flat_map(|terms| &terms.0[0]);
        let mut all = self.selector.iter().chain(term);
        all.find(|one| one.key == key && one.operator == Operator::In).map(|one| &one.values[..])
    }

    pub fn wants_gvisor(&self) -> bool {
        self.runtime_class.as_deref() == Some("gvisor")
    }

    pub fn unmet(&self, labels: &Labels) -> Option<Requirement> {
        let by_selector = self.selector.iter().find(|one| !one.matches(labels)).cloned();
        by_selector.or_else(|| self.affinity.as_ref()?.unmet(labels))
    }

    pub fn tolerates_cordon(&self) -> bool {
        self.untolerated([&Taint::no_schedule("node.kubernetes.io/unschedulable", "")]).is_none()
    }

    pub fn are_met_by(&self, labels: &Labels) -> bool {
        self.selector.iter().all(|one| one.matches(labels))
            && self.affinity.as_ref().is_none_or(|terms| terms.matches(labels))
    }

    /// Returns the first taint that keeps the Pod off the node.
    pub fn untolerated<'a>(&self, taints: impl IntoIterator<Item = &'a Taint>) -> Option<&'a Taint> {
        let mut hard = taints.into_iter().filter(|taint| !taint.is_prefer_no_schedule());
        hard.find(|taint| !self.tolerations.iter().any(|toleration| toleration.tolerates(taint)))
    }
}
