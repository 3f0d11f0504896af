//! The commands that change something, and the [`Change`] that each stands for.

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::sync::Arc;

use clap::builder::ArgPredicate;
use clap::{Arg, Args, Subcommand};
use jiff::Timestamp;
use strum::{IntoEnumIterator, VariantNames};

use crate::change::{Amount, Assignment, Change, Count, Draining, Guard, Level};
use crate::fleet::maintenance::{Exclusion, NotATime, Scope};
use crate::fleet::workloads::{Allowance, Name, Share};
use crate::fleet::{IdQuery, VersionPrefix};
use crate::job::SavedPlan;
use crate::job::rollout::Goal;
use crate::text;

#[derive(Args, Clone, Debug)]
pub struct Consent {
    /// Print the plan and its request, and send nothing
    #[arg(long, default_value_if("save_plan", ArgPredicate::IsPresent, "true"))]
    pub dry_run: bool,
    /// As --dry-run, and write the plan to a file for `fleetglass apply`
    #[arg(long, value_name = "FILE", conflicts_with = "no_wait")]
    pub save_plan: Option<PathBuf>,
    /// The plan that is being applied.
    #[arg(skip)]
    pub saved: Option<Arc<SavedPlan>>,
    /// Don't ask for confirmation; each risk still needs --accept
    #[arg(long, short)]
    pub yes: bool,
    /// Accept a risk by its id, such as big-shrink
    #[arg(long, value_name = "GUARD", value_delimiter = ',', value_parser = guard)]
    pub accept: Vec<Guard>,
    /// Return once GKE has the last request; `fleetglass wait` follows it later
    #[arg(long)]
    pub no_wait: bool,
}

impl Consent {
    /// The risks that the flags accept.
    pub fn accepted(&self) -> BTreeSet<Guard> {
        self.accept.iter().copied().collect()
    }
}

#[derive(Args, Debug)]
pub struct Target {
    /// The cluster or pool
    id: IdQuery,
    #[command(flatten)]
    consent: Consent,
}

fn names_a_pool(argument: Arg) -> Arg {
    if argument.get_id() == "id" { argument.help("The pool") } else { argument }
}

fn names_a_cluster(argument: Arg) -> Arg {
    if argument.get_id() == "id" { argument.help("The cluster") } else { argument }
}

#[derive(Args, Debug)]
pub struct Nodes {
    #[command(flatten)]
    target: Target,
    /// Only this node; give it once for each
    #[arg(long = "node", value_name = "NAME")]
    nodes: Vec<String>,
}

#[derive(Args, Debug)]
pub struct Drain {
    #[command(flatten)]
    nodes: Nodes,
    /// When to fail, and say what is left [default: after an hour in which no Pod has left]
    #[arg(long, value_name = "DURATION", value_parser = seconds)]
    give_up_after: Option<u64>,
}

#[derive(Args, Debug)]
#[group(id = "size", multiple = false)]
pub struct Size {
    /// Nodes in each zone: a number, or a difference such as +3, -2 or +50%
    #[arg(long, value_name = "N", allow_hyphen_values = true)]
    per_zone: Option<Amount>,
    /// Nodes in all, or a difference; the result must divide by the number of zones
    #[arg(long, value_name = "N", allow_hyphen_values = true)]
    total: Option<Amount>,
}

#[derive(Args, Debug)]
#[group(required = true, multiple = false)]
pub struct Rule {
    /// The Pods that must stay up: a number, or a percentage
    #[arg(long, value_name = "N")]
    min_available: Option<Share>,
    /// The Pods that may be down: a number, or a percentage
    #[arg(long, value_name = "N")]
    max_unavailable: Option<Share>,
}

#[derive(Args, Debug)]
#[group(required = true, multiple = true)]
pub struct Limits {
    /// Minimum number of nodes in each zone: a number, or a difference such as +3, -2 or +50%
    #[arg(long, value_name = "N", allow_hyphen_values = true)]
    min: Option<Amount>,
    /// Maximum number of nodes in each zone, or a difference
    #[arg(long, value_name = "N", allow_hyphen_values = true)]
    max: Option<Amount>,
    /// Minimum total number of nodes, or a difference
    #[arg(long, value_name = "N", allow_hyphen_values = true, conflicts_with_all = ["min", "max"])]
    total_min: Option<Amount>,
    /// Maximum total number of nodes, or a difference
    #[arg(long, value_name = "N", allow_hyphen_values = true, conflicts_with_all = ["min", "max"])]
    total_max: Option<Amount>,
    /// Turn autoscaling off
    #[arg(long, conflicts_with_all = ["min", "max", "total_min", "total_max"])]
    off: bool,
}

#[derive(Args, Debug)]
pub struct Hold {
    /// The exclusion's name
    name: String,
    /// When it ends: a day or time in UTC, a length from now such as 14d, or end-of-support
    #[arg(long, value_name = "WHEN")]
    until: String,
    /// When it starts [default: now]
    #[arg(long, value_name = "WHEN")]
    start: Option<String>,
    /// no-upgrades, no-minor-upgrades or no-minor-or-node-upgrades
    #[arg(long, default_value = "no-upgrades", value_parser = scope)]
    scope: Scope,
}

#[derive(Debug, Subcommand)]
pub enum Command {
    /// Set a pool's size
    #[command(
        mut_group("size", |group| group.required(true)),
        mut_args(names_a_pool),
        after_help = "Example:\n  fleetglass resize checkout-eu/payments --per-zone 3"
    )]
    Resize {
        #[command(flatten)]
        target: Target,
        #[command(flatten)]
        size: Size,
    },
    /// Upgrade a pool, or a cluster's control plane
    #[command(after_help = "Example:\n  fleetglass upgrade checkout-eu/untrusted --to 1.34")]
    Upgrade {
        #[command(flatten)]
        target: Target,
        /// 1.35, 1.35.8 or a whole version [default: a pool's control plane; a control plane's next step]
        #[arg(long, value_name = "VERSION")]
        to: Option<VersionPrefix>,
    },
    /// Change settings, by API path or alias
    #[command(
        after_help = "Examples:\n  fleetglass set checkout-eu/web pids-limit=8192 labels.tier=front max-surge=3\n  \
        fleetglass set checkout-eu/web taints.gpu=true:NoSchedule cpu-manager=null\n  fleetglass set checkout-eu channel=stable"
    )]
    Set {
        /// The cluster or pool
        #[arg(required_unless_present = "list")]
        id: Option<IdQuery>,
        /// PATH=null returns a setting to its default, or removes a label or taint
        #[arg(value_name = "PATH=VALUE", required_unless_present = "list")]
        assignments: Vec<Assignment>,
        /// List the settings, and change nothing
        #[arg(long, conflicts_with = "id")]
        list: bool,
        #[command(flatten)]
        consent: Consent,
    },
    /// Turn a pool's autoscaling on, with limits, or off
    #[command(
        mut_args(names_a_pool),
        after_help = "Example:\n  fleetglass autoscale batch-eu/spark-spot --min 0 --max 60"
    )]
    Autoscale {
        #[command(flatten)]
        target: Target,
        #[command(flatten)]
        limits: Limits,
    },
    /// Close the kubelet read-only port: on a pool, on Autopilot, or for a Standard cluster's future pools
    #[command(after_help = "Example:\n  fleetglass close-port checkout-eu/untrusted")]
    ClosePort(Target),
    /// Add a pool as a copy of another, with edits; it gets the other's size unless one is given
    #[command(
        mut_args(names_a_pool),
        after_help = "Example:\n  fleetglass add-pool checkout-eu/web web-sandboxed sandbox=gvisor spot=true --per-zone 1"
    )]
    AddPool {
        #[command(flatten)]
        target: Target,
        /// The new pool's name
        name: String,
        /// What differs from the original
        #[arg(value_name = "PATH=VALUE")]
        edits: Vec<Assignment>,
        #[command(flatten)]
        size: Size,
    },
    /// Delete a pool and its nodes
    #[command(
        mut_args(names_a_pool),
        after_help = "Example:\n  fleetglass delete-pool batch-eu/gpu-train --accept big-shrink"
    )]
    DeletePool(Target),
    /// Hold back a cluster's automatic upgrades
    #[command(
        mut_args(names_a_cluster),
        after_help = "Example:\n  fleetglass add-exclusion checkout-eu sale --until 14d --scope no-minor-upgrades"
    )]
    AddExclusion {
        #[command(flatten)]
        target: Target,
        #[command(flatten)]
        hold: Hold,
    },
    /// Remove a maintenance exclusion
    #[command(
        mut_args(names_a_cluster),
        after_help = "Example:\n  fleetglass remove-exclusion ledger quarter-close"
    )]
    RemoveExclusion {
        #[command(flatten)]
        target: Target,
        /// The exclusion's name
        name: String,
    },
    /// Cancel a pool's running upgrade
    #[command(mut_args(names_a_pool), after_help = "Example:\n  fleetglass cancel checkout-us/web")]
    Cancel(Target),
    /// Go on with a pool's cancelled or failed upgrade
    #[command(mut_args(names_a_pool), after_help = "Example:\n  fleetglass resume checkout-us/web")]
    Resume(Target),
    /// Roll back a pool's cancelled or failed upgrade
    #[command(
        mut_args(names_a_pool),
        after_help = "Example:\n  fleetglass rollback checkout-us/web --dry-run"
    )]
    Rollback {
        #[command(flatten)]
        target: Target,
        /// Don't wait for PodDisruptionBudgets
        #[arg(long)]
        ignore_pdb: bool,
    },
    /// End the soak of a blue-green upgrade, which deletes the old nodes
    #[command(mut_args(names_a_pool), after_help = "Example:\n  fleetglass end-soak checkout-us/web")]
    EndSoak(Target),
    /// Keep new Pods off a pool's nodes, or off some
    #[command(after_help = "Example:\n  fleetglass cordon checkout-eu/web")]
    Cordon(Nodes),
    /// Let Pods onto cordoned nodes again
    #[command(after_help = "Example:\n  fleetglass uncordon checkout-eu/web")]
    Uncordon(Nodes),
    /// Cordon a pool's nodes, or some, and evict their Pods within the disruption budgets
    #[command(
        after_help = "Example:\n  fleetglass drain checkout-eu/web --give-up-after 30m --dry-run",
        mut_arg("no_wait", |arg| arg.help("Store the confirmed drain and send nothing; `fleetglass rollout resume` drives it"))
    )]
    Drain(Drain),
    /// Drain the nodes that you name, and delete their VMs from the pool
    #[command(
        mut_args(names_a_pool),
        after_help = "Example:\n  fleetglass remove-node checkout-eu/web --node NAME --dry-run",
        mut_arg("nodes", |arg| arg.required(true).help("The node; give it once for each"))
    )]
    RemoveNode(Drain),
    /// Give a disruption budget another rule, such as one that lets a held upgrade go on
    #[command(
        mut_args(names_a_cluster),
        after_help = "Example:\n  fleetglass set-budget checkout-us payments/gateway --min-available 5 --dry-run"
    )]
    SetBudget {
        #[command(flatten)]
        target: Target,
        /// The budget
        #[arg(value_name = "NAMESPACE/NAME")]
        budget: String,
        #[command(flatten)]
        rule: Rule,
    },
    /// Plan the inverse of a change in the journal
    #[command(after_help = "Example:\n  fleetglass undo --dry-run")]
    Undo {
        /// An id from `fleetglass history` [default: your own latest change]
        change: Option<String>,
        #[command(flatten)]
        consent: Consent,
    },
}

pub enum Requested {
    Change(IdQuery, Change, Consent),
    Undo(Option<String>, Consent),
    ListSettings,
}

/// What is wrong with arguments, beyond what clap can tell.
#[derive(Debug, thiserror::Error)]
pub enum BadArgument {
    #[error("the risks are {}", text::join(Guard::iter().filter(|guard| guard.level() == Level::Risk), ", "))]
    NotAGuard,
    #[error("expected {}", Scope::VARIANTS.join(", ").to_lowercase().replace('_', "-"))]
    NotAScope,
    #[error("Give --per-zone or --total.")]
    NoSize,
    #[error("Give --min-available or --max-unavailable.")]
    NoRule,
    #[error(transparent)]
    Time(#[from] NotATime),
}

pub fn guard(text: &str) -> Result<Guard, BadArgument> {
    text.parse().map_err(|_| BadArgument::NotAGuard)
}

fn scope(text: &str) -> Result<Scope, BadArgument> {
    text.to_uppercase().replace('-', "_").parse().map_err(|_| BadArgument::NotAScope)
}

pub fn seconds(text: &str) -> Result<u64, &'static str> {
    crate::fleet::duration(text)
        .or_else(|| crate::fleet::length(text))
        .map(|length| length.as_secs().unsigned_abs())
        .ok_or("expected a length such as 90s, 30m, 24h or 7d")
}

impl Nodes {
    fn into_change(self, change: impl FnOnce(Vec<Name>) -> Change) -> (Target, Change) {
        (self.target, change(self.nodes.iter().map(|node| node.trim().into()).collect()))
    }
}

impl Drain {
    fn into_change(self, change: fn(Draining) -> Change) -> (Target, Change) {
        self.nodes.into_change(|nodes| {
            change(Draining { nodes, give_up_seconds: self.give_up_after, ..Draining::default() })
        })
    }
}

impl Size {
    fn count(&self) -> Option<Count> {
        self.per_zone.map(Amount::per_zone).or(self.total.map(Amount::total))
    }

    pub fn change(&self) -> Result<Change, BadArgument> {
        self.count().map(Change::Resize).ok_or(BadArgument::NoSize)
    }
}

impl Rule {
    fn allowance(&self) -> Result<Allowance, BadArgument> {
        let least = self.min_available.map(Allowance::MinAvailable);
        least.or(self.max_unavailable.map(Allowance::MaxUnavailable)).ok_or(BadArgument::NoRule)
    }
}

impl Limits {
    pub fn change(&self) -> Change {
        Change::Set([self.assignments(), vec![Assignment::new("autoscaling", !self.off)]].concat())
    }

    /// In a rollout, new limits are only for the pools that autoscale already.
    pub fn goal(&self) -> Goal {
        if self.off { Goal::Apply(self.change()) } else { Goal::Limits(self.assignments()) }
    }

    fn assignments(&self) -> Vec<Assignment> {
        let limits = [
            ("min", self.min),
            ("max", self.max),
            ("total-min", self.total_min),
            ("total-max", self.total_max),
        ];
        limits.into_iter().filter_map(|(alias, limit)| Some(Assignment::new(alias, limit?))).collect()
    }
}

impl Hold {
    pub fn change(self, now: Timestamp) -> Result<Change, BadArgument> {
        Ok(Change::AddExclusion(Exclusion::typed(
            self.name,
            self.start.as_deref(),
            &self.until,
            self.scope,
            now,
        )?))
    }
}

impl Command {
    pub fn requested(self, now: Timestamp) -> Result<Requested, BadArgument> {
        let (Target { id, consent }, change) = match self {
            Self::Undo { change, consent } => return Ok(Requested::Undo(change, consent)),
            Self::Set { id: None, .. } => return Ok(Requested::ListSettings),
            Self::Set { id: Some(id), assignments, consent, .. } => {
                (Target { id, consent }, Change::Set(assignments))
            }
            Self::Resize { target, size } => (target, size.change()?),
            Self::Upgrade { target, to } => (target, Change::Upgrade(to)),
            Self::Autoscale { target, limits } => (target, limits.change()),
            Self::ClosePort(target) => (target, Change::ClosePort),
            Self::AddPool { target, name, edits, size } => {
                (target, Change::CopyPool { name, count: size.count(), edits })
            }
            Self::DeletePool(target) => (target, Change::DeletePool),
            Self::AddExclusion { target, hold } => (target, hold.change(now)?),
            Self::SetBudget { target, budget, rule } => {
                (target, Change::SetBudget(budget.trim().into(), rule.allowance()?))
            }
            Self::RemoveExclusion { target, name } => (target, Change::RemoveExclusion(name)),
            Self::Cancel(target) => (target, Change::CancelUpgrade),
            Self::Resume(target) => (target, Change::ResumeUpgrade),
            Self::Rollback { target, ignore_pdb } => {
                (target, Change::RollBack { respect_budgets: !ignore_pdb })
            }
            Self::EndSoak(target) => (target, Change::EndSoak),
            Self::Cordon(nodes) => nodes.into_change(Change::Cordon),
            Self::Uncordon(nodes) => nodes.into_change(Change::Uncordon),
            Self::Drain(drain) => drain.into_change(Change::Drain),
            Self::RemoveNode(drain) => drain.into_change(Change::RemoveNodes),
        };
        Ok(Requested::Change(id, change, consent))
    }
}
