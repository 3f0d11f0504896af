//! These tests run the rules that use Google's optional data sources against the simulator.

use super::*;
use crate::session::CloudQuery;
use crate::testing::Rig;

async fn severities(cloud: Value, faults: Value, rule: &str) -> Vec<Severity> {
    let pools = json!([{"name": "web", "nodes": [1, 1, 1], "autoscale": [1, 5]}]);
    let cluster = crate::testing::cluster(json!({"pools": pools}));
    let rig = Rig::project(json!({"clusters": [cluster], "cloud": cloud, "faults": faults})).await;
    let snapshot = rig
        .snapshot_with_cloud_data(|view| CloudQuery::for_details(view, CloudQuery::SCALING_LOOKBACK))
        .await;
    let all = snapshot.resources().flat_map(|one| Checker::default().check(&one, start_time()));
    all.filter(|finding| finding.rule.id == rule).map(|finding| finding.severity).collect()
}

fn autoscaler_log(status: Value) -> Value {
    json!({"autoscaler": [{"ago": "5m", "cluster": "c", "payload": {"noDecisionStatus": status}}]})
}

#[tokio::test]
async fn every_rule_fires_on_its_case_and_is_quiet_on_its_near_miss_and_without_its_source() {
    let up = |id: &str| {
        autoscaler_log(
            json!({"noScaleUp": {"skippedMigs": [{"mig": {"nodepool": "web"}, "reason": {"messageId": id}}]}}),
        )
    };
    let down = |id: &str| {
        let reason = json!({"messageId": format!("no.scale.down.node.{id}")});
        autoscaler_log(
            json!({"noScaleDown": {"nodes": [{"node": {"mig": {"nodepool": "web"}}, "reason": reason}]}}),
        )
    };
    let cpus = |limit| json!({"quotas": {"us-east1": {"CPUS": limit}}});
    let insight = |subtype: &str| json!({"insights": {"c": [{"insightSubtype": subtype}]}});
    let cases = [
        (
            "wont-scale-up",
            Severity::Warning,
            "logs",
            up("no.scale.up.in.backoff"),
            up("no.scale.up.mig.failing.predicate"),
        ),
        (
            "wont-scale-down",
            Severity::Info,
            "logs",
            down("pod.not.enough.pdb"),
            down("node.group.min.size.reached"),
        ),
        ("quota-below-max", Severity::Warning, "quotas", cpus(59), cpus(60)),
        (
            "deprecation-insight",
            Severity::Warning,
            "insights",
            insight("DEPRECATION_K8S_1_36_API"),
            insight("CLUSTER_IDLE"),
        ),
    ];
    assert!(cases.iter().map(|case| case.0).eq(super::super::cloud::RULES.iter().map(|rule| rule.id)));
    for (rule, severity, source, firing, quiet) in cases {
        assert_eq!(severities(firing.clone(), json!([]), rule).await, [severity], "{rule}");
        assert_eq!(severities(quiet, json!([]), rule).await, [], "{rule}");
        assert_eq!(severities(firing, json!([{"kind": "denied", "on": source}]), rule).await, [], "{rule}");
    }
}
