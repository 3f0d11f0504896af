//! These tests check which requests a poll makes, and which it avoids.

use super::*;
use crate::change::{Change, Count};

fn project_poller(rig: &Rig) -> ProjectPoller {
    let publish = watch::channel(Snapshot::default()).0;
    ProjectPoller::new(
        Arc::new(rig.poll_options(PollDepth::Everything)),
        Project::new("p".parse().unwrap()),
        publish,
    )
}

/// Polls once, and returns the last path segment of each request, sorted.
async fn poll_requests(rig: &Rig, poller: &mut ProjectPoller) -> Vec<String> {
    let before = rig.requests().len();
    poller.read().await;
    poller.read_versions(tokio::sync::Semaphore::new(1).acquire().await).await;
    let word =
        |request: &Value| request["path"].as_str().unwrap().rsplit(['/', ':']).next().unwrap().to_owned();
    let mut words: Vec<String> = rig.requests()[before..].iter().map(word).collect();
    words.sort();
    words
}

#[tokio::test]
async fn a_quiet_poll_is_two_gzipped_requests_however_many_pools() {
    let pools: Vec<Value> =
        (0..30).map(|i| json!({"name": format!("pool-{i}"), "nodes": [1, 1, 1]})).collect();
    let rig = Rig::project(json!({"clusters": [cluster(json!({"pools": pools}))]})).await;
    let mut poller = project_poller(&rig);
    assert_eq!(
        poll_requests(&rig, &mut poller).await,
        ["clusters", "fetchClusterUpgradeInfo", "instanceGroupManagers", "operations", "serverConfig"]
    );
    assert_eq!(poll_requests(&rig, &mut poller).await, ["clusters", "instanceGroupManagers"]);
    for request in rig.requests() {
        let is_operations = request["path"].as_str().unwrap().ends_with("operations");
        assert_eq!(
            (&request["gzip"], request["mask"].is_string()),
            (&json!(true), is_operations),
            "{request}"
        );
    }
}

#[tokio::test]
async fn someone_elses_operation_is_noticed_by_its_mark_and_then_followed_by_itself() {
    let rig = Rig::project(json!({"clusters": [cluster(json!({}))]})).await;
    let mut poller = project_poller(&rig);
    poll_requests(&rig, &mut poller).await;
    rig.send(rig.plan("web", &Change::Resize(Count::PerZone(5))).await, false).await;
    assert!(poll_requests(&rig, &mut poller).await.contains(&"operations".into()));
    let running = poller.project.operations()[0].clone();
    assert!(running.is_active());

    rig.advance(600);
    assert_eq!(
        poll_requests(&rig, &mut poller).await,
        ["clusters", "instanceGroupManagers", running.id.as_str()]
    );
    assert!(!poller.project.operations()[0].is_active());
}

#[tokio::test]
async fn retry_after_holds_one_api_of_one_project_even_against_a_refresh() {
    for (on, still_asked) in [("clusters", "instanceGroupManagers"), ("groups", "clusters")] {
        let fault = json!({"kind": "rate-limit", "on": on, "times": 1, "retry_after": 600});
        let projects = json!([{"id": "p", "clusters": [cluster(json!({}))], "faults": [fault]}, {"id": "q"}]);
        let rig =
            Rig::new(Spec::parse(&json!({"projects": projects}).to_string()).unwrap(), Default::default())
                .await;
        let mut poller = project_poller(&rig);
        poll_requests(&rig, &mut poller).await;
        assert!(poll_requests(&rig, &mut poller).await.iter().all(|word| word == still_asked), "{on}");
        assert!(poller.project.is_rate_limited(), "{on}");
        assert!(rig.reader.clusters(&"q".parse().unwrap(), &mut Default::default()).await.is_ok());
    }
}

#[tokio::test]
async fn one_undecodable_cluster_costs_only_itself() {
    let odd = cluster(json!({"name": "odd", "with": {"description": {"now": "an object"}}}));
    let rig = Rig::project(json!({"clusters": [odd, cluster(json!({}))]})).await;
    let snapshot = rig.snapshot().await;
    let project = snapshot.projects.values().next().unwrap();
    assert_eq!(
        snapshot.clusters().map(|one| (one.id().short(), one.nodes())).collect::<Vec<_>>(),
        [("c".into(), Some(15))]
    );
    assert_eq!(
        (project.state(), project.gaps[0].cause, project.lists_every_cluster()),
        ("partial", Cause::Undecodable, false)
    );
    assert!(project.gaps[0].message.contains("p/us-east1/odd"), "{}", project.gaps[0]);
}

#[tokio::test]
async fn the_project_that_is_looked_at_is_read_without_being_asked() {
    let rig = Rig::project(json!({"clusters": [cluster(json!({}))]})).await;
    let store = Poller::start(
        PollOptions { refresh: Some(Duration::from_secs(9)), ..rig.poll_options(PollDepth::Sizes) },
        None,
    );
    let mut snapshots = store.subscribe();
    snapshots.wait_for(|snapshot| !snapshot.is_loading()).await.unwrap();
    store.watch(Some("p".parse().unwrap()));
    rig.advance(1);
    // A read with no changes wakes subscribers only if the project is watched.
    let is_newer = |snapshot: &Snapshot| {
        snapshot.projects.values().all(|p| p.read_at > Some(crate::testing::start_time()))
    };
    assert!(tokio::time::timeout(Duration::from_secs(60), snapshots.wait_for(is_newer)).await.is_ok());
}
