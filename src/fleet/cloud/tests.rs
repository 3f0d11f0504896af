//! These tests cover the parsing of logs, insights and other optional data, and quota arithmetic.

use jiff::{SignedDuration, Timestamp};
use serde_json::{Value, json};

use super::*;
use crate::fleet::calendar::{CalendarEventKind, upcoming};
use crate::fleet::{ProjectId, ResourceId};
use crate::testing::{Rig, cluster, start_time};

const MAX: &str = "autoscaling.maxNodeCount";

fn project() -> ProjectId {
    "p".parse().unwrap()
}

fn web() -> ResourceId {
    "p/us-east1/c/web".parse().unwrap()
}

fn ago(minutes: i64) -> Timestamp {
    start_time() - SignedDuration::from_mins(minutes)
}

fn call(minutes: i64, who: &str, method: &str, request: Value) -> Value {
    json!({
        "timestamp": ago(minutes), "operation": {"id": format!("operation-{minutes}"), "first": true},
        "protoPayload": {
            "methodName": format!("google.container.v1beta1.ClusterManager.{method}"), "request": request,
            "resourceName": "projects/p/locations/us-east1/clusters/c/nodePools/web", "authenticationInfo": {"principalEmail": who},
        },
    })
}

fn limits(minutes: i64, who: &str, min: u32, max: u32) -> Value {
    let autoscaling = json!({"enabled": true, "minNodeCount": min, "maxNodeCount": max});
    call(minutes, who, "SetNodePoolAutoscaling", json!({"autoscaling": autoscaling}))
}

fn who_set(entries: &[Value], field: &str, live: Value) -> Option<String> {
    AuditLog::new(&project(), entries, true).who_set(&web(), field, &live)?.caller.actor.clone()
}

#[test]
fn a_field_is_put_down_only_to_the_call_that_gave_it_its_value() {
    let log = [limits(1, "resender", 2, 30), limits(2, "lowerer", 1, 30), limits(3, "first", 1, 60)];
    assert_eq!(who_set(&log, MAX, json!(30)).unwrap(), "lowerer");
    assert_eq!(who_set(&log, "autoscaling.minNodeCount", json!(2)).unwrap(), "resender");
    assert_eq!(who_set(&log, MAX, json!(60)), None, "something that is not in the log put it back");
    assert_eq!(who_set(&log, "config.machineType", json!("e2-medium")), None);

    let mut refused = limits(0, "refused", 1, 5);
    (refused["operation"], refused["protoPayload"]["status"]) =
        (Value::Null, json!({"code": 7, "message": "No."}));
    assert_eq!(who_set(&[refused, limits(2, "lowerer", 1, 5)], MAX, json!(5)).unwrap(), "lowerer");
}

#[test]
fn a_pool_that_gcloud_changes_through_its_cluster_is_still_the_pools() {
    let update = json!({"desiredNodePoolId": "web", "desiredNodePoolAutoscaling": {"enabled": true, "maxNodeCount": 9}});
    let mut entry = call(1, "ann", "UpdateCluster", json!({"update": update}));
    entry["protoPayload"]["resourceName"] = json!("projects/4711/zones/us-east1/clusters/c");
    assert_eq!(who_set(&[entry], MAX, json!(9)).unwrap(), "ann");
}

#[test]
fn each_tool_is_known_by_its_agent_and_an_unknown_one_is_not_guessed() {
    for (agent, tool) in [
        ("Terraform/1.7.5 terraform-provider-google/5.22.0,gzip(gfe)", Some(Tool::Terraform)),
        ("Terraform/ terraform-provider-google-beta/kcc/controller-manager", Some(Tool::ConfigConnector)),
        ("google-cloud-sdk gcloud/470.0.0 command/gcloud.container.clusters.resize", Some(Tool::Gcloud)),
        ("Mozilla/5.0 (Macintosh)", Some(Tool::Console)),
        ("fleetglass/0.1.0 (gzip)", Some(Tool::Fleetglass)),
        ("curl/8.5", None),
    ] {
        let mut entry = limits(1, "ann", 1, 2);
        entry["protoPayload"]["requestMetadata"] = json!({"callerSuppliedUserAgent": agent});
        assert_eq!(AuditLog::new(&project(), &[entry], true).calls[0].caller.tool, tool, "{agent}");
    }
}

#[test]
fn a_new_pools_metadata_never_leaves_the_log() {
    let pool = json!({"name": "web", "config": {"metadata": {"startup-script": "hunter2"}}});
    let audit =
        AuditLog::new(&project(), &[call(1, "ann", "CreateNodePool", json!({"nodePool": pool}))], true);
    assert!(format!("{audit:?}").contains("startup-script") && !format!("{audit:?}").contains("hunter2"));
}

fn logged(minutes: i64, payload: Value) -> Value {
    json!({"timestamp": ago(minutes), "jsonPayload": payload, "resource": {"labels": {"location": "us-east1", "cluster_name": "c"}}})
}

#[test]
fn an_obstacle_holds_until_it_grows_old_or_the_pool_scales_and_a_new_reason_is_passed_on() {
    let stuck = |minutes, id: &str| {
        let skipped = json!([{"mig": {"nodepool": "web"}, "reason": {"messageId": id}}]);
        logged(minutes, json!({"noDecisionStatus": {"noScaleUp": {"skippedMigs": skipped}}}))
    };
    let grows = |minutes| {
        logged(
            minutes,
            json!({"decision": {"eventId": "e", "scaleUp": {"increasedMigs": [{"mig": {"nodepool": "web"}, "requestedNodes": 2}]}}}),
        )
    };
    let failed = logged(
        4,
        json!({"resultInfo": {"results": [{"eventId": "e", "errorMsg": {"messageId": "scale.up.error.out.of.resources"}}]}}),
    );
    let describe = |entries: &[Value]| -> Vec<String> {
        AutoscalerLog::new(&project(), entries, true)
            .blockers(&web(), start_time())
            .iter()
            .map(|one| one.reason.in_words())
            .collect()
    };
    assert_eq!(
        describe(&[stuck(2, "no.scale.up.brand.new"), stuck(7, "no.scale.up.brand.new")]),
        ["it adds no node: brand new"]
    );
    assert_eq!(describe(&[failed, grows(5)]), ["the zone is out of the machine type"]);
    assert!(describe(&[grows(1), stuck(2, "no.scale.up.in.backoff")]).is_empty());
    assert!(describe(&[stuck(31, "no.scale.up.in.backoff")]).is_empty());
}

#[test]
fn what_runs_at_once_adds_up_and_what_runs_in_turn_does_not() {
    let cpus = |amount| QuotaDemand([("CPUS".into(), amount)].into());
    let surge = |amount| QuotaFootprint { peak: cpus(amount), lasting: cpus(0) };
    let (grows, shrinks) = (
        QuotaFootprint { peak: cpus(10), lasting: cpus(10) },
        QuotaFootprint { peak: cpus(0), lasting: cpus(-10) },
    );
    assert_eq!(surge(4).then(&surge(8)).peak, cpus(8));
    assert_eq!(grows.then(&surge(8)).peak, cpus(18));
    assert_eq!(QuotaFootprint::concurrent(&[surge(4), surge(8), surge(16)], 2).peak, cpus(24));
    assert_eq!(
        QuotaFootprint::concurrent(&[shrinks, grows], 1),
        QuotaFootprint { peak: cpus(10), lasting: cpus(0) }
    );
}

#[test]
fn an_insights_content_may_be_an_object_or_a_list_and_other_insights_are_left_out() {
    let target = "//container.googleapis.com/projects/4711/locations/us-east1/clusters/c";
    let api = json!({"api": "/apis/batch/v1beta1/cronjobs", "deprecatedClientStats": {"userAgent": "old-operator"}});
    let insight = |subtype: &str, apis: &Value| {
        Insight::parse_all(
            &json!({"insightSubtype": subtype, "targetResources": [target], "content": {"apiDeprecationInsight": apis}}),
        )
    };
    let found = insight("DEPRECATION_K8S_1_25_API", &api);
    assert_eq!(found, insight("DEPRECATION_K8S_1_25_API", &json!([api])));
    assert_eq!(
        found[0].sentence(),
        "It still gets calls to /apis/batch/v1beta1/cronjobs, by old-operator. That ends with 1.25."
    );
    assert!(insight("PDB_UNPERMISSIVE", &api).is_empty());
}

#[tokio::test]
async fn an_automatic_upgrade_is_foreseen_in_the_first_window_that_no_exclusion_covers() {
    let window = json!({"dailyMaintenanceWindow": {"startTime": "03:00"}, "recurringWindow": null});
    let rig = Rig::project(json!({"clusters": [cluster(json!({
        "version": "1.35.5-gke.1241004", "with": {"maintenancePolicy": {"window": window}},
        "exclusions": [{"name": "sale", "from": "-24h", "to": "240h"}],
    }))]}))
    .await;
    let cluster = rig.snapshot().await.clusters().next().unwrap();
    let found = upcoming(&cluster, start_time(), start_time() + SignedDuration::from_hours(21 * 24));
    let when =
        |kind| found.iter().filter(|one| one.kind == kind).map(|one| one.at.to_string()).collect::<Vec<_>>();
    assert_eq!(when(CalendarEventKind::ExclusionEnds), ["2026-11-14T10:00:00Z"]);
    assert_eq!(when(CalendarEventKind::AutoUpgrade), ["2026-11-15T03:00:00Z"]);
    assert_eq!(when(CalendarEventKind::Window)[..2], ["2026-11-05T03:00:00Z", "2026-11-09T03:00:00Z"]);

    rig.set_faults("p", json!({"faults": [{"kind": "denied", "on": "versions"}]}));
    let blind = rig.snapshot().await.clusters().next().unwrap();
    assert!(
        upcoming(&blind, start_time(), ago(-60)).iter().any(|one| one.kind == CalendarEventKind::Unknown)
    );
}

#[test]
#[ignore = "needs the corpus"]
fn corpus_every_recorded_reply_reads_right() {
    let folder = std::path::PathBuf::from(std::env::var_os("FLEETGLASS_CORPUS").unwrap()).join("cloud");
    let read = |name: &str| {
        serde_json::from_slice::<Value>(&std::fs::read(folder.join(format!("{name}.json"))).unwrap()).unwrap()
    };

    let entries =
        ["audit-create-nodepool-last", "audit-create-nodepool-first", "audit-create-cluster-refused"]
            .map(read);
    let audit = AuditLog::new(&project(), &entries, true);
    let (refused, made): (Vec<_>, Vec<_>) = audit.calls.iter().partition(|call| call.is_refused());
    let ([refused], [made]) = (&refused[..], &made[..]) else { panic!("{audit:?}") };
    assert_eq!(made.resource.to_string(), "p/us-central1-a/gke-basic-1/default");
    assert_eq!(made.caller.in_words().unwrap(), "user@example.com, with Terraform");
    assert_eq!((made.kind.as_ref().unwrap().describe(), &made.error), ("create pool".into(), &None));
    assert_eq!(
        audit.who_set(&made.resource, "config.machineType", &json!("e2-standard-8")).as_ref(),
        Some(*made)
    );
    assert_eq!(refused.error.as_deref(), entries[2]["protoPayload"]["status"]["message"].as_str());

    let quiet = read("autoscaler-entries-status-result");
    assert_eq!(
        AutoscalerLog::new(&project(), quiet["entries"].as_array().unwrap(), true),
        AutoscalerLog::default()
    );

    let quotas = Quotas::new(&read("compute-regions-list")["items"][0], &read("compute-project"));
    let demand = QuotaDemand(
        [("CPUS", 601), ("IN_USE_ADDRESSES", 1), ("N4_CPUS", 2)]
            .map(|(metric, amount)| (metric.into(), amount))
            .into(),
    );
    let needs: Vec<_> = quotas.needs(&demand).iter().map(|need| (need.left, need.is_unmet())).collect();
    assert_eq!((needs, quotas.zones.len()), (vec![(Some(600), true), (Some(575), false), (None, false)], 3));

    let mut prices = Prices::default();
    serde_json::from_value::<Vec<Sku>>(read("billing-skus-a2")["skus"].take())
        .unwrap()
        .iter()
        .for_each(|sku| prices.add(sku));
    let gpus = Some(("nvidia-tesla-a100".into(), 1));
    let machine = MachineType {
        name: "a2-highgpu-1g".into(),
        cpus: 12,
        mebibytes: 85 * 1024,
        is_shared: false,
        gpus: gpus.clone(),
    };
    let hourly =
        |region: &str, is_spot| prices.vm_price(&region.parse().unwrap(), &machine, gpus.clone(), is_spot);
    assert!((hourly("us-central1", false).unwrap() - 3.673385).abs() < 1e-6);
    assert!(hourly("us-central1", true).is_err() && hourly("europe-west1", false).is_err());
}
