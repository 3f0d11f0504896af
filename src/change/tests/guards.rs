//! Each guard fires where it should, and stays quiet on a near miss.

use super::*;
use crate::fleet::{IdPattern, Protected};

pub async fn fires_in(rig: &Rig, guard: Guard, id: &str, change: &Change) -> bool {
    let plan = rig.plan(id, change).await;
    let verdict = plan.verdicts().iter().find(|verdict| verdict.guard == guard);
    assert!(
        verdict.is_some() || !plan.steps().is_empty(),
        "a near miss must be a real plan: {:?}",
        plan.verdicts()
    );
    verdict.is_some()
}

/// Checks that the first change fires the guard and the second doesn't, on one cluster.
pub async fn depends_on_change(guard: Guard, fields: Value, fires: (&str, Change), quiet: (&str, Change)) {
    let rig = rig(fields).await;
    assert!(fires_in(&rig, guard, fires.0, &fires.1).await, "{guard} should fire on {fires:?}");
    assert!(!fires_in(&rig, guard, quiet.0, &quiet.1).await, "{guard} should be quiet on {quiet:?}");
}

/// Checks that one change fires the guard on the first cluster and not on the second.
pub async fn depends_on_cluster(guard: Guard, id: &str, change: Change, fires: Value, quiet: Value) {
    assert!(fires_in(&rig(fires.clone()).await, guard, id, &change).await, "{guard} should fire on {fires}");
    assert!(
        !fires_in(&rig(quiet.clone()).await, guard, id, &change).await,
        "{guard} should be quiet on {quiet}"
    );
}

#[tokio::test]
async fn read_only_blocks_the_plan_and_the_executor_has_nothing_to_send_with() {
    let spec = crate::sim::Spec::parse(
        &json!({"projects": [{"id": "p", "clusters": [cluster(json!({}))]}]}).to_string(),
    );
    let mut rig =
        Rig::new(spec.unwrap(), Policy { read_only: Some("It is read-only."), ..Policy::default() }).await;
    assert!(fires_in(&rig, Guard::ReadOnly, "web", &resize(5)).await);
    // A plan made under another policy can be confirmed, but the executor refuses it.
    rig.policy = Policy::default();
    assert!(!fires_in(&rig, Guard::ReadOnly, "web", &resize(5)).await);
    assert_eq!(rig.send(rig.plan("web", &resize(5)).await, true).await.kind, OutcomeKind::Blocked);
    assert!(rig.writes().is_empty());
}

#[tokio::test]
async fn autopilot_blocks_pool_changes_and_the_add_on_but_not_the_control_plane() {
    for blocked in [
        ("web", resize(5)),
        ("web", Change::ClosePort),
        ("web", copy("more", "")),
        ("c", set("config-connector=on")),
    ] {
        depends_on_change(Guard::Autopilot, json!({"autopilot": true}), blocked, ("c", upgrade("1.36")))
            .await;
    }
    let plan = rig(json!({"autopilot": true})).await.plan("c", &set("config-connector=on")).await;
    assert!(plan.verdicts()[0].remedy.contains("autopilot-configconnector-operator.yaml"));
}

#[tokio::test]
async fn busy_blocks_only_what_conflicts() {
    let history = json!([{"ago": "1s", "call": "PUT c/web", "body": {"kubeletConfig": {}}}]);
    let rig = Rig::project(json!({"clusters": [cluster(json!({}))], "history": history})).await;
    for (id, change) in [("web", resize(5)), ("c", upgrade("1.36")), ("system", copy("more", ""))] {
        assert!(fires_in(&rig, Guard::Busy, id, &change).await, "{change:?}");
    }
    assert!(!fires_in(&rig, Guard::Busy, "system", &resize(2)).await);
    assert!(!fires_in(&rig, Guard::Busy, "web", &Change::CancelUpgrade).await);
    rig.advance(600);
    assert!(!fires_in(&rig, Guard::Busy, "web", &resize(5)).await);
    rig.set_faults("p", json!({"faults": [{"kind": "denied", "on": "operations"}]}));
    assert!(fires_in(&rig, Guard::Busy, "web", &resize(5)).await, "unknown is not fine");
}

#[tokio::test]
async fn changed_blocks_when_what_the_plan_relied_on_moved_and_only_then() {
    let rig = rig(json!({})).await;
    let (grow, limit) = (rig.plan("web", &resize(5)).await, rig.plan("web", &set("pids-limit=2048")).await);
    apply(&rig, "web", &resize(9)).await;
    let outcome = rig.send(grow, true).await;
    assert_eq!((outcome.kind, rig.writes().len()), (OutcomeKind::Blocked, 1));
    assert!(outcome.detail.contains("block changed: Its size changed from 4 per zone"), "{}", outcome.detail);
    assert_eq!(rig.send(limit, true).await.kind, OutcomeKind::Succeeded);
}

#[tokio::test]
async fn a_risk_that_appears_after_confirmation_stops_the_plan() {
    let rig = rig(with_web(json!({"version": "1.34.9-gke.1655001"}))).await;
    let plan = rig.plan("web", &upgrade("1.35")).await;
    apply(&rig, "c", &rig.freeze()).await;
    let outcome = rig.send(plan, true).await;
    assert_eq!((outcome.kind, rig.writes().len()), (OutcomeKind::Blocked, 1));
    assert!(outcome.detail.contains("risk exclusion"), "{}", outcome.detail);
}

#[tokio::test]
async fn version_holds_pools_to_their_control_plane() {
    let behind = with_web(json!({"version": "1.34.9-gke.1655001"}));
    for refused in ["1.36", "1.35.9-gke.1102000", "1.32", "1.35.1-gke.1", "1.20"] {
        depends_on_change(
            Guard::Version,
            behind.clone(),
            ("web", upgrade(refused)),
            ("web", upgrade("1.33")),
        )
        .await;
    }
    let mut emulating = with_web(json!({"version": "1.34.7-gke.1310000"}));
    emulating["with"] = json!({"currentEmulatedVersion": "1.34"});
    depends_on_change(Guard::Version, emulating, ("web", upgrade("1.35")), ("web", upgrade("1.34"))).await;
}

#[tokio::test]
async fn version_holds_a_control_plane_to_one_offered_minor_with_its_pools_in_reach() {
    let old = json!({"version": "1.34.9-gke.1655001"});
    for refused in ["1.36", "1.33.13-gke.1499000", "1.35.9-gke.1102000"] {
        depends_on_change(
            Guard::Version,
            old.clone(),
            ("c", upgrade(refused)),
            ("c", upgrade("1.34.10-gke.1040000")),
        )
        .await;
    }
    let pool_on = |version| with_web(json!({"version": version}));
    depends_on_cluster(
        Guard::Version,
        "c",
        Change::Upgrade(None),
        pool_on("1.33.13-gke.1499000"),
        pool_on("1.34.9-gke.1655001"),
    )
    .await;
    let newest = json!({"version": "1.36.2-gke.1180000"});
    depends_on_change(Guard::Version, newest, ("c", set("channel=stable")), ("c", set("channel=rapid")))
        .await;
}

#[tokio::test]
async fn last_system_pool_keeps_one_node_outside_the_sandbox() {
    let sandboxed = with_web(json!({"sandbox": true}));
    depends_on_change(
        Guard::LastSystemPool,
        sandboxed.clone(),
        ("system", set("taints.a=NoExecute")),
        ("system", set("taints.a=NoSchedule")),
    )
    .await;
    for emptying in [resize(0), Change::DeletePool] {
        depends_on_change(
            Guard::LastSystemPool,
            sandboxed.clone(),
            ("system", emptying.clone()),
            ("web", emptying.clone()),
        )
        .await;
        let spare = |nodes: u32| {
            let mut fields = sandboxed.clone();
            fields["pools"].as_array_mut().unwrap().push(json!({"name": "spare", "nodes": [nodes, 0, 0]}));
            fields
        };
        depends_on_cluster(Guard::LastSystemPool, "system", emptying, spare(0), spare(1)).await;
    }
}

#[tokio::test]
async fn invalid_blocks_what_is_out_of_range_immutable_or_inconsistent() {
    for (bad, good) in [
        ("pids-limit=1023", "pids-limit=1024"),
        ("image-gc-low=85", "image-gc-low=84"),
        ("image-gc-max-age=1m", "image-gc-max-age=3m"),
        ("log-max-size=500Mi", "log-max-size=500Mi log-max-files=2"),
        ("evict-nodefs=20%", "evict-nodefs=20% grace-nodefs=30s"),
        ("shutdown-grace=120", "restart-period=60s"),
        ("sandbox=gvisor", "sandbox=none tags=a"),
        ("max-surge=0", "max-surge=0 max-unavailable=1"),
        ("soak=10m", "soak=10m strategy=blue-green"),
        ("max=9", "max=9 autoscaling=on"),
        ("autoscaling=on min=5 max=4", "autoscaling=on min=4 max=4"),
        ("autoscaling=on min=1 total-max=9", "autoscaling=on total-min=1 total-max=9"),
        ("labels.node-role.kubernetes.io/web=true", "labels.node-restriction.kubernetes.io/web=true"),
        ("labels=a=b,k8s.io/x=y", "auto-upgrade=off auto-repair=off"),
        ("labels.kubernetes.io/os=linux", "labels.example.com/os=linux"),
        ("taints=a=b:NoSchedule,a=c:NoSchedule", "taints=a=b:NoSchedule,a=c:PreferNoSchedule"),
        ("tags=Web_1", "tags=web-1"),
        ("machine-type=c4-standard-8", "machine-type=c4-standard-8 disk-type=hyperdisk-balanced"),
        ("machine-type=c3-standard-8 disk-type=pd-standard", "machine-type=c3-standard-8"),
        ("disk-type=hyperdisk-extreme", "disk-type=pd-ssd"),
        ("labels.sandbox.gke.io/runtime=x", "labels.example.com/runtime=x"),
    ] {
        depends_on_change(Guard::Invalid, json!({}), ("web", set(bad)), ("web", set(good))).await;
    }
    let ubuntu = with_web(json!({"with": {"config": {"imageType": "UBUNTU_CONTAINERD"}}}));
    depends_on_change(
        Guard::Invalid,
        ubuntu,
        ("web", copy("safe", "sandbox=gvisor")),
        ("web", copy("safe", "sandbox=gvisor image-type=cos_containerd")),
    )
    .await;
    depends_on_change(Guard::Invalid, json!({}), ("web", resize(1001)), ("web", resize(1000))).await;
    let no_identity = json!({"with": {"workloadIdentityConfig": null}});
    depends_on_cluster(Guard::Invalid, "c", set("config-connector=on"), no_identity, json!({})).await;
}

#[tokio::test]
async fn autoscaled_is_a_risk_for_a_resize_but_not_for_its_limits() {
    depends_on_change(
        Guard::Autoscaled,
        with_web(json!({"autoscale": [1, 9]})),
        ("web", resize(5)),
        ("web", set("max=12")),
    )
    .await;
    depends_on_cluster(
        Guard::Autoscaled,
        "web",
        resize(5),
        with_web(json!({"autoscale": [1, 9]})),
        json!({}),
    )
    .await;
}

#[tokio::test]
async fn big_shrink_is_to_zero_by_over_half_or_a_deletion() {
    for big in [resize(0), resize(1), Change::DeletePool, set("autoscaling=on max=1")] {
        depends_on_change(Guard::BigShrink, json!({}), ("web", big), ("web", resize(2))).await;
    }
}

#[tokio::test]
async fn big_growth_needs_both_over_double_and_over_twenty_or_a_full_pod_range() {
    depends_on_change(Guard::BigGrowth, json!({}), ("web", resize(11)), ("web", resize(10))).await;
    depends_on_change(
        Guard::BigGrowth,
        with_web(json!({"nodes": [30, 30, 30]})),
        ("web", resize(61)),
        ("web", resize(60)),
    )
    .await;
    // A /20 holds 16 nodes, and the system pool has three of them.
    let mut tight = with_web(json!({"nodes": [3, 3, 3]}));
    tight["with"] = json!({"clusterIpv4Cidr": "10.0.0.0/20"});
    depends_on_change(Guard::BigGrowth, tight, ("web", resize(5)), ("web", resize(4))).await;

    let mut rig = rig(json!({})).await;
    rig.policy.growth = crate::config::GrowthLimits { growth_factor: 1.1, growth_nodes: 2 };
    assert!(fires_in(&rig, Guard::BigGrowth, "web", &resize(5)).await);
}

#[tokio::test]
async fn size_unknown_is_a_risk_only_for_changes_about_size() {
    let rig = rig(json!({})).await;
    assert!(!fires_in(&rig, Guard::SizeUnknown, "web", &resize(5)).await);
    rig.set_faults("p", json!({"faults": [{"kind": "denied", "on": "groups"}]}));
    assert!(fires_in(&rig, Guard::SizeUnknown, "web", &resize(5)).await);
    assert!(!fires_in(&rig, Guard::SizeUnknown, "web", &set("labels.a=b")).await);
}

#[tokio::test]
async fn downgrade_is_any_older_version() {
    let fields = with_web(json!({"version": "1.34.9-gke.1655001"}));
    depends_on_change(Guard::Downgrade, fields, ("web", upgrade("1.34.7")), ("web", upgrade("1.34.10")))
        .await;
}

#[tokio::test]
async fn exclusion_goes_by_its_scope_and_its_dates() {
    let with = |scope: Value, from: &str| {
        let mut fields = with_web(json!({"version": "1.34.7-gke.1310000"}));
        fields["exclusions"] = json!([{"name": "freeze", "from": from, "to": "48h", "scope": scope}]);
        fields
    };
    depends_on_change(
        Guard::Exclusion,
        with(Value::Null, "-2h"),
        ("web", set("pids-limit=2048")),
        ("web", resize(5)),
    )
    .await;
    depends_on_change(
        Guard::Exclusion,
        with(json!("NO_MINOR_UPGRADES"), "-2h"),
        ("web", upgrade("1.35")),
        ("web", upgrade("1.34")),
    )
    .await;
    depends_on_change(
        Guard::Exclusion,
        with(json!("NO_MINOR_OR_NODE_UPGRADES"), "-2h"),
        ("web", upgrade("1.34")),
        ("c", upgrade("1.35.9")),
    )
    .await;
    depends_on_cluster(
        Guard::Exclusion,
        "web",
        upgrade("1.35"),
        with(Value::Null, "-2h"),
        with(Value::Null, "2h"),
    )
    .await;
}

#[tokio::test]
async fn owned_goes_by_the_clusters_labels() {
    let labelled = |key: &str| json!({"labels": {key: "true"}});
    depends_on_cluster(
        Guard::Owned,
        "web",
        resize(5),
        labelled("goog-terraform-provisioned"),
        labelled("terraform"),
    )
    .await;
    let plan = rig(labelled("goog-terraform-provisioned")).await.plan("web", &resize(5)).await;
    assert!(plan.verdicts()[0].reason.contains("destroy the pool"));
    depends_on_change(
        Guard::Owned,
        labelled("managed-by-cnrm"),
        ("web", set("pids-limit=2048")),
        ("web", set("readonly-port=open")),
    )
    .await;
}

#[tokio::test]
async fn protected_goes_by_name_or_label() {
    let mut rig = rig(json!({"labels": {"env": "prod"}})).await;
    for (name, label, fires) in [
        ("c", "x", true),
        ("p/*", "x", true),
        ("c-*", "prod", true),
        ("c-*", "production", true),
        ("c-*", "staging", false),
        ("web", "x", true),
        ("system", "x", false),
    ] {
        rig.policy.protected = Protected {
            names: vec![IdPattern::from(name.to_owned())],
            labels: [("env".into(), label.into())].into(),
            require_reason: false,
        };
        assert_eq!(fires_in(&rig, Guard::Protected, "web", &resize(5)).await, fires, "{name} {label}");
    }
}

#[tokio::test]
async fn the_notes_speak_only_of_disruptive_work() {
    depends_on_change(
        Guard::RecreatesNodes,
        json!({}),
        ("web", set("pids-limit=2048")),
        ("web", set("labels.a=b")),
    )
    .await;
    depends_on_change(Guard::OutsideWindow, json!({}), ("web", set("pids-limit=2048")), ("web", resize(5)))
        .await;
    let open_now = json!({"with": {"maintenancePolicy": {"window": {"recurringWindow": null, "dailyMaintenanceWindow": {"startTime": "09:00"}}}}});
    depends_on_cluster(Guard::OutsideWindow, "c", upgrade("1.36"), json!({}), open_now).await;
    depends_on_cluster(
        Guard::ZonalControlPlane,
        "c",
        upgrade("1.36"),
        json!({"location": "us-east1-b"}),
        json!({}),
    )
    .await;

    let wide = with_web(json!({"with": {"upgradeSettings": {"maxSurge": 3, "maxUnavailable": 1}}}));
    let plan = rig(wide).await.plan("web", &set("pids-limit=2048")).await;
    assert_eq!(
        plan.verdicts()[0].reason,
        "Recreates 12 nodes of web: surge, 4 at a time (3 extra, 1 unavailable)."
    );
    assert!(plan.confirm(&Default::default()).is_ok(), "notes need no acceptance");
}

#[tokio::test]
async fn a_block_cannot_be_accepted_and_each_risk_must_be() {
    let rig = rig(with_web(json!({"autoscale": [0, 9]}))).await;
    let all = <Guard as strum::IntoEnumIterator>::iter().collect();
    assert!(rig.plan("web", &resize(1001)).await.confirm(&all).is_err());
    let left = rig.plan("web", &resize(0)).await.confirm(&[Guard::Autoscaled].into()).unwrap_err();
    assert_eq!(left.iter().map(|verdict| verdict.guard).collect::<Vec<_>>(), [Guard::BigShrink]);
}
