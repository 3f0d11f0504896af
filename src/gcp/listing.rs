//! This module lists a project's clusters for polling, and decodes them directly from the response bytes.

use google_cloud_gax::error::Error;
use serde::Deserialize;
use serde_json::Value;

use super::Reader;
use super::plain::{Ask, Body};
use super::reader::{Listed, viewing};
use super::recent::{Known, Recent};
use super::replies::refuse_error;
use crate::fleet::{BadCluster, Cluster, Decoded, Problem, ProjectId, Size, keep_first_of_each};

/// Holds a decoded list of clusters, whose pool sizes are not filled in yet.
pub(super) struct ClusterList {
    clusters: Vec<Cluster>,
    unread: Vec<BadCluster>,
    missing_zones: Vec<String>,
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
        let wire: RawClusterList = body.decode()?;
        refuse_error(wire.error)?;
        let (mut clusters, mut unread) = (Vec::new(), Vec::new());
        for decoded in wire.clusters.unwrap_or_default() {
            match Cluster::from_decoded(project.clone(), decoded, |_| Size::Unknown) {
                Ok(cluster) => clusters.push(cluster),
                Err(why) => unread.push(why),
            }
        }
        keep_first_of_each(&mut clusters, |cluster| cluster.id.clone());
        Ok(Self { clusters, unread, missing_zones: wire.missing_zones.unwrap_or_default() })
    }
}

impl Reader {
    /// Lists a project's clusters, with their pools' live sizes where those can be read.
    pub async fn clusters(
        &self,
        project: &ProjectId,
        recent: &mut Recent,
    ) -> Result<Listed<Cluster>, Problem> {
        let groups = async { Ok(self.groups(project, &mut recent.groups).await) };
        let (mut listed, groups) =
            tokio::try_join!(self.list_clusters(project, &mut recent.clusters), groups)?;
        listed.items.iter_mut().for_each(|cluster| groups.size(cluster));
        listed.gaps.extend(groups.gap(project, &listed.items));
        Ok(listed)
    }

    async fn list_clusters(
        &self,
        project: &ProjectId,
        last: &mut Option<Known<ClusterList>>,
    ) -> Result<Listed<Cluster>, Problem> {
        let attempt = viewing(project, format!("list clusters in {project}"), "container.clusters.list");
        let path = format!("v1/projects/{project}/locations/-/clusters");
        let ask = Ask::numbered(&self.0.endpoints.container, &path, &[]);
        let send = || async {
            let body = self.send(&attempt, &ask).await?;
            Known::recognise(&body, last.as_ref(), |body| ClusterList::decode(project, body))
        };
        let known = self.read(&attempt, send).await?;
        let list = &last.insert(known).value;
        let unread = |why| {
            viewing(project, format!("read a cluster in {project}"), "container.clusters.list")
                .undecodable(why)
        };
        Ok(Listed {
            items: list.clusters.clone(),
            missing_zones: list.missing_zones.clone(),
            unread: list.unread.iter().map(unread).collect(),
            gaps: Vec::new(),
        })
    }
}
