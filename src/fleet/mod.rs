//! This module is the data model of a fleet: clusters, pools, workloads and what can be derived from them. It does no I/O.

mod address;
pub mod calendar;
pub mod catalogue;
pub mod cloud;
mod cluster;
mod document;
mod environment;
mod filter;
mod id;
mod kind;
mod machine;
pub mod maintenance;
mod object;
mod observed;
mod offer;
mod operation;
pub mod past;
mod pool;
mod problem;
#[cfg(test)]
mod properties;
mod protected;
mod redaction;
mod resource;
mod scope;
mod selector;
mod shortage;
mod size;
mod snapshot;
mod support;
mod taint;
mod trail;
mod version;
mod view;
pub mod workloads;

pub use address::{Address, Entrance, Membership, Via};
pub use cluster::{BadCluster, Channel, Cluster, Condition, Port, Status};
pub use document::{Decoded, Document, flatten, lookup, plain, put};
pub use environment::Environment;
pub use filter::{Filter, FilterError, Header};
pub use id::{
    ClusterId, GroupId, IdQuery, Location, NotAnId, OperationId, PoolId, ProjectId, ProjectNumber,
    ResourceId, UniqueId,
};
pub use kind::{InvalidValue, Kind, bytes, duration, length};
pub use machine::{HYPERDISK, Machine};
pub use object::ObjectUrl;
pub use observed::Observed;
pub use offer::{MAX_SKEW, Objection, Offer};
pub use operation::{Operation, OperationKind, State};
pub use pool::{Limits, Pool, Sandbox, Slice, Strategy};
pub use problem::{Cause, Problem};
pub use protected::Protected;
pub use redaction::{REDACTED, conceal, is_digest, may_hold_secrets, redact_metadata, redact_metadata_at};
pub use resource::Resource;
pub use scope::{NodeId, Scope};
pub use selector::Pattern;
pub use shortage::Shortage;
pub use size::{Group, GroupError, Size, Vm, Vms};
pub use snapshot::{LookupError, Project, Snapshot, StandIn};
pub use support::{Support, UpgradeInfo};
pub use taint::{SANDBOX_KEYS, Taint};
pub use trail::{Sighting, Trail};
pub use version::{Minor, NotAVersion, Version, VersionPrefix};
pub use view::ClusterView;

/// Removes items with a duplicate key, keeping the first of each and preserving the order.
pub fn keep_first_of_each<T, K: Eq + std::hash::Hash>(items: &mut Vec<T>, key: impl Fn(&T) -> K) {
    if items.len() > 1 {
        let mut seen = rustc_hash::FxHashSet::default();
        items.retain(|item| seen.insert(key(item)));
    }
}
