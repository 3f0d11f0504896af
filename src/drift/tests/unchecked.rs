//! These tests check that anything that could not be compared is reported, and never appears to pass.

use super::*;

fn rule(lines: &str) -> String {
    format!("[[rule]]\nname = 'r'\nrequire = ['machine_type=e2-standard-4']\n{lines}")
}

#[tokio::test]
async fn a_rule_that_selects_nothing_is_unknown_unless_it_allows_that() {
    let rig = live(json!({}), json!({})).await;
    assert_eq!(found(&rig, &rule("where = 'name=wbe'")).await, "unknown ?");
    assert_eq!(found(&rig, &rule("where = 'name=wbe'\nallow_empty = true")).await, "");
    assert_eq!(found(&rig, &rule("where = 'name=web'")).await, "");

    let autopilot = Rig::project(json!({"clusters": [cluster(json!({"autopilot": true}))]})).await;
    assert_eq!(found(&autopilot, &rule("")).await, "unknown ?");
}

#[tokio::test]
async fn a_rule_is_called_empty_only_once_the_whole_fleet_is_in() {
    let mut snapshot = live(json!({}), json!({})).await.snapshot().await;
    let mut comparer = Comparer::new(load(&rule("where = 'name=wbe'")).unwrap(), Default::default());
    snapshot.discovering = true;
    assert_eq!(rows(&comparer.update(&snapshot).0), [""; 0]);
    snapshot.discovering = false;
    assert_eq!(rows(&comparer.update(&snapshot).0), ["unknown ?"]);
}

#[tokio::test]
async fn a_pool_that_may_be_under_a_rule_that_it_breaks_is_unknown() {
    let rig = live(json!({}), json!({"config": {"machineType": "n2-standard-8"}})).await;
    rig.set_faults("p", json!({"faults": [{"kind": "denied", "on": "groups"}]}));
    assert_eq!(found(&rig, &rule("where = 'nodes>3'")).await, "unknown c/web");
}

#[tokio::test]
async fn a_group_of_siblings_needs_two_members_and_differs_even_without_a_majority() {
    let pool = |name: &str, machine: &str| json!({"name": name, "machine": machine});
    let pools =
        [pool("a", "e2-small"), pool("b", "e2-small"), pool("c", "e2-medium"), pool("d", "e2-medium")];
    let snapshot =
        Rig::project(json!({"clusters": [cluster(json!({"pools": pools}))]})).await.snapshot().await;
    for (names, expected) in [
        ("z", "unknown ?"),
        ("a", "unknown ?"),
        ("a,b", ""),
        ("a,b,c,d", "changed c/c config.machineType|changed c/d config.machineType"),
    ] {
        let config =
            Config::parse(&format!("[[drift.siblings]]\nname = 'g'\nwhere = 'name={names}'")).unwrap();
        let drift = Drift::new(&snapshot, &Arc::default(), &config.drift);
        assert_eq!(rows(&drift).join("|"), expected, "{names}");
        assert!(drift.differences.iter().all(|d| d.restore.is_none()));
    }
}

#[tokio::test]
async fn a_declared_version_that_is_no_version_is_uncompared() {
    let rig = live(json!({}), json!({})).await;
    for (version, expected) in [("1.3S", "uncompared c/web version"), ("latest", ""), ("1.35", "")] {
        assert_eq!(found(&rig, &manifests(json!({}), json!({"version": version}))).await, expected);
    }
}

#[tokio::test]
async fn a_cluster_in_a_project_that_a_snapshot_found_empty_is_new() {
    let rig = live(json!({}), json!({})).await;
    for (whole, expected) in [(true, "unmanaged c"), (false, "unknown c")] {
        let projects = json!([{"id": "p", "whole": whole, "clusters": []}]);
        let earlier =
            json!({"fleetglass_snapshot": 1, "taken_at": "2026-01-01T00:00:00Z", "projects": projects});
        assert_eq!(found(&rig, &earlier.to_string()).await, expected);
    }
}
