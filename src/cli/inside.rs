//! Looking inside clusters, for a command.

use std::sync::Arc;

use indexmap::IndexMap;

use super::exit::Failure;
use super::output;
use super::setup::Setup;
use crate::connection::{Depth, Inquiry, Overlay, Reach};
use crate::fleet::{ClusterView, Filter, Problem, Resource, Snapshot};
use crate::text;

/// Returns one line for each remedy, so that a fleet of private clusters doesn't bury the findings.
fn summarise(problems: &[Problem]) -> Vec<String> {
    let mut by_remedy = IndexMap::<&str, Vec<&Problem>>::new();
    for problem in problems {
        by_remedy.entry(&problem.remedy).or_default().push(problem);
    }
    let line = |(remedy, alike): (&str, Vec<&Problem>)| match alike.len() - 1 {
        0 => alike[0].to_string(),
        more => format!(
            "{} {} failed likewise, and `fleetglass doctor` lists them. {remedy}",
            alike[0].message,
            text::count(more, "other read")
        ),
    };
    by_remedy.into_iter().map(line).collect()
}

impl Setup {
    /// As the flags, or else the config, have it. A saved fleet has none to read.
    fn workloads_choice(&self) -> Option<bool> {
        self.is_saved().then_some(false).or(self.options.workloads()).or(self.config.workloads.enabled)
    }

    /// Whether a listing reads them, which it does only when asked.
    pub fn wants_workloads(&self) -> bool {
        self.workloads_choice() == Some(true)
    }

    /// Whether `check`, `report` and `doctor` read them, which they do unless told not to.
    pub fn checks_workloads(&self) -> bool {
        self.workloads_choice() != Some(false)
    }

    /// The dashboard reads them unless told not to, and every cluster's Pods only by the flag or in the small demo.
    pub fn dashboard_reach(&self) -> Option<Reach> {
        let reads_all = self.options.workloads() == Some(true)
            || (self.options.demo && self.options.demo_projects.is_none());
        self.checks_workloads().then_some(if reads_all { Reach::Usage } else { Reach::Rows })
    }

    pub fn survey(&self, reach: Reach) -> Inquiry {
        Inquiry::Survey { reach, kubelets: self.options.kubelets }
    }

    /// As [`Self::fleet`] and, if they are to be read, with the workloads of each cluster that the filter may select.
    pub async fn fleet_with_workloads(
        &self,
        depth: Depth,
        reach: Reach,
    ) -> Result<(Snapshot, Filter), Failure> {
        let is_wanted = if reach == Reach::Checks { self.checks_workloads() } else { self.wants_workloads() };
        if !is_wanted {
            return self.fleet(depth).await;
        }
        let (mut snapshot, filter) = self.fleet_to_look_into(depth).await?;
        let may_match = |cluster: &Resource| Resource::all_of(cluster).any(|one| filter.may_match(&one));
        let views = snapshot.clusters().filter(may_match).map(|cluster| cluster.view).collect();
        let problems = self.look_into(&mut snapshot, views, self.survey(reach)).await?;
        summarise(&problems).iter().for_each(output::warn);
        Ok((snapshot, filter))
    }

    /// The resource with its cluster's workloads, and what of those could not be read.
    pub async fn inside_of(
        &self,
        resource: &Resource,
        inquiry: Inquiry,
    ) -> Result<(Resource, Vec<Problem>), Failure> {
        let mut snapshot = Snapshot::of(resource.project.clone());
        let problems = self.look_into(&mut snapshot, vec![resource.view.clone()], inquiry).await?;
        Ok((snapshot.get(&resource.id()).unwrap_or_else(|| resource.clone()), problems))
    }

    /// What can't be read makes its project partial.
    pub async fn look_into(
        &self,
        snapshot: &mut Snapshot,
        views: Vec<ClusterView>,
        inquiry: Inquiry,
    ) -> Result<Vec<Problem>, Failure> {
        let insides = self.connection().await?.read_inside(views, inquiry).await;
        Overlay::default().lay(snapshot, &insides, &Default::default());
        let mut all = Vec::new();
        for (id, workloads) in &insides {
            let problems: Vec<Problem> = workloads.problems().into_iter().cloned().collect();
            if let Some(project) = snapshot.projects.get_mut(&id.project).filter(|_| !problems.is_empty()) {
                Arc::make_mut(project).gaps.extend(problems.iter().cloned());
            }
            all.extend(problems);
        }
        // A failed login is every cluster's problem, in the same words.
        all.dedup();
        Ok(all)
    }
}
