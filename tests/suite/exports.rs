//! These tests export every recorded cluster and pool, and made-up ones that have every setting.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use crate::corpus::{every_cluster, folder};
use crate::harness::{Home, Output, Sim, WEB};

pub fn made_up_clusters() -> Vec<Value> {
    serde_saphyr::from_str(include_str!("every-setting.yaml")).unwrap()
}

/// Returns the recorded clusters as the v1 API would, each with a unique name.
pub fn recorded_clusters() -> Vec<Value> {
    let as_v1 = |(i, mut cluster): (usize, Value)| {
        cluster["name"] = json!(format!("recorded-{i}"));
        // The provider reads nothing that is in an error state, and waits for what is still changing.
        cluster["status"] = json!("RUNNING");
        for pool in cluster["nodePools"].as_array_mut().into_iter().flatten() {
            pool["status"] = json!("RUNNING");
            let hugepages =
                pool.pointer_mut("/config/linuxNodeConfig/hugepages").and_then(Value::as_object_mut);
            for size in hugepages.into_iter().flat_map(|sizes| sizes.values_mut()) {
                *size = size.to_string().trim_matches('"').parse().unwrap();
            }
        }
        let text =
            cluster.to_string().replace("API_SERVER", "APISERVER").replace("OS_2022", "OS_VERSION_LTSC2022");
        serde_json::from_str(&text).unwrap()
    };
    let clusters: Vec<Value> = every_cluster().into_iter().enumerate().map(as_v1).collect();
    assert!(clusters.len() >= 45);
    clusters
}

/// Serves the clusters in the project `p`. The projects that their instance groups name exist too, and are empty.
pub fn serve(clusters: &[Value]) -> Sim {
    let text = json!(clusters).to_string();
    let named: BTreeSet<&str> =
        text.split("/projects/").skip(1).filter_map(|link| Some(link.split_once("/zones/")?.0)).collect();
    let others = named.into_iter().filter(|id| !id.contains('/') && *id != "p").map(|id| json!({"id": id}));
    let projects: Vec<Value> = others.chain([json!({"id": "p", "recorded_clusters": clusters})]).collect();
    Sim::start(&json!({"projects": projects}))
}

/// Exports every cluster, and every pool that isn't Autopilot's.
pub fn export_all(home: &Home, style: &str) -> Vec<Output> {
    let ids = ["clusters", "pools --filter standard"]
        .map(|what| home.run(&format!("--all-projects get {what} -o json")).column("id"));
    let export = |id: &Value| home.run(&format!("export {} --as {style}", id.as_str().unwrap())).exits(0);
    ids.iter().flatten().map(export).collect()
}

fn export(id: &str, style: &str) -> Output {
    let home = Home::new();
    home.write("live.json", json!({"clusters": made_up_clusters()}).to_string());
    home.run(&format!("--from live.json --project p export {id} --as {style}")).exits(0)
}

fn manifest(id: &str) -> Value {
    serde_saphyr::from_str(&export(id, "config-connector").stdout).unwrap()
}

/// Returns the exported Terraform code without its comments, and with single spaces.
fn code(id: &str) -> String {
    let exported = export(id, "terraform").stdout;
    let lines = exported.lines().filter(|line| !line.starts_with('#'));
    lines.flat_map(str::split_whitespace).collect::<Vec<_>>().join(" ")
}

#[test]
fn what_is_left_out_is_named_in_a_comment_and_on_standard_error() {
    for (id, style, left_out) in [
        ("tuned", "terraform", "maintenancePolicy.exclusionUntilEndOfSupport.enabled"),
        ("flex", "terraform", "upgradeSettings.strategy"),
        ("slice", "terraform", "config.taints.google.com/tpu"),
        ("newer-window", "terraform", "maintenancePolicy.window.recurringMaintenanceWindow"),
        ("everything", "terraform", "pool tuned"),
        ("slice", "config-connector", "config.kubeletConfig.insecureKubeletReadonlyPortEnabled"),
        ("everything", "config-connector", "maintenancePolicy.window.maintenanceExclusions"),
        ("everything", "config-connector", "secretManagerConfig.enabled"),
    ] {
        let exported = export(id, style).says(left_out);
        let is_named = |line: &str| line.starts_with("# Left out") && line.contains(left_out);
        assert!(exported.stdout.lines().any(is_named), "{}", exported.stdout);
    }
}

#[test]
fn an_export_keeps_cpu_limits_as_they_are() {
    assert_eq!(manifest("tuned")["spec"]["nodeConfig"]["kubeletConfig"]["cpuCfsQuota"], false);
    assert!(code("tuned").contains("cpu_cfs_quota = false"));
    assert!(!code("slice").contains("cpu_cfs_quota"));
    export("slice", "terraform").says("Before 7.6");
}

#[test]
fn a_manifest_writes_out_the_cpu_quota_only_where_the_update_would_lose_nothing() {
    assert_eq!(manifest("slice")["spec"]["nodeConfig"]["kubeletConfig"], Value::Null);
    export("slice", "config-connector").says("would reset the kubelet settings");

    let sim = Sim::small();
    let kubelet = json!({"podPidsLimit": "2048", "insecureKubeletReadonlyPortEnabled": null});
    sim.patch_resource(WEB, json!({"config": {"kubeletConfig": kubelet}}));
    let exported = Home::at(&sim).run(&format!("export {WEB} --as config-connector")).exits(0).stdout;
    assert!(exported.contains("cpuCfsQuota: true"), "{exported}");
}

#[test]
fn an_exclusion_that_renews_itself_never_gets_an_end() {
    let code = code("everything");
    assert!(
        code.contains("end_time_behavior = \"UNTIL_END_OF_SUPPORT\"") && !code.contains("2028-02-11"),
        "{code}"
    );
    assert_eq!(manifest("everything")["spec"]["maintenancePolicy"], Value::Null);
    assert_eq!(
        manifest("piloted")["spec"]["maintenancePolicy"],
        json!({"dailyMaintenanceWindow": {"startTime": "13:00"}})
    );
}

#[test]
fn what_a_tool_would_turn_on_by_default_is_written_as_off() {
    assert!(code("everything").contains("enable_shielded_nodes = false"));
    assert!(code("tuned").contains("auto_repair = false auto_upgrade = false"));
    assert!(code("tuned").contains("enable_integrity_monitoring = false"));
    assert!(!code("everything").contains("remove_default_node_pool"));
}

#[test]
fn a_slices_placement_and_a_shared_network_are_kept() {
    assert!(code("slice").contains("tpu_topology = \"4x4\""));
    assert_eq!(manifest("slice")["spec"]["placementPolicy"]["tpuTopology"], "4x4");
    assert!(code("everything").contains("network = \"projects/host/global/networks/shared\""));
    assert_eq!(
        manifest("everything")["spec"]["networkRef"]["external"],
        "projects/host/global/networks/shared"
    );
}

#[test]
fn no_value_reaches_the_terminal_raw_or_leaves_its_string_or_comment() {
    let is_raw = |c: char| c != '\n' && c.is_control() || matches!(c, '\u{202e}' | '\u{2028}');
    for id in ["everything", "tuned", "newer-window"] {
        for style in
            ["terraform", "config-connector", "terraform --show-secrets", "config-connector --show-secrets"]
        {
            let exported = export(id, style);
            assert!(!exported.stdout.contains(is_raw) && !exported.stderr.contains(is_raw), "{exported:?}");
            assert!(exported.stdout.matches("\nresource ").count() <= 1, "{}", exported.stdout);
        }
    }
    assert!(code("everything").contains(r"$${a} %%{b} \u0024$${c}"));
    let live = &made_up_clusters()[0];
    assert_eq!(manifest("everything")["spec"]["description"], live["description"]);
    let in_full: Value =
        serde_saphyr::from_str(&export("tuned", "config-connector --show-secrets").stdout).unwrap();
    assert_eq!(in_full["spec"]["nodeConfig"]["metadata"], live["nodePools"][0]["config"]["metadata"]);
}

#[test]
fn the_digests_in_a_snapshot_are_not_exported_as_metadata() {
    let sim = serve(&made_up_clusters());
    let home = Home::at(&sim);
    home.run("--project p snapshot saved.json");
    let exported =
        home.run("--from saved.json export tuned --as terraform").says("only digests of it: config.metadata");
    assert!(!exported.stdout.contains("sha256:"), "{}", exported.stdout);
}

#[test]
fn a_label_that_kubernetes_refuses_is_left_out_of_a_manifest_with_a_warning() {
    let mut clusters = made_up_clusters();
    clusters[2]["resourceLabels"] = json!({"team": "shop", "owner": "zoë"});
    let home = Home::new();
    home.write("live.json", json!({"clusters": clusters}).to_string());
    let exported =
        home.run("--from live.json --project p export piloted --as config-connector").says("will remove it");
    let manifest: Value = serde_saphyr::from_str(&exported.stdout).unwrap();
    assert_eq!(manifest["metadata"]["labels"], json!({"team": "shop"}));
}

#[test]
#[ignore = "needs Python and the corpus"]
fn corpus_every_manifest_fits_config_connectors_schema_and_shows_no_drift() {
    let sim = serve(&[recorded_clusters(), made_up_clusters()].concat());
    let home = Home::at(&sim);
    let manifests: Vec<String> =
        export_all(&home, "config-connector").into_iter().map(|one| one.stdout).collect();
    let file = home.write("all.yaml", manifests.join("---\n"));

    let python =
        std::env::var("FLEETGLASS_PYTHON").expect("FLEETGLASS_PYTHON should name a Python with jsonschema");
    let script = concat!(env!("CARGO_MANIFEST_DIR"), "/.ci/validate-manifests.py");
    let validated =
        Output::from_command(home.program(python).arg(script).arg(file).args(folder("crd"))).exits(0);
    assert_eq!(validated.stdout.trim(), format!("{} manifests are valid.", manifests.len()));

    // To drift, the made-up description looks like a template that was not rendered.
    let without_description = |text: &String| {
        let mut manifest: Value = serde_saphyr::from_str(text).unwrap();
        json_patch::merge(&mut manifest, &json!({"spec": {"description": null}}));
        format!("{manifest}\n")
    };
    home.write("all.json", manifests.iter().map(without_description).collect::<String>());
    let rows = home.run("--project p drift --against all.json -o json").rows();
    assert!(rows.is_empty(), "{rows:#?}");
}
