//! Keeps track of the workloads and deprecations that a dialog's plan requires, and of which have been read.

use std::collections::BTreeMap;

use super::form::Form;
use super::offer::Offered;
use crate::change::RequiredData;
use crate::fleet::{ClusterId, ClusterView};

type ByCluster = BTreeMap<ClusterId, RequiredData>;

/// A plan changes as the user types, so a cluster is read only once some plan turns out to need it.
#[derive(Default)]
pub struct Reads {
    wanted: ByCluster,
    under_way: ByCluster,
    done: ByCluster,
}

impl Reads {
    fn done_for(&self, cluster: &ClusterId) -> RequiredData {
        self.done.get(cluster).copied().unwrap_or_default()
    }

    /// Notes what the form and its offer need. Returns whether the views hold all that they must.
    pub fn suffice(&mut self, form: &Form, offer: Option<&Offered>, views: &[ClusterView]) -> bool {
        let mut has_all = true;
        for id in views.iter().map(|view| &view.cluster.id) {
            let required =
                form.required_data().and(offer.map(|offer| offer.required_data(id)).unwrap_or_default());
            has_all &= self.done_for(id).includes(required);
            self.wanted.insert(id.clone(), required.and(form.useful_data()));
        }
        has_all
    }

    /// Returns the views that lack something, unless a read is already under way.
    pub fn begin(&mut self, views: &[ClusterView]) -> Option<Vec<(ClusterView, RequiredData)>> {
        if !self.under_way.is_empty() {
            return None;
        }
        let mut lacking = Vec::new();
        for view in views {
            let id = &view.cluster.id;
            if let Some(&wanted) = self.wanted.get(id).filter(|wanted| !self.done_for(id).includes(**wanted))
            {
                self.under_way.insert(id.clone(), wanted.and(self.done_for(id)));
                lacking.push((view.clone(), wanted.and(self.done_for(id))));
            }
        }
        Some(lacking).filter(|lacking| !lacking.is_empty())
    }

    /// Returns the views, with those that were just read in place of the earlier ones.
    pub fn finish(&mut self, views: &[ClusterView], read: Vec<ClusterView>) -> Vec<ClusterView> {
        self.done.append(&mut self.under_way);
        let mut read: BTreeMap<ClusterId, ClusterView> =
            read.into_iter().map(|view| (view.cluster.id.clone(), view)).collect();
        views.iter().map(|view| read.remove(&view.cluster.id).unwrap_or_else(|| view.clone())).collect()
    }
}
