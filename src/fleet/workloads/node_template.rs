//! This module predicts the labels, taints and capacity of a pool's future nodes from the pool's settings.
//! An existing node contributes only what GKE gives every node of the pool, never what someone set on it by hand.

use super::{Labels, Name, Node, ResourceList, ResourceName};
use crate::fleet::{Cluster, Location, Pool, SANDBOX_KEY_PREFIX, Taint, plain_text};

const ZONE_LABELS: [&str; 3] =
    [Node::ZONE_LABEL, "topology.gke.io/zone", "failure-domain.beta.kubernetes.io/zone"];
const REGION_LABELS: [&str; 2] =
    ["topology.kubernetes.io/region", "failure-domain.beta.kubernetes.io/region"];
const GIBIBYTE: u64 = 1 << 30;

/// Says what a pool's settings imply about one of GKE's node labels.
enum PredictedLabel {
    Is(String),
    Absent,
    Unknown,
}

impl PredictedLabel {
    fn flag(is_set: bool) -> Self {
        if is_set { Self::Is("true".into()) } else { Self::Absent }
    }

    fn known(value: Option<impl ToString>) -> Self {
        value.map_or(Self::Unknown, |value| Self::Is(value.to_string()))
    }

    fn or_absent(value: Option<impl ToString>) -> Self {
        value.map_or(Self::Absent, |value| Self::Is(value.to_string()))
    }
}

type LabelPredictor = fn(&Pool) -> PredictedLabel;

const OS: LabelPredictor =
    |pool| PredictedLabel::Is(if pool.is_windows() { "windows" } else { "linux" }.into());
const ARCH: LabelPredictor =
    |pool| PredictedLabel::known(pool.machine().map(|it| if it.is_arm() { "arm64" } else { "amd64" }));
const MACHINE: LabelPredictor = |pool| PredictedLabel::known(pool.machine());

const LABEL_PREDICTORS: [(&str, LabelPredictor); 19] = [
    (Node::POOL_LABEL, |pool| PredictedLabel::Is(pool.id.name.to_string())),
    (Node::MACHINE_LABEL, MACHINE),
    ("beta.kubernetes.io/instance-type", MACHINE),
    ("kubernetes.io/os", OS),
    ("beta.kubernetes.io/os", OS),
    ("kubernetes.io/arch", ARCH),
    ("beta.kubernetes.io/arch", ARCH),
    ("cloud.google.com/machine-family", |pool| PredictedLabel::known(pool.machine().map(|it| it.series()))),
    ("cloud.google.com/gke-spot", |pool| PredictedLabel::flag(pool.document.flag("config.spot"))),
    ("cloud.google.com/gke-preemptible", |pool| {
        PredictedLabel::flag(pool.document.flag("config.preemptible"))
    }),
    ("cloud.google.com/gke-provisioning", |pool| {
        if pool.document.flag("config.spot") {
            PredictedLabel::Is("spot".into())
        } else if pool.is_flex_start() {
            PredictedLabel::Unknown
        } else if pool.document.flag("config.preemptible") {
            PredictedLabel::Is("preemptible".into())
        } else {
            PredictedLabel::Is("standard".into())
        }
    }),
    ("cloud.google.com/gke-accelerator", |pool| match pool.gpus().into_iter().next() {
        None if pool.has_gpus() => PredictedLabel::Unknown,
        gpu => PredictedLabel::or_absent(gpu),
    }),
    ("cloud.google.com/gke-gpu-sharing-strategy", |pool| {
        let strategy = accelerator(pool)["gpuSharingConfig"]["gpuSharingStrategy"].take();
        PredictedLabel::or_absent(strategy.as_str().map(|name| name.to_lowercase().replace('_', "-")))
    }),
    ("cloud.google.com/gke-os-distribution", |pool| {
        let image = pool.document.text("config.imageType").unwrap_or_default().to_lowercase();
        PredictedLabel::known(["cos", "ubuntu"].into_iter().find(|name| image.starts_with(name)))
    }),
    ("cloud.google.com/gke-boot-disk", |pool| PredictedLabel::known(pool.document.text("config.diskType"))),
    ("cloud.google.com/gke-max-pods-per-node", |pool| PredictedLabel::known(number(pool, MAX_PODS))),
    ("cloud.google.com/gke-ephemeral-storage-local-ssd", |pool| PredictedLabel::flag(scratch_ssds(pool) > 0)),
    ("iam.gke.io/gke-metadata-server-enabled", |pool| {
        let mode = pool.document.text("config.workloadMetadataConfig.mode");
        mode.map_or(PredictedLabel::Unknown, |mode| PredictedLabel::flag(mode == "GKE_METADATA"))
    }),
    ("sandbox.gke.io/runtime", |pool| PredictedLabel::or_absent(pool.sandbox())),
];
const MAX_PODS: &str = "maxPodsConstraint.maxPodsPerNode";

fn number(pool: &Pool, path: &str) -> Option<u32> {
    pool.document.parse(path).or(pool.document.count(path))
}

fn accelerator(pool: &Pool) -> serde_json::Value {
    pool.document.list("config.accelerators").into_iter().next().unwrap_or_default()
}

fn scratch_ssds(pool: &Pool) -> u32 {
    let of = |kind: &str| number(pool, &format!("config.{kind}.localSsdCount"));
    of("ephemeralStorageLocalSsdConfig").or(of("ephemeralStorageConfig")).unwrap_or(0)
}

/// Returns whether GKE, Kubernetes or a GPU driver sets this label. Users set role, restriction and ComputeClass labels.
pub fn is_system_label(key: &str) -> bool {
    let Some((domain, _)) = key.split_once('/') else { return false };
    let is_under =
        |own: &str| domain.strip_suffix(own).is_some_and(|rest| rest.is_empty() || rest.ends_with('.'));
    ["kubernetes.io", "k8s.io", "cloud.google.com", "gke.io", "nvidia.com"].into_iter().any(is_under)
        && !is_under("node-role.kubernetes.io")
        && !is_under("node-restriction.kubernetes.io")
        && key != super::ComputeClass::LABEL
}

/// Returns whether this is a system label whose value on new nodes can't be derived from the pool's settings.
pub fn is_unpredictable(pool: &Pool, key: &str) -> bool {
    let is_listed = |(known, predict): &(&str, LabelPredictor)| {
        *known == key && !matches!(predict(pool), PredictedLabel::Unknown)
    };
    is_system_label(key)
        && !(key == Node::HOSTNAME_LABEL || ZONE_LABELS.contains(&key) || REGION_LABELS.contains(&key))
        && !LABEL_PREDICTORS.iter().any(is_listed)
        && pool.document.entry("config.labels", key).is_none()
}

/// Returns the node labels that the user has configured on the pool.
pub fn user_labels(pool: &Pool) -> impl Iterator<Item = (Name, Name)> {
    pool.document.entries("config.labels").map(|(key, value)| (key.into(), plain_text(&value).into()))
}

/// Predicts a new node's labels. `known` holds an existing node's labels, which supply only the unpredictable system labels.
pub fn labels(pool: &Pool, known: Option<&Labels>, zone: &Location, name: &str) -> Labels {
    let shared = known.into_iter().flat_map(Labels::iter).filter(|(key, _)| is_unpredictable(pool, key));
    let predicted = LABEL_PREDICTORS.iter().filter_map(|(key, predict)| match predict(pool) {
        PredictedLabel::Is(value) => Some((Name::from(*key), value.into())),
        PredictedLabel::Absent | PredictedLabel::Unknown => None,
    });
    let zonal = ZONE_LABELS.map(|key| (key.into(), zone.as_str().into()));
    let regional = REGION_LABELS.map(|key| (key.into(), zone.region().as_str().into()));
    with_node_name(
        &shared.chain(user_labels(pool)).chain(predicted).chain(zonal).chain(regional).collect(),
        name,
    )
}

/// Returns a copy of the labels with the node's name and hostname set to `name`.
pub fn with_node_name(labels: &Labels, name: &str) -> Labels {
    labels
        .iter()
        .chain([Labels::NAME_FIELD, Node::HOSTNAME_LABEL].map(|key| (key.into(), name.into())))
        .collect()
}

/// Predicts the taints that stay on a new node. `removed` lists the taints that an agent has been seen to remove.
pub fn taints(pool: &Pool, cluster: &Cluster, removed: &[Taint]) -> Vec<Taint> {
    let from_gke = pool.taints_from_gke(cluster.pools.iter().map(|other| &**other));
    let sandbox =
        pool.sandbox().map(|it| Taint::no_schedule(&format!("{SANDBOX_KEY_PREFIX}runtime"), &it.to_string()));
    let own =
        pool.taints().into_iter().filter(|taint| !Node::is_startup_taint(taint) && !removed.contains(taint));
    own.chain(from_gke).chain(sandbox).collect()
}

/// Returns the taints that some pool gives its new nodes, and that no Ready node still has.
pub fn removed_taints<'a>(cluster: &Cluster, nodes: impl Iterator<Item = &'a Node> + Clone) -> Vec<Taint> {
    let ready = nodes.filter(|node| node.is_ready());
    let has_nodes =
        |pool: &&std::sync::Arc<Pool>| ready.clone().any(|node| node.pool.as_ref() == Some(&pool.id.name));
    let given = cluster.pools.iter().filter(has_nodes).flat_map(|pool| pool.taints());
    given.filter(|taint| ready.clone().all(|node| !node.taints.contains(taint))).collect()
}

/// Returns whether the node belongs to the pool and has the pool's current machine type.
pub fn matches_pool(node: &Node, pool: &Pool) -> bool {
    node.pool.as_ref() == Some(&pool.id.name) && node.machine().is_none_or(|own| pool.machine() == Some(own))
}

/// Predicts a new node's allocatable resources from `like`, an existing node of the pool, or else from any node of the
/// same machine type. The estimate errs low, and is `None` for a machine type of unknown size.
pub fn allocatable<'a>(
    pool: &Pool,
    like: Option<&Node>,
    mut nodes: impl Iterator<Item = &'a Node>,
) -> Option<ResourceList> {
    const USUAL_PODS: u32 = 110;
    let (storage, scratch) = (ResourceName::named("ephemeral-storage"), ephemeral_storage(pool));
    if let Some(node) = like {
        let (mut allocatable, live) = (node.allocatable.clone(), node.allocatable.get(&storage));
        // The estimate is accurate to a few percent, so a larger gap means that the pool's disk has changed.
        if live > 0 && live.abs_diff(scratch) > live / 10 {
            allocatable.set(storage, scratch);
        }
        return Some(allocatable);
    }
    let twin = nodes.find(|node| node.machine().is_some() && node.machine() == pool.machine());
    let mut allocatable = ResourceList::default();
    match twin {
        Some(node) => allocatable = node.allocatable.clone(),
        None => (allocatable.cpu, allocatable.memory) = pool.machine()?.min_allocatable()?,
    }
    for (name, key, bytes) in
        [("hugepages-2Mi", "hugepageSize2m", 2 << 20), ("hugepages-1Gi", "hugepageSize1g", GIBIBYTE)]
    {
        let pages = number(pool, &format!("config.linuxNodeConfig.hugepages.{key}")).unwrap_or(0);
        let (name, huge) = (ResourceName::named(name), u64::from(pages) * bytes);
        allocatable.memory = allocatable.memory.saturating_add(allocatable.get(&name)).saturating_sub(huge);
        allocatable.set(name, huge);
    }
    allocatable.set(ResourceName::named("pods"), number(pool, MAX_PODS).unwrap_or(USUAL_PODS).into());
    allocatable.set(storage, scratch);
    allocatable.set(ResourceName::named(ResourceList::GPU), gpus(pool));
    allocatable.set(ResourceName::named("google.com/tpu"), pool.machine()?.tpu_chips().unwrap_or(0).into());
    Some(allocatable)
}

/// Returns how many GPUs a node advertises. Each partition and each shared client counts as one.
pub fn gpus(pool: &Pool) -> u64 {
    let gpu = accelerator(pool);
    let count = |value: &serde_json::Value| plain_text(value).parse::<u64>().ok();
    let partitions = match gpu["gpuPartitionSize"].as_str().unwrap_or_default() {
        "1g.5gb" | "1g.18gb" | "1g.23gb" => 7,
        "1g.10gb" if gpu["acceleratorType"] != "nvidia-tesla-a100" => 7,
        size if size.starts_with("1g.") => 4,
        size if size.starts_with("2g.") => 3,
        size if size.starts_with("3g.") => 2,
        _ => 1,
    };
    let clients = count(&gpu["gpuSharingConfig"]["maxSharedClientsPerGpu"]).unwrap_or(1).max(1);
    count(&gpu["acceleratorCount"]).unwrap_or(0).saturating_mul(partitions).saturating_mul(clients)
}

/// Estimates allocatable ephemeral storage. The image uses 4 GiB of the boot disk, the kubelet keeps 10% free, and GKE reserves some.
fn ephemeral_storage(pool: &Pool) -> u64 {
    const USUAL_DISK: u32 = 100;
    const SSD: u64 = 375 * GIBIBYTE;
    if let ssds @ 1.. = u64::from(scratch_ssds(pool)) {
        return (ssds * SSD / 100 * 87).saturating_sub(ssds.min(3) * 25 * GIBIBYTE + 25 * GIBIBYTE);
    }
    let disk = u64::from(number(pool, "config.diskSizeGb").unwrap_or(USUAL_DISK)) * GIBIBYTE;
    let reserved = (disk / 2).min(6 * GIBIBYTE + disk / 100 * 35).min(100 * GIBIBYTE);
    (disk.saturating_sub(4 * GIBIBYTE) / 100 * 88).saturating_sub(reserved)
}
