//! This module models Pod affinity, anti-affinity and topology spread as counts of Pods in each topology domain.

use std::collections::{BTreeMap, HashMap};
use std::rc::Rc;

use super::candidate_nodes::CandidateNode;
use crate::fleet::workloads::{NodeConstraints, PodMatcher, PodRole, PodShape, TopologySpread};

/// Says which Pods a `TopologyCounter` counts.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum CountedPods<'a> {
    /// The Pods that an anti-affinity term selects.
    AntiAffinityTargets(&'a PodMatcher),
    /// The Pods that have the anti-affinity term. It also keeps the selected Pods from being scheduled beside them.
    AntiAffinityOwners(&'a PodMatcher),
    /// The Pods that match all of a Pod's affinity terms, grouped by one term's topology key.
    AffinityTargets(&'a [PodMatcher], &'a str),
    /// The Pods that one topology spread selects. All of the Pod's spreads, and its node constraints, decide which nodes count.
    Spread(&'a TopologySpread, &'a [TopologySpread], &'a NodeConstraints),
}

/// Holds everything that decides which domain a node is in. Many counters share one `DomainRule`.
#[derive(Clone, Default, PartialEq, Eq, PartialOrd, Ord)]
struct DomainRule<'a> {
    topology: &'a str,
    /// A node is in a domain only if it has these labels, matches `meets`, and has only taints that `tolerated_by` tolerates.
    labels: Vec<&'a str>,
    meets: Option<&'a NodeConstraints>,
    tolerated_by: Option<&'a NodeConstraints>,
}

/// Assigns each candidate node to a topology domain.
pub struct Domains {
    /// Identifies this assignment among those of the `SchedulingModel`.
    pub id: usize,
    /// The domain of each candidate node, or `None` if it is in no domain.
    pub by_node: Vec<Option<u32>>,
    pub count: usize,
}

/// Defines one count of Pods per topology domain. The counts themselves are in `SchedulingState`.
pub struct TopologyCounter<'a> {
    counted: CountedPods<'a>,
    pub domains: Rc<Domains>,
}

/// Links the Pods of one shape to the counters that count or constrain them. Each number is a counter's index.
#[derive(Default)]
pub struct CounterLinks<'a> {
    pub counted_in: Vec<usize>,
    pub anti_affinity: Vec<usize>,
    pub affinity: Vec<usize>,
    pub spreads: Vec<(usize, &'a TopologySpread)>,
}

impl<'a> CountedPods<'a> {
    fn all_of(shape: &'a PodShape) -> impl Iterator<Item = Self> {
        let anti_affinity = shape
            .pod_anti_affinity
            .iter()
            .flat_map(|matcher| [Self::AntiAffinityTargets(matcher), Self::AntiAffinityOwners(matcher)]);
        let affinity = shape
            .pod_affinity
            .iter()
            .map(|matcher| Self::AffinityTargets(&shape.pod_affinity, &matcher.topology_key));
        let spread = shape.spread.iter().map(|own| Self::Spread(own, &shape.spread, &shape.constraints));
        anti_affinity.chain(affinity.chain(spread).filter(|_| shape.role == PodRole::Replica))
    }

    fn includes(self, shape: &PodShape) -> bool {
        match self {
            Self::AntiAffinityTargets(matcher) | Self::Spread(TopologySpread { matcher, .. }, ..) => {
                matcher.matches(shape)
            }
            Self::AntiAffinityOwners(matcher) => shape.pod_anti_affinity.contains(matcher),
            Self::AffinityTargets(all, _) => all.iter().all(|matcher| matcher.matches(shape)),
        }
    }

    fn domain_rule(self) -> DomainRule<'a> {
        match self {
            Self::AntiAffinityTargets(matcher) | Self::AntiAffinityOwners(matcher) => {
                DomainRule { topology: &matcher.topology_key, ..DomainRule::default() }
            }
            Self::AffinityTargets(_, topology) => DomainRule { topology, ..DomainRule::default() },
            Self::Spread(own, all, constraints) => DomainRule {
                topology: &own.matcher.topology_key,
                labels: all.iter().map(|one| &*one.matcher.topology_key).collect(),
                meets: own.honours_affinity.then_some(constraints),
                tolerated_by: own.honours_taints.then_some(constraints),
            },
        }
    }
}

impl DomainRule<'_> {
    fn domain<'s>(&self, node: &'s CandidateNode) -> Option<&'s str> {
        let counts = self.labels.iter().all(|key| node.labels.get(key).is_some())
            && self.meets.is_none_or(|constraints| constraints.are_met_by(&node.labels))
            && self.tolerated_by.is_none_or(|constraints| constraints.untolerated(&*node.taints).is_none());
        node.labels.get(self.topology).filter(|_| counts)
    }

    fn assign(&self, candidates: &[CandidateNode], number: usize) -> Domains {
        let mut indices = HashMap::with_hasher(rustc_hash::FxBuildHasher);
        let index = |node| {
            let next = indices.len() as u32;
            Some(*indices.entry(self.domain(node)?).or_insert(next))
        };
        Domains { id: number, by_node: candidates.iter().map(index).collect(), count: indices.len() }
    }
}

/// Builds every counter that the shapes need, and each shape's links to the counters.
pub fn build_counters<'a>(
    shapes: &[&'a PodShape],
    candidates: &[CandidateNode],
) -> (Vec<TopologyCounter<'a>>, Vec<CounterLinks<'a>>) {
    let (mut indices, mut counters, mut rules) = (BTreeMap::new(), Vec::new(), BTreeMap::new());
    for counted in shapes.iter().flat_map(|shape| CountedPods::all_of(shape)) {
        indices.entry(counted).or_insert_with(|| {
            let number = rules.len();
            let domains = rules
                .entry(counted.domain_rule())
                .or_insert_with_key(|own| Rc::new(own.assign(candidates, number)));
            counters.push(TopologyCounter { counted, domains: domains.clone() });
            counters.len() - 1
        });
    }
    let ties_of = |shape: &&'a PodShape| {
        let mut links = CounterLinks::default();
        for (index, counter) in
            counters.iter().enumerate().filter(|(_, counter)| counter.counted.includes(shape))
        {
            links.counted_in.push(index);
            match counter.counted {
                CountedPods::AntiAffinityTargets(matcher) => {
                    links.anti_affinity.push(indices[&CountedPods::AntiAffinityOwners(matcher)])
                }
                CountedPods::AntiAffinityOwners(matcher) => {
                    links.anti_affinity.push(indices[&CountedPods::AntiAffinityTargets(matcher)])
                }
                CountedPods::AffinityTargets(..) | CountedPods::Spread(..) => {}
            }
        }
        for counted in CountedPods::all_of(shape) {
            match counted {
                CountedPods::AffinityTargets(..) => links.affinity.push(indices[&counted]),
                CountedPods::Spread(own, ..) => links.spreads.push((indices[&counted], own)),
                CountedPods::AntiAffinityTargets(_) | CountedPods::AntiAffinityOwners(_) => {}
            }
        }
        links
    };
    let links = shapes.iter().map(ties_of).collect();
    (counters, links)
}
