//! This module models PersistentVolumes, as far as they limit where a Pod can run.

use std::collections::BTreeMap;

use super::{Name, NodeSelectorTerms};

/// Identifies a PersistentVolumeClaim.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct ClaimRef {
    pub namespace: Name,
    pub name: Name,
}

/// Holds the properties of a PersistentVolume that affect scheduling.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Volume {
    /// The nodes that can attach the volume. `None` means any node.
    pub node_affinity: Option<NodeSelectorTerms>,
    /// The volume is on one node's local disks, and is lost with that node.
    pub is_local: bool,
    pub disk: Disk,
}

/// Describes the Compute Engine disk behind a volume, which decides the machine types that can attach it.
#[derive(Clone, Debug, Default, PartialEq)]
pub enum Disk {
    /// The volume is not a Compute Engine disk, so the machine type doesn't matter.
    #[default]
    None,
    /// Such as `pd-balanced`.
    OfType(Name),
    /// The volume's StorageClass is gone or can't be read.
    OfUnknownType,
}

/// Maps each bound claim to its volume.
pub type Volumes = BTreeMap<ClaimRef, Volume>;
