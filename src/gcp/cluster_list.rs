//! This module decodes a list of clusters directly from the response bytes.

use google_cloud_gax::error::Error;
use serde::Deserialize;
use serde_json::Value;

use super::http_client::Body;
use super::replies::check_embedded_error;
use crate::fleet::{Cluster, Decoded, InvalidCluster, ProjectId, Size, retain_unique_by};

/// Holds a decoded list of clusters, whose pool sizes are not filled in yet.
pub(super) struct ClusterList {
    pub clusters: Vec<Cluster>,
    pub undecodable: Vec<InvalidCluster>,
    pub missing_zones: Vec<String>,
}

impl ClusterList {
    pub fn decode(project: &ProjectId, body: &Body) -> Result<Self, Error> {
        #[derive(Deserialize)]
        #[serde(rename_all = "camelCase")]
        struct RawClusterList {
            clusters: Option<Vec<Decoded>>,
            #[serde(alias = "missing_zones")]
            missing_zones: Option<Vec<String>>,
            error: Option<Value>,
        }
        let raw: RawClusterList = body.decode()?;
        check_embedded_error(raw.error)?;
        let (mut clusters, mut undecodable) = (Vec::new(), Vec::new());
        for decoded in raw.clusters.unwrap_or_default() {
            match Cluster::from_decoded(project.clone(), decoded, |_| Size::Unknown) {
                Ok(cluster) => clusters.push(cluster),
                Err(why) => undecodable.push(why),
            }
        }
        retain_unique_by(&mut clusters, |cluster| cluster.id.clone());
        Ok(Self { clusters, undecodable, missing_zones: raw.missing_zones.unwrap_or_default() })
    }
}
