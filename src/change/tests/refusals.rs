//! Changes that GKE is known to refuse are blocked beforehand, and changes that it accepts are not.

use super::guards::{depends_on_change, depends_on_cluster};
use super::*;
use crate::fleet::maintenance::{Exclusion, ExclusionScope};
use crate::testing::start_time;

fn exclusion(until: &str, scope: ExclusionScope) -> Change {
    Change::AddExclusion(Exclusion::from_input("hold".into(), None, until, scope, start_time()).unwrap())
}

fn tpu(machine: &str, topology: &str, nodes: u32) -> Value {
    with_web(
        json!({"nodes": [nodes], "machine": machine, "with": {"placementPolicy": {"tpuTopology": topology}}}),
    )
}

#[tokio::test]
async fn a_tpu_slice_has_all_its_nodes_or_none() {
    let sized = |nodes| Change::CopyPool {
        name: "more".into(),
        count: Some(Count::PerZone(nodes)),
        edits: Vec::new(),
    };
    for (refused, taken) in [
        (resize(7), resize(0)),
        (resize(16), set("autoscaling=on max=8")),
        (set("autoscaling=on max=9"), sized(8)),
        (sized(4), copy("more", "")),
        (copy("more", "machine-type=n2-standard-8"), copy("more", "spot=true")),
    ] {
        depends_on_change(
            Guard::Invalid,
            tpu("ct5p-hightpu-4t", "2x4x4", 8),
            ("web", refused),
            ("web", taken),
        )
        .await;
    }
    let (multi_host, single_host) = (tpu("ct5lp-hightpu-4t", "2x4", 2), tpu("ct5lp-hightpu-8t", "2x4", 2));
    depends_on_cluster(Guard::Invalid, "web", resize(3), multi_host, single_host).await;
}

#[tokio::test]
async fn only_an_edit_of_the_machine_or_the_disk_is_judged_for_hyperdisk() {
    let plan = rig(json!({})).await.plan("web", &copy("more", "machine-type=c4a-standard-4")).await;
    assert!(plan.is_blocked() && plan.verdicts()[0].remedy.contains("disk-type=hyperdisk-balanced"));
    let odd = with_web(json!({"machine": "n4-standard-4"}));
    depends_on_change(
        Guard::Invalid,
        odd,
        ("web", set("disk-type=pd-ssd")),
        ("web", copy("more", "spot=true")),
    )
    .await;
}

#[tokio::test]
async fn gpus_keep_to_their_series_and_labels_to_their_length() {
    let t4 = json!({"config": {"accelerators": [{"acceleratorCount": "1", "acceleratorType": "nvidia-tesla-t4"}]}});
    let gpus = with_web(json!({"machine": "n1-standard-4", "with": t4}));
    let on = |machine: &str| ("web", copy("more", &format!("machine-type={machine}")));
    depends_on_change(Guard::Invalid, gpus, on("e2-standard-4"), on("n1-highmem-8")).await;

    let labels = |count: usize| {
        let pairs = (0..count).map(|i| format!("key-{i:02}={}", "v".repeat(58)));
        ("web", set(&format!("labels={}", crate::text::join(pairs, ","))))
    };
    depends_on_change(Guard::Invalid, json!({}), labels(17), labels(16)).await;
}

#[tokio::test]
async fn auto_repair_may_be_off_on_a_channel_and_must_be_for_flex_start() {
    apply(&rig(json!({"channel": "STABLE"})).await, "web", &set("auto-upgrade=off auto-repair=off")).await;
    let flex = with_web(json!({"nodes": [0], "with": {
        "management": {"autoRepair": null}, "config": {"flexStart": true},
        "upgradeSettings": {"strategy": "SHORT_LIVED", "maxSurge": null},
    }}));
    depends_on_change(
        Guard::Invalid,
        flex.clone(),
        ("web", set("auto-repair=on")),
        ("web", set("auto-upgrade=off")),
    )
    .await;
    let rig = rig(flex).await;
    apply(&rig, "web", &copy("more", "")).await;
    assert!(!rig.resource("more").await.document().flag("management.autoRepair"));
}

#[tokio::test]
async fn a_narrow_exclusion_needs_a_channel_and_ends_with_support() {
    // In the simulator, 1.35 has 250 days of standard support left, and 1.32 has none.
    let on = |channel: &str| json!({"channel": channel});
    for scope in [ExclusionScope::NoMinorUpgrades, ExclusionScope::NoMinorOrNodeUpgrades] {
        depends_on_change(
            Guard::Invalid,
            json!({}),
            ("c", exclusion("251d", scope)),
            ("c", exclusion("250d", scope)),
        )
        .await;
        depends_on_cluster(Guard::Invalid, "c", exclusion("500d", scope), on("REGULAR"), on("EXTENDED"))
            .await;
        depends_on_cluster(Guard::Invalid, "c", exclusion("5d", scope), on("UNSPECIFIED"), on("REGULAR"))
            .await;
    }
    let ended = json!({"version": "1.32.13-gke.2314000"});
    let to_the_end = exclusion("end-of-support", ExclusionScope::NoMinorUpgrades);
    depends_on_cluster(Guard::Invalid, "c", to_the_end, ended.clone(), json!({})).await;
    let freeze = rig(ended).await.plan("c", &exclusion("30d", ExclusionScope::NoUpgrades)).await;
    assert!(freeze.steps()[0].remarks[1].contains("at most 90 more days"));
    apply(&rig(on("UNSPECIFIED")).await, "c", &exclusion("89d", ExclusionScope::NoUpgrades)).await;

    let held =
        |scope: &str| json!({"exclusions": [{"name": "hold", "from": "-1h", "to": "48h", "scope": scope}]});
    depends_on_cluster(
        Guard::Invalid,
        "c",
        set("channel=none"),
        held("NO_MINOR_UPGRADES"),
        held("NO_UPGRADES"),
    )
    .await;
}

#[tokio::test]
async fn without_upgrade_info_the_end_of_support_comes_from_the_table() {
    let rig = rig(json!({})).await;
    rig.set_faults("p", json!({"faults": [{"kind": "denied", "on": "versions"}]}));
    let plan = rig.plan("c", &exclusion("2027-04-12", ExclusionScope::NoMinorUpgrades)).await;
    assert!(
        plan.is_blocked() && plan.verdicts()[0].reason.contains("ends on 2027-04-11"),
        "{:?}",
        plan.verdicts()
    );
}
