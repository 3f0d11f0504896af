//! This module reads what a plan requires besides the cluster itself: the workloads and the deprecations.

use futures::StreamExt;

use super::cloud::CloudStore;
use super::inside::{with_deprecated_apis, with_workloads};
use crate::change::{RequiredData, WorkloadAccess, WorkloadNeed};
use crate::fleet::ClusterView;
use crate::kubernetes::Dialler;

const CLUSTERS_AT_ONCE: usize = 8;

/// Returns the views in the same order, each with what it requires or with why that can't be read.
pub async fn read_required(
    dialler: &Dialler,
    cloud: &CloudStore,
    access: WorkloadAccess,
    wanted: Vec<(ClusterView, RequiredData)>,
) -> Vec<ClusterView> {
    let upgraded: Vec<ClusterView> =
        wanted.iter().filter(|(_, required)| required.deprecations).map(|(view, _)| view.clone()).collect();
    let reads = futures::stream::iter(wanted).map(|(mut view, required)| async move {
        if access.allows(required.workloads) {
            view = with_workloads(dialler, view).await;
        }
        if required.deprecations && access.allows(WorkloadNeed::ToJudge) {
            view = with_deprecated_apis(dialler, view).await;
        }
        (view, required)
    });
    let (views, ()) =
        tokio::join!(reads.buffered(CLUSTERS_AT_ONCE).collect::<Vec<_>>(), cloud.read_insights(&upgraded));
    let with_insights = |(view, required): (ClusterView, RequiredData)| {
        if required.deprecations { cloud.lay_over(&view) } else { view }
    };
    views.into_iter().map(with_insights).collect()
}
