//! These tests cover the `owned` guard.

use super::*;
use crate::drift::Loader;

const LOSS: &str = "replace the whole cluster";

fn declare(rig: &Rig, source: impl ToString) {
    let loader = Loader { built_in: vec![("file", source.to_string().leak())], ..Loader::default() };
    rig.policy.sources.set(loader.load().unwrap());
}

/// Returns Terraform resources for the cluster `c` with these attributes, and for each of these pools.
fn resources(of_cluster: Value, pools: &[Value]) -> Vec<Value> {
    let resource = |kind: &str, mut values: Value| {
        json_patch::merge(&mut values, &json!({"project": "p", "location": "us-east1"}));
        json!({"address": format!("{kind}.{}", values["name"].as_str().unwrap()), "type": kind, "values": values})
    };
    let with = |mut values: Value, key: &str| {
        values[key] = json!("c");
        values
    };
    let pools =
        pools.iter().map(|pool| resource("google_container_node_pool", with(pool.clone(), "cluster")));
    pools.chain([resource("google_container_cluster", with(of_cluster, "name"))]).collect()
}

fn state(of_cluster: Value, pools: &[Value]) -> Value {
    json!({"format_version": "1.0", "values": {"root_module": {"resources": resources(of_cluster, pools)}}})
}

/// Returns a Terraform plan without changes, in which the resource at `address` has these expressions.
fn plan_of(state: Value, address: &str, expressions: Value) -> Value {
    let code = json!({"address": address, "type": address.split('.').next(), "expressions": expressions});
    json!({"format_version": "1.2", "planned_values": state["values"], "configuration": {"root_module": {"resources": [code]}}})
}

fn listing(pools: &[&str]) -> Value {
    json!({"node_pool": pools.iter().map(|name| json!({"name": name})).collect::<Value>()})
}

async fn owned(rig: &Rig, id: &str, change: &Change) -> String {
    let plan = rig.plan(id, change).await;
    let verdicts = plan.verdicts().iter().filter(|verdict| verdict.guard == Guard::Owned);
    verdicts.map(|verdict| verdict.reason.clone()).collect()
}

async fn with_default_pool() -> Rig {
    rig(json!({"pools": [{"name": "default-pool", "nodes": [1, 1, 1]}, {"name": "web", "nodes": [1, 1, 1]}]}))
        .await
}

#[tokio::test]
async fn adding_or_deleting_a_pool_warns_of_the_cluster_where_pools_may_be_inline() {
    let rig = rig(json!({})).await;
    let inline = state(listing(&["system", "web"]), &[]);
    let certain = plan_of(inline.clone(), "google_container_cluster.c", json!({"node_pool": [{}]}));
    for (source, wording) in [(inline, "If its code holds"), (certain, "Its code holds")] {
        declare(&rig, source);
        for change in [copy("more", ""), Change::DeletePool, Change::RetirePool] {
            let reason = owned(&rig, "web", &change).await;
            assert!(reason.contains(LOSS) && reason.contains(wording), "{change:?}: {reason}");
            assert!(reason.contains("file: google_container_cluster.c"), "{reason}");
        }
    }
}

#[tokio::test]
async fn a_list_that_only_echoes_the_live_pools_puts_no_cluster_at_risk() {
    let rig = rig(json!({})).await;
    declare(&rig, state(listing(&["system", "web"]), &[json!({"name": "system"})]));
    assert_eq!(owned(&rig, "web", &copy("more", "")).await, "");
    assert_eq!(owned(&rig, "web", &Change::DeletePool).await, "");
    assert!(owned(&rig, "system", &Change::DeletePool).await.ends_with("It will create the pool again."));

    let mut removes_default = listing(&["system", "web"]);
    removes_default["remove_default_node_pool"] = json!(true);
    declare(&rig, state(removes_default, &[]));
    assert_eq!(owned(&rig, "web", &copy("more", "")).await, "");
}

#[tokio::test]
async fn an_implied_default_pool_may_get_company_but_may_not_go() {
    let rig = with_default_pool().await;
    let mut alone = listing(&["default-pool"]);
    alone["initial_node_count"] = json!(1);
    let beside_others = state(listing(&["default-pool", "web"]), &[json!({"name": "web"})]);
    for source in [state(alone, &[]), beside_others] {
        declare(&rig, source);
        assert_eq!(owned(&rig, "default-pool", &copy("more", "")).await, "");
        assert!(owned(&rig, "default-pool", &Change::DeletePool).await.contains(LOSS));
        assert!(!owned(&rig, "web", &Change::DeletePool).await.contains(LOSS));
    }
}

#[tokio::test]
async fn a_lone_default_pool_that_may_be_an_inline_block_is_taken_for_one() {
    let rig = with_default_pool().await;
    declare(&rig, state(listing(&["default-pool"]), &[]));
    assert!(owned(&rig, "default-pool", &copy("more", "")).await.contains(LOSS));
}

#[tokio::test]
async fn a_label_alone_warns_of_the_cluster_too_and_not_of_an_upgrade() {
    let mut fields = with_web(json!({"version": "1.34.9-gke.1655001"}));
    fields["labels"] = json!({"goog-terraform-provisioned": "true"});
    let rig = rig(fields).await;
    assert!(owned(&rig, "web", &copy("more", "")).await.contains(LOSS));
    assert!(owned(&rig, "web", &Change::DeletePool).await.contains(LOSS));
    assert_eq!(owned(&rig, "web", &upgrade("1.35")).await, "");
    assert!(owned(&rig, "system", &upgrade("1.34")).await.contains("may revert"));
}

#[tokio::test]
async fn a_version_is_owned_only_where_it_is_pinned() {
    let old = "1.34.9-gke.1655001";
    let seen = || {
        state(
            json!({"master_version": old, "min_master_version": "1.34"}),
            &[json!({"name": "web", "version": old})],
        )
    };
    let pinned =
        plan_of(seen(), "google_container_node_pool.web", json!({"version": {"constant_value": old}}));
    let manifest = json!({
        "kind": "ContainerNodePool", "metadata": {"name": "web", "namespace": "p"},
        "spec": {"location": "us-east1", "clusterRef": {"name": "c"}, "version": old},
    });
    for (source, auto_upgrade, fires) in
        [(seen(), true, false), (seen(), false, true), (pinned, true, true), (manifest, true, true)]
    {
        let rig =
            rig(with_web(json!({"version": old, "with": {"management": {"autoUpgrade": auto_upgrade}}})))
                .await;
        declare(&rig, &source);
        assert_eq!(owned(&rig, "web", &upgrade("1.35")).await.contains("another version"), fires, "{source}");
    }
    let rig = rig(json!({"version": old})).await;
    declare(&rig, seen());
    assert_eq!(owned(&rig, "c", &upgrade("1.35")).await, "");
}

#[tokio::test]
async fn a_label_that_the_declaration_lacks_will_be_taken_away_again() {
    let rig = rig(json!({})).await;
    declare(&rig, state(json!({}), &[json!({"name": "web", "node_config": [{"labels": {}}]})]));
    assert!(owned(&rig, "web", &set("labels.a=b")).await.contains("config.labels"));
}

#[tokio::test]
async fn a_baseline_objects_to_what_newly_breaks_it() {
    let rig = rig(with_web(json!({"kubelet": {"podPidsLimit": "4096"}}))).await;
    declare(&rig, "[[rule]]\nname = 'roomy'\nrequire = ['pids-limit>=4096']");
    for change in [set("pids-limit=2048"), copy("more", "pids-limit=2048")] {
        let reason = owned(&rig, "web", &change).await;
        assert!(reason.contains("podPidsLimit to be >=4096 (file: roomy)"), "{reason}");
    }
    assert_eq!(owned(&rig, "web", &set("pids-limit=8192")).await, "");
    // `system` breaks the rule already.
    assert_eq!(owned(&rig, "system", &set("labels.a=b")).await, "");
}
