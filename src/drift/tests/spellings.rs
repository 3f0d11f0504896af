//! These tests check that equivalent values and GKE's own defaults are not reported as drift.

use super::*;
use crate::drift::export::{ExportFormat, tool_schema};

#[test]
fn two_spellings_of_one_value_are_the_same_and_two_values_are_not() {
    for (field, a, b, is_same) in [
        ("recurrence", "FREQ=DAILY", "FREQ=WEEKLY;BYDAY=SU,MO,TU,WE,TH,FR,SA", true),
        ("recurrence", "RRULE:byday=SA,SU;freq=weekly;INTERVAL=1;WKST=SU", "FREQ=WEEKLY;BYDAY=SU,SA", true),
        ("recurrence", "FREQ=DAILY;BYDAY=MO", "FREQ=WEEKLY;BYDAY=MO", true),
        ("recurrence", "FREQ=DAILY", "FREQ=WEEKLY", false),
        ("recurrence", "FREQ=DAILY;INTERVAL=2", "FREQ=WEEKLY;INTERVAL=2;BYDAY=MO,TU,WE,TH,FR,SA,SU", false),
        ("recurrence", "FREQ=WEEKLY;BYDAY=SA", "FREQ=WEEKLY;BYDAY=SA,SU", false),
        ("startTime", "7:30", "07:30", true),
        ("startTime", "7:30", "19:30", false),
        ("serviceAccount", "projects/-/serviceAccounts/n@p.example.com", "n@p.example.com", true),
        ("serviceAccount", "n@p.example.com", "n@q.example.com", false),
        (
            "bootDiskKmsKey",
            "projects/p/locations/l/keyRings/a/cryptoKeys/k",
            "projects/p/locations/l/keyRings/b/cryptoKeys/k",
            false,
        ),
        ("osVersion", "OS_2022", "OS_VERSION_LTSC2022", true),
        ("value", "1.0", "1", false),
    ] {
        assert_eq!(normalisation::same_text(field, a, b), is_same, "{a} and {b}");
    }
}

#[tokio::test]
async fn off_is_the_same_as_absent_and_on_is_not() {
    let cloud_run = |disabled: bool| json!({"addonsConfig": {"cloudrunConfig": {"disabled": disabled}}});
    let running =
        json!({"addonsConfig": {"cloudRunConfig": {"loadBalancerType": "LOAD_BALANCER_TYPE_EXTERNAL"}}});
    let pubsub = |enabled: bool| json!({"notificationConfig": {"pubsub": {"enabled": enabled, "topicRef": {"external": "t"}}}});
    let enforced = json!({"binaryAuthorization": {"evaluationMode": "PROJECT_SINGLETON_POLICY_ENFORCE"}});
    for (declared, of_cluster, expected) in [
        (cloud_run(true), json!({}), ""),
        (cloud_run(false), running.clone(), ""),
        (cloud_run(false), json!({}), "changed c addonsConfig.cloudRunConfig.disabled"),
        (cloud_run(true), running, "changed c addonsConfig.cloudRunConfig.disabled"),
        (
            json!({"addonsConfig": {"httpLoadBalancing": {"disabled": true}}}),
            json!({}),
            "changed c addonsConfig.httpLoadBalancing.disabled",
        ),
        (json!({"networkPolicy": {"enabled": false, "provider": "CALICO"}}), json!({}), ""),
        (pubsub(false), json!({}), ""),
        (pubsub(true), json!({}), "changed c notificationConfig.pubsub.enabled"),
        (json!({"securityPostureConfig": {"vulnerabilityMode": "VULNERABILITY_DISABLED"}}), json!({}), ""),
        (json!({"enableBinaryAuthorization": true}), enforced, ""),
        (json!({"enableBinaryAuthorization": true}), json!({}), "changed c binaryAuthorization.enabled"),
    ] {
        let rig = live(of_cluster, json!({})).await;
        assert_eq!(found(&rig, &manifests(declared.clone(), json!({}))).await, expected, "{declared}");
    }
}

#[tokio::test]
async fn what_gke_fills_in_or_moves_is_no_drift() {
    let dns = json!({"dnsConfig": {"clusterDns": "CLOUD_DNS", "clusterDnsScope": "CLUSTER_SCOPE"}});
    let (start, scope) = ("2026-01-01T00:00:00Z", "NO_MINOR_UPGRADES");
    let declared_hold = |options: Value| {
        let hold = json!({"exclusion_name": "hold", "start_time": start, "end_time": "2027-01-25T00:00:00Z", "exclusion_options": options});
        json!({"maintenance_policy": [{"maintenance_exclusion": [hold]}]})
    };
    let live_hold = |end: &str, options: Value| {
        let hold = json!({"startTime": start, "endTime": end, "maintenanceExclusionOptions": options});
        json!({"maintenancePolicy": {"window": {"maintenanceExclusions": {"hold": hold}}}})
    };
    let renewing = json!([{"scope": scope, "end_time_behavior": "UNTIL_END_OF_SUPPORT"}]);
    let hold = "changed c maintenancePolicy.window.maintenanceExclusions.hold";
    for (declared, of_cluster, expected) in [
        (json!({"dns_config": []}), json!({"autopilot": {"enabled": true}, "networkConfig": dns}), ""),
        (
            json!({"dns_config": []}),
            json!({"networkConfig": {"dnsConfig": {"clusterDns": "CLOUD_DNS"}}}),
            "changed c networkConfig.dnsConfig.clusterDns",
        ),
        (json!({"fleet": []}), json!({"fleet": {"project": "1", "preRegistered": true}}), ""),
        (
            declared_hold(renewing.clone()),
            live_hold(
                "2027-04-11T00:00:00Z",
                json!({"scope": scope, "endTimeBehavior": "UNTIL_END_OF_SUPPORT"}),
            ),
            "",
        ),
        (declared_hold(renewing), live_hold("2027-01-25T00:00:00Z", json!({"scope": scope})), hold),
        (declared_hold(json!([])), live_hold("2027-01-25T00:00:00Z", json!({"scope": scope})), hold),
    ] {
        let rig = live(of_cluster, json!({})).await;
        assert_eq!(found(&rig, &state(declared.clone(), json!({}))).await, expected, "{declared}");
    }
}

#[tokio::test]
async fn of_a_pools_exclusion_only_the_switch_counts_and_no_accelerators_is_none() {
    let held = |enabled: bool| json!({"maintenance_policy": [{"exclusion_until_end_of_support": [{"enabled": enabled, "end_time": "2027-01-25T00:00:00Z"}]}]});
    let gpus =
        |count: u32| json!({"node_config": [{"guest_accelerator": [{"type": "nvidia-l4", "count": count}]}]});
    let exclusion =
        json!({"exclusionUntilEndOfSupport": {"enabled": true, "endTime": "2027-04-11T00:00:00Z"}});
    let rig = live(json!({}), json!({"maintenancePolicy": exclusion})).await;
    for (declared, expected) in [
        (held(true), ""),
        (held(false), "changed c/web maintenancePolicy.exclusionUntilEndOfSupport.enabled"),
        (gpus(0), ""),
        (gpus(1), "changed c/web config.accelerators"),
    ] {
        assert_eq!(found(&rig, &state(json!({}), declared.clone())).await, expected, "{declared}");
    }
}

#[test]
fn every_attribute_of_both_tools_is_known() {
    fn unknown(resource: &str, root: Type, block: &str, message: Type) -> Vec<String> {
        let check = |attribute: &tool_schema::Attribute| match attributes::target(
            root,
            message,
            &format!(".{}", attribute.path),
        ) {
            Target::Skipped(UncomparedReason::Unknown) => vec![format!("{resource}.{}", attribute.path)],
            Target::Field(_, field) => match attributes::block_type(field) {
                Some(inner) => unknown(resource, root, &attribute.path, inner),
                None => Vec::new(),
            },
            _ => Vec::new(),
        };
        tool_schema::attributes_in(resource, block).into_iter().flat_map(check).collect()
    }
    for style in [ExportFormat::Terraform, ExportFormat::ConfigConnector] {
        for root in [Type::CLUSTER, Type::POOL] {
            assert_eq!(unknown(tool_schema::resource_type(style, root), root, "", root), [""; 0]);
        }
    }
}
