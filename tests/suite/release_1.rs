//! All that the first release offered to scripts, and stored. `release-1/record.py` recorded it from that release's binary.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use crate::harness::{Home, Sim, eventually};
use crate::terminal::Terminal;

fn recorded(part: &str) -> Vec<Value> {
    let surface: Value = serde_json::from_str(include_str!("release-1/surface.json")).unwrap();
    let items = surface[part].as_array().unwrap().clone();
    assert!(items.len() > 10, "{part}");
    items
}

fn texts(list: &Value) -> impl Iterator<Item = &str> {
    list.as_array().unwrap().iter().map(|item| item.as_str().unwrap())
}

fn fleet() -> (Sim, Home) {
    let sim = Sim::start(&serde_json::from_str(include_str!("release-1/fleet.json")).unwrap());
    let home = Home::at(&sim);
    home.write("baseline.toml", include_str!("release-1/baseline.toml"));
    (sim, home)
}

fn fields(value: &Value, at: &str, found: &mut BTreeSet<String>) {
    match value {
        Value::Object(inner) => inner.iter().for_each(|(key, value)| {
            found.insert(format!("{at}.{key}"));
            fields(value, &format!("{at}.{key}"), found)
        }),
        Value::Array(items) => items.iter().for_each(|item| fields(item, &format!("{at}[]"), found)),
        Value::Null => {}
        Value::Bool(_) => drop(found.insert(format!("{at}: flag"))),
        Value::Number(_) => drop(found.insert(format!("{at}: number"))),
        Value::String(_) => drop(found.insert(format!("{at}: text"))),
    }
}

#[test]
fn every_command_keeps_its_exit_code_its_fields_and_its_columns() {
    let ((_sim, home), mut broken) = (fleet(), Vec::new());
    for run in recorded("runs") {
        let command = run["command"].as_str().unwrap();
        let (output, mut found) = (home.run(&format!("--project p {command}")), BTreeSet::new());
        fields(&serde_json::from_str(&output.stdout).unwrap_or_default(), "", &mut found);
        let lost: Vec<&str> = texts(&run["fields"]).filter(|field| !found.contains(*field)).collect();
        let keeps_columns = run["header"].as_str().is_none_or(|header| output.stdout.starts_with(header));
        if output.code != run["exit"] || !lost.is_empty() || !keeps_columns {
            broken.push(format!(
                "{command}: exit {}, lost {lost:?}, {:?}, {}",
                output.code,
                output.stdout.lines().next(),
                output.stderr
            ));
        }
    }
    assert!(broken.is_empty(), "{broken:#?}");
}

#[test]
fn every_option_rule_setting_and_default_key_is_still_there() {
    let home = Home::new();
    for command in recorded("options") {
        let help = home.run(&format!("{} --help", command[0].as_str().unwrap())).exits(0).stdout;
        let words: BTreeSet<&str> = help.split([' ', ',', '\n']).collect();
        assert!(texts(&command[1]).all(|option| words.contains(option)), "{command}");
    }
    for (part, command, key) in [("rules", "check --list", "rule"), ("settings", "set --list", "alias")] {
        let now = home.run(&format!("{command} -o json")).column(key);
        assert_eq!(recorded(part).into_iter().find(|name| !now.contains(name)), None);
    }
    let now = home.run("config keys -o json").rows();
    for then in recorded("keys") {
        let own = now.iter().find(|row| row["action"] == then["action"]).unwrap_or_else(|| panic!("{then}"));
        assert!(texts(&then["keys"]).all(|key| texts(&own["keys"]).any(|kept| kept == key)), "{then}");
    }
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

    sim.faults("p", json!([{"kind": "hang"}]));
    let terminal = Terminal::open(&home, "--project p");
    terminal.sees("[3 Pools]");
    terminal.sees("5 pools");
    terminal.sees("from the cache");
}
