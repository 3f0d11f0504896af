//! This module runs the README's `fleetglass` commands as they are written. `.ci/run` runs its other `cargo` commands.

use crate::harness::{Home, Sim};
use crate::terminal::Terminal;

#[test]
fn every_command_in_the_readme_works() {
    let blocks = include_str!("../../README.md")
        .split("```sh\n")
        .skip(1)
        .map(|rest| rest.split("```").next().unwrap());
    let commands: Vec<&str> = blocks
        .flat_map(str::lines)
        .filter_map(|line| line.strip_prefix("fleetglass ").or(line.strip_prefix("cargo run --locked -- ")))
        .collect();
    assert!(commands.len() > 5);
    let pools = serde_json::json!([{"name": "payments", "nodes": [2, 2, 2]}]);
    let cluster = serde_json::json!({"name": "checkout-eu", "location": "europe-west1", "version": "1.35.8-gke.1225000", "pools": pools, "inside": {}});
    let sim = Sim::start(
        &serde_json::json!({"speed": 1000, "projects": [{"id": "shop-prod", "clusters": [cluster]}, {"id": "shop-staging"}]}),
    );
    let home = Home::at(&sim);
    let attributes = serde_json::json!({"project": "shop-prod", "location": "europe-west1", "name": "checkout-eu", "node_pool": [{"name": "payments"}]});
    let resource = serde_json::json!({"type": "google_container_cluster", "name": "main", "instances": [{"attributes": attributes}]});
    home.write(
        "terraform.tfstate",
        serde_json::json!({"version": 4, "lineage": "a", "resources": [resource]}).to_string(),
    );
    for command in commands {
        match shlex::split(command).unwrap().first().filter(|word| !word.starts_with("--")) {
            Some(_) => drop(home.run(command).exits(0)),
            None => {
                let mut terminal = Terminal::open(&home, command);
                terminal.sees(if command.contains("--demo") { "stockout" } else { "1 pool · 6 nodes" });
                terminal.types("q");
                assert_eq!(terminal.exit_code(), 0, "{command}");
            }
        }
    }
}
