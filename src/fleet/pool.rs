//! A node pool.

use std::fmt;

use serde_json::Value;

use super::catalogue::{POOL_PORT, SANDBOX};
use super::size::add_up;
use super::{Document, GroupId, Location, Machine, Operation, PoolId, Port, Shortage, Size, Taint, Version};
use crate::text;

#[derive(Clone, Debug, PartialEq)]
pub struct Pool {
    pub id: PoolId,
    pub document: Document,
    /// The target of the latest upgrade. If that stopped half way, some nodes still run an older one.
    pub version: Option<Version>,
    pub size: Size,
}

#[derive(Clone, Debug, PartialEq, Eq, strum::EnumString, strum::Display)]
#[strum(serialize_all = "lowercase")]
pub enum Sandbox {
    Gvisor,
    #[strum(default)]
    Other(String),
}

/// The autoscaler's bounds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Limits {
    pub min: u32,
    pub max: u32,
    pub per_zone: bool,
}

impl Limits {
    /// The bounds for the whole pool.
    pub fn total(self, zones: u32) -> (u32, u32) {
        let factor = if self.per_zone { zones } else { 1 };
        (self.min.saturating_mul(factor), self.max.saturating_mul(factor))
    }
}

impl fmt::Display for Limits {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}–{} {}", self.min, self.max, if self.per_zone { "per zone" } else { "in total" })
    }
}

/// A multi-host TPU slice, which has all its nodes or none.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Slice<'a> {
    pub topology: &'a str,
    pub nodes: u32,
}

/// How nodes are replaced.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Strategy {
    Surge { surge: u32, unavailable: u32 },
    BlueGreen { batch: String, soak: String },
    Other(String),
}

impl fmt::Display for Strategy {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Surge { surge, unavailable } => write!(
                f,
                "surge, {} at a time ({surge} extra, {unavailable} unavailable)",
                surge.saturating_add(*unavailable)
            ),
            Self::BlueGreen { batch, soak } => {
                write!(f, "blue-green, draining {batch} at a time, then a {soak} soak")
            }
            Self::Other(name) => f.write_str(&text::words(name)),
        }
    }
}

impl Pool {
    pub fn new(id: PoolId, document: Document) -> Self {
        Self { id, version: document.parse("version"), document, size: Size::Unknown }
    }

    pub fn group_ids(&self) -> impl Iterator<Item = GroupId> {
        let mut ids = self.document.texts("instanceGroupUrls").filter_map(GroupId::from_link).collect();
        super::keep_first_of_each(&mut ids, GroupId::clone);
        ids.into_iter()
    }

    /// The pool's zones. Blue-green doubles the groups, so they are only a fallback for old documents.
    pub fn zones(&self) -> Vec<Location> {
        let mut zones: Vec<Location> =
            self.document.texts("locations").filter_map(|zone| zone.parse().ok()).collect();
        if zones.is_empty() {
            zones.extend(self.group_ids().map(|group| group.zone));
        }
        zones.sort();
        zones.dedup();
        zones
    }

    pub fn zone_count(&self) -> u32 {
        self.zones().len() as u32
    }

    /// The wanted number of nodes in each zone, if that is known.
    pub fn per_zone(&self) -> Option<Vec<(Location, u32)>> {
        let groups = self.size.groups()?;
        let target = |zone: &Location| add_up(groups.iter().filter(|g| g.id.zone == *zone).map(|g| g.target));
        self.zones().into_iter().map(|zone| Some((zone.clone(), target(&zone)?))).collect()
    }

    /// The size of every zone, if they are all the same.
    pub fn even_size(&self) -> Option<u32> {
        let sizes = self.per_zone()?;
        let first = sizes.first()?.1;
        sizes.iter().all(|(_, size)| *size == first).then_some(first)
    }

    pub fn sandbox(&self) -> Option<Sandbox> {
        let name = self.document.text(SANDBOX).filter(|name| *name != "UNSPECIFIED");
        name.or_else(|| self.document.text("config.sandboxConfig.sandboxType"))?.to_lowercase().parse().ok()
    }

    /// Whether the cluster's system Pods can run here: they need Linux, outside any sandbox.
    pub fn can_run_system_pods(&self) -> bool {
        self.sandbox().is_none() && !self.is_windows()
    }

    /// Whether they can, and no taint keeps them off.
    pub fn takes_system_pods(&self) -> bool {
        self.can_run_system_pods() && !self.taints().iter().any(Taint::keeps_system_pods_off)
    }

    pub fn is_windows(&self) -> bool {
        self.document
            .text("config.imageType")
            .is_some_and(|image| image.to_uppercase().starts_with("WINDOWS"))
    }

    pub fn machine(&self) -> Option<Machine<'_>> {
        self.document.text("config.machineType").map(Machine)
    }

    /// The types of GPU that it asks for.
    pub fn gpus(&self) -> Vec<String> {
        let attached = self.document.list("config.accelerators").into_iter().map(Document::new);
        let present = attached.filter(|gpu| gpu.count("acceleratorCount") > Some(0));
        present.map(|gpu| gpu.text("acceleratorType").unwrap_or_default().to_owned()).collect()
    }

    pub fn has_gpus(&self) -> bool {
        self.machine().is_some_and(Machine::has_gpus_built_in) || !self.gpus().is_empty()
    }

    pub fn slice(&self) -> Option<Slice<'_>> {
        let topology = self.document.text("placementPolicy.tpuTopology")?;
        let chips =
            topology.split('x').try_fold(1u32, |chips, side| chips.checked_mul(side.parse().ok()?))?;
        let nodes = chips / self.machine()?.tpu_chips()?;
        (nodes > 1).then_some(Slice { topology, nodes })
    }

    /// GKE can't repair such a pool's nodes, and wants auto-repair off.
    pub fn is_flex_start(&self) -> bool {
        self.document.flag("config.flexStart")
    }

    pub fn taints(&self) -> Vec<Taint> {
        Taint::list(&self.document.copy("config.taints"))
    }

    /// The taints that GKE puts on such a pool by itself, when it is created beside `others`.
    pub fn taints_from_gke<'a>(&self, mut others: impl Iterator<Item = &'a Pool>) -> Vec<Taint> {
        let machine = self.machine();
        let marks_arm = self.document.text("config.taintConfig.architectureTaintBehavior") != Some("NONE");
        let candidates = [
            (self.has_gpus() && others.any(|other| !other.has_gpus()), "nvidia.com/gpu", "present"),
            (machine.is_some_and(Machine::is_arm) && marks_arm, "kubernetes.io/arch", "arm64"),
            (machine.and_then(Machine::tpu_chips).is_some(), "google.com/tpu", "present"),
            (self.is_windows(), "node.kubernetes.io/os", "windows"),
        ];
        let added = candidates.into_iter().filter(|(applies, ..)| *applies);
        added.map(|(_, key, value)| Taint::no_schedule(key, value)).collect()
    }

    pub fn port(&self) -> Port {
        Port::at(&self.document, POOL_PORT)
    }

    /// A plan will add it. GKE gives every pool that exists its groups.
    pub fn is_only_planned(&self) -> bool {
        self.size.groups().is_some() && !self.document.has("instanceGroupUrls")
    }

    /// Returns the reservation that its VMs must come from, in words. With one that is full, no VM can be created.
    pub fn reservation(&self) -> Option<String> {
        match self.document.text("config.reservationAffinity.consumeReservationType")? {
            "SPECIFIC_RESERVATION" => {
                Some(crate::text::join(self.document.texts("config.reservationAffinity.values"), ", "))
            }
            "ANY_RESERVATION_THEN_FAIL" => Some("that matches it".into()),
            _ => None,
        }
    }

    pub fn is_spot(&self) -> bool {
        self.document.flag("config.spot") || self.document.flag("config.preemptible")
    }

    pub fn is_autoprovisioned(&self) -> bool {
        self.document.flag("autoscaling.autoprovisioned")
    }

    pub fn limits(&self) -> Option<Limits> {
        let count = |key: &str| self.document.count(&format!("autoscaling.{key}")).unwrap_or(0);
        self.document.flag("autoscaling.enabled").then(|| match count("totalMaxNodeCount") {
            0 => Limits { min: count("minNodeCount"), max: count("maxNodeCount"), per_zone: true },
            max => Limits { min: count("totalMinNodeCount"), max, per_zone: false },
        })
    }

    /// The zones in which the autoscaler can add no node. A limit on the total holds in all of them.
    pub fn zones_at_maximum(&self) -> Option<Vec<Location>> {
        // Blue-green has two sets of nodes, of which only one counts against the limit.
        let Some(limits) = self.limits().filter(|_| self.blue_green_phase().is_none()) else {
            return Some(Vec::new());
        };
        let total = self.size.total()?;
        let is_full = |size: u32| if limits.per_zone { size >= limits.max } else { total >= limits.max };
        Some(self.per_zone()?.into_iter().filter(|(_, size)| is_full(*size)).map(|(zone, _)| zone).collect())
    }

    /// From GKE's conditions and, if it is short of nodes, from its groups' errors.
    pub fn shortages(&self) -> Vec<Shortage> {
        let errors = self.size.groups().unwrap_or_default().iter().flat_map(|group| &group.errors);
        let from_groups = errors.filter_map(|error| Shortage::recognise(&error.code, &error.message));
        Shortage::in_conditions(&self.document).into_iter().chain(from_groups).collect()
    }

    /// The surge settings, which most changes other than versions use even on a blue-green pool.
    pub fn surge(&self) -> Strategy {
        let count = |key: &str| self.document.count(&format!("upgradeSettings.{key}")).unwrap_or(0);
        match (count("maxSurge"), count("maxUnavailable")) {
            (0, 0) => Strategy::Surge { surge: 1, unavailable: 0 },
            (surge, unavailable) => Strategy::Surge { surge, unavailable },
        }
    }

    pub fn strategy(&self) -> Strategy {
        let settings = self.document.part("upgradeSettings.blueGreenSettings");
        match self.document.text("upgradeSettings.strategy") {
            None | Some("SURGE" | "NODE_POOL_UPDATE_STRATEGY_UNSPECIFIED") => self.surge(),
            Some("BLUE_GREEN") => Strategy::BlueGreen {
                batch: match settings
                    .get("standardRolloutPolicy.batchPercentage")
                    .as_ref()
                    .and_then(Value::as_f64)
                {
                    Some(fraction) => format!("{:.0}%", fraction * 100.0),
                    None if settings.has("autoscaledRolloutPolicy") => {
                        "as many as the autoscaler picks".into()
                    }
                    None => text::count(
                        settings.count("standardRolloutPolicy.batchNodeCount").unwrap_or(1),
                        "node",
                    ),
                },
                soak: settings
                    .text("nodePoolSoakDuration")
                    .and_then(super::duration)
                    .map_or("60m".into(), text::span),
            },
            Some(other) => Strategy::Other(other.to_owned()),
        }
    }

    /// For a blue-green upgrade of so many nodes: those in a batch, the minutes after each, and the minutes of the last soak.
    pub fn blue_green_pace(&self, nodes: usize) -> (usize, usize, usize) {
        let settings = self.document.part("upgradeSettings.blueGreenSettings");
        let minutes = |path| {
            settings
                .text(path)
                .and_then(super::duration)
                .map(|length| length.as_mins().unsigned_abs() as usize)
        };
        let batch =
            match settings.get("standardRolloutPolicy.batchPercentage").as_ref().and_then(Value::as_f64) {
                Some(fraction) => (nodes as f64 * fraction).ceil() as usize,
                None => settings.count("standardRolloutPolicy.batchNodeCount").unwrap_or(1) as usize,
            };
        (
            batch,
            minutes("standardRolloutPolicy.batchSoakDuration").unwrap_or(0),
            minutes("nodePoolSoakDuration").unwrap_or(60),
        )
    }

    /// The phase of a blue-green upgrade that has begun and not ended.
    pub fn blue_green_phase(&self) -> Option<&str> {
        self.document.text("updateInfo.blueGreenInfo.phase")
    }

    /// Whether an upgrade began and did not reach every node. Only its history tells.
    pub fn is_half_upgraded(&self, operations: &[Operation]) -> bool {
        self.blue_green_phase().is_some()
            || Operation::unfinished_upgrade(operations, &self.id.clone().into()).is_some()
    }

    /// Whether a taint evicts the Pods that don't tolerate it.
    pub fn evicts(&self) -> bool {
        self.taints().iter().any(Taint::evicts)
    }

    /// The prefix length of the Pod range that each node takes: room for twice its Pods.
    pub fn pod_prefix(&self) -> u32 {
        let pods = || self.document.count("maxPodsConstraint.maxPodsPerNode").unwrap_or(110).clamp(1, 1024);
        self.document
            .count("podIpv4CidrSize")
            .unwrap_or_else(|| 32 - (pods() * 2).next_power_of_two().ilog2())
    }
}
