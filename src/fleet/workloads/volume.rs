//! A Pod's persistent volume, as far as it limits where the Pod can run.

use std::collections::BTreeMap;

use super::{Claim, Name, Terms};

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Volume {
    /// Where it can be attached. `None` for anywhere.
    pub place: Option<Terms>,
    /// It is on one node's own disks, and goes with that node.
    pub is_local: bool,
    pub disk: Disk,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub enum Disk {
    /// It is no Compute disk, so the machine type doesn't matter.
    #[default]
    None,
    /// Such as `pd-balanced`.
    OfType(Name),
    /// Its StorageClass is gone, or can't be read.
    OfUnknownType,
}

/// The volume of each claim that is bound.
pub type Volumes = BTreeMap<Claim, Volume>;
