//! Finds each cluster's path to a goal, and sorts the clusters into waves.

use std::collections::{BTreeMap, BTreeSet};

use futures::{StreamExt, TryStreamExt};

use super::{Pace, Rollout, State, Task, TaskState, Wave};
use crate::change::{Change, ChangeId, Executor, Facts, Guard, Level, Plan, Policy, Verdict};
use crate::fleet::{ClusterId, MAX_SKEW, Pool, Problem, ResourceId, Size, VersionPrefix};
use crate::text::{self, count};

#[derive(Clone, Debug, PartialEq)]
pub enum Goal {
    /// Without a version: a selected cluster's channel target, and each pool's control plane.
    Upgrade(Option<VersionPrefix>),
    /// A [`Change::Set`] or [`Change::ClosePort`], on each selected resource.
    Apply(Change),
}

impl std::str::FromStr for Goal {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        match text.split_whitespace().collect::<Vec<_>>()[..] {
            ["upgrade"] => Ok(Self::Upgrade(None)),
            ["upgrade", to] => {
                Ok(Self::Upgrade(Some(to.parse::<VersionPrefix>().map_err(|why| why.to_string())?)))
            }
            ["close-port"] => Ok(Self::Apply(Change::ClosePort)),
            ref words if text.contains('=') => Ok(Self::Apply(Change::Set(
                words
                    .iter()
                    .map(|word| word.parse::<crate::change::Assignment>())
                    .collect::<Result<_, _>>()
                    .map_err(|why| why.to_string())?,
            ))),
            _ => Err("Type upgrade, upgrade VERSION, close-port, or settings as PATH=VALUE.".into()),
        }
    }
}

/// A rollout that nobody has confirmed yet.
#[derive(Clone, Debug)]
pub struct Proposal {
    pub title: String,
    pub waves: Vec<Wave>,
    /// Blocks and risks.
    pub verdicts: Vec<(ResourceId, Verdict)>,
    /// Selected resources that are already there, or are Autopilot's.
    pub skipped: usize,
    pub pace: Pace,
}

/// A fresh read of each cluster that the selection touches.
pub async fn read_facts(executor: &Executor, selected: &[ResourceId]) -> Result<Vec<Facts>, Problem> {
    let clusters: BTreeSet<ClusterId> = selected.iter().map(|id| id.cluster.clone()).collect();
    futures::stream::iter(clusters)
        .map(|id| async move { executor.facts(&id).await })
        .buffered(8)
        .try_collect()
        .await
}

/// One cluster's steps, each planned on the cluster as those before will leave it.
struct Path<'a> {
    facts: Facts,
    policy: &'a Policy,
    tasks: Vec<Task>,
    verdicts: Vec<(ResourceId, Verdict)>,
}

impl Path<'_> {
    /// Returns whether the path can go on.
    fn add(&mut self, resource: ResourceId, change: &Change) -> Result<bool, String> {
        let plan = Plan::new(&resource, change, &self.facts, self.policy)?;
        let cluster = self.facts.cluster.clone();
        let nodes = resource.pool.as_ref().map_or(cluster.nodes(), |name| cluster.pool(name)?.size.total());
        for step in plan.steps() {
            self.facts.cluster = step.after.clone();
            self.tasks.push(Task {
                resource: resource.clone(),
                change: step.change.clone(),
                title: step.title.clone(),
                recreates: if step.effect.replaces_nodes(&cluster) { nodes } else { Some(0) },
                accepted: plan.risks(),
                state: TaskState::Waiting,
                detail: String::new(),
                attempt: None,
                known_trouble: BTreeSet::new(),
            });
        }
        if let (Change::Upgrade(_), Ok(operations)) = (change, &mut self.facts.operations) {
            operations.retain(|operation| !operation.is_on(&resource));
        }
        self.verdicts.extend(
            plan.verdicts()
                .iter()
                .filter(|verdict| verdict.level != Level::Note)
                .map(|verdict| (resource.clone(), verdict.clone())),
        );
        Ok(!plan.is_blocked())
    }

    fn upgrade_pools(
        &mut self,
        to: &VersionPrefix,
        wanted: impl Fn(&Pool, &Facts) -> bool,
    ) -> Result<bool, String> {
        let pools = self
            .facts
            .cluster
            .pools
            .iter()
            .filter(|pool| !self.facts.cluster.is_autopilot() && wanted(pool, &self.facts));
        let ids: Vec<ResourceId> = pools.map(|pool| pool.id.clone().into()).collect();
        ids.into_iter()
            .try_fold(true, |fine, id| Ok(self.add(id, &Change::Upgrade(Some(to.clone())))? && fine))
    }

    /// The control plane first, a minor at a time, with pools brought along before they would fall too far behind.
    fn upgrade(&mut self, to: Option<&VersionPrefix>, selected: &[&ResourceId]) -> Result<(), String> {
        let id: ResourceId = self.facts.cluster.id.clone().into();
        let by_channel = self
            .facts
            .offer
            .as_ref()
            .ok()
            .filter(|_| selected.contains(&&id))
            .and_then(|offer| offer.channel_target(&self.facts.cluster));
        let goal = to.cloned().or(by_channel.map(VersionPrefix::from));
        while let Some((goal, current)) = goal
            .as_ref()
            .zip(self.facts.cluster.version)
            .filter(|(goal, current)| goal.locate(*current).is_lt())
        {
            let next = goal.minor().min(current.minor().next());
            let in_the_way = |pool: &Pool, facts: &Facts| {
                pool.version.is_some_and(|version| version.minor().behind(next) > MAX_SKEW)
                    || (next > current.minor() && pool.is_half_upgraded(facts.known_operations()))
            };
            let hop = if next == goal.minor() { goal.clone() } else { next.into() };
            let moved = self.upgrade_pools(&current.into(), in_the_way)?
                && self.add(id.clone(), &Change::Upgrade(Some(hop)))?;
            if !moved || self.facts.cluster.version == Some(current) {
                return Ok(());
            }
        }
        let Some(control_plane) = self.facts.cluster.version else {
            return self.add(id, &Change::Upgrade(None)).map(drop);
        };
        let goal = to.filter(|to| !to.matches(control_plane)).cloned().unwrap_or(control_plane.into());
        // A cluster that is selected without any of its pools stands for all of them.
        let is_selected = |pool: &Pool| selected == [&id] || selected.contains(&&pool.id.clone().into());
        let falls_short = |pool: &Pool, facts: &Facts| match pool.version.map(|version| goal.locate(version))
        {
            Some(std::cmp::Ordering::Equal) => pool.is_half_upgraded(facts.known_operations()),
            place => place.is_none_or(|place| place.is_lt()),
        };
        self.upgrade_pools(&goal, |pool, facts| is_selected(pool) && falls_short(pool, facts)).map(drop)
    }
}

impl Proposal {
    pub fn new(
        goal: &Goal,
        selected: &[ResourceId],
        facts: &[Facts],
        policy: &Policy,
        pace: Pace,
    ) -> Result<Self, String> {
        let (mut paths, mut verdicts) = (Vec::new(), Vec::new());
        for facts in facts {
            let mut path = Path { facts: facts.clone(), policy, tasks: Vec::new(), verdicts: Vec::new() };
            // A busy cluster is waited for when its turn comes.
            path.facts
                .operations
                .iter_mut()
                .for_each(|operations| operations.retain(|operation| !operation.is_active()));
            let own: Vec<&ResourceId> = selected.iter().filter(|id| id.cluster == facts.cluster.id).collect();
            let is_googles = |id: &ResourceId| {
                id.pool
                    .as_ref()
                    .and_then(|name| facts.cluster.pool(name))
                    .is_some_and(|pool| pool.size == Size::Managed)
            };
            match goal {
                Goal::Upgrade(to) => path.upgrade(to.as_ref(), &own)?,
                Goal::Apply(change) => own
                    .into_iter()
                    .filter(|id| !is_googles(id))
                    .try_for_each(|id| path.add(id.clone(), change).map(drop))?,
            }
            verdicts.extend(path.verdicts);
            paths.extend((!path.tasks.is_empty()).then(|| {
                (policy.order.rank(&facts.cluster), facts.cluster.nodes().unwrap_or(u32::MAX), path.tasks)
            }));
        }
        verdicts.sort_by(|a, b| (a.1.guard, &a.0).cmp(&(b.1.guard, &b.0)));
        verdicts.dedup();

        // The canary is the first group's smallest cluster that has no risks, and has nodes to prove something on.
        // Waves then double, and never span two groups.
        let is_protected =
            |tasks: &[Task]| tasks.iter().any(|task| task.accepted.contains(&Guard::Protected));
        paths.sort_by_key(|(rank, nodes, tasks)| {
            (
                *rank,
                is_protected(tasks),
                tasks.iter().any(|task| !task.accepted.is_empty()),
                *nodes == 0,
                *nodes,
            )
        });
        let mut groups: BTreeMap<usize, Vec<Vec<Task>>> = BTreeMap::new();
        paths.into_iter().for_each(|(rank, _, tasks)| groups.entry(rank).or_default().push(tasks));
        let mut waves: Vec<Wave> = Vec::new();
        for mut group in groups.into_values() {
            while !group.is_empty() {
                waves.push(Wave {
                    tasks: group.drain(..group.len().min(1 << waves.len().min(16))).flatten().collect(),
                    ended: None,
                });
            }
        }
        let touched: BTreeSet<&ResourceId> = waves
            .iter()
            .flat_map(|wave| &wave.tasks)
            .map(|task| &task.resource)
            .chain(verdicts.iter().map(|(id, _)| id))
            .collect();
        let what = match goal {
            Goal::Upgrade(to) => {
                format!("Upgrade{}", text::join(to.iter().map(|to| format!(" to {to}")), ""))
            }
            Goal::Apply(Change::Set(assignments)) => format!("Set {}", text::join(assignments, " ")),
            Goal::Apply(_) => "Close the read-only port".into(),
        };
        let title = format!(
            "{what} on {}",
            count(touched.iter().map(|id| &id.cluster).collect::<BTreeSet<_>>().len(), "cluster")
        );
        Ok(Self {
            title,
            skipped: selected.iter().filter(|id| !touched.contains(id)).count(),
            waves,
            verdicts,
            pace,
        })
    }

    fn guards(&self, level: Level) -> BTreeSet<Guard> {
        self.verdicts
            .iter()
            .filter(|(_, verdict)| verdict.level == level)
            .map(|(_, verdict)| verdict.guard)
            .collect()
    }

    pub fn blocks(&self) -> BTreeSet<Guard> {
        self.guards(Level::Block)
    }

    pub fn risks(&self) -> BTreeSet<Guard> {
        self.guards(Level::Risk)
    }

    /// Each step keeps only the risks that it was shown with. The error names what stands in the way.
    pub fn confirm(
        self,
        accepted: &BTreeSet<Guard>,
        executor: &Executor,
    ) -> Result<Rollout, BTreeSet<Guard>> {
        let objections = &self.blocks() | &(&self.risks() - accepted);
        if !objections.is_empty() {
            return Err(objections);
        }
        Ok(Rollout {
            version: super::store::FORMAT,
            id: ChangeId::random(),
            title: self.title,
            created: executor.now(),
            endpoint: executor.endpoint().into(),
            context: executor.policy().context.clone(),
            pace: self.pace,
            state: State::Running,
            reason: String::new(),
            waves: self.waves,
        })
    }
}
