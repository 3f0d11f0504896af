//! These tests check how often the optional data sources are read, and how they are cached.

use serde_json::json;

use super::*;
use crate::fleet::ClusterView;
use crate::testing::{Rig, cluster};

const HOUR: i64 = 3600;

async fn rig(cloud: serde_json::Value) -> (Rig, ClusterView) {
    let history = json!([{"ago": "1h", "call": "POST c/web:setSize", "body": {"nodeCount": 2}, "by": "ann"}]);
    let rig =
        Rig::project(json!({"clusters": [cluster(json!({}))], "history": history, "cloud": cloud})).await;
    let view = rig.resource("c").await.view;
    (rig, view)
}

/// Creates a store with the same cache folders and nothing in memory, as another process would have.
fn fresh_store(rig: &Rig) -> CloudStore {
    let cache = || DiskCache::new(Some(rig.folder.path()), "here");
    CloudStore::new(rig.reader.clone(), rig.clock.clone(), cache(), cache())
}

#[tokio::test]
async fn insights_are_asked_for_once_a_day_across_processes_even_when_that_fails() {
    for faults in [json!([]), json!([{"kind": "rate-limit", "on": "insights"}])] {
        let (rig, view) = rig(json!({})).await;
        rig.set_faults("p", json!({"faults": faults}));
        fresh_store(&rig).read([CloudQuery::cached_insights(&view)]).await;
        assert_eq!(rig.count_requests("/insights"), 0);
        for (later, asked) in [(0, 1), (23 * HOUR, 1), (2 * HOUR, 2)] {
            rig.advance(later);
            fresh_store(&rig).read([CloudQuery::insights(&view), CloudQuery::insights(&view)]).await;
            assert_eq!(rig.count_requests("/insights"), asked, "{faults}");
        }
    }
}

#[tokio::test]
async fn a_log_is_read_past_its_empty_pages_and_then_left_alone_for_a_while() {
    let (rig, view) = rig(json!({"empty_pages": 2})).await;
    let (store, query) = (fresh_store(&rig), CloudQuery::audit(&view.cluster.id.project));
    for (later, asked) in [(0, 3), (120, 3), (120, 6)] {
        rig.advance(later);
        store.read([query.clone()]).await;
        assert_eq!(rig.count_requests("entries:list"), asked);
    }
    let cloud = store.data().for_project(&view.cluster.id.project).clone();
    assert_eq!(cloud.audit().current().unwrap().calls[0].caller.actor.as_deref(), Some("ann@example.com"));
}

#[tokio::test]
async fn a_log_that_gives_only_empty_pages_is_unread_and_not_empty() {
    let (rig, view) = rig(json!({"empty_pages": 99})).await;
    let snapshot = rig.snapshot_with_cloud_data(|_| [CloudQuery::audit(&view.cluster.id.project)]).await;
    assert!(snapshot.clusters().all(|cluster| cluster.cloud().audit().problem().is_some()));
}

#[tokio::test]
async fn prices_and_machines_are_kept_for_a_day_and_a_damaged_file_is_read_again() {
    let (rig, view) = rig(json!({})).await;
    let read = async || {
        fresh_store(&rig).read(CloudQuery::costs(std::slice::from_ref(&view))).await;
        (rig.count_requests("CCD8-9BF1-090E"), rig.count_requests("/machineTypes"))
    };
    assert_eq!([read().await, read().await], [(1, 1), (1, 1)]);
    let cache = std::fs::read_dir(rig.folder.path().join("cloud")).unwrap().next().unwrap().unwrap().path();
    std::fs::write(cache.join("prices.json"), "{\"version\": 1, \"at").unwrap();
    assert_eq!(read().await, (2, 1));
    rig.advance(25 * HOUR);
    assert_eq!(read().await, (3, 2));
}
