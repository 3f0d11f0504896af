//! These tests discover projects with Cloud Asset Inventory.

use super::*;
use crate::fleet::ProvisionalSource;
use crate::saved::ProvisionalProjects;

/// Creates an organization with a project `p` that has `clusters` clusters, and a project `empty` that has none.
async fn organization(clusters: usize, faults: Value) -> Rig {
    let clusters: Vec<Value> =
        (0..clusters).map(|i| cluster(json!({"name": format!("c{i}"), "pools": []}))).collect();
    let projects = json!([{"id": "p", "clusters": clusters, "faults": faults}, {"id": "empty"}]);
    Rig::new(Spec::parse(&json!({"projects": projects}).to_string()).unwrap(), Default::default()).await
}

fn by_inventory(rig: &Rig) -> PollOptions {
    let scope = Scope { organizations: vec!["100".parse().unwrap()], ..Scope::default() };
    PollOptions { scope, discovery: Discovery::Inventory, ..rig.poll_options(PollDepth::Sizes) }
}

fn names(snapshot: &Snapshot) -> Vec<&str> {
    snapshot.projects.keys().map(ProjectId::as_str).collect()
}

#[tokio::test]
async fn only_projects_with_clusters_are_polled_and_their_rows_are_gkes() {
    let rig = organization(2, json!([])).await;
    let snapshot = read_once(by_inventory(&rig)).await;
    assert_eq!((names(&snapshot), snapshot.is_partial()), (vec!["p"], false));
    assert_eq!(snapshot.clusters().filter(|cluster| !cluster.is_stale()).count(), 2);
    assert_eq!((rig.count_requests("empty"), rig.count_requests("/v3/")), (0, 0));
}

#[tokio::test]
async fn a_folders_inventory_takes_in_its_subfolders_and_nothing_else() {
    let rig = Rig::demo().await;
    let scope = Scope { folders: vec!["200".parse().unwrap()], ..Scope::default() };
    let walked = read_once(PollOptions { scope: scope.clone(), ..rig.poll_options(PollDepth::Sizes) }).await;
    let indexed = read_once(PollOptions { scope, ..by_inventory(&rig) }).await;
    let ids = |snapshot: &Snapshot| snapshot.resources().map(|one| one.id()).collect::<Vec<_>>();
    assert!(!ids(&walked).is_empty() && ids(&walked) == ids(&indexed));
}

#[tokio::test]
async fn a_refused_inventory_costs_only_itself_and_one_that_is_down_leaves_a_gap() {
    for kind in ["denied", "api-off"] {
        let rig = organization(1, json!([{"kind": kind, "on": "assets"}])).await;
        let snapshot = read_once(by_inventory(&rig)).await;
        assert_eq!((names(&snapshot), snapshot.is_partial()), (vec!["empty", "p"], false));
        assert!(snapshot.notes[0].to_string().contains("cloudasset"), "{:?}", snapshot.notes);
    }
    let rig = organization(1, json!([{"kind": "unavailable", "on": "assets"}])).await;
    let snapshot = read_once(by_inventory(&rig)).await;
    assert!(names(&snapshot).is_empty() && !snapshot.lists_every_cluster());
}

#[tokio::test]
async fn first_rows_from_several_pages_are_stale_and_have_an_age() {
    let rig = organization(260, json!([{"kind": "hang", "on": "clusters"}])).await;
    let (inventory_sender, mut pages) = mpsc::unbounded_channel();
    let (store, mut provisional) =
        (Poller::start(by_inventory(&rig), Some(inventory_sender)), ProvisionalProjects::default());
    while let Some(project) = pages.recv().await {
        provisional.add(project);
    }
    let mut snapshot = store.subscribe().wait_for(|snapshot| !snapshot.discovering).await.unwrap().clone();
    provisional.fill(&mut snapshot);
    let project = snapshot.projects.values().next().unwrap();
    assert_eq!(
        (project.provisional_source, project.read_at),
        (Some(ProvisionalSource::Inventory), Some(crate::testing::start_time()))
    );
    assert_eq!(
        (snapshot.clusters().filter(|one| one.is_stale()).count(), snapshot.is_partial()),
        (260, true)
    );
}
