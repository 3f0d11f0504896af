//! `rollout` and `replace`.

use std::collections::BTreeSet;
use std::process::Stdio;

use serde_json::{Value, json};

use crate::harness::{Home, Running, Sim, WEB, eventually};

const UPGRADE: &str = "rollout upgrade --to 1.36.2 --yes";

fn three_clusters() -> (Sim, Home) {
    let pools = json!([{"name": "web", "nodes": [1, 1, 1], "version": "1.33.13-gke.1499000"}, {"name": "jobs", "nodes": [1, 1, 1]}]);
    let clusters = ["a", "b", "c"].map(
        |name| json!({"name": name, "location": "us-east1", "version": "1.34.9-gke.1655001", "pools": pools}),
    );
    let sim = Sim::start(&json!({"speed": 100_000, "projects": [{"id": "p", "clusters": clusters}]}));
    let home = Home::at(&sim).with("CLOUDSDK_CORE_PROJECT", "p");
    (sim, home)
}

fn versions(home: &Home) -> Vec<Value> {
    ["clusters", "pools"]
        .iter()
        .flat_map(|what| home.run(&format!("get {what} -o json")).exits(0).column("version"))
        .collect()
}

#[test]
fn a_preview_sends_nothing_and_a_second_run_has_nothing_to_do() {
    let (sim, home) = three_clusters();
    let preview = home.run("rollout set pids-limit=2048 --filter name=web --dry-run").exits(0).stdout;
    assert!(preview.contains("3 steps in 2 waves, recreating 9 nodes"), "{preview}");
    home.run("rollout upgrade --to 1.99 --yes").exits(5).says("Refused by version");
    home.run("rollout upgrade --to 1.36").exits(2).says("no terminal");
    home.run("rollout upgrade --filter name=zzz --yes").exits(2).says("selects nothing");
    home.run(&format!("{UPGRADE} --read-only")).exits(5);
    assert!(sim.writes().is_empty());

    home.run(UPGRADE).exits(0).says("done: Upgrade a/web");
    home.run(UPGRADE).exits(0).says("Nothing to change");
    assert_eq!(home.run("rollout list -o json").exits(0).column("state"), ["done"]);
    assert_eq!(home.run("rollout status -o json").exits(0).rows().len(), sim.writes().len());
}

#[test]
fn a_stockout_in_the_canary_exits_with_1() {
    let (sim, home) = three_clusters();
    sim.call(
        http::Method::PUT,
        "/sim/projects/p",
        &json!({"shortages": [{"zone": "us-east1-c", "kind": "stockout"}]}),
    );
    home.run(UPGRADE).exits(1).says("Stockout");
    assert!(sim.writes().iter().all(|write| write["path"].as_str().unwrap().contains("/clusters/a")));
    home.run("rollout abort").exits(0);
    home.run("rollout resume").exits(1).says("was aborted");
}

/// Kills its driver after random numbers of requests, at most `kills` times, and returns how often.
fn finish_despite_kills(rng: &mut fastrand::Rng, kills: usize) -> usize {
    let (sim, home) = three_clusters();
    home.run(&format!("{UPGRADE} --no-wait")).exits(0);
    let steps = home.run("rollout status -o json").exits(0).rows().len();
    let mut killed = 0;
    while killed < kills {
        let point = sim.requests().len() + rng.usize(1..30);
        let mut driver = Running(
            home.command("rollout resume").stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap(),
        );
        eventually(
            || "the next requests".into(),
            || driver.0.try_wait().unwrap().is_some() || sim.requests().len() >= point,
        );
        if let Some(status) = driver.0.try_wait().unwrap() {
            assert!(status.success(), "{:?}", home.run("rollout status"));
            break;
        }
        killed += 1;
    }
    home.run("rollout resume").exits(0);
    assert_eq!(versions(&home), ["1.36.2-gke.1180000"; 9]);
    let writes = sim.writes();
    let distinct: BTreeSet<String> = writes
        .iter()
        .map(|write| {
            format!("{} {} {}", write["path"], write["body"]["nodeVersion"], write["body"]["update"])
        })
        .collect();
    assert_eq!((writes.len(), distinct.len()), (steps, steps), "{writes:#?}");
    killed
}

#[test]
fn a_hundred_kills_end_in_the_same_fleet_with_no_write_sent_twice() {
    std::thread::scope(|scope| {
        for seed in 0..4 {
            scope.spawn(move || {
                let (mut rng, mut left) = (fastrand::Rng::with_seed(seed), 25);
                while left > 0 {
                    left -= finish_despite_kills(&mut rng, left);
                }
            });
        }
    });
}

#[test]
fn a_rollout_of_format_1_still_opens() {
    let home = Home::new();
    home.write(".local/state/fleetglass/rollouts/0a1b2c3d.json", include_str!("rollout-v1.json"));
    assert_eq!(home.run("rollout list -o json").exits(0).column("state"), ["paused"]);
    assert_eq!(home.run("rollout status 0a1b2c3d -o json").exits(0).column("state"), ["done", "running"]);
}

#[test]
fn replace_deletes_the_old_pool_last_and_respects_its_budgets() {
    let sim = Sim::small();
    let home = Home::at(&sim).with("CLOUDSDK_CORE_PROJECT", "p");
    let replace = format!("replace {WEB} sandbox=gvisor --yes");
    home.run(&replace).exits(5).says("--accept big-shrink");
    assert!(sim.writes().is_empty());

    home.run(&format!("{replace} --accept big-shrink")).exits(0);
    let writes = sim.writes();
    assert_eq!(
        writes.iter().map(|write| write["method"].clone()).collect::<Vec<_>>(),
        ["POST", "PUT", "DELETE"]
    );
    assert_eq!(writes[1]["body"]["nodeDrainConfig"]["respectPdbDuringNodePoolDeletion"], true);
    let pools = home.run("get pools --filter sandbox=gvisor -o json").exits(0);
    assert_eq!((pools.column("name"), pools.column("nodes")), (vec![json!("web-2")], vec![json!(12)]));
}

#[test]
fn a_replacement_that_fails_leaves_the_old_pool_alone() {
    let sim = Sim::small();
    sim.call(
        http::Method::PUT,
        "/sim/projects/p",
        &json!({"shortages": [{"zone": "us-east1-c", "kind": "stockout"}]}),
    );
    let failed = Home::at(&sim).run(&format!("replace {WEB} spot=true --yes --accept big-shrink")).exits(1);
    failed.says("web is untouched").says("delete-pool p/us-east1/c/web-2");
    assert_eq!(sim.writes().len(), 1);
}

#[test]
fn a_rollout_is_resumed_only_in_the_context_that_it_was_made_in() {
    let sim = Sim::small();
    let home = Home::at(&sim);
    home.write(
        ".config/fleetglass/config.toml",
        "[contexts.a]\nprojects = ['p']\n[contexts.b]\nprojects = ['q']",
    );
    home.run("--context a rollout set max-surge=3 --filter name=web --yes --no-wait").exits(0);
    home.run("--context b rollout resume").exits(1).says("made in the context a");
    assert!(sim.writes().is_empty());
    home.run("--context a rollout resume").exits(0);
}

#[test]
fn ctrl_c_at_the_second_question_of_a_replacement_keeps_the_old_pool() {
    let sim = Sim::small();
    let home = Home::at(&sim);
    let mut terminal = crate::terminal::Terminal::open(&home, &format!("replace {WEB} spot=true"));
    terminal.sees("Send it?");
    terminal.types("y\r");
    terminal.sees("type web");
    terminal.types("\x03");
    assert_eq!((terminal.exit_code(), sim.writes().len()), (1, 1));
}
