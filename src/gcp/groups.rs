//! Reads from Compute: the instance groups behind each pool.

use std::sync::Arc;

use futures::future::join_all;
use google_cloud_compute_v1::model::{InstanceGroupManager, ManagedInstance};
use google_cloud_gax::options::RequestOptionsBuilder;
use rustc_hash::{FxHashMap, FxHashSet};

use super::errors::{Attempt, Service};
use super::{Reader, USER_AGENT};
use crate::fleet::{
    Cause, Cluster, Group, GroupError, GroupId, Location, Pool, Problem, ProjectId, Size, Status, Vm, Vms,
    keep_first_of_each,
};
use crate::text;

/// Errors are asked for a page at a time, in no order. This many pages hold any recent one.
const ERROR_PAGES: usize = 4;

/// A project's groups, as far as they could be read.
#[derive(Default)]
pub struct Groups {
    found: FxHashMap<GroupId, Group>,
    pub(super) problem: Option<Problem>,
}

impl Groups {
    /// Gives each pool of the user's own its size.
    pub fn size(&self, cluster: &mut Cluster) {
        for pool in cluster.pools.iter_mut().filter(|pool| pool.size == Size::Unknown) {
            Arc::make_mut(pool).size = self.size_of(pool);
        }
    }

    /// A size is known only when every one of the pool's groups is.
    fn size_of(&self, pool: &Pool) -> Size {
        let links: FxHashSet<&str> = pool.document.texts("instanceGroupUrls").collect();
        let groups: Vec<Group> = pool.group_ids().filter_map(|id| self.found.get(&id).cloned()).collect();
        let is_whole = !links.is_empty() && groups.len() == links.len();
        let size = Size::Live(groups);
        if is_whole && size.total().is_some() { size } else { Size::Unknown }
    }

    /// Why sizes are missing, if any is. A pool that is coming or going has no groups to read.
    pub fn gap(self, project: &ProjectId, clusters: &[Cluster]) -> Option<Problem> {
        let passing = |pool: &Pool| {
            matches!(pool.document.parse("status"), Some(Status::Provisioning | Status::Stopping))
        };
        let pools = clusters.iter().flat_map(|cluster| &cluster.pools);
        let unknown = pools.filter(|pool| pool.size == Size::Unknown && !passing(pool)).count();
        let unlisted = || {
            let message = format!(
                "Compute does not list the instance groups of {}, or gives them impossible sizes, in {project}.",
                text::count(unknown, "pool")
            );
            Problem::new(Cause::Incomplete, message, "Their sizes are unknown.")
        };
        (unknown > 0).then(|| self.problem.unwrap_or_else(unlisted))
    }
}

fn viewing(project: &ProjectId, doing: String) -> Attempt {
    let (permission, role) = ("compute.instanceGroupManagers.list", "roles/compute.viewer");
    Attempt { doing, permission, role, service: Service::Compute, project: Some(project.clone()) }
}

fn group(manager: InstanceGroupManager) -> Option<Group> {
    let pending = manager.current_actions.map_or(0, |now| {
        let coming = [now.creating, now.creating_without_retries, now.recreating, now.verifying];
        let coming = coming.into_iter().chain([now.starting, now.restarting, now.resuming]);
        coming.flatten().fold(0, i32::saturating_add)
    });
    Some(Group {
        id: GroupId::from_link(&manager.self_link?)?,
        target: manager.target_size?.try_into().ok()?,
        pending: pending.try_into().ok()?,
        stable: manager.status.and_then(|status| status.is_stable).unwrap_or(pending == 0),
        errors: Vec::new(),
    })
}

fn vm(zone: &Location, vm: ManagedInstance) -> Vm {
    let failure = vm.last_attempt.and_then(|attempt| attempt.errors?.errors.into_iter().next());
    let from_link = || Some(vm.instance?.rsplit('/').next()?.to_owned());
    Vm {
        name: vm.name.or_else(from_link).unwrap_or_default(),
        zone: zone.clone(),
        status: vm.instance_status.map(|status| status.to_string()),
        action: vm.current_action.map_or("NONE".into(), |action| action.to_string()),
        error: failure.map(|failure| GroupError {
            zone: zone.clone(),
            at: None,
            code: failure.code.unwrap_or_default(),
            message: failure.message.unwrap_or_default(),
        }),
    }
}

impl Reader {
    pub(super) async fn groups(&self, project: &ProjectId) -> Groups {
        let mut pages = self.pages(viewing(project, format!("read pool sizes in {project}")));
        let send = |token| {
            // In the API version that the SDK asks for, partial success is always on.
            let list = self.0.compute.aggregated_list().set_project(project.as_str());
            list.set_or_clear_page_token(token).with_user_agent(USER_AGENT).send()
        };
        let mut groups = Groups::default();
        loop {
            let reply = match pages.next(send).await {
                Ok(Some(reply)) => reply,
                Ok(None) => return groups,
                Err(problem) => return Groups { problem: Some(problem), ..groups },
            };
            let managers = reply.items.into_values().flat_map(|scope| scope.instance_group_managers);
            groups.found.extend(managers.filter_map(group).map(|group| (group.id.clone(), group)));
            let unreachable =
                Problem::missing_zones(&format!("instance groups in {project}"), &reply.unreachables);
            groups.problem = groups.problem.or(unreachable);
        }
    }

    /// A group's failures, newest first.
    pub async fn group_errors(&self, id: &GroupId) -> Result<Vec<GroupError>, Problem> {
        let mut pages = self.pages(viewing(&id.project, format!("read the errors of {}", id.name)));
        let send = |token| {
            let list =
                self.0.compute.list_errors().set_project(id.project.as_str()).set_zone(id.zone.as_str());
            let list = list.set_instance_group_manager(&*id.name).set_or_clear_page_token(token);
            list.with_user_agent(USER_AGENT).send()
        };
        let mut errors = Vec::new();
        for _ in 0..ERROR_PAGES {
            let Some(reply) = pages.next(send).await? else { break };
            errors.extend(reply.items.into_iter().filter_map(|item| {
                let (error, at) = (item.error?, item.timestamp.and_then(|at| at.parse().ok()));
                Some(GroupError {
                    zone: id.zone.clone(),
                    at,
                    code: error.code?,
                    message: error.message.unwrap_or_default(),
                })
            }));
        }
        errors.sort_by_key(|error| std::cmp::Reverse(error.at));
        Ok(errors)
    }

    async fn group_vms(&self, id: &GroupId) -> Result<Vec<Vm>, Problem> {
        let mut pages = self.pages(viewing(&id.project, format!("list the VMs of {}", id.name)));
        let send = |token| {
            let list = self.0.compute.list_managed_instances().set_project(id.project.as_str());
            let list = list.set_zone(id.zone.as_str()).set_instance_group_manager(&*id.name);
            list.set_or_clear_page_token(token).with_user_agent(USER_AGENT).send()
        };
        let mut vms = Vec::new();
        while let Some(reply) = pages.next(send).await? {
            vms.extend(reply.managed_instances.into_iter().map(|instance| vm(&id.zone, instance)));
        }
        keep_first_of_each(&mut vms, |vm| vm.name.clone());
        Ok(vms)
    }

    /// Each VM of a pool, and its groups' errors.
    pub async fn vms(&self, pool: &Pool) -> Vms {
        let read = async |id: GroupId| tokio::join!(self.group_vms(&id), self.group_errors(&id));
        let mut all = Vms::default();
        for (vms, errors) in join_all(pool.group_ids().map(read)).await {
            all.gaps.extend(vms.as_ref().err().or(errors.as_ref().err()).cloned());
            all.vms.extend(vms.unwrap_or_default());
            all.errors.extend(errors.unwrap_or_default());
        }
        all.errors.sort_by_key(|error| std::cmp::Reverse(error.at));
        all
    }
}
