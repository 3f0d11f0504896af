//! The planner for rollouts: one goal over many clusters, in waves.

mod order;
mod outlook;
mod path;

use std::collections::{BTreeMap, BTreeSet};

pub use order::BlindSpots;
use order::{Ranking, Tier};
use path::Path;

use super::model::{Kind, Member, Pace, Task, Wave};
use super::proposal::{self, LeftOut, Needless, Proposal};
use crate::change::{self, Assignment, Change, Guard, Misuse, NotAnAssignment, Policy};
use crate::fleet::{ClusterView, NotAVersion, ResourceId, VersionPrefix, catalogue};
use crate::poll::cloud::Wants;
use crate::text::{self, count};

#[derive(Clone, Debug, PartialEq)]
pub enum Goal {
    /// Without a version: a selected cluster's channel target, and each pool's control plane.
    Upgrade(Option<VersionPrefix>),
    /// A [`Change::Set`] or [`Change::ClosePort`], on each selected resource.
    Apply(Change),
    /// Each selected pool that lacks these settings, by a migration to a new one.
    Replace(Vec<Assignment>),
}

#[derive(Debug, thiserror::Error)]
pub enum NotAGoal {
    #[error("Type upgrade, upgrade VERSION, close-port, settings as PATH=VALUE, or replace PATH=VALUE.")]
    Unknown,
    #[error(transparent)]
    Version(#[from] NotAVersion),
    #[error(transparent)]
    Assignment(#[from] NotAnAssignment),
}

/// What a rollout is for.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Selection {
    pub resources: Vec<ResourceId>,
    /// Whether an upgrade may take along the control plane or pools that stand in its way.
    pub may_widen: bool,
    pub blind_spots: BlindSpots,
}

impl Goal {
    /// What its preview goes by, of the optional sources.
    pub fn wants(&self) -> Wants {
        match self {
            Self::Upgrade(_) => Change::Upgrade(None).wants(),
            Self::Apply(change) => change.wants(),
            Self::Replace(edits) => Change::Set(edits.clone()).wants(),
        }
    }

    /// Settings are a cluster's if any of them is a cluster's alone, and otherwise a pool's.
    pub fn applies_to(&self, id: &ResourceId) -> bool {
        let assignments = match self {
            Self::Apply(Change::Set(assignments)) => assignments,
            Self::Replace(_) => return id.pool.is_some(),
            _ => return true,
        };
        let is_clusters = |path: &str| {
            catalogue::find(catalogue::POOL, path).is_none()
                && catalogue::find(catalogue::CLUSTER, path).is_some()
        };
        id.pool.is_none() == assignments.iter().any(|assignment| is_clusters(&assignment.path))
    }
}

impl std::str::FromStr for Goal {
    type Err = NotAGoal;

    fn from_str(text: &str) -> Result<Self, NotAGoal> {
        match text.split_whitespace().collect::<Vec<_>>()[..] {
            ["upgrade"] => Ok(Self::Upgrade(None)),
            ["upgrade", to] => Ok(Self::Upgrade(Some(to.parse()?))),
            ["close-port"] => Ok(Self::Apply(Change::ClosePort)),
            ["replace", ref words @ ..] if !words.is_empty() => {
                Ok(Self::Replace(words.iter().map(|word| word.parse()).collect::<Result<_, _>>()?))
            }
            ref words if text.contains('=') => {
                Ok(Self::Apply(Change::Set(words.iter().map(|word| word.parse()).collect::<Result<_, _>>()?)))
            }
            _ => Err(NotAGoal::Unknown),
        }
    }
}

impl std::fmt::Display for Goal {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Upgrade(None) => write!(f, "Upgrade"),
            Self::Upgrade(Some(to)) => write!(f, "Upgrade to {to}"),
            Self::Apply(Change::Set(assignments)) => write!(f, "Set {}", text::join(assignments, " ")),
            Self::Replace(edits) => write!(f, "Replace pools, for {},", text::join(edits, " ")),
            Self::Apply(_) => write!(f, "Close the read-only port"),
        }
    }
}

/// `views` are fresh, one for each cluster that the selection touches.
pub fn propose(
    goal: &Goal,
    selection: &Selection,
    views: &[ClusterView],
    policy: &Policy,
    pace: Pace,
) -> Result<Proposal, Misuse> {
    let ranking = Ranking(&policy.order);
    let (mut tiers, mut left_out) = (BTreeMap::<Tier, Vec<Path>>::new(), Vec::new());
    for view in views {
        let path = Path::to(goal, selection, view, policy)?;
        left_out.extend(path.left_out(goal));
        if path.is_empty() {
            continue;
        }
        let tier = ranking.tier(&view.cluster);
        match ranking.holding_back(&tier, &selection.blind_spots) {
            Some(unread) => left_out
                .push(LeftOut { resource: view.cluster.id.clone().into(), why: Needless::HeldBack(unread) }),
            None => tiers.entry(tier).or_default().push(path),
        }
    }
    let paths = || tiers.values().flatten();
    let mut verdicts: Vec<_> = paths().flat_map(|path| path.verdicts.clone()).collect();
    // The gate would be blind there, even for a step that takes no node.
    let is_said =
        |path: &&Path| path.verdicts.iter().any(|(_, verdict)| verdict.guard == Guard::WorkloadsUnknown);
    let unseen =
        |path: &Path| Some((path.start.cluster.id.clone().into(), change::unseen_workloads(path.start)?));
    verdicts.extend(paths().filter(|path| !is_said(path)).filter_map(unseen));
    let (names_tiers, order) = (tiers.len() > 1, ranking.in_words(tiers.keys()));
    let title = format!("{goal} on {}", count(paths().count(), "cluster"));
    let members = paths().map(|path| Member::of(path.start)).collect();
    let remarks = outlook::remarks(&paths().collect::<Vec<_>>());
    let waves: Vec<Wave> =
        tiers.into_iter().flat_map(|(tier, paths)| waves(&tier, names_tiers, paths)).collect();
    let regions = outlook::Region::all(&waves, views, pace.max_parallel.get());
    let shortfalls: Vec<_> = regions.iter().filter_map(|region| region.shortfall(&verdicts)).collect();
    verdicts.extend(shortfalls);
    verdicts.sort_by(|a, b| (a.1.guard, &a.0).cmp(&(b.1.guard, &b.0)));
    verdicts.dedup();
    Ok(Proposal {
        kind: Kind::Rollout,
        outlook: regions.iter().map(ToString::to_string).chain(remarks).collect(),
        stages: proposal::stages(waves, &pace),
        title,
        members,
        order,
        pace,
        verdicts,
        left_out,
    })
}

/// The canary goes alone, and each wave is then twice the last.
fn waves(tier: &Tier, names_tier: bool, mut paths: Vec<Path>) -> Vec<Wave> {
    paths.retain(|path| !path.tasks.is_empty());
    paths.sort_by_key(fitness_as_canary);
    let mut waves = Vec::new();
    let mut size = 1;
    while !paths.is_empty() {
        let about = [names_tier.then_some(tier.name.as_str()), waves.is_empty().then_some("canary")];
        let (tasks, deletions): (Vec<Vec<Task>>, Vec<Vec<Task>>) =
            paths.drain(..paths.len().min(size)).map(|path| (path.tasks, path.deletions)).unzip();
        waves.push(Wave { about: text::join(about.into_iter().flatten(), ", "), tasks: tasks.concat() });
        // As a wave of their own, they come after the soak and any approval.
        waves.extend(
            Some(deletions.concat())
                .filter(|all| !all.is_empty())
                .map(|tasks| Wave { about: "the old pools".into(), tasks }),
        );
        size *= 2;
    }
    waves
}

/// Best is the smallest cluster that has no risks, and has nodes to prove something on.
fn fitness_as_canary(path: &Path) -> impl Ord + use<> {
    let risks: BTreeSet<Guard> = path.tasks.iter().flat_map(|task| task.risks.clone()).collect();
    let nodes = path.start.cluster.nodes().unwrap_or(u32::MAX);
    (risks.contains(&Guard::Protected), !risks.is_empty(), nodes == 0, nodes)
}
