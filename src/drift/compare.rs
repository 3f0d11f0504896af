//! This module pairs declarations with live resources, and reports the missing and unmanaged ones.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use super::declared::{Declared, Standing, Tool};
use super::{Difference, Kind, Owner, enforced, fields, planned};
use crate::fleet::{ClusterId, Resource, Size, Snapshot};

pub const DEFAULT_POOL: &str = "default-pool";
const MISSING: &str = "It is declared, and not there.";

/// Describes the sources being compared, which decides how an undeclared resource is reported.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Witness {
    /// Terraform and Config Connector sources, all of them readable.
    Owners,
    /// Terraform and Config Connector sources, some of them unreadable.
    SomeOwners,
    EarlierSnapshot,
    /// An earlier snapshot, taken when the project could not be read in full.
    PartialSnapshot,
}

/// Compares the only project in `snapshot` with its declarations.
/// `undecided` holds declarations with no known project. A cluster that they may refer to is not reported as unmanaged.
pub fn project(
    snapshot: &Snapshot,
    clusters: &BTreeMap<&ClusterId, Vec<&Declared>>,
    undecided: &[&Declared],
    witness: Witness,
) -> Vec<Difference> {
    // Terraform and Config Connector sources say nothing about projects that they don't mention.
    let is_mentioned =
        !clusters.is_empty() || matches!(witness, Witness::EarlierSnapshot | Witness::PartialSnapshot);
    let is_undeclared = |id: &ClusterId| {
        is_mentioned && !clusters.contains_key(id) && !undecided.iter().any(|one| one.place.may_be(id))
    };
    let undeclared =
        snapshot.clusters().filter(|found| !found.is_stale() && is_undeclared(&found.cluster.id));
    let declared = clusters.iter().flat_map(|(id, declared)| cluster(snapshot, id, declared, witness));
    declared.chain(undeclared.map(|found| unmanaged(&found, witness))).collect()
}

fn is_gkes(resource: &Resource) -> bool {
    resource.pool.as_ref().is_some_and(|pool| pool.size == Size::Managed || pool.is_autoprovisioned())
}

fn unmanaged(resource: &Resource, witness: Witness) -> Difference {
    let id = resource.id();
    if is_gkes(resource) {
        return Difference::new(id, Kind::Expected, "", "GKE creates and removes this pool.");
    }
    let note = match witness {
        Witness::Owners => {
            format!("No source declares it. `fleetglass export {id} --as terraform` writes a start.")
        }
        Witness::SomeOwners => "No source that could be read declares it.".into(),
        Witness::PartialSnapshot if id.pool.is_none() => {
            let why = "Its project could not be read in full when the snapshot was taken.";
            return Difference::new(id, Kind::Unknown, "", why);
        }
        Witness::EarlierSnapshot | Witness::PartialSnapshot => "It is not in the snapshot.".into(),
    };
    Difference::new(id, Kind::Unmanaged, "", note)
}

fn cluster(snapshot: &Snapshot, id: &ClusterId, declared: &[&Declared], witness: Witness) -> Vec<Difference> {
    let own: Vec<&Declared> = declared.iter().copied().filter(|one| one.place.pool.is_none()).collect();
    let Some(live) = snapshot.get(&id.clone().into()).filter(|live| !live.is_stale()) else {
        return unseen(snapshot, id, own.first().unwrap_or(&declared[0]), declared);
    };
    let mut differences: Vec<Difference> = own.iter().flat_map(|one| pair(one, &live)).collect();
    if own.is_empty() {
        differences.push(unmanaged(&live, witness));
    }

    let pools = pools_that_count(declared);
    for pool in live.pools() {
        let mut owners = owners(&pools, pool.id().name());
        if is_gkes(&pool) {
            owners.retain(|one| one.standing == Standing::Own && one.tool != Tool::Snapshot);
        }
        if owners.is_empty() && !own.is_empty() {
            differences.push(unmanaged(&pool, witness));
        }
        differences.extend(owners.into_iter().flat_map(|one| pair(one, &pool)));
    }
    let echoes = inline_pools_are_an_echo(declared);
    for one in declared {
        let Some(name) = &one.place.pool else { continue };
        let is_gkes = live.cluster.is_autopilot() || name.starts_with("nap-");
        let must_exist = one.standing == Standing::Own || (one.standing == Standing::Inline && !echoes);
        if must_exist && !is_gkes && !one.is_to_be_destroyed() && live.cluster.pool(name).is_none() {
            differences.push(Difference::new(format!("{id}/{name}"), Kind::Missing, &one.source, MISSING));
        }
    }
    differences
}

/// Returns the rows for a declared cluster that is absent from the snapshot or stale in it.
fn unseen(snapshot: &Snapshot, id: &ClusterId, first: &Declared, declared: &[&Declared]) -> Vec<Difference> {
    let row = |kind, note: &str| Difference {
        pools: pool_names(declared.iter().copied()),
        ..Difference::new(id, kind, &first.source, note)
    };
    let why = match snapshot.projects.get(&id.project) {
        Some(project) if project.lists_every_cluster() && snapshot.get(&id.clone().into()).is_none() => {
            return if first.is_to_be_destroyed() { Vec::new() } else { vec![row(Kind::Missing, MISSING)] };
        }
        Some(_) => "Its project could not be read in full.",
        None => "Its project is not among those being watched.",
    };
    let harm = declared.iter().flat_map(|one| planned::harm(one, &id.to_string()));
    harm.chain([row(Kind::Unknown, why)]).collect()
}

/// Returns the distinct names of the declared pools.
pub fn pool_names<'a>(declared: impl Iterator<Item = &'a Declared>) -> Vec<String> {
    declared.filter_map(|one| one.place.pool.clone()).collect::<BTreeSet<_>>().into_iter().collect()
}

/// Returns true if the `node_pool` list in a cluster's state only mirrors the live pools and owns none. That is so if there
/// are separate pool resources, which Terraform doesn't allow beside inline pools, or if the default pool is removed.
pub fn inline_pools_are_an_echo(declared: &[&Declared]) -> bool {
    let is_separate = |one: &Declared| one.place.pool.is_some() && one.standing == Standing::Own;
    declared.iter().any(|one| one.removes_default_pool || is_separate(one))
}

/// Returns a cluster's pool declarations, except inline ones that only mirror the live pools.
pub fn pools_that_count<'a>(declared: &[&'a Declared]) -> Vec<&'a Declared> {
    let echoes = inline_pools_are_an_echo(declared);
    let keeps_default = !declared.iter().any(|one| one.removes_default_pool);
    let counts = |one: &&Declared| match one.place.pool.as_deref() {
        None => false,
        Some(DEFAULT_POOL) if keeps_default => true,
        Some(_) => one.standing == Standing::Own || !echoes || one.intent.is_some(),
    };
    declared.iter().copied().filter(counts).collect()
}

/// Returns the most direct declarations of a pool, plus any that a plan acts on.
pub fn owners<'a>(pools: &[&'a Declared], name: &str) -> Vec<&'a Declared> {
    let named = || pools.iter().copied().filter(|one| one.place.pool.as_deref() == Some(name));
    let closest = named().map(|one| one.standing).min();
    named().filter(|one| Some(one.standing) == closest || one.intent.is_some()).collect()
}

fn pair(declared: &Declared, live: &Resource) -> Vec<Difference> {
    let mut differences = fields::differences(declared, live);
    planned::lay_over(&mut differences, declared, live);
    enforced::judge(&mut differences, declared, live);
    let mut differences = fields::merge_echoes(differences);
    let owner = if differences.is_empty() { None } else { Owner::of(declared).map(Arc::new) };
    differences.iter_mut().for_each(|difference| difference.owner.clone_from(&owner));
    for skipped in declared.uncompared.iter().filter(|skipped| skipped.hides_drift()) {
        let note = format!("It is not compared: {}.", skipped.reason);
        let row = Difference::new(live.id(), Kind::Uncompared, &declared.source, note);
        differences.push(Difference { field: Some(skipped.attribute.clone()), ..row });
    }
    differences
}
