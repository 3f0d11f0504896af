//! These tests read settings, dashboard state and caches as commit 656a157 stored them.

use serde_json::json;

use crate::harness::{Home, Sim, eventually};
use crate::terminal::Terminal;

fn fleet() -> (Sim, Home) {
    let sim = Sim::start(&serde_json::from_str(include_str!("release-1/fleet.json")).unwrap());
    let home = Home::at(&sim);
    (sim, home)
}

#[test]
fn a_config_with_every_key_and_a_theme_still_load_and_take_effect() {
    let home = Home::new();
    home.write("theme.toml", include_str!("release-1/theme.toml"));
    home.write("config.toml", include_str!("release-1/config.toml"));
    let run = |command: &str| home.run(&format!("--config config.toml --theme theme.toml {command}"));
    let keys = run("config keys -o json").exits(0).rows();
    assert!(keys.iter().any(|row| row["action"] == "resize" && row["keys"] == json!(["r"])));
    home.write("snapshot.json", include_str!("release-1/snapshot.json"));
    run("--from snapshot.json --project p get pools --filter @exposed").exits(0);
    run("rollout resume").exits(5).says("read-only");
}

#[test]
fn the_dashboard_opens_as_it_was_left_and_on_the_cached_fleet() {
    let (sim, home) = fleet();
    let cached = || {
        let pattern = format!("{}/.cache/fleetglass/fleets/*/p.*gz", home.path().display());
        glob::glob(&pattern).unwrap().flatten().next()
    };
    let first = Terminal::open(&home, "--project p");
    eventually(|| first.text(), || cached().is_some());
    drop(first);
    std::fs::write(cached().unwrap(), include_bytes!("release-1/cache.gz")).unwrap();
    home.write(".local/state/fleetglass/dashboard.json", include_str!("release-1/dashboard.json"));
    assert_eq!(home.run("--project p get pools --filter @mine -o json").exits(0).column("name"), ["web"; 2]);

    sim.set_faults("p", json!([{"kind": "hang"}]));
    let terminal = Terminal::open(&home, "--project p");
    terminal.sees("[3 Pools]");
    terminal.sees("5 pools");
    terminal.sees("from the cache");
}
