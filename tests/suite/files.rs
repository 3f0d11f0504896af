//! These tests read saved fleets and config files in the encodings and shapes that people really save them in.

use serde_json::{Value, json};

use crate::harness::{Home, Output};

fn cluster(name: &str) -> Value {
    json!({
        "name": name, "location": "us-east1", "status": "RUNNING", "currentMasterVersion": "1.35.8-gke.1225000",
        "selfLink": format!("https://container.googleapis.com/v1/projects/p/locations/us-east1/clusters/{name}"),
        "autopilot": {}, "masterAuth": {"password": "SECRET"},
        "nodePools": [{"name": "web", "initialNodeCount": 3, "autoscaling": {"enabled": true, "totalMaxNodeCount": 7}, "version": "1.35.8-gke.1225000", "config": {"machineType": "=cmd\u{1b}[2J\u{9b}"}}],
    })
}

fn utf16(text: &str) -> Vec<u8> {
    format!("\u{feff}{text}").encode_utf16().flat_map(u16::to_le_bytes).collect()
}

#[test]
fn every_saved_form_gives_the_same_fleet() {
    let (home, both) = (Home::new(), json!([cluster("a"), cluster("b")]));
    let asset = |name: &str| json!({"name": "//container.googleapis.com/x", "asset_type": "container.googleapis.com/Cluster", "resource": {"data": cluster(name)}});
    let bucket = json!({"assetType": "storage.googleapis.com/Bucket"});
    let yaml = |name: &str| format!("---\n{}", serde_saphyr::to_string(&cluster(name)).unwrap());
    let forms = [
        json!({"clusters": both}).to_string().into_bytes(),
        both.to_string().into_bytes(),
        both.to_string().replace(":7", ":7.0").into_bytes(),
        format!("{:#}\n{:#}", cluster("b"), cluster("a")).into_bytes(),
        (yaml("a") + &yaml("b")).into_bytes(),
        json!([asset("a"), bucket, asset("b")]).to_string().into_bytes(),
        format!("{}\n\n{}\n", asset("a"), asset("b")).into_bytes(),
        format!("\u{feff}{}", (yaml("a") + &yaml("b")).replace('\n', "\r\n")).into_bytes(),
        utf16(&format!("{both:#}")),
    ];
    for form in forms {
        let file = home.write("fleet", &form);
        let pools = home.run("--from fleet get pools -o json").exits(0);
        assert_eq!(
            (pools.column("id"), pools.column("nodes")),
            (vec![json!("p/us-east1/a/web"), json!("p/us-east1/b/web")], vec![Value::Null; 2])
        );
        assert_eq!(pools.column("max_nodes"), [7, 7]);
        let piped = Output::from_command(
            home.command("--from - describe a -o json").stdin(std::fs::File::open(file).unwrap()),
        )
        .exits(0);
        assert_eq!(piped.json()["masterAuth"], json!({}));
    }
}

#[test]
fn a_file_that_is_no_fleet_is_named_with_the_cause_and_what_was_expected() {
    let home = Home::new();
    let whole = format!("{:#}", cluster("a"));
    for (contents, cause) in [
        ("", "it is empty"),
        (&whole[..whole.len() - 9], "cut short"),
        ("NAME  LOCATION\na     us-east1\n", "plain text or a table"),
        ("{\"error\": {\"message\": \"No.\"}}", "error reply (No.)"),
        ("{\"version\": 4, \"resources\": []}", "with the keys resources, version"),
        ("clusters: [{name: a, cluster: {}}]\ncontexts: []", "something else"),
        ("[{\"asset_type\": \"container.googleapis.com/Cluster\"}]", "--content-type=resource"),
        ("{\"name\": \"a\", \"location\": \"us-east1\", \"nodePools\": []}", "name one with --project"),
        ("masterAuth:\n  password: SECRET\n bad: [", "not valid YAML"),
    ] {
        home.write("odd.json", contents);
        let output = home
            .run("--from odd.json get clusters")
            .exits(1)
            .says("odd.json")
            .says(cause)
            .says("Expected GKE clusters");
        assert!(!output.stderr.contains("SECRET"));
    }
}

#[test]
fn a_saved_list_with_missing_zones_is_partial_and_any_saved_fleet_is_read_only() {
    let home = Home::new();
    home.write(
        "fleet.json",
        json!({"clusters": [cluster("a")], "missingZones": ["asia-east1-a"]}).to_string(),
    );
    assert_eq!(
        home.run("--from fleet.json get clusters -o json").exits(4).says("asia-east1-a").column("mode"),
        ["standard"]
    );
    home.run("--from fleet.json set p/us-east1/a/web labels.a=b --yes").exits(5).says("read-only");
}

#[test]
fn text_from_a_file_drives_neither_the_terminal_nor_a_spreadsheet() {
    let home = Home::new();
    home.write("fleet.json", cluster("a").to_string());
    for command in ["get pools", "get pools -o json", "get pools -o yaml", "get pools -o csv", "describe web"]
    {
        let text = home.run(&format!("--from fleet.json {command}")).exits(0).stdout;
        assert!(text.contains("cmd") && !text.contains(['\u{1b}', '\u{9b}']), "{command}: {text:?}");
    }
    assert!(home.run("--from fleet.json get pools -o csv").stdout.contains(",'=cmd"));
}

#[test]
fn a_config_saved_on_windows_reads_the_same_and_a_mistake_names_its_line() {
    let home = Home::new();
    let config = "read_only = true\r\n[contexts.shop]\r\nprojects = ['larkspur-shop-prod']\r\n";
    for bytes in [format!("\u{feff}{config}").into_bytes(), utf16(config)] {
        home.write("mine.toml", bytes);
        assert_eq!(
            home.run("--demo --config mine.toml --context shop get projects -o json").exits(0).column("id"),
            ["larkspur-shop-prod"]
        );
        home.run("--demo --config mine.toml --context shop resize checkout-eu/payments --per-zone 3 --yes")
            .exits(5)
            .says("read_only in the config");
    }
    home.write("mine.toml", "\n[protected]\nlables = { env = 'prod' }");
    home.run("--demo --config mine.toml get pools")
        .exits(2)
        .says("mine.toml: line 3")
        .says("Did you mean labels?");
}
