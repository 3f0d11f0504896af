//! These tests send SIGKILL just before and just after GKE accepts a request.

use std::process::Stdio;

use serde_json::json;

use crate::harness::{ChildGuard, Home, Sim, WEB, eventually};

/// Kills an upgrade while the simulator holds its request, and returns the outcome that the next run records.
fn killed_during(fault: &str) -> (Sim, String) {
    let sim = Sim::small();
    let home = Home::at(&sim);
    sim.set_faults("p", json!([{"kind": fault, "on": "writes"}]));
    let process =
        ChildGuard(home.command(&format!("upgrade {WEB} --yes")).stderr(Stdio::null()).spawn().unwrap());
    eventually(|| "the write".into(), || !sim.writes().is_empty());
    assert_eq!(
        home.run("history -o json").exits(0).column("outcome"),
        ["unknown"],
        "the intent is on disk, and its owner is left alone"
    );
    drop(process);

    sim.set_faults("p", json!([]));
    home.run("wait");
    let outcomes = home.run("history -o json").exits(0).column("outcome");
    assert_eq!((outcomes.len(), sim.writes().len()), (1, 1), "it was sent again");
    (sim, outcomes[0].as_str().unwrap().into())
}

#[test]
fn killed_between_the_journal_and_gke_getting_the_request() {
    let (sim, outcome) = killed_during("hang");
    assert_eq!((outcome.as_str(), &sim.writes()[0]["applied"]), ("not-applied", &json!(false)));
}

#[test]
fn killed_between_gke_getting_the_request_and_the_record_of_it() {
    let (sim, outcome) = killed_during("withhold-reply");
    assert_eq!((outcome.as_str(), &sim.writes()[0]["applied"]), ("succeeded", &json!(true)));
}
