//! This module evicts Pods. It spares the last Ready Pod of a replicated workload, and backs off when the API server asks it to.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use jiff::{SignedDuration, Timestamp};

use crate::clock::Clock;
use crate::fleet::Problem;
use crate::fleet::workloads::{Muster, Name, Pod, Strength};
use crate::kubernetes::{Eviction, Hands, Resident};

/// The same interval that kubectl uses.
const ASK_AGAIN_AFTER_REFUSAL: SignedDuration = SignedDuration::from_secs(5);

/// Explains why a Pod can't be evicted yet.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, thiserror::Error)]
pub enum Holder {
    #[error("the budget {0}")]
    Budget(String),
    #[error("a budget over {0}")]
    UnnamedBudget(String),
    #[error("{0}, which is under two budgets")]
    TwoBudgets(String),
    #[error("another Pod of {0} to be Ready")]
    LastReady(String),
    #[error("the deletion of the namespace {0}")]
    Namespace(Name),
    #[error("{workload}, whose eviction is refused ({said})")]
    Refusal { workload: String, said: String },
    #[error("a busy cluster")]
    Busy,
}

impl Holder {
    /// Returns true for a blocker that clears either soon or never, unlike a PDB, which can be worth a long wait.
    pub fn is_a_fault(&self) -> bool {
        matches!(self, Self::LastReady(_) | Self::Refusal { .. })
    }
}

/// Sends a drain's eviction requests, and tracks when each may be retried.
pub struct Evictions<'a> {
    hands: &'a Hands,
    clock: &'a Clock,
    /// The UIDs of the Pods whose eviction was granted.
    granted: BTreeSet<String>,
    /// The latest blocker of each Pod, by UID.
    holders: BTreeMap<String, Holder>,
    /// When each blocker may be retried. The answer for one Pod stands for all Pods with the same blocker.
    not_before: BTreeMap<Holder, Timestamp>,
    asked_this_round: BTreeSet<Holder>,
    /// Each namespace's Pods, as of this round.
    pods: BTreeMap<Name, Vec<Arc<Pod>>>,
    /// The workloads that have been seen with more than one Pod.
    several: BTreeSet<String>,
    /// The delay that the API server has asked for.
    pause: Duration,
}

impl<'a> Evictions<'a> {
    pub fn new(hands: &'a Hands, clock: &'a Clock, strengths: &[Strength]) -> Self {
        let (granted, holders, not_before, asked_this_round, pods, pause) = Default::default();
        let several = strengths.iter().filter(|one| one.ready > 1).map(Strength::id).collect();
        Self { hands, clock, granted, holders, not_before, asked_this_round, pods, several, pause }
    }

    pub fn count(&self) -> usize {
        self.granted.len()
    }

    /// Clears this round's caches, and returns the delay that the API server asked for.
    pub fn end_round(&mut self) -> Duration {
        self.pods.clear();
        self.asked_this_round.clear();
        std::mem::take(&mut self.pause)
    }

    /// Returns how many Ready Pods the workload has, less those that were evicted since they were listed.
    pub async fn ready(&mut self, workload: &Strength) -> Result<usize, Problem> {
        Ok(Muster::of(self.pods_in(&workload.namespace).await?.iter().map(|pod| &**pod)).ready(workload))
    }

    async fn pods_in(&mut self, namespace: &Name) -> Result<&[Arc<Pod>], Problem> {
        if !self.pods.contains_key(namespace) {
            self.pods.insert(namespace.clone(), self.hands.0.pods_in(namespace).await?);
        }
        Ok(&self.pods[namespace])
    }

    async fn is_last_ready(&mut self, pod: &Pod) -> Result<bool, Problem> {
        let Some(owner) = pod.owner.as_ref().filter(|_| pod.is_ready && pod.is_long_running()) else {
            return Ok(false);
        };
        let is_sibling =
            |other: &&Arc<Pod>| other.owner == pod.owner && other.name != pod.name && other.is_evictable();
        let siblings: Vec<bool> =
            self.pods_in(&pod.namespace).await?.iter().filter(is_sibling).map(|it| it.is_ready).collect();
        if !siblings.is_empty() {
            self.several.insert(pod.workload_id());
        }
        if siblings.contains(&true) || !self.several.contains(&pod.workload_id()) {
            return Ok(false);
        }
        // The workload may have been scaled down to one replica since.
        Ok(!siblings.is_empty()
            || self.hands.0.replicas_wanted(&pod.namespace, owner).await.is_none_or(|wanted| wanted > 1))
    }

    /// Tries to evict the Pod, and returns what blocks the eviction, if anything.
    pub async fn ask(&mut self, resident: &Resident) -> Result<Option<Holder>, Problem> {
        let (pod, now) = (&resident.pod, self.clock.now());
        let is_resting = |holder: &&Holder| {
            self.asked_this_round.contains(*holder)
                || self.not_before.get(*holder).is_some_and(|at| now < *at)
        };
        if !self.pause.is_zero() {
            return Ok(Some(Holder::Busy));
        } else if let Some(holder) = self.holders.get(&resident.uid).filter(is_resting) {
            return Ok(Some(holder.clone()));
        } else if self.is_last_ready(pod).await? {
            return Ok(Some(Holder::LastReady(pod.workload_id())));
        }
        // If the reply is lost, the Pod may have been evicted anyway, so the cached Pod lists are dropped.
        let answer = self.hands.evict(resident).await.inspect_err(|_| self.pods.clear())?;
        let (holder, rest) = match answer {
            Eviction::Granted => {
                self.granted.insert(resident.uid.clone());
                if let Some(pods) = self.pods.get_mut(&pod.namespace) {
                    pods.retain(|other| other.name != pod.name);
                }
                return Ok(None);
            }
            Eviction::Later(pause) => {
                self.pause = pause;
                return Ok(Some(Holder::Busy));
            }
            Eviction::Held(budget, pause) => {
                let named = budget.map(|name| Holder::Budget(format!("{}/{name}", pod.namespace)));
                let rest = pause.and_then(|pause| pause.try_into().ok()).unwrap_or_default();
                (named.unwrap_or_else(|| Holder::UnnamedBudget(pod.workload_id())), rest)
            }
            Eviction::UnderTwoBudgets => (Holder::TwoBudgets(pod.workload_id()), SignedDuration::ZERO),
            Eviction::NamespaceTerminating => {
                (Holder::Namespace(pod.namespace.clone()), ASK_AGAIN_AFTER_REFUSAL)
            }
            Eviction::Refused(said) => {
                (Holder::Refusal { workload: pod.workload_id(), said }, ASK_AGAIN_AFTER_REFUSAL)
            }
        };
        self.not_before.insert(holder.clone(), now + rest);
        self.asked_this_round.insert(holder.clone());
        self.holders.insert(resident.uid.clone(), holder.clone());
        Ok(Some(holder))
    }
}
