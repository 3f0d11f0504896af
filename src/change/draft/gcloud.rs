//! This module builds the gcloud command that is equivalent to a step.

use crate::fleet::ResourceId;

/// Builds `gcloud container WORDS…` for the target's project and location, quoted for a shell.
fn container<'a>(id: &'a ResourceId, words: impl IntoIterator<Item = &'a str>) -> Option<String> {
    let location = ["--location", id.cluster.location.as_str(), "--project", id.cluster.project.as_str()];
    shlex::try_join(["gcloud", "container"].into_iter().chain(words).chain(location)).ok()
}

/// Builds `gcloud container clusters VERB CLUSTER`, with `--node-pool` for a pool.
pub fn clusters(id: &ResourceId, verb: &str, flags: &[&str]) -> Option<String> {
    let pool = id.pool.iter().flat_map(|pool| ["--node-pool", pool]);
    container(id, ["clusters", verb, &id.cluster.name].into_iter().chain(pool).chain(flags.iter().copied()))
}

pub fn node_pools(id: &ResourceId, verb: &str, flags: &[&str]) -> Option<String> {
    container(
        id,
        ["node-pools", verb, id.pool.as_ref()?, "--cluster", &id.cluster.name]
            .into_iter()
            .chain(flags.iter().copied()),
    )
}

pub fn cancel(id: &ResourceId, operation: &str) -> Option<String> {
    container(id, ["operations", "cancel", operation])
}
