//! This test compares preflight's verdict on a shrink, a drain or a replacement with what the real scheduler then does.
//!
//! `FLEETGLASS_CASES` is the number of random clusters, and `FLEETGLASS_SEED` the first one's seed.

use fastrand::Rng;
use serde_json::{Value, json};

use super::api::CLAIMS;
use super::control_plane::{ControlPlane, ZONE, admin, name, node, object, runtime_classes, zonal_volume};
use super::random::{Cluster, PLACEHOLDER, ZONES};
use super::scheduler::{MARKER, RescheduleOptions, Scenario, Scheduler};
use crate::harness::WEB;

const DEFAULT_CASES: u64 = 15;
/// After the first few tries, the Pods have preferences.
const TRIES: usize = 12;
/// A warning is about what may happen, so it gets more tries before it counts as needless.
const TRIES_FOR_A_WARNING: usize = 160;
const PLAIN_TRIES_FOR_A_WARNING: usize = 12;

#[derive(Clone, Copy, Debug, PartialEq)]
enum Change {
    Shrink,
    Drain,
    Replacement,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Verdict {
    Fits,
    RightWarning,
    RightWithPreferences,
    NeedlessWarning,
    WronglyFits,
}

/// Creates the objects that all cases share. Returns a reference to an owner that exists, and that makes no Pods of its own.
fn create_shared_objects(bed: &ControlPlane) -> Value {
    let taints = json!([{"key": MARKER, "effect": "NoSchedule"}]);
    let mut marker = node("", &json!({"name": MARKER}), json!({"spec": {"taints": taints}}));
    marker["metadata"]["labels"] = json!({});
    let placeholder = object("scheduling.k8s.io/v1", "PriorityClass", PLACEHOLDER, json!({"value": -10}));
    let volumes = ZONES.map(|zone| zonal_volume(zone, zone)).concat();
    bed.create(&[&[marker, placeholder][..], &runtime_classes(), &volumes].concat());
    bed.wait_for_all(CLAIMS, |claim| claim["status"]["phase"] == "Bound");
    let owner = bed
        .api()
        .create("/api/v1/namespaces/default/configmaps", &object("v1", "ConfigMap", "apps", json!({})));
    json!({"apiVersion": "v1", "kind": "ConfigMap", "name": "apps", "uid": owner["metadata"]["uid"], "controller": true})
}

/// Returns random nodes of the pool, leaving `per_zone` in each zone.
fn random_victims(random: &mut Rng, scene: &Scenario, per_zone: usize) -> Vec<String> {
    let of_zone = |zone| {
        let mut nodes: Vec<&Value> =
            scene.web.iter().filter(|node| node["metadata"]["labels"][ZONE] == zone).collect();
        random.shuffle(&mut nodes);
        nodes.into_iter().skip(per_zone).map(|node| name(node).to_owned())
    };
    ZONES.into_iter().flat_map(of_zone).collect()
}

/// Returns `None` if there is nothing to judge, as when the nodes to drain are cordoned and empty already.
fn run_case(bed: &ControlPlane, owner: &Value, seed: u64) -> Option<Verdict> {
    let change = [Change::Shrink, Change::Drain, Change::Replacement][seed as usize % 3];
    let mut scheduler = Scheduler { api: bed.api(), random: Rng::with_seed(seed) };
    let mut cluster = Cluster::new(scheduler.random.fork(), change != Change::Replacement);
    let per_zone = cluster.pools[0].per_zone - scheduler.random.choice([1, 1, 1, 2]).unwrap();
    let sim = bed.gke(cluster.pool_specs());
    let home = admin(&sim);
    let scene = scheduler.build(&mut cluster, &home, owner);

    let command = match change {
        Change::Shrink => format!("resize {WEB} --per-zone {per_zone}"),
        Change::Drain => format!(
            "drain {WEB} --node {}",
            random_victims(&mut scheduler.random, &scene, per_zone).join(" --node ")
        ),
        Change::Replacement => format!("replace {WEB} spot=true"),
    };
    let plan = home.run(&format!("{command} --dry-run -o json")).exits(0).json();
    let impact = if change == Change::Replacement { &plan[1]["impact"] } else { &plan["impact"] };
    if plan["steps"] == json!([]) {
        return None;
    }
    let named: Vec<String> = serde_json::from_value(impact["nodes"].clone()).unwrap();
    if change == Change::Replacement {
        scene.web.iter().for_each(|old| scheduler.join(&cluster.replacement_of(old)));
    }
    let is_said_to_fit = impact["fits"] == true;
    let (plain, tries) =
        if is_said_to_fit { (TRIES / 2, TRIES) } else { (PLAIN_TRIES_FOR_A_WARNING, TRIES_FOR_A_WARNING) };
    let first_to_strand = (0..tries).find(|turn| {
        let victims = match change {
            Change::Shrink if turn % 2 == 1 => random_victims(&mut scheduler.random, &scene, per_zone),
            _ => named.clone(),
        };
        let manner = RescheduleOptions { is_smallest_first: turn % 4 >= 2, has_preferences: *turn >= plain };
        scheduler.leaves_pod_pending(&scene, &victims, change == Change::Shrink, manner)
    });
    let verdict = match (is_said_to_fit, first_to_strand) {
        (true, None) => Verdict::Fits,
        (true, Some(_)) => Verdict::WronglyFits,
        (false, Some(turn)) if turn < plain => Verdict::RightWarning,
        (false, Some(_)) => Verdict::RightWithPreferences,
        (false, None) => Verdict::NeedlessWarning,
    };
    println!(
        "seed {seed}: {change:?}, {verdict:?}, with {} of {} Pods moved",
        impact["pods"],
        scene.pods.len()
    );
    if matches!(verdict, Verdict::NeedlessWarning | Verdict::WronglyFits) {
        println!("{command}: {impact}");
        scene.web.iter().for_each(|node| {
            println!("{} {} {}", node["metadata"]["labels"], node["spec"], node["status"]["allocatable"])
        });
        scene.pods.iter().for_each(|(pod, node)| println!("{node} {} {}", name(pod), pod["spec"]));
    }
    Some(verdict)
}

#[test]
#[ignore = "needs a Kubernetes control plane"]
fn no_change_is_said_to_fit_where_the_scheduler_leaves_a_pod_pending() {
    let number = |name, usual| std::env::var(name).map_or(usual, |text| text.parse().unwrap());
    let (first, total) = (number("FLEETGLASS_SEED", 0), number("FLEETGLASS_CASES", DEFAULT_CASES));
    let bed = ControlPlane::start();
    let owner = create_shared_objects(&bed);
    let verdicts: Vec<Verdict> =
        (first..).filter_map(|seed| run_case(&bed, &owner, seed)).take(total as usize).collect();
    let count = |kind| verdicts.iter().filter(|verdict| **verdict == kind).count();
    let [fits, right, needless, wrong] =
        [Verdict::Fits, Verdict::RightWarning, Verdict::NeedlessWarning, Verdict::WronglyFits].map(count);
    println!(
        "{total} cases: {fits} fit, {right} right warnings, {} more with preferences, {needless} needless, {wrong} wrongly said to fit",
        count(Verdict::RightWithPreferences)
    );
    assert_eq!(wrong, 0);
    assert!(fits > needless && right > needless, "a verdict that is always the same would prove nothing");
}
