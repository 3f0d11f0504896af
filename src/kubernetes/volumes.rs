//! Where volumes can be attached.

use std::collections::HashMap;

use k8s_openapi::api::core::v1::{PersistentVolume, PersistentVolumeClaim};

use super::api::Api;
use super::extras::segment;
use super::summary::{Names, Summary};
use crate::fleet::Problem;
use crate::fleet::workloads::{Claim, Name, Node, Places, Requirement, Terms};

/// A claim, and the name of its volume once it has one.
struct Binding(Claim, Option<String>);

struct Volume(String, Option<Terms>);

impl Summary for Binding {
    type Object = PersistentVolumeClaim;
    const PATH: &'static str = "/api/v1/persistentvolumeclaims";
    const WHAT: &'static str = "volume claims";

    fn of(claim: PersistentVolumeClaim, names: &mut Names) -> Option<Self> {
        let (namespace, name) = (names.of(&claim.metadata.namespace?), Name::from(claim.metadata.name?));
        Some(Self(Claim { namespace, name }, claim.spec.and_then(|spec| spec.volume_name)))
    }
}

impl Summary for Volume {
    type Object = PersistentVolume;
    const PATH: &'static str = "/api/v1/persistentvolumes";
    const WHAT: &'static str = "volumes";

    fn of(volume: PersistentVolume, _: &mut Names) -> Option<Self> {
        Some(Self(volume.metadata.name.clone()?, place(&volume)))
    }
}

/// An old volume names its zones only in a label.
fn place(volume: &PersistentVolume) -> Option<Terms> {
    let by_label = || {
        let labels = volume.metadata.labels.as_ref()?;
        let zones = labels.get(Node::ZONE_LABEL).or(labels.get("failure-domain.beta.kubernetes.io/zone"))?;
        Some(Terms(zones.split("__").map(|zone| vec![Requirement::equal(Node::ZONE_LABEL, zone)]).collect()))
    };
    let required = volume.spec.as_ref().and_then(|spec| spec.node_affinity.as_ref()?.required.as_ref());
    required.map(super::shapes::terms).or_else(by_label)
}

impl Api {
    /// `None` if it can't be read, is not bound yet, or is not tied to any place.
    pub async fn volume_place(&self, claim: &Claim) -> Option<Terms> {
        let path = format!(
            "/api/v1/namespaces/{}/persistentvolumeclaims/{}",
            segment(&claim.namespace),
            segment(&claim.name)
        );
        let volume = self.object::<PersistentVolumeClaim>(&path).await.ok()?.spec?.volume_name?;
        place(&self.object(&format!("{}/{}", Volume::PATH, segment(&volume))).await.ok()?)
    }

    pub async fn all_volume_places(&self) -> Result<Places, Problem> {
        let (bindings, volumes) = tokio::try_join!(self.list::<Binding>(""), self.list::<Volume>(""))?;
        let places: HashMap<&String, &Option<Terms>> =
            volumes.items.iter().map(|one| (&one.0, &one.1)).collect();
        let bound = bindings
            .items
            .iter()
            .filter_map(|one| Some((one.0.clone(), (*places.get(one.1.as_ref()?)?).clone())));
        Ok(bound.collect())
    }
}
