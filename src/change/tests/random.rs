//! These tests make random changes to random fleets.
//! The simulator must accept whatever the guards allow, and the safety invariants must still hold afterwards.

use std::collections::BTreeMap;

use fastrand::Rng;

use super::*;
use crate::fleet::maintenance::{Exclusion, ExclusionScope};
use crate::fleet::{Cluster, ResourceId, ValueKind, Version, catalogue};

const FLEETS: u64 = 60;
const CHANGES_PER_FLEET: usize = 60;
/// Oldest first.
const VERSIONS: [&str; 8] = [
    "1.32.13-gke.2314000",
    "1.33.13-gke.1499000",
    "1.34.7-gke.1310000",
    "1.34.9-gke.1655001",
    "1.35.5-gke.1241004",
    "1.35.8-gke.1225000",
    "1.36.2-gke.1180000",
    "1.36.3-gke.1640000",
];

fn pick<T: Clone>(rng: &mut Rng, from: &[T]) -> T {
    from[rng.usize(..from.len())].clone()
}

fn minor(version: &str) -> u32 {
    version[2..4].parse().unwrap()
}

fn random_cluster(rng: &mut Rng) -> Value {
    let (newest, autopilot) = (rng.usize(..VERSIONS.len()), rng.u8(..10) == 0);
    let (version, zonal) = (VERSIONS[newest], !autopilot && rng.u8(..3) == 0);
    let in_reach: Vec<_> =
        VERSIONS[..=newest].iter().filter(|pool| minor(pool) + 2 >= minor(version)).collect();
    let pool = |i: usize| {
        let mut nodes: Vec<u32> = (0..if zonal { 1 } else { 3 }).map(|_| rng.u32(..5)).collect();
        nodes[0] = nodes[0].max((i == 0).into());
        json!({
            "name": format!("pool-{i}"), "nodes": nodes, "version": pick(rng, &in_reach), "sandbox": i > 0 && rng.bool(),
            "autoscale": rng.bool().then(|| [rng.u32(..2), rng.u32(2..9)]),
            "kubelet": {"newKey": i, "insecureKubeletReadonlyPortEnabled": pick(rng, &[json!(true), json!(false), Value::Null])},
            "with": {"config": {"spot": rng.bool().then_some(true), "diskSizeGb": pick(rng, &[20, 100, 500])}},
        })
    };
    let pools: Vec<Value> = (0..3).map(pool).collect();
    json!({
        "version": version, "autopilot": autopilot, "location": if zonal { "us-east1-b" } else { "us-east1" },
        "channel": pick(rng, &["RAPID", "REGULAR", "STABLE", "EXTENDED", "UNSPECIFIED"][..5 - usize::from(autopilot)]),
        "with": {"workloadIdentityConfig": rng.bool().then(|| json!({}))}, "pools": pools[..rng.usize(1..=3)],
    })
}

/// Returns an assignment whose value may be on either side of the setting's bounds.
fn random_assignment(rng: &mut Rng, settings: &'static [catalogue::Setting]) -> Assignment {
    // The first third of the pool's settings interact the most.
    let among = if rng.bool() { settings.len().min(30) } else { settings.len() };
    let setting = &settings[rng.usize(..among)];
    let around = |rng: &mut Rng, min: i64, max: i64| {
        pick(rng, &[min - 1, min, min + 1, min + 3, (min + max) / 2, max, max + 1]).to_string()
    };
    let value = match setting.kind {
        _ if rng.u8(..8) == 0 => return Assignment::unset(setting.alias),
        ValueKind::Bool | ValueKind::Port => rng.bool().to_string(),
        ValueKind::Int(min, max) | ValueKind::Int64(min, max) => around(rng, min, max),
        ValueKind::Percent(min, max) => around(rng, min.into(), max.into()) + "%",
        ValueKind::Choice(values) => pick(rng, values).into(),
        kind => pick(
            rng,
            match kind {
                ValueKind::IntChoice(_) => &["0", "30", "60", "120"],
                ValueKind::Fraction => &["0", "0.25", "1", "2"],
                ValueKind::Duration(..) | ValueKind::Seconds(_) => {
                    &["0s", "1ms", "1s", "90s", "2m", "5m", "10m"]
                }
                ValueKind::Bytes(..) => &["9Mi", "10Mi", "100Mi", "500Mi", "1Gi"],
                ValueKind::Sysctls => &["net.*", "kernel.sem,fs.mqueue.*", "vm.swappiness"],
                ValueKind::Labels => &["a=b", "", "k8s.io/a=b", "sandbox.gke.io/runtime=gvisor"],
                ValueKind::Taints => &["a=b:NoSchedule", "", "sandbox.gke.io/runtime=gvisor:NoSchedule"],
                ValueKind::Version => &VERSIONS[..],
                _ => &["n2-standard-8", "pd-ssd", "n4-standard-4", "t2a-standard-4"],
            },
        )
        .into(),
    };
    Assignment::new(setting.alias, value)
}

fn random_change(rng: &mut Rng, view: &crate::fleet::ClusterView) -> (ResourceId, Change) {
    let cluster = &view.cluster;
    let on_pool = !cluster.pools.is_empty() && rng.u8(..4) > 0;
    let id = if on_pool { pick(rng, &cluster.pools).id.clone().into() } else { cluster.id.clone().into() };
    let settings = if on_pool { catalogue::POOL } else { catalogue::CLUSTER };
    let assignments = |rng: &mut Rng, most: usize| {
        (0..rng.usize(1..=most)).map(|_| random_assignment(rng, settings)).collect()
    };
    let name = format!("x{}", rng.u8(..6));
    let change = match (rng.u8(..20), on_pool) {
        (0..3, _) => upgrade(
            &pick(rng, &VERSIONS)[..if rng.bool() { 4 } else { 6 }]
                .replace("1.33.1", "1.33")
                .replace("1.32.1", "1.32"),
        ),
        (3, _) => Change::Upgrade(None),
        (4, _) => Change::ClosePort,
        (5..8, true) => resize(pick(rng, &[0, 0, 1, 2, 5, 12, 1001])),
        (8, true) => Change::DeletePool,
        (9, true) => Change::CopyPool { name, count: None, edits: assignments(rng, 1) },
        (10, true) => copy(
            &name,
            pick(rng, &["sandbox=gvisor", "sandbox=none", "spot=true", "image-type=ubuntu_containerd"]),
        ),
        (11..13, true) => pick(
            rng,
            &[
                Change::CancelUpgrade,
                Change::ResumeUpgrade,
                Change::EndSoak,
                Change::RollBack { respect_budgets: true },
            ],
        ),
        (5..10, false) => {
            let (start, scope) = (
                rng.u32(..60),
                pick(
                    rng,
                    &[
                        ExclusionScope::NoUpgrades,
                        ExclusionScope::NoUpgrades,
                        ExclusionScope::NoMinorUpgrades,
                    ],
                ),
            );
            let until = format!("{}d", start + pick(rng, &[0, 5, 31, 60, 89, 91, 300]));
            Change::AddExclusion(
                Exclusion::from_input(name, Some(&format!("{start}d")), &until, scope, view.read_at())
                    .unwrap(),
            )
        }
        (10, false) => Change::RemoveExclusion(name),
        _ => Change::Set(assignments(rng, 3)),
    };
    (id, change)
}

/// Checks the safety invariants independently of the planner's code.
fn check_rules(before: &Cluster, after: &Cluster, plan: &Plan) {
    let (was, now): (Version, Version) = (before.version.unwrap(), after.version.unwrap());
    assert!(
        (0..=1).contains(&(now.minor().1 as i32 - was.minor().1 as i32)),
        "a control plane skipped or dropped a minor"
    );
    assert!(now >= was || plan.risks().contains(&Guard::Downgrade));
    for pool in after.pools.iter().filter(|_| !after.is_autopilot()) {
        let version = pool.version.unwrap();
        assert!(version <= now && version.minor().1 + 2 >= now.minor().1, "skew on {}", pool.id);
        assert!(pool.sandbox().is_none() || pool.document.text(catalogue::IMAGE) == Some("COS_CONTAINERD"));
        assert!(pool.document.has("config.kubeletConfig.newKey"), "an unknown kubelet key was lost");
        let Some(old) = before.pool(&pool.id.name) else { continue };
        if plan.target().pool.as_ref() != Some(&pool.id.name) {
            assert_eq!(
                (old.version, old.document.get("config")),
                (pool.version, pool.document.get("config")),
                "another pool changed"
            );
        } else if old.blue_green_phase().is_none()
            && pool.size.total().unwrap() * 2 < old.size.total().unwrap()
        {
            assert!(plan.risks().contains(&Guard::BigShrink));
        }
    }
    let has_room = |c: &Cluster| {
        c.is_autopilot()
            || c.pools.iter().all(|p| p.sandbox().is_none())
            || c.pools.iter().any(|p| p.sandbox().is_none() && p.size.total() > Some(0))
    };
    assert!(has_room(after) || !has_room(before), "no node is left outside the sandbox");
}

async fn run_fleet(seed: u64) -> BTreeMap<String, usize> {
    let (mut rng, mut counts) = (Rng::with_seed(seed), BTreeMap::new());
    let rig = rig(random_cluster(&mut rng)).await;
    let cluster = rig.resource("c").await.id();
    let mut view = rig.view(&cluster).await;
    for _ in 0..CHANGES_PER_FLEET {
        let (id, change) = random_change(&mut rng, &view);
        let Ok(plan) = Plan::new(&id, &change, &view, &rig.policy) else { continue };
        plan.verdicts().iter().for_each(|verdict| *counts.entry(verdict.guard.to_string()).or_default() += 1);
        if plan.is_blocked() || plan.steps().is_empty() {
            continue;
        }
        // Some changes are left running, so that later ones meet a busy or half-upgraded cluster.
        // The clock is stopped for those, or the cluster could change between the plan's two reads.
        let is_idle = view.active_operations().next().is_none();
        let wait = plan.steps().len() > 1 || (is_idle && rng.u8(..6) > 0) || change == Change::EndSoak;
        rig.auto_advance(if wait && is_idle { 30 } else { 0 });
        if wait && !is_idle {
            rig.advance(100_000);
        } else {
            let outcome = rig.send(plan.clone(), wait).await;
            assert!(
                matches!(outcome.kind, OutcomeKind::Succeeded | OutcomeKind::Started),
                "seed {seed}: {id} {change:?}: {outcome:?}"
            );
            let Action::Gke(request) = &plan.steps()[0].action else {
                panic!("{change:?} is no GKE request")
            };
            *counts.entry(format!("sent {:?}", request.call)).or_default() += 1;
        }
        rig.auto_advance(0);
        rig.advance(pick(&mut rng, &[0, 2, 10, 100_000]));
        let before = std::mem::replace(&mut view, rig.view(&cluster).await);
        if is_idle && wait {
            check_rules(&before.cluster, &view.cluster, &plan);
        }
    }
    assert!(rig.writes().iter().all(|write| write["applied"] == true), "seed {seed}");
    counts
}

#[tokio::test]
async fn nothing_that_the_guards_let_through_is_refused_or_breaks_a_rule() {
    let mut counts: BTreeMap<String, usize> = BTreeMap::new();
    let first = std::env::var("FLEETGLASS_SEED").map_or(0, |seed| seed.parse().unwrap());
    for seed in first..first + FLEETS {
        run_fleet(seed).await.into_iter().for_each(|(what, count)| *counts.entry(what).or_default() += count);
    }
    let sent: usize =
        counts.iter().filter(|(what, _)| what.starts_with("sent")).map(|(_, count)| count).sum();
    let exercised = [
        "busy",
        "version",
        "last-system-pool",
        "invalid",
        "autopilot",
        "sent CreatePool",
        "sent SetMaintenancePolicy",
        "sent SetAutoscaling",
    ];
    assert!(
        sent > 600 && exercised.iter().all(|what| counts.contains_key(*what)),
        "too little was tried: {counts:?}"
    );
}
