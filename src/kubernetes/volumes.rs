//! This module reads PersistentVolumes to find their disk types and the nodes that can attach them.

use std::collections::HashMap;

use k8s_openapi::api::core::v1::{PersistentVolume, PersistentVolumeClaim};

use k8s_openapi::api::storage::v1::StorageClass;

use super::api::KubeClient;
use super::extras::path_segment;
use super::interner::Interner;
use super::summary::Summary;
use crate::fleet::Problem;
use crate::fleet::workloads::{
    ClaimRef, Disk, Labels, Name, Node, NodeSelectorTerms, Requirement, Volume, Volumes,
};

/// GKE's default StorageClasses and their disk types, used if the cluster's classes can't be read.
const DEFAULT_CLASSES: [(&str, &str); 3] =
    [("standard", "pd-standard"), ("standard-rwo", "pd-balanced"), ("premium-rwo", "pd-ssd")];

/// Pairs a claim with the name of its volume, once it is bound.
struct ClaimBinding(ClaimRef, Option<String>);

/// Holds a volume whose disk type has yet to be looked up in its StorageClass.
struct ListedVolume {
    name: String,
    class: Option<String>,
    volume: Volume,
}

/// Pairs a StorageClass's name with the type of the disks that it provisions.
struct StorageClassDisk(String, Name);

impl Summary for ClaimBinding {
    type Object = PersistentVolumeClaim;
    const PATH: &'static str = "/api/v1/persistentvolumeclaims";
    const PLURAL_NAME: &'static str = "volume claims";

    fn from_object(claim: PersistentVolumeClaim, interner: &mut Interner) -> Option<Self> {
        let (namespace, name) =
            (interner.intern(&claim.metadata.namespace?), Name::from(claim.metadata.name?));
        Some(Self(ClaimRef { namespace, name }, claim.spec.and_then(|spec| spec.volume_name)))
    }
}

impl Summary for StorageClassDisk {
    type Object = StorageClass;
    const PATH: &'static str = "/apis/storage.k8s.io/v1/storageclasses";
    const PLURAL_NAME: &'static str = "storage classes";

    fn from_object(class: StorageClass, interner: &mut Interner) -> Option<Self> {
        let disk = class.parameters.unwrap_or_default().remove("type");
        Some(Self(class.metadata.name?, interner.intern(disk.as_deref().unwrap_or("pd-standard"))))
    }
}

impl Summary for ListedVolume {
    type Object = PersistentVolume;
    const PATH: &'static str = "/api/v1/persistentvolumes";
    const PLURAL_NAME: &'static str = "volumes";

    fn from_object(volume: PersistentVolume, _: &mut Interner) -> Option<Self> {
        let (affinity, spec) = (node_affinity(&volume), volume.spec.unwrap_or_default());
        let names_node = |key: &str| {
            [Node::HOSTNAME_LABEL, Labels::NAME_FIELD].contains(&key)
                || key.ends_with("/node")
                || key.ends_with("/nodename")
        };
        let is_local = match &affinity {
            Some(terms) => terms.keys().any(names_node),
            None => spec.local.is_some() || spec.host_path.is_some(),
        };
        let is_disk = spec.gce_persistent_disk.is_some()
            || spec.csi.is_some_and(|csi| csi.driver == "pd.csi.storage.gke.io");
        let disk = if is_disk { Disk::OfUnknownType } else { Disk::None };
        Some(Self {
            name: volume.metadata.name?,
            class: spec.storage_class_name,
            volume: Volume { node_affinity: affinity, is_local, disk },
        })
    }
}

/// Returns a volume's node affinity. An old volume gives its zones only in a label.
fn node_affinity(volume: &PersistentVolume) -> Option<NodeSelectorTerms> {
    let by_label = || {
        let labels = volume.metadata.labels.as_ref()?;
        let zones = labels.get(Node::ZONE_LABEL).or(labels.get("failure-domain.beta.kubernetes.io/zone"))?;
        Some(NodeSelectorTerms(
            zones.split("__").map(|zone| vec![Requirement::equal(Node::ZONE_LABEL, zone)]).collect(),
        ))
    };
    let required = volume.spec.as_ref().and_then(|spec| spec.node_affinity.as_ref()?.required.as_ref());
    required.map(super::shapes::terms).or_else(by_label)
}

impl KubeClient {
    /// Returns the node affinity of a claim's volume, or `None` if it can't be read, is unbound, or has no affinity.
    pub async fn volume_affinity(&self, claim: &ClaimRef) -> Option<NodeSelectorTerms> {
        let path = format!(
            "/api/v1/namespaces/{}/persistentvolumeclaims/{}",
            path_segment(&claim.namespace),
            path_segment(&claim.name)
        );
        let volume = self.get_json::<PersistentVolumeClaim>(&path).await.ok()?.spec?.volume_name?;
        node_affinity(
            &self.get_json(&format!("{}/{}", ListedVolume::PATH, path_segment(&volume))).await.ok()?,
        )
    }

    pub async fn bound_volumes(&self) -> Result<Volumes, Problem> {
        let (bindings, volumes, classes) = tokio::join!(
            self.list::<ClaimBinding>(""),
            self.list::<ListedVolume>(""),
            self.list::<StorageClassDisk>("")
        );
        let (bindings, volumes, classes) =
            (bindings?, volumes?, classes.map(|list| list.items).unwrap_or_default());
        let own = classes.iter().map(|class| (class.0.as_str(), &*class.1));
        // A class with the type `dynamic` picks a type for each disk, so the type stays unknown.
        let types: HashMap<&str, &str> =
            DEFAULT_CLASSES.into_iter().chain(own).filter(|(_, disk)| *disk != "dynamic").collect();
        let with_type = |ListedVolume { class, volume, .. }: &ListedVolume| match class
            .as_deref()
            .and_then(|class| types.get(class))
        {
            Some(disk) if volume.disk != Disk::None => {
                Volume { disk: Disk::OfType((*disk).into()), ..volume.clone() }
            }
            _ => volume.clone(),
        };
        let by_name: HashMap<&String, &ListedVolume> =
            volumes.items.iter().map(|one| (&one.name, &**one)).collect();
        let bound = bindings
            .items
            .iter()
            .filter_map(|one| Some((one.0.clone(), with_type(by_name.get(one.1.as_ref()?)?))));
        Ok(bound.collect())
    }
}
