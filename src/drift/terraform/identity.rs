//! This module works out which cluster or pool a Terraform resource instance refers to.

use serde_json::Value;

use super::configuration::provider_setting;
use super::instances::Instance;
use crate::drift::declared::DeclaredId;
use crate::drift::error::Cause;
use crate::fleet::{ClusterId, ResourceId};

/// Resolves an instance's project, location and name, using the provider's settings and the other instances if necessary.
pub struct IdResolver<'a> {
    plan: &'a Value,
    /// Every cluster instance, with its name if that is known.
    clusters: Vec<(Option<&'a str>, &'a Instance<'a>)>,
}

fn attribute<'a>(instance: &'a Instance, key: &str) -> Option<&'a str> {
    instance.identity()[key].as_str().filter(|text| !text.is_empty())
}

fn module<'a>(instance: &'a Instance) -> Option<&'a str> {
    instance.address.split("google_container_").next()
}

impl<'a> IdResolver<'a> {
    pub fn new(plan: &'a Value, instances: &'a [Instance<'a>]) -> Self {
        let clusters = instances.iter().filter(|instance| !instance.is_pool);
        Self { plan, clusters: clusters.map(|cluster| (attribute(cluster, "name"), cluster)).collect() }
    }

    pub fn resolve(&self, instance: &Instance) -> Result<DeclaredId, Cause> {
        let own = |key: &str| attribute(instance, key).map(str::to_owned);
        let cluster = own(if instance.is_pool { "cluster" } else { "name" });
        let mut links = [cluster.clone(), own("id")].into_iter().flatten();
        let linked: Option<ClusterId> = links.find_map(|link| Some(ResourceId::from_link(&link)?.cluster));
        let parent = match linked {
            None if instance.is_pool => self.parent(instance)?,
            _ => None,
        };

        let project = own("project")
            .or(linked.as_ref().map(|id| id.project.to_string()))
            .or_else(|| provider_setting(self.plan, "project"));
        let project = project.map(|id| id.parse()).transpose().map_err(Cause::reported)?;
        let location = ["location", "zone", "region"]
            .into_iter()
            .find_map(own)
            .or(linked.as_ref().map(|id| id.location.to_string()))
            .or(parent.as_ref().map(|parent| parent.location.clone()))
            .or_else(|| provider_setting(self.plan, "zone"));
        let cluster = linked
            .map(|id| id.name.to_string())
            .or(cluster)
            .or(parent.as_ref().map(|parent| parent.cluster.clone()));
        // A pool that is yet to be created may have no name. The `*` keeps its placeholder from matching a live pool.
        let pool = own("name").unwrap_or_else(|| format!("{}*", own("name_prefix").unwrap_or_default()));
        Ok(DeclaredId {
            project: project.or(parent.and_then(|parent| parent.project)),
            namespace: None,
            cluster: cluster.ok_or(Cause::NotKnownYet(if instance.is_pool { "cluster" } else { "name" }))?,
            location: location.ok_or(Cause::NotKnownYet("location"))?,
            pool: instance.is_pool.then_some(pool),
        })
    }

    /// Finds a pool's cluster by name. If the name is unknown until apply, the only cluster in the pool's module is used.
    fn parent(&self, pool: &Instance) -> Result<Option<DeclaredId>, Cause> {
        let named = attribute(pool, "cluster");
        let is_parent = |(name, cluster): &&(Option<&str>, &Instance)| match named {
            Some(_) => *name == named,
            None => module(cluster) == module(pool),
        };
        match self.clusters.iter().filter(is_parent).collect::<Vec<_>>()[..] {
            [(_, only)] => self.resolve(only).map(Some),
            _ => Ok(None),
        }
    }
}
