mod changes;
mod copies;
mod faults;
mod guards;
mod journal;
mod ownership;
mod random;
mod refusals;
mod workloads;

use serde_json::{Value, json};

use super::*;
use crate::testing::{Rig, cluster, set};

fn resize(per_zone: u32) -> Change {
    Change::Resize(Count::PerZone(per_zone))
}

fn upgrade(to: &str) -> Change {
    Change::Upgrade(Some(to.parse().unwrap()))
}

fn copy(name: &str, edits: &str) -> Change {
    Change::CopyPool {
        name: name.into(),
        count: None,
        edits: edits.split_whitespace().map(|edit| edit.parse().unwrap()).collect(),
    }
}

/// A cluster whose pool `web` has these fields, beside a system pool.
fn with_web(mut web: Value) -> Value {
    web["name"] = json!("web");
    if web["nodes"].is_null() {
        web["nodes"] = json!([4, 4, 4]);
    }
    json!({"pools": [{"name": "system", "nodes": [1, 1, 1]}, web]})
}

async fn rig(fields: Value) -> Rig {
    Rig::project(json!({"clusters": [cluster(fields)]})).await
}

/// Plans, accepts every risk, and follows the change to its end, which must be a success.
async fn apply(rig: &Rig, id: &str, change: &Change) {
    rig.let_time_run(1);
    let outcome = rig.send(rig.plan(id, change).await, true).await;
    assert_eq!(outcome.kind, OutcomeKind::Succeeded, "{change:?}: {}", outcome.detail);
}
