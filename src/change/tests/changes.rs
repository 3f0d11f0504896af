//! Each change sends the right request, and has the right effect in the simulator.

use super::*;
use crate::fleet::maintenance::{Exclusion, ExclusionScope};
use crate::fleet::{ReadOnlyPort, Sandbox, catalogue};

fn last_body(rig: &Rig) -> Value {
    rig.writes().last().unwrap()["body"].clone()
}

#[tokio::test]
async fn a_resize_is_per_zone_and_a_total_must_divide() {
    let rig = rig(json!({})).await;
    apply(&rig, "web", &Change::Resize(Count::Total(18))).await;
    assert_eq!(last_body(&rig)["nodeCount"], 6);
    assert_eq!(rig.resource("web").await.nodes(), Some(18));
    let error = rig.try_plan("web", &Change::Resize(Count::Total(10))).await.unwrap_err().to_string();
    assert_eq!(error, "10 nodes don't divide over 3 zones. The nearest totals are 9 and 12.");
    assert!(rig.plan("web", &resize(6)).await.steps().is_empty());
}

#[tokio::test]
async fn the_same_average_on_an_uneven_pool_is_a_change_that_removes_nodes() {
    let plan =
        rig(with_web(json!({"nodes": [6, 4, 2]}))).await.plan("web", &Change::Resize(Count::Total(12))).await;
    assert_eq!(plan.steps()[0].edits[0].before, "6 + 4 + 2 = 12 nodes");
    assert!(plan.steps()[0].remarks[0].contains("2 in us-east1-b"));
}

#[tokio::test]
async fn a_kubelet_change_sends_back_every_other_key_with_the_etag_and_no_version() {
    let rig = rig(with_web(json!({"kubelet": {"cpuCfsQuota": false, "notYetInvented": {"deep": 7}}}))).await;
    let etag = rig.resource("web").await.document().get_or_null("etag");
    apply(&rig, "web", &set("config.kubeletConfig.podPidsLimit=4096")).await;
    let kubelet = json!({
        "cpuCfsQuota": false, "notYetInvented": {"deep": 7}, "podPidsLimit": "4096",
        "insecureKubeletReadonlyPortEnabled": false, "maxParallelImagePulls": 2,
    });
    assert_eq!(last_body(&rig), json!({"etag": etag, "kubeletConfig": kubelet}));
}

#[tokio::test]
async fn a_value_that_is_already_in_force_recreates_nothing() {
    let plan =
        rig(json!({})).await.plan("web", &set("cpu-quota=true image-gc-min-age=120s cpu-manager=none")).await;
    assert!(plan.steps().is_empty() && !plan.is_blocked());
}

#[tokio::test]
async fn management_and_autoscaling_are_sent_whole() {
    let mut fields = with_web(json!({"autoscale": [1, 9]}));
    fields["channel"] = json!("UNSPECIFIED");
    let rig = rig(fields).await;
    apply(&rig, "web", &set("auto-upgrade=off")).await;
    assert_eq!(last_body(&rig)["management"], json!({"autoRepair": true}));
    apply(&rig, "web", &set("max=12")).await;
    assert_eq!(
        last_body(&rig)["autoscaling"],
        json!({"enabled": true, "minNodeCount": 1, "maxNodeCount": 12, "locationPolicy": 1})
    );
    apply(&rig, "web", &set("total-max=40")).await;
    assert_eq!(
        last_body(&rig)["autoscaling"],
        json!({"enabled": true, "totalMinNodeCount": 3, "totalMaxNodeCount": 40, "locationPolicy": 1})
    );
    apply(&rig, "web", &set("autoscaling=off")).await;
    assert_eq!(last_body(&rig)["autoscaling"], json!({}));
}

#[tokio::test]
async fn labels_and_taints_keep_the_others_and_leave_out_gkes_own() {
    let own = json!({"labels": {"a": "1", "b": "2"}, "taints": [{"key": "k", "value": "v", "effect": "NO_SCHEDULE"}]});
    let rig = rig(with_web(json!({"sandbox": true, "with": {"config": own}}))).await;
    apply(&rig, "web", &set("labels.a=null labels.example.com/c=3 taints.drain=NoExecute")).await;
    let document = rig.resource("web").await.document().clone();
    assert_eq!(
        document.get_or_null("config.labels"),
        json!({"b": "2", "example.com/c": "3", "sandbox.gke.io/runtime": "gvisor"})
    );
    assert_eq!(
        catalogue::find(catalogue::POOL, "taints").unwrap().read(&document),
        "k=v:NoSchedule,drain:NoExecute,sandbox.gke.io/runtime=gvisor:NoSchedule"
    );
}

#[tokio::test]
async fn settings_that_need_several_requests_become_ordered_steps_with_fresh_etags() {
    let rig = rig(with_web(json!({"version": "1.34.9-gke.1655001"}))).await;
    // The restart period needs 1.35, so the upgrade step must come first.
    let change = set("restart-period=60s version=1.35 max-surge=4 pids-limit=2048");
    let plan = rig.plan("web", &change).await;
    let titles: Vec<&str> = plan.steps().iter().map(|step| step.title.as_str()).collect();
    assert_eq!(
        titles,
        [
            "Change the upgrade strategy of c/web",
            "Upgrade c/web to 1.35.8-gke.1225000",
            "Change the kubelet settings of c/web"
        ]
    );
    apply(&rig, "web", &change).await;
    assert_eq!(rig.writes().iter().map(|write| write["applied"].clone()).collect::<Vec<_>>(), [true; 3]);
}

#[tokio::test]
async fn a_failed_step_stops_the_rest() {
    let rig = rig(json!({})).await;
    rig.set_faults("p", json!({"faults": [{"kind": "fail-operation", "on": "writes"}]}));
    rig.auto_advance(1);
    let outcome = rig.send(rig.plan("web", &set("labels.a=b pids-limit=2048")).await, true).await;
    assert_eq!((outcome.kind, rig.writes().len()), (OutcomeKind::Failed, 1));
    assert!(outcome.detail.starts_with("Stopped at step 1 of 2"), "{}", outcome.detail);
}

#[tokio::test]
async fn the_port_is_closed_at_the_level_that_governs_it() {
    let open = json!({"nodeKubeletConfig": {"insecureKubeletReadonlyPortEnabled": true}});
    let mut fields = with_web(json!({"kubelet": {"insecureKubeletReadonlyPortEnabled": true}}));
    fields["with"] = json!({"nodePoolAutoConfig": open, "nodePoolDefaults": {"nodeConfigDefaults": open}});
    let closed = json!({"insecureKubeletReadonlyPortEnabled": false});

    let standard = rig(fields.clone()).await;
    let remark = standard.plan("c", &Change::ClosePort).await.steps()[0].remarks[0].clone();
    assert_eq!(
        remark,
        "Only future pools get this. Existing pools are untouched: system (closed), web (open)."
    );
    apply(&standard, "c", &Change::ClosePort).await;
    assert_eq!(last_body(&standard)["update"], json!({"desiredNodeKubeletConfig": closed}));
    assert!(
        standard
            .try_plan("c", &Change::ClosePort)
            .await
            .unwrap_err()
            .to_string()
            .contains("not on web (open)")
    );
    apply(&standard, "web", &Change::ClosePort).await;
    assert_eq!(standard.resource("web").await.pool.unwrap().readonly_port(), ReadOnlyPort::Closed);

    fields["autopilot"] = json!(true);
    let autopilot = rig(fields).await;
    apply(&autopilot, "c", &Change::ClosePort).await;
    assert_eq!(last_body(&autopilot)["update"], json!({"desiredNodePoolAutoConfigKubeletConfig": closed}));
}

#[tokio::test]
async fn a_control_plane_takes_upgrades_channels_and_the_add_on() {
    let rig = rig(json!({"version": "1.34.9-gke.1655001"})).await;
    apply(&rig, "c", &Change::Upgrade(None)).await;
    apply(&rig, "c", &set("channel=rapid config-connector=on")).await;
    let resource = rig.resource("c").await;
    assert_eq!(
        ["version", "channel", "config_connector"].map(|fact| resource.fact(fact)),
        [json!("1.35.8-gke.1225000"), json!("RAPID"), json!(true)]
    );
    apply(&rig, "c", &set("channel=none config-connector=off")).await;
    assert_eq!(rig.resource("c").await.cluster.channel(), None);
}

#[tokio::test]
async fn exclusions_come_and_go_without_touching_the_window_or_each_other() {
    let rig = rig(json!({"exclusions": [{"name": "old", "from": "-2h", "to": "48h"}]})).await;
    let policy = async || rig.resource("c").await.document().get_or_null("maintenancePolicy.window");
    let before = policy().await;
    let typed = |until, scope| {
        Change::AddExclusion(
            Exclusion::from_input("sale.2026".into(), None, until, scope, rig.clock.now()).unwrap(),
        )
    };
    assert!(rig.plan("c", &typed("91d", ExclusionScope::NoUpgrades)).await.is_blocked());
    apply(&rig, "c", &typed("end-of-support", ExclusionScope::NoMinorUpgrades)).await;
    assert_eq!(
        policy().await["maintenanceExclusions"].as_object().unwrap().keys().collect::<Vec<_>>(),
        ["old", "sale.2026"]
    );
    apply(&rig, "c", &Change::RemoveExclusion("sale.2026".into())).await;
    assert_eq!(policy().await, before);
}

#[tokio::test]
async fn a_copy_has_the_edits_and_the_originals_size_and_leaves_the_rest_alone() {
    let rig = rig(with_web(json!({"sandbox": true, "kubelet": {"podPidsLimit": "2048"}}))).await;
    let before = rig.resource("c").await.cluster.pools.clone();
    apply(&rig, "web", &copy("web-2", "machine-type=n2-standard-8 spot=true")).await;
    let sent = last_body(&rig)["nodePool"].to_string();
    assert!(
        !["sandbox.gke.io", "goog-gke", "instanceGroupUrls", "etag"]
            .iter()
            .any(|managed| sent.contains(managed)),
        "{sent}"
    );
    let new = rig.resource("web-2").await.pool.unwrap();
    assert_eq!((new.size.total(), new.sandbox(), new.is_spot()), (Some(12), Some(Sandbox::Gvisor), true));
    assert_eq!(new.document.text("config.kubeletConfig.podPidsLimit"), Some("2048"));

    apply(&rig, "web", &copy("plain", "sandbox=none")).await;
    assert_eq!(rig.resource("plain").await.pool.unwrap().sandbox(), None);
    for name in ["web-2", "plain"] {
        apply(&rig, name, &Change::DeletePool).await;
    }
    assert_eq!(rig.resource("c").await.cluster.pools, before);
}

async fn half_upgraded() -> Rig {
    let rig = rig(with_web(json!({"version": "1.34.9-gke.1655001", "nodes": [20, 20, 20]}))).await;
    assert_eq!(
        rig.send(rig.plan("web", &Change::Upgrade(None)).await, false).await.kind,
        OutcomeKind::Started
    );
    rig.advance(5);
    assert_eq!(
        rig.plan("web", &Change::RollBack { respect_budgets: true }).await.verdicts()[0].guard,
        Guard::Busy
    );
    apply(&rig, "web", &Change::CancelUpgrade).await;
    rig
}

#[tokio::test]
async fn a_cancelled_upgrade_is_resumed_by_upgrading_again_though_the_version_reads_as_done() {
    let rig = half_upgraded().await;
    assert_eq!(rig.resource("web").await.fact("version"), "1.35.8-gke.1225000");
    assert!(rig.plan("web", &upgrade("1.34")).await.is_blocked(), "a downgrade would touch no node");
    assert!(rig.plan("web", &Change::Upgrade(None)).await.steps()[0].title.starts_with("Resume"));
    apply(&rig, "web", &Change::ResumeUpgrade).await;
    assert!(rig.plan("web", &Change::Upgrade(None)).await.steps().is_empty());
    assert!(rig.plan("web", &Change::RollBack { respect_budgets: true }).await.is_blocked());
}

#[tokio::test]
async fn a_rollback_respects_budgets() {
    let rig = half_upgraded().await;
    apply(&rig, "web", &Change::RollBack { respect_budgets: true }).await;
    assert_eq!(last_body(&rig)["respectPdb"], true);
    assert_eq!(rig.resource("web").await.fact("version"), "1.34.9-gke.1655001");
}

#[tokio::test]
async fn a_soak_can_be_ended_only_while_it_lasts() {
    let rig = rig(with_web(json!({"version": "1.34.9-gke.1655001"}))).await;
    apply(&rig, "web", &set("strategy=blue-green soak=24h batch-fraction=0.3")).await;
    rig.auto_advance(0);
    rig.send(rig.plan("web", &Change::Upgrade(None)).await, false).await;
    assert!(rig.plan("web", &Change::EndSoak).await.is_blocked());
    rig.advance(60);
    let soaking = rig.resource("web").await.pool.unwrap();
    assert_eq!((soaking.size.total(), soaking.zone_count()), (Some(24), 3));
    apply(&rig, "web", &Change::EndSoak).await;
    assert_eq!(rig.resource("web").await.nodes(), Some(12));
}

#[tokio::test]
async fn a_mistyped_or_misplaced_setting_is_named() {
    let rig = rig(json!({})).await;
    assert!(
        rig.try_plan("web", &set("pid-limit=2048"))
            .await
            .unwrap_err()
            .to_string()
            .contains("Did you mean pids-limit?")
    );
    assert_eq!(
        rig.try_plan("web", &set("channel=rapid")).await.unwrap_err().to_string(),
        "channel is a setting of a cluster, and this is a pool."
    );
    assert!(
        rig.try_plan("web", &set("max-surge=2 upgradeSettings.maxSurge=3"))
            .await
            .unwrap_err()
            .to_string()
            .contains("twice")
    );
    assert!(
        rig.try_plan("c", &resize(2))
            .await
            .unwrap_err()
            .to_string()
            .ends_with("Name the pool to resize: system, web.")
    );
}

#[tokio::test]
async fn a_half_upgraded_pool_holds_its_control_plane_back() {
    let rig = half_upgraded().await;
    assert_eq!(rig.plan("c", &upgrade("1.36")).await.verdicts()[0].guard, Guard::Version);
    assert!(!rig.plan("c", &upgrade("1.35.9")).await.is_blocked());
}
