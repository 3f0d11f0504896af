//! These tests cover undeclared labels and taints, networks, maintenance windows, uncompared blocks and restore costs.

use super::*;

fn taint(key: &str, value: &str) -> Value {
    json!({"key": key, "value": value, "effect": "NO_SCHEDULE"})
}

#[tokio::test]
async fn a_taint_or_label_that_is_not_declared_is_drift_unless_gke_added_it() {
    let (own, extra, gpu) = (taint("db", "x"), taint("trial", ""), taint("nvidia.com/gpu", "present"));
    let with_gpu = json!([{"acceleratorType": "nvidia-l4", "acceleratorCount": "1"}]);
    for (declared, config, expected) in [
        (json!({"taint": [own]}), json!({"taints": [own, extra]}), "changed c/web config.taints"),
        (json!({"taint": []}), json!({"taints": [extra]}), "changed c/web config.taints"),
        (
            json!({"taint": [own], "effective_taints": [own, extra]}),
            json!({"taints": [own, extra]}),
            "changed c/web config.taints",
        ),
        (json!({"taint": [], "effective_taints": [own]}), json!({"taints": [own]}), ""),
        (json!({"taint": [], "effective_taints": [own]}), json!({}), "changed c/web config.taints"),
        (json!({"taint": [own]}), json!({"taints": [gpu, own], "accelerators": with_gpu}), ""),
        (json!({"taint": [own]}), json!({"taints": [gpu, own]}), "changed c/web config.taints"),
        (
            json!({"taint": []}),
            json!({"taints": [taint("kubernetes.io/arch", "arm64")], "machineType": "t2a-standard-4"}),
            "",
        ),
        (
            json!({"labels": {"a": "1"}}),
            json!({"labels": {"a": "1", "b": "2"}}),
            "changed c/web config.labels.b",
        ),
        (json!({"labels": {}}), json!({"labels": {"sandbox.gke.io/runtime": "gvisor"}}), ""),
        (json!({}), json!({"labels": {"b": "2"}, "taints": [extra]}), ""),
    ] {
        let rig = live(json!({}), json!({"config": config})).await;
        assert_eq!(
            found(&rig, &state(json!({}), json!({"node_config": [declared]}))).await,
            expected,
            "{declared}"
        );
    }
}

#[tokio::test]
async fn restoring_taints_takes_the_extra_one_away() {
    let rig = live(json!({}), json!({"config": {"taints": [taint("db", "x"), taint("trial", "")]}})).await;
    let declared = manifests(json!({}), json!({"nodeConfig": {"taint": [taint("db", "x")]}}));
    let restore = against(&rig, &declared).await.differences[0].restore.clone().unwrap();
    rig.auto_advance(2);
    rig.send(rig.plan("web", &(&restore).into()).await, true).await;
    assert_eq!(found(&rig, &declared).await, "");
}

#[tokio::test]
async fn a_clusters_labels_are_its_own_and_the_providers_defaults() {
    let managed = json!({"resource_labels": {"app": "a"}, "terraform_labels": {"app": "a", "team": "t"}});
    let imported = json!({"resource_labels": {}, "terraform_labels": {}, "effective_labels": {"app": "a"}});
    for (declared, labels, expected) in [
        (&managed, json!({"app": "a", "team": "t", "goog-terraform-provisioned": "true"}), ""),
        (&managed, json!({"app": "a"}), "changed c resourceLabels.team"),
        (&managed, json!({"app": "a", "team": "t", "mine": "x"}), "changed c resourceLabels.mine"),
        (&imported, json!({"app": "a"}), ""),
        (&imported, json!({"app": "a", "mine": "x"}), "changed c resourceLabels.mine"),
    ] {
        let rig = live(json!({"resourceLabels": labels}), json!({})).await;
        assert_eq!(found(&rig, &state(declared.clone(), json!({}))).await, expected, "{labels}");
    }
}

#[tokio::test]
async fn a_network_of_the_same_name_in_another_project_is_another_network() {
    let link = |project: &str| format!("projects/{project}/global/networks/vpc");
    let rig = live(json!({"network": "vpc", "networkConfig": {"network": link("host")}}), json!({})).await;
    for same in [
        link("host"),
        format!("https://www.googleapis.com/compute/v1/{}", link("host")),
        link("123"),
        "vpc".into(),
    ] {
        assert_eq!(found(&rig, &state(json!({"network": same}), json!({}))).await, "", "{same}");
    }
    let other = &against(&rig, &state(json!({"network": link("p")}), json!({}))).await.differences[0];
    assert_eq!((&other.live, other.cost), (&json!(link("host")), Some(Disruption::NewCluster)));

    let network = "\n---\napiVersion: compute.cnrm.cloud.google.com/v1beta1\nkind: ComputeNetwork\n\
        metadata: {name: vpc, namespace: p, annotations: {cnrm.cloud.google.com/project-id: PROJECT}}";
    let declared = manifests(json!({"networkRef": {"name": "vpc"}}), json!({})) + network;
    assert_eq!(found(&rig, &declared.replace("PROJECT", "host")).await, "");
    assert_eq!(found(&rig, &declared.replace("PROJECT", "other")).await, "changed c network");
}

#[tokio::test]
async fn the_new_form_of_window_is_compared() {
    let window = json!({"window_start_time": [{"hours": 3, "minutes": 0}], "window_duration": "6h", "recurrence": "FREQ=DAILY", "delay_until": []});
    let declared =
        state(json!({"maintenance_policy": [{"recurring_maintenance_window": [window]}]}), json!({}));
    let at = |time: Value| json!({"windowStartTime": time, "windowDuration": "21600s", "recurrence": "FREQ=DAILY"});
    let path = "changed c maintenancePolicy.window.recurringMaintenanceWindow";
    for (window, expected) in [
        (at(json!({"hours": 3})), String::new()),
        (at(json!({"hours": 3, "minutes": 30})), format!("{path}.windowStartTime.minutes")),
        (at(json!({})), format!("{path}.windowStartTime.hours")),
        (Value::Null, format!("{path}.recurrence")),
    ] {
        let policy = json!({"window": {"recurringWindow": null, "recurringMaintenanceWindow": window}});
        assert_eq!(
            found(&live(json!({"maintenancePolicy": policy}), json!({})).await, &declared).await,
            expected
        );
    }
}

#[tokio::test]
async fn a_block_that_is_not_compared_has_a_row_unless_it_is_off() {
    let rig = live(json!({}), json!({})).await;
    let declared = json!({
        "addons_config": [{"istio_config": [{"disabled": false}], "kalm_config": [{"enabled": false}]}],
        "future_config": [{"mode": "ON"}],
        "deletion_protection": true,
    });
    let drift = against(&rig, &state(declared, json!({}))).await;
    assert_eq!(rows(&drift), ["uncompared c addons_config.istio_config", "uncompared c future_config"]);
    assert!(!drift.differences.iter().any(|d| d.is_drift()));
}

#[tokio::test]
async fn the_cost_of_going_back_depends_on_the_direction() {
    let subsetting = |on: bool| {
        (json!({"enable_l4_ilb_subsetting": on}), json!({"networkConfig": {"enableL4ilbSubsetting": !on}}))
    };
    let apis = |declared: &[&str], live: &[&str]| {
        (
            json!({"enable_k8s_beta_apis": [{"enabled_apis": declared}]}),
            json!({"enableK8sBetaApis": {"enabledApis": live}}),
        )
    };
    for ((declared, of_cluster), cost) in [
        (subsetting(true), Disruption::InPlace),
        (subsetting(false), Disruption::NewCluster),
        (apis(&["a", "b"], &["a"]), Disruption::InPlace),
        (apis(&["a"], &["a", "b"]), Disruption::NewCluster),
        ((json!({"min_master_version": "1.36"}), json!({})), Disruption::InPlace),
        ((json!({"master_version": "1.34.1-gke.1"}), json!({})), Disruption::NewCluster),
    ] {
        let drift = against(&live(of_cluster, json!({})).await, &state(declared.clone(), json!({}))).await;
        assert_eq!(drift.differences[0].cost, Some(cost), "{declared}");
    }
}
