//! This module defines resource ids, and parses the forms in which users and the API write them.

use std::fmt;
use std::str::FromStr;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

/// Explains why text is not a valid id.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum InvalidId {
    #[error("{typed:?} is not a {what}: expected letters, digits and hyphens")]
    Segment { typed: String, what: &'static str },
    #[error("{typed:?} is not an id: expected PROJECT/LOCATION/CLUSTER[/POOL]")]
    Resource { typed: String },
    #[error("expected PROJECT/LOCATION/CLUSTER[/POOL], a tail of that, or the API's projects/… form")]
    Query,
}

/// Defines a type for one segment of a resource name. Segments go into URLs, so characters that could alter a URL are rejected.
macro_rules! segment {
    ($(#[$doc:meta])* $name:ident, $what:literal) => {
        $(#[$doc])*
        #[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
        #[serde(try_from = "String")]
        pub struct $name(Arc<str>);

        impl $name {
            pub fn as_str(&self) -> &str {
                &self.0
            }
        }

        impl FromStr for $name {
            type Err = InvalidId;

            fn from_str(text: &str) -> Result<Self, InvalidId> {
                validate_segment(text.trim(), $what).map(Self)
            }
        }

        impl TryFrom<String> for $name {
            type Error = InvalidId;

            fn try_from(text: String) -> Result<Self, InvalidId> {
                text.parse()
            }
        }

        impl fmt::Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.pad(self.as_str())
            }
        }
    };
}

fn validate_segment(text: &str, what: &'static str) -> Result<Arc<str>, InvalidId> {
    let allowed = |c: u8| c.is_ascii_alphanumeric() || matches!(c, b'-' | b'_' | b'.' | b':');
    if text.starts_with(|c: char| c.is_ascii_alphanumeric()) && text.bytes().all(allowed) {
        Ok(text.into())
    } else {
        Err(InvalidId::Segment { typed: text.into(), what })
    }
}

segment!(
/// Identifies a Google Cloud project.
    ProjectId,
    "project id"
);
segment!(
    /// Identifies a project by its number, as operations and some errors do.
    ProjectNumber,
    "project number"
);
segment!(
    /// Names a zone or a region.
    Location,
    "zone or region"
);
segment!(
/// Identifies a GKE operation.
    OperationId,
    "operation id"
);
segment!(
    /// Holds the id that GKE assigns to a cluster. Unlike a name, it is never reused.
    UniqueId,
    "cluster's unique id"
);

impl Location {
    pub fn is_zone(&self) -> bool {
        self.0.matches('-').count() >= 2
    }

    /// Returns the region that contains this zone. A region returns itself.
    pub fn region(&self) -> Self {
        match self.0.rsplit_once('-') {
            Some((region, _)) if self.is_zone() => Self(region.into()),
            _ => self.clone(),
        }
    }

    /// Whether `text` is shaped like `europe-west1` or `europe-west1-b`.
    fn looks_like_location(text: &str) -> bool {
        let parts: Vec<&str> = text.split('-').collect();
        let region = |part: &str| {
            ["north", "south", "east", "west", "central"].iter().any(|side| part.starts_with(side))
                && part.ends_with(|c: char| c.is_ascii_digit())
        };
        matches!(parts[..], [_, second] | [_, second, _] if region(second))
    }
}

/// Identifies a cluster by project, location and name.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(from = "ResourceId", into = "ResourceId")]
pub struct ClusterId {
    pub project: ProjectId,
    pub location: Location,
    pub name: Arc<str>,
}

impl ClusterId {
    pub fn new(project: ProjectId, location: &str, name: &str) -> Result<Self, InvalidId> {
        Ok(Self { project, location: location.parse()?, name: validate_segment(name, "cluster name")? })
    }

    pub fn pool(&self, name: &str) -> Result<PoolId, InvalidId> {
        Ok(PoolId { cluster: self.clone(), name: validate_segment(name, "pool name")? })
    }

    /// Returns the id as a file name. A legacy project id contains a colon, which some file systems reject.
    pub fn file_name(&self) -> String {
        self.to_string().replace(['/', ':'], "+")
    }

    pub fn api_location(&self) -> String {
        format!("projects/{}/locations/{}", self.project, self.location)
    }

    pub fn api_name(&self) -> String {
        format!("{}/clusters/{}", self.api_location(), self.name)
    }
}

impl fmt::Display for ClusterId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}/{}", self.project, self.location, self.name)
    }
}

/// Identifies a node pool by cluster and name.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct PoolId {
    pub cluster: ClusterId,
    pub name: Arc<str>,
}

impl fmt::Display for PoolId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.cluster, self.name)
    }
}

/// Identifies a cluster or a pool as `PROJECT/LOCATION/CLUSTER[/POOL]`. A cluster sorts just before its pools.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct ResourceId {
    pub cluster: ClusterId,
    pub pool: Option<Arc<str>>,
}

impl ResourceId {
    /// Parses an API resource name, alone or at the end of a URL. Anything after the pool, such as a node, is ignored.
    pub fn from_link(link: &str) -> Option<Self> {
        let parts: Vec<&str> = link.split('/').skip_while(|part| *part != "projects").collect();
        let ["projects", project, "locations" | "zones", location, "clusters", cluster, ref rest @ ..] =
            parts[..]
        else {
            return None;
        };
        let cluster = ClusterId::new(project.parse().ok()?, location, cluster).ok()?;
        match rest {
            [] => Some(cluster.into()),
            ["nodePools", pool, ..] => cluster.pool(pool).ok().map(Self::from),
            _ => None,
        }
    }

    pub fn api_name(&self) -> String {
        self.cluster.api_name()
            + &self.pool.as_ref().map(|pool| format!("/nodePools/{pool}")).unwrap_or_default()
    }

    pub fn name(&self) -> &str {
        self.pool.as_ref().unwrap_or(&self.cluster.name)
    }

    /// Returns `cluster` or `cluster/pool`, for places where the project is clear from the context.
    pub fn short(&self) -> String {
        match &self.pool {
            Some(pool) => format!("{}/{pool}", self.cluster.name),
            None => self.cluster.name.to_string(),
        }
    }

    /// Returns whether `other` is this resource or, if this is a cluster, one of its pools.
    pub fn covers(&self, other: &Self) -> bool {
        self == other || (self.pool.is_none() && self.cluster == other.cluster)
    }

    pub fn segments(&self) -> Vec<&str> {
        let cluster = &self.cluster;
        [cluster.project.as_str(), cluster.location.as_str(), &cluster.name]
            .into_iter()
            .chain(self.pool.as_deref())
            .collect()
    }
}

impl From<ClusterId> for ResourceId {
    fn from(cluster: ClusterId) -> Self {
        Self { cluster, pool: None }
    }
}

impl From<ResourceId> for ClusterId {
    fn from(id: ResourceId) -> Self {
        id.cluster
    }
}

impl From<PoolId> for ResourceId {
    fn from(pool: PoolId) -> Self {
        Self { cluster: pool.cluster, pool: Some(pool.name) }
    }
}

impl FromStr for ResourceId {
    type Err = InvalidId;

    fn from_str(text: &str) -> Result<Self, InvalidId> {
        match text.split('/').collect::<Vec<_>>()[..] {
            [project, location, cluster] => Ok(ClusterId::new(project.parse()?, location, cluster)?.into()),
            [project, location, cluster, pool] => {
                Ok(ClusterId::new(project.parse()?, location, cluster)?.pool(pool)?.into())
            }
            _ => Err(InvalidId::Resource { typed: text.into() }),
        }
    }
}

impl TryFrom<String> for ResourceId {
    type Error = InvalidId;

    fn try_from(text: String) -> Result<Self, InvalidId> {
        text.parse()
    }
}

impl From<ResourceId> for String {
    fn from(id: ResourceId) -> Self {
        id.to_string()
    }
}

impl fmt::Display for ResourceId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.segments().join("/"))
    }
}

/// Holds an id as a user typed it: complete, as its last segments, or as an API resource name.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct IdQuery(Vec<Arc<str>>);

impl IdQuery {
    pub fn matches(&self, id: &ResourceId) -> bool {
        id.segments().ends_with(&self.0.iter().map(|part| &**part).collect::<Vec<_>>())
    }

    /// Returns the project if the query is a complete id.
    pub fn project(&self) -> Option<ProjectId> {
        match &self.0[..] {
            [project, _, _, _] => project.parse().ok(),
            [project, second, _]
                if Location::looks_like_location(second) && !Location::looks_like_location(project) =>
            {
                project.parse().ok()
            }
            _ => None,
        }
    }
}

impl FromStr for IdQuery {
    type Err = InvalidId;

    fn from_str(text: &str) -> Result<Self, InvalidId> {
        let text = text.trim().trim_end_matches('/');
        if let Some(id) = ResourceId::from_link(text) {
            return Ok(Self(id.segments().into_iter().map(Arc::from).collect()));
        }
        match text.split('/').map(|part| validate_segment(part, "name")).collect::<Result<Vec<_>, _>>() {
            Ok(parts) if parts.len() <= 4 => Ok(Self(parts)),
            _ => Err(InvalidId::Query),
        }
    }
}

impl fmt::Display for IdQuery {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.0.join("/"))
    }
}

/// Identifies a managed instance group. GKE truncates group names, so they are always read from a URL and never constructed.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct GroupId {
    pub project: ProjectId,
    pub zone: Location,
    pub name: Arc<str>,
}

impl GroupId {
    /// Returns the project, zone and name in an instance group URL, without validating them.
    pub fn split_link(link: &str) -> Option<[&str; 3]> {
        let mut parts = link.rsplit('/');
        match std::array::from_fn(|_| parts.next().unwrap_or_default()) {
            [name, "instanceGroupManagers", zone, "zones", project, "projects"] => {
                Some([project, zone, name])
            }
            _ => None,
        }
    }

    pub fn from_link(link: &str) -> Option<Self> {
        Self::from_link_reusing(None, link)
    }

    /// Parses an instance group URL, reusing `neighbour`'s project and zone strings if they are equal.
    pub fn from_link_reusing(neighbour: Option<&Self>, link: &str) -> Option<Self> {
        let [project, zone, name] = Self::split_link(link)?;
        let (project, zone) = match neighbour {
            Some(other) if (other.project.as_str(), other.zone.as_str()) == (project, zone) => {
                (other.project.clone(), other.zone.clone())
            }
            _ => (project.parse().ok()?, zone.parse().ok()?),
        };
        Some(Self { project, zone, name: validate_segment(name, "group name").ok()? })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn finds(query: &str, id: &str) -> bool {
        query.parse::<IdQuery>().unwrap().matches(&id.parse().unwrap())
    }

    #[test]
    fn any_tail_and_the_api_form_name_a_pool() {
        let pool = "shop/europe-west1/eu/web";
        for query in [
            "web",
            "eu/web",
            "europe-west1/eu/web",
            pool,
            "projects/shop/locations/europe-west1/clusters/eu/nodePools/web",
            "https://container.googleapis.com/v1/projects/shop/zones/europe-west1/clusters/eu/nodePools/web",
        ] {
            assert!(finds(query, pool), "{query}");
        }
        for query in ["eb", "eu", "us/web", "shop/europe-west1/eu"] {
            assert!(!finds(query, pool), "{query}");
        }
    }

    #[test]
    fn only_a_whole_id_names_its_project() {
        let project = |query: &str| query.parse::<IdQuery>().unwrap().project().map(|p| p.to_string());
        assert_eq!(project("shop/europe-west1-b/eu").as_deref(), Some("shop"));
        assert_eq!(project("example.com:shop/europe-west1/eu/web").as_deref(), Some("example.com:shop"));
        assert_eq!(project("europe-west1/prod-east1/web"), None);
        assert_eq!(project("eu/web"), None);
    }

    #[test]
    fn a_name_cannot_steer_a_url() {
        for text in ["..", "a/b", "a?b", "a#b", "", "-"] {
            assert!(text.parse::<ProjectId>().is_err(), "{text}");
        }
    }
}
