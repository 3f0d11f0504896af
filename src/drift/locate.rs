//! This module finds the cluster that a declaration refers to when it names no project.

use std::cell::OnceCell;
use std::collections::HashMap;

use super::{Declaration, Difference, Kind};
use crate::fleet::{ClusterId, Snapshot};
use crate::text;

/// A `Locator` resolves declarations to the clusters of one snapshot.
pub struct Locator<'a> {
    snapshot: &'a Snapshot,
    by_name: OnceCell<HashMap<&'a str, Vec<&'a ClusterId>>>,
}

impl<'a> Locator<'a> {
    pub fn new(snapshot: &'a Snapshot) -> Self {
        Self { snapshot, by_name: OnceCell::new() }
    }

    fn clusters_named(&self, name: &str) -> &[&'a ClusterId] {
        let index = || {
            let mut by_name = HashMap::<_, Vec<_>>::new();
            for cluster in self.snapshot.projects.values().flat_map(|project| &project.clusters) {
                by_name.entry(&*cluster.id.name).or_default().push(&cluster.id);
            }
            by_name
        };
        self.by_name.get_or_init(index).get(name).map_or(&[], Vec::as_slice)
    }

    /// Returns the declared cluster's id, or a row that explains why it can't be determined.
    pub fn locate(&self, declared: &Declaration) -> Result<ClusterId, Box<Difference>> {
        let (snapshot, declared_id) = (self.snapshot, &declared.id);
        let resource = || format!("?/{}/{}", declared_id.location, declared_id.cluster);
        let unresolved =
            |kind, why: String| Box::new(Difference::new(resource(), kind, &declared.source, why));
        let absent = |why: String| {
            let is_certain = snapshot.lists_every_cluster() && !snapshot.projects.is_empty();
            unresolved(if is_certain { Kind::Missing } else { Kind::Unknown }, why)
        };
        let of_namespace = declared_id
            .namespace
            .as_ref()
            .and_then(|name| name.parse().ok())
            .filter(|id| snapshot.projects.contains_key(id));
        if let Some(project) = declared_id.project.clone().or(of_namespace) {
            return declared_id.cluster_in(project).map_err(|cause| absent(cause.to_string()));
        }
        match &self
            .clusters_named(&declared_id.cluster)
            .iter()
            .filter(|id| declared_id.may_refer_to(id))
            .collect::<Vec<_>>()[..]
        {
            [only] => Ok((**only).clone()),
            [] => Err(absent("It names no project, and no live cluster has its name and location.".into())),
            several => {
                let why = format!(
                    "It names no project, and is ambiguous: it could be {}.",
                    text::join(several, " or ")
                );
                Err(unresolved(Kind::Unknown, why))
            }
        }
    }
}
