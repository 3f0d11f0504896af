//! These tests cover how the changes in a Terraform plan are reported.

use super::*;

const CLUSTER: &str = "google_container_cluster.c";
const WEB: &str = "google_container_node_pool.web";

fn attributes(address: &str, mut own: Value) -> Value {
    let name = address.rsplit('.').next().unwrap();
    let cluster = (address != CLUSTER).then_some("c");
    json_patch::merge(
        &mut own,
        &json!({"name": name, "project": "p", "location": "us-east1", "cluster": cluster}),
    );
    own
}

fn entry(address: &str, actions: &[&str], before: Value, after: Value) -> Value {
    let after =
        if actions == ["delete"] || actions == ["forget"] { Value::Null } else { attributes(address, after) };
    let change = json!({"actions": actions, "before": attributes(address, before), "after": after});
    json!({"address": address, "type": address.split('.').next(), "change": change})
}

/// Returns a plan with these changes. The cluster and both pools are in its prior state.
fn plan(changes: &[Value]) -> String {
    let resource = |address: &str, values| json!({"address": address, "type": address.split('.').next(), "values": values});
    let prior = [CLUSTER, "google_container_node_pool.system", WEB]
        .map(|address| resource(address, attributes(address, json!({}))));
    let kept = changes.iter().filter(|entry| !entry["change"]["after"].is_null());
    let planned: Vec<Value> = kept
        .map(|entry| resource(entry["address"].as_str().unwrap(), entry["change"]["after"].clone()))
        .collect();
    json!({
        "format_version": "1.2",
        "planned_values": {"root_module": {"resources": planned}},
        "resource_changes": changes,
        "prior_state": {"values": {"root_module": {"resources": prior}}},
    })
    .to_string()
}

fn update(address: &str, before: Value, after: Value) -> String {
    plan(&[entry(address, &["update"], before, after)])
}

fn replacement(address: &str, before: Value, after: Value, paths: Value) -> Value {
    let mut entry = entry(address, &["delete", "create"], before, after);
    entry["change"]["replace_paths"] = paths;
    entry
}

fn config(attributes: Value) -> Value {
    json!({"node_config": [attributes]})
}

fn harms(drift: &Drift) -> String {
    let shown = drift.differences.iter().filter(|d| d.is_drift());
    let harm = |d: &Arc<Difference>| d.harm.map_or("-".into(), |harm| harm.to_string());
    crate::text::join(
        shown.map(|d| format!("{} {}", harm(d), d.field.as_deref().unwrap_or(&d.resource))),
        "|",
    )
}

#[tokio::test]
async fn an_update_is_judged_by_what_it_does_to_the_live_pool() {
    let taint = json!({"key": "db", "value": "", "effect": "NO_SCHEDULE"});
    let limits = |most: u32| json!({"autoscaling": [{"min_node_count": 1, "max_node_count": most}]});
    let autoscaled = json!({"autoscaling": {"enabled": true, "minNodeCount": 1, "maxNodeCount": 9}});
    let version = |version: &str| json!({"version": version});
    let port = |state: Value| config(json!({"kubelet_config": state}));
    for (before, after, of_web, expected) in [
        (version("1.35.8-gke.1225000"), version("1.34"), json!({}), "DOWNGRADE version"),
        // GKE has upgraded the pool since the plan was made.
        (version("1.33.1-gke.1"), version("1.34.1-gke.1"), json!({}), "DOWNGRADE version"),
        (version("1.35.8-gke.1225000"), version("1.35.9-gke.1"), json!({}), "- version"),
        (version("1.34.1-gke.1"), version("1.35"), json!({}), ""),
        (json!({"node_count": 4}), json!({"node_count": 0}), autoscaled.clone(), "SHRINK nodeCount"),
        (json!({"node_count": 4}), json!({"node_count": 6}), json!({}), "- nodeCount"),
        (limits(9), limits(2), autoscaled.clone(), "SHRINK autoscaling.maxNodeCount"),
        (limits(9), json!({"autoscaling": []}), autoscaled, "REMOVE autoscaling.enabled"),
        (
            json!({"node_locations": []}),
            json!({"node_locations": ["us-east1-b"]}),
            json!({}),
            "SHRINK locations",
        ),
        (
            config(json!({"taint": [taint], "effective_taints": [taint]})),
            config(json!({"taint": [], "effective_taints": [taint]})),
            json!({"config": {"taints": [taint]}}),
            "REMOVE config.taints",
        ),
        (
            config(json!({"taint": [], "effective_taints": [taint]})),
            config(json!({"taint": [taint], "effective_taints": [taint]})),
            json!({"config": {"taints": [taint]}}),
            "",
        ),
        (
            config(json!({"tags": ["a", "b"]})),
            config(json!({"tags": ["a"]})),
            json!({"config": {"tags": ["a", "b"]}}),
            "REMOVE config.tags",
        ),
        (
            config(json!({"labels": {"a": "b"}})),
            config(json!({"labels": null})),
            json!({"config": {"labels": {"a": "b"}}}),
            "REMOVE config.labels.a",
        ),
        (
            port(json!([])),
            port(json!([{"insecure_kubelet_readonly_port_enabled": "FALSE"}])),
            json!({"config": {"kubeletConfig": null}}),
            "- config.kubeletConfig.insecureKubeletReadonlyPortEnabled",
        ),
        (
            config(json!({"brand_new": "x"})),
            config(json!({"brand_new": null})),
            json!({}),
            "REMOVE node_config.brand_new",
        ),
    ] {
        let drift = against(&live(json!({}), of_web).await, &update(WEB, before.clone(), after)).await;
        assert_eq!(harms(&drift), expected, "{before}");
        assert!(drift.differences.iter().all(|d| d.harm.is_none() || d.restore.is_none()), "{before}");
    }
}

#[tokio::test]
async fn a_value_that_is_not_known_yet_is_not_a_removal() {
    let mut change =
        entry(WEB, &["update"], config(json!({"labels": {"a": "b"}})), config(json!({"labels": {}})));
    change["change"]["after_unknown"] = config(json!({"labels": {"a": true}}));
    let rig = live(json!({}), json!({"config": {"labels": {"a": "b"}}})).await;
    assert_eq!(harms(&*against(&rig, &plan(&[change])).await), "");
}

#[tokio::test]
async fn a_replacement_comes_first_and_names_all_that_forces_it() {
    let paths = json!([["node_config", 0, "spot"], ["placement_policy"]]);
    let changes = [
        replacement(WEB, config(json!({"spot": false})), config(json!({"spot": true})), paths),
        entry(CLUSTER, &["update"], json!({"description": ""}), json!({"enable_legacy_abac": true})),
    ];
    let drift = against(&live(json!({}), json!({})).await, &plan(&changes)).await;
    assert_eq!(harms(&drift), "REPLACE config.spot|- legacyAbac.enabled");
    let worst = &drift.differences[0];
    assert_eq!((worst.critical, &worst.live, &worst.declared), (true, &json!(false), &json!(true)));
    assert!(worst.note.ends_with("because of node_config.spot, placement_policy."), "{}", worst.note);
}

#[tokio::test]
async fn metadata_that_forces_a_replacement_is_not_shown() {
    let metadata = |secret: &str| config(json!({"metadata": {"token": secret}}));
    for address in [WEB, CLUSTER] {
        let paths = json!([["node_config", 0, "metadata", "token"]]);
        let change = replacement(address, metadata("SECRET-1"), metadata("SECRET-2"), paths);
        let drift = against(&live(json!({}), json!({})).await, &plan(&[change])).await;
        assert!(drift.differences[0].harm == Some(Harm::Replace) && !format!("{drift:?}").contains("SECRET"));
    }
}

#[tokio::test]
async fn harm_is_shown_for_a_project_that_cannot_be_read_and_no_rule_hides_it() {
    let rig = live(json!({}), json!({})).await;
    let sources = load(&plan(&[entry(WEB, &["delete"], json!({}), Value::Null)])).unwrap();
    let ignore_all = Config::parse("[[drift.ignore]]\nreason = 'x'").unwrap().drift;
    assert_eq!(harms(&Drift::new(&rig.snapshot().await, &sources, &ignore_all)), "DESTROY p/us-east1/c/web");

    rig.set_faults("p", json!({"faults": [{"kind": "denied"}]}));
    assert_eq!(
        rows(&Drift::new(&rig.snapshot().await, &sources, &Default::default())),
        ["changed c/web", "unknown c"]
    );
}

#[tokio::test]
async fn what_a_plan_leaves_out_is_still_declared_and_what_it_forgets_is_not() {
    let rig = live(json!({}), json!({})).await;
    assert_eq!(found(&rig, &plan(&[])).await, "");
    assert_eq!(found(&rig, &plan(&[entry(WEB, &["no-op"], json!({}), json!({}))])).await, "");
    assert_eq!(
        found(&rig, &plan(&[entry(WEB, &["forget"], json!({}), Value::Null)])).await,
        "unmanaged c/web"
    );
}

#[tokio::test]
async fn a_pool_that_has_no_name_yet_is_read() {
    let rig = live(json!({}), json!({})).await;
    let nameless = |mut entry: Value| {
        json_patch::merge(
            &mut entry["change"],
            &json!({"after": {"name": null, "name_prefix": "web-"}, "after_unknown": {"name": true}}),
        );
        plan(&[entry])
    };
    let replaced = replacement(WEB, json!({}), json!({}), json!([["name_prefix"]]));
    assert_eq!(harms(&*against(&rig, &nameless(replaced)).await), "REPLACE name_prefix");
    let created = entry("google_container_node_pool.new", &["create"], json!({}), json!({}));
    assert_eq!(found(&rig, &nameless(created)).await, "missing c/web-*");
}

#[tokio::test]
async fn an_update_of_a_cluster_reaches_its_inline_and_default_pools() {
    let pools = json!([{"name": "default-pool", "nodes": [3, 3, 3]}]);
    let rig = Rig::project(json!({"clusters": [cluster(json!({"pools": pools}))]})).await;
    let inline = |size: u32| json!({"node_pool": [{"name": "default-pool", "node_count": size}]});
    for (before, after, expected) in [
        (inline(3), inline(1), "SHRINK nodeCount"),
        (
            json!({"node_version": "1.35.8-gke.1225000"}),
            json!({"node_version": "1.34.1-gke.1"}),
            "DOWNGRADE version",
        ),
        (json!({}), json!({"remove_default_node_pool": true}), "DESTROY p/us-east1/c/default-pool"),
    ] {
        let mut plan: Value = serde_json::from_str(&update(CLUSTER, before, after)).unwrap();
        plan["prior_state"].take();
        assert_eq!(harms(&*against(&rig, &plan.to_string()).await), expected);
    }
}

#[tokio::test]
async fn a_tainted_resource_in_a_state_will_be_replaced() {
    let mut state: Value = serde_json::from_str(&state(json!({}), json!({}))).unwrap();
    state["resources"][2]["instances"][0]["status"] = json!("tainted");
    assert_eq!(
        harms(&*against(&live(json!({}), json!({})).await, &state.to_string()).await),
        "REPLACE p/us-east1/c/web"
    );
}

#[tokio::test]
async fn a_plan_that_ended_in_an_error_is_partial() {
    let errored = plan(&[]).replacen('{', "{\"errored\": true,", 1);
    assert_eq!(found(&live(json!({}), json!({})).await, &errored).await, "unknown ?");
}
