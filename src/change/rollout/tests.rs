use std::collections::BTreeMap;

use fastrand::Rng;
use serde_json::{Value, json};

use super::*;
use crate::change::{OutcomeKind, Policy};
use crate::checks::Checker;
use crate::config::Config;
use crate::fleet::{Filter, Version};
use crate::sim::Spec;
use crate::testing::{Rig, cluster, set};

async fn fleet(projects: Value, config: &str) -> Rig {
    let spec = Spec::parse(&json!({"speed": 1000, "projects": projects}).to_string()).unwrap();
    let config = Config::parse(config).unwrap();
    let rig =
        Rig::new(spec, Policy { order: config.rollout, protected: config.protected, ..Policy::default() })
            .await;
    rig.let_time_run(1);
    rig
}

/// The clusters `a`, `b` and `c`, each with `fields`.
async fn three(fields: Value) -> Rig {
    let named = ["a", "b", "c"].map(|name| {
        let mut one = cluster(fields.clone());
        one["name"] = json!(name);
        one
    });
    fleet(json!([{"id": "p", "clusters": named}]), "").await
}

async fn propose(rig: &Rig, goal: &str, filter: &str, pace: Pace) -> Proposal {
    let (snapshot, filter) = (rig.snapshot().await, filter.parse::<Filter>().unwrap());
    let is_subject = |id: &ResourceId| goal.starts_with("upgrade") || id.pool.is_some();
    let selected: Vec<_> = snapshot
        .resources()
        .filter(|one| filter.matches(one))
        .map(|one| one.id())
        .filter(is_subject)
        .collect();
    let facts = read_facts(&rig.executor, &selected).await.unwrap();
    Proposal::new(&goal.parse().unwrap(), &selected, &facts, &rig.policy, pace).unwrap()
}

async fn confirmed(rig: &Rig, goal: &str, filter: &str, pace: Pace) -> Rollout {
    let proposal = propose(rig, goal, filter, pace).await;
    let (risks, verdicts) = (proposal.risks(), proposal.verdicts.clone());
    proposal.confirm(&risks, &rig.executor).unwrap_or_else(|_| panic!("{verdicts:#?}"))
}

async fn try_drive(
    rig: &Rig,
    rollout: Rollout,
    accepted: &[Guard],
    show: &(dyn Fn(&Rollout) + Sync),
) -> Result<Rollout, String> {
    let (checker, store) = (Checker::new(&Config::default()).unwrap(), rig.rollouts());
    let health = Health { executor: &rig.executor, checker: &checker };
    Ok(Runner::take(health, &store, rollout, &accepted.iter().copied().collect(), show)?.run().await)
}

async fn drive(rig: &Rig, rollout: Rollout) -> Rollout {
    try_drive(rig, rollout, &[], &|_| {}).await.unwrap()
}

fn clusters(waves: &[Wave]) -> Vec<String> {
    let names = |wave: &Wave| {
        wave.tasks.iter().map(|task| task.resource.cluster.name.to_string()).collect::<BTreeSet<_>>()
    };
    waves.iter().map(|wave| crate::text::join(names(wave), "")).collect()
}

#[tokio::test]
async fn fifty_random_clusters_reach_one_version_within_the_skew_rules() {
    const GOAL: &str = "1.36.2-gke.1180000";
    const VERSIONS: [&str; 5] = [
        "1.31.14-gke.1156000",
        "1.32.13-gke.2314000",
        "1.33.13-gke.1499000",
        "1.34.9-gke.1655001",
        "1.35.8-gke.1225000",
    ];
    for seed in 0..2 {
        let mut rng = Rng::with_seed(seed);
        let mut random = |name: usize| {
            let (own, autopilot) = (rng.usize(2..5), rng.u8(..10) == 0);
            let pools: Vec<Value> = (0..if autopilot { 0 } else { rng.usize(1..3) })
                .map(|i| json!({"name": format!("pool-{i}"), "nodes": [1, 1, 1], "version": VERSIONS[own - rng.usize(..3)]}))
                .collect();
            // Autopilot is always on a channel, and the regular one starts at 1.34.
            let (version, channel) = if autopilot {
                (VERSIONS[own.max(3)], json!("REGULAR"))
            } else {
                (VERSIONS[own], Value::Null)
            };
            cluster(
                json!({"name": format!("c{name}"), "version": version, "channel": channel, "autopilot": autopilot, "pools": pools}),
            )
        };
        let projects =
            (0..25).map(|i| json!({"id": format!("p{i}"), "clusters": [random(0), random(1)]})).collect();
        let rig = fleet(projects, "").await;
        let versions = async || -> BTreeMap<ResourceId, Version> {
            let snapshot = rig.snapshot().await;
            snapshot
                .resources()
                .filter(|one| one.pool.is_none() || !one.cluster.is_autopilot())
                .map(|one| (one.id(), one.version().unwrap()))
                .collect()
        };
        let mut replayed = versions().await;

        let ended = drive(&rig, confirmed(&rig, &format!("upgrade {GOAL}"), "", Pace::default()).await).await;
        assert_eq!(ended.state, State::Done, "seed {seed}: {}", ended.reason);
        assert_eq!(ended.waves.len(), 6, "waves of 1, 2, 4, 8, 16 and 19 clusters");
        for entry in rig.executor.journal().read().unwrap().entries {
            let (id, to) = (entry.intent.resource, entry.intent.edits[0].after.parse::<Version>().unwrap());
            let from = replayed.insert(id.clone(), to).unwrap();
            assert_eq!(entry.outcome.unwrap().kind, OutcomeKind::Succeeded);
            assert!(
                from < to && (id.pool.is_some() || from.minor().behind(to.minor()) <= 1),
                "seed {seed}: {id} went from {from} to {to}"
            );
            for (id, version) in &replayed {
                let control_plane = replayed[&id.cluster.clone().into()];
                assert!(
                    *version <= control_plane && version.minor().behind(control_plane.minor()) <= 2,
                    "seed {seed}: {id}"
                );
            }
        }
        assert_eq!(versions().await, replayed);
        assert!(replayed.values().all(|version| version.to_string() == GOAL), "seed {seed}: {replayed:?}");
        assert!(propose(&rig, &format!("upgrade {GOAL}"), "", Pace::default()).await.waves.is_empty());
    }
}

#[tokio::test]
async fn a_stockout_in_the_canary_stops_everything_until_it_is_resumed() {
    let rig = three(json!({})).await;
    let rollout = confirmed(&rig, "pids-limit=2048", "", Pace::default()).await;
    rig.trouble("p", json!({"shortages": [{"zone": "us-east1-c", "kind": "stockout"}]}));
    let failed = drive(&rig, rollout).await;
    assert_eq!((failed.state, failed.progress(), rig.writes().len()), (State::Failed, (0, 6), 1));
    assert!(failed.reason.contains("Stockout"), "{}", failed.reason);

    rig.trouble("p", json!({"shortages": []}));
    rig.send(rig.plan("a/system", &Change::ResumeUpgrade).await, true).await;
    let resumed = drive(&rig, failed).await;
    assert_eq!((resumed.state, resumed.progress()), (State::Done, (6, 6)), "{}", resumed.reason);
}

#[tokio::test]
async fn a_new_critical_finding_fails_the_gate() {
    let rig = three(json!({"version": "1.34.9-gke.1655001"})).await;
    // Support for that minor is over.
    let ended = drive(&rig, confirmed(&rig, "version=1.32.13-gke.2314000", "", Pace::default()).await).await;
    assert_eq!((ended.state, rig.writes().len()), (State::Failed, 1));
    assert!(ended.reason.contains("A new critical finding"), "{}", ended.reason);
}

#[tokio::test]
async fn waves_follow_the_configs_order_and_never_span_two_of_its_values() {
    let labelled = [("a", "prod"), ("b", "other"), ("c", "dev"), ("d", "prod"), ("e", "dev")];
    let all = labelled.map(|(name, env)| cluster(json!({"name": name, "labels": {"env": env}})));
    let rig = fleet(json!([{"id": "p", "clusters": all}]), "[rollout]\norder = ['dev', 'prod']").await;
    assert_eq!(
        clusters(&propose(&rig, "max-surge=3", "", Pace::default()).await.waves),
        ["c", "e", "ad", "b"]
    );
}

#[tokio::test]
async fn a_pause_holds_until_a_resume_and_an_abort_for_good() {
    let rig = three(json!({})).await;
    let (rollout, store) = (confirmed(&rig, "max-surge=3", "", Pace::default()).await, rig.rollouts());
    let pause = |now: &Rollout| {
        assert!(
            now.progress().0 == 0
                || now.state != State::Running
                || store.request(&now.id, Request::Pause).unwrap()
        )
    };
    let paused = try_drive(&rig, rollout, &[], &pause).await.unwrap();
    assert_eq!((paused.state, rig.writes().len()), (State::Paused, 1));

    let lock = store.lock(&paused.id).unwrap();
    assert!(try_drive(&rig, paused.clone(), &[], &|_| {}).await.unwrap_err().contains("Another process"));
    drop(lock);
    let abort = |now: &Rollout| {
        assert!(
            now.progress().0 < 2
                || now.state != State::Running
                || store.request(&now.id, Request::Abort).unwrap()
        )
    };
    let aborted = try_drive(&rig, paused, &[], &abort).await.unwrap();
    assert!(try_drive(&rig, aborted, &[], &|_| {}).await.unwrap_err().contains("was aborted"));
    assert_eq!(rig.writes().len(), 2);
}

#[tokio::test]
async fn a_new_risk_pauses_it_and_what_is_already_so_is_skipped() {
    let rig = three(json!({})).await;
    let rollout = confirmed(&rig, "pids-limit=2048", "name=web", Pace::default()).await;
    rig.send(rig.plan("b/web", &set("pids-limit=2048")).await, true).await;
    rig.send(rig.plan("p/us-east1/a", &rig.freeze()).await, true).await;

    let paused = drive(&rig, rollout).await;
    assert_eq!((paused.state, rig.writes().len()), (State::Paused, 2), "{}", paused.reason);
    let ended = try_drive(&rig, paused, &[Guard::Exclusion], &|_| {}).await.unwrap();
    let states: Vec<_> = ended.tasks().map(|task| task.state).collect();
    assert_eq!(states, [TaskState::Done, TaskState::Skipped, TaskState::Done]);
}

#[tokio::test]
async fn it_waits_for_a_busy_cluster_for_the_window_and_for_the_soak() {
    let window =
        json!({"window": {"recurringWindow": null, "dailyMaintenanceWindow": {"startTime": "12:00"}}});
    let spec = json!({"clusters": (["a", "b"].map(|name| cluster(json!({"name": name, "with": {"maintenancePolicy": window}}))))});
    let rig = Rig::project(spec).await;
    rig.send(rig.plan("p/us-east1/a", &Change::Upgrade(None)).await, false).await;
    let rollout = confirmed(
        &rig,
        "max-surge=3",
        "name=web",
        Pace { max_parallel: 1, soak_seconds: 3600, in_window: true },
    )
    .await;
    let said = std::sync::Mutex::new(String::new());
    // Time stands still, and the upgrade with it, until the rollout has met it.
    let listen = |now: &Rollout| {
        said.lock().unwrap().push_str(&now.waves[0].tasks[0].detail);
        rig.let_time_run(10);
    };
    assert_eq!(try_drive(&rig, rollout, &[], &listen).await.unwrap().state, State::Done);
    assert!(said.lock().unwrap().starts_with("Waiting: "), "{said:?}");
    let sent: Vec<Timestamp> =
        rig.executor.journal().read().unwrap().entries.iter().map(|entry| entry.at).collect();
    assert!(sent[1] >= "2026-11-04T12:00:00Z".parse().unwrap(), "{sent:?}");
    assert!(sent[2].duration_since(sent[1]).as_secs() >= 3600, "{sent:?}");
}

#[tokio::test]
async fn a_protected_cluster_is_not_the_canary() {
    let all = [cluster(json!({"name": "a", "labels": {"tier": "critical"}})), cluster(json!({"name": "b"}))];
    let rig =
        fleet(json!([{"id": "p", "clusters": all}]), include_str!("../../../assets/demo/config.toml")).await;
    assert_eq!(clusters(&propose(&rig, "max-surge=3", "", Pace::default()).await.waves), ["b", "a"]);
}

#[tokio::test]
async fn a_setting_that_reached_only_some_nodes_is_not_called_done_on_resuming() {
    let rig = three(json!({})).await;
    rig.trouble("p", json!({"faults": [{"kind": "fail-operation", "on": "writes", "times": 1}]}));
    let failed = drive(&rig, confirmed(&rig, "pids-limit=7000", "name=web", Pace::default()).await).await;
    let again = drive(&rig, failed).await;
    assert_eq!((again.state, rig.writes().len()), (State::Failed, 1));
    assert!(again.reason.contains("`fleetglass resume p/us-east1/a/web`"), "{}", again.reason);

    rig.send(rig.plan("a/web", &Change::ResumeUpgrade).await, true).await;
    assert_eq!((drive(&rig, again).await.state, rig.writes().len()), (State::Done, 4));
}
