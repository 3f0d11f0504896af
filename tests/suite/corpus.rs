//! These tests use recorded GKE responses, which are kept outside the repository. `FLEETGLASS_CORPUS` names their folder.

use std::path::PathBuf;

use serde_json::{Value, json};

use crate::harness::{Home, Sim};

pub fn folder(name: &str) -> Vec<PathBuf> {
    let root =
        std::env::var_os("FLEETGLASS_CORPUS").expect("FLEETGLASS_CORPUS should name the corpus folder");
    let entries = std::fs::read_dir(std::fs::canonicalize(root).unwrap().join(name)).unwrap();
    let mut paths: Vec<PathBuf> = entries.map(|entry| entry.unwrap().path()).collect();
    paths.sort();
    paths
}

pub fn read(path: &std::path::Path) -> Value {
    serde_json::from_slice(&std::fs::read(path).unwrap()).unwrap()
}

fn api_file(name: &str) -> Value {
    read(folder("api").iter().find(|path| path.ends_with(name)).unwrap())
}

/// Returns each file of clusters with its documents. The YAML file's documents come from a JSON copy of it.
fn cluster_files() -> Vec<(PathBuf, Vec<Value>)> {
    let is_clusters = |path: &PathBuf| {
        ["cluster", "asset", "describe", "list"]
            .iter()
            .any(|start| path.file_name().unwrap().to_str().unwrap().starts_with(start))
    };
    let documents = |path: PathBuf| {
        let file = read(&path.with_extension("json"));
        let all = file.get("clusters").unwrap_or(&file).as_array().cloned().unwrap_or(vec![file.clone()]);
        (path, all.iter().map(|item| item.pointer("/resource/data").unwrap_or(item).clone()).collect())
    };
    let files: Vec<_> =
        [folder("api"), folder("gcloud")].concat().into_iter().filter(is_clusters).map(documents).collect();
    assert!(files.len() >= 23);
    files
}

/// Returns each distinct cluster of the corpus, including those in its pairs.
pub fn every_cluster() -> Vec<Value> {
    let pairs = [folder("terraform-pairs"), folder("krm-pairs")].concat();
    let paired =
        pairs.iter().flat_map(|pair| read(&pair.join("live.json"))["clusters"].as_array().unwrap().clone());
    let mut distinct = Vec::new();
    for cluster in cluster_files().into_iter().flat_map(|(_, clusters)| clusters).chain(paired) {
        if !distinct.contains(&cluster) {
            distinct.push(cluster);
        }
    }
    distinct
}

fn project_of(cluster: &Value) -> &str {
    cluster["selfLink"].as_str().unwrap().split('/').nth(5).unwrap()
}

/// Asserts that every recorded value is shown unchanged. This catches an enum that is printed as a number.
fn assert_kept(path: &str, recorded: &Value, shown: &Value) {
    let same_moment =
        || Some(recorded.as_str()?.parse::<jiff::Timestamp>().ok()? == shown.as_str()?.parse().ok()?);
    match recorded {
        Value::Object(_) if path == ".masterAuth" => {
            assert!(["password", "clientKey"].iter().all(|secret| shown.get(secret).is_none()))
        }
        Value::Object(fields) => {
            fields.iter().for_each(|(key, value)| assert_kept(&format!("{path}.{key}"), value, &shown[key]))
        }
        Value::Array(items) => items
            .iter()
            .enumerate()
            .for_each(|(i, item)| assert_kept(&format!("{path}.{i}"), item, &shown[i])),
        // The SDK leaves out what the API would.
        _ if shown.is_null() => {
            let is_zero = [Value::Null, json!(false), json!(0), json!(""), json!("0")].contains(recorded)
                || recorded.as_str().unwrap_or("").ends_with("UNSPECIFIED");
            assert!(is_zero, "{path} is lost");
        }
        Value::Number(number) if !shown.is_string() => {
            assert!((number.as_f64().unwrap() - shown.as_f64().unwrap()).abs() < 1e-6, "{path}")
        }
        _ => assert!(
            recorded == shown
                || same_moment() == Some(true)
                || recorded.to_string().trim_matches('"') == shown.to_string().trim_matches('"'),
            "{path}: {recorded} came out as {shown}"
        ),
    }
}

fn assert_shown(home: &Home, source: &str, clusters: &[Value]) {
    let (listed, pools) = (
        home.run(&format!("{source} get clusters -o json")).rows(),
        home.run(&format!("{source} get pools -o json")).rows(),
    );
    assert_eq!(listed.len(), clusters.len(), "{source}");
    for cluster in clusters {
        let id = format!(
            "{}/{}/{}",
            project_of(cluster),
            cluster["location"].as_str().unwrap(),
            cluster["name"].as_str().unwrap()
        );
        let row = listed.iter().find(|row| row["id"] == id).unwrap();
        let mode = if cluster["autopilot"]["enabled"] == true { "autopilot" } else { "standard" };
        assert_eq!(
            [&row["mode"], &row["status"], &row["version"]],
            [&json!(mode), &cluster["status"], &cluster["currentMasterVersion"]],
            "{id}"
        );
        assert_kept("", cluster, &home.run(&format!("{source} describe {id} -o json --show-secrets")).json());
        assert!(home.run(&format!("{source} describe {id}")).stdout.contains("Add-ons"), "{id}");

        let recorded = cluster["nodePools"].as_array().cloned().unwrap_or_default();
        let own: Vec<&Value> =
            pools.iter().filter(|pool| pool["id"].as_str().unwrap().starts_with(&format!("{id}/"))).collect();
        assert_eq!(own.len(), recorded.len(), "{id}");
        for (row, pool) in own.into_iter().zip(&recorded) {
            let sandbox = pool["config"].get("sandboxConfig").map(|_| "gvisor");
            assert_eq!(
                json!([
                    row["name"],
                    row["status"],
                    row["version"],
                    row["machine_type"],
                    row["sandbox"],
                    row["nodes"]
                ]),
                json!([
                    pool["name"],
                    pool["status"],
                    pool["version"],
                    pool["config"]["machineType"],
                    sandbox,
                    null
                ])
            );
        }
    }
}

#[test]
#[ignore = "needs the corpus"]
fn every_recorded_cluster_shows_correctly_from_its_file() {
    for (path, clusters) in cluster_files() {
        let (home, source) = (Home::new(), format!("--from '{}'", path.display()));
        home.run(&format!("{source} get pools")).exits(0);
        assert_shown(&home, &source, &clusters);
    }
}

#[test]
#[ignore = "needs the corpus"]
fn every_recorded_cluster_shows_correctly_through_the_sdk() {
    for (_, clusters) in cluster_files() {
        let own = |project: &str| {
            clusters.iter().filter(|cluster| project_of(cluster) == project).collect::<Vec<_>>()
        };
        let projects: Vec<Value> = clusters
            .iter()
            .map(|cluster| json!({"id": project_of(cluster), "recorded_clusters": own(project_of(cluster))}))
            .collect();
        let sim = Sim::start(&json!({"projects": projects}));
        assert_shown(&Home::at(&sim), "--all-projects", &clusters);
    }
}

#[test]
#[ignore = "needs the corpus"]
fn recorded_groups_give_recorded_pools_their_sizes() {
    let scopes = api_file("migs-aggregated-list.json")["items"].as_object().unwrap().clone();
    let groups: Vec<Value> = scopes
        .values()
        .flat_map(|scope| scope["instanceGroupManagers"].as_array().cloned().unwrap_or_default())
        .collect();
    // The recorded clusters were edited to name other groups, so one is given all of these.
    let mut cluster = api_file("clusters-list-seven-autopilot-gpu-preemptible.json")["clusters"][2].clone();
    cluster["nodePools"][0]["instanceGroupUrls"] =
        groups.iter().map(|group| group["selfLink"].clone()).collect();
    cluster["nodePools"][1]["instanceGroupUrls"][0] =
        json!(groups[0]["selfLink"].as_str().unwrap().replace("-grp", "-gone"));
    let total: u64 = groups.iter().map(|group| group["targetSize"].as_u64().unwrap()).sum();
    let sim = Sim::start(
        &json!({"projects": [{"id": project_of(&cluster), "recorded_clusters": [cluster], "recorded_groups": groups}]}),
    );
    assert!(total > 1);
    assert_eq!(
        Home::at(&sim).run("--all-projects get pools -o json").exits(4).column("nodes"),
        [json!(total), Value::Null]
    );
}

#[test]
#[ignore = "needs the corpus"]
fn the_other_recordings_are_refused_by_name() {
    let clusters: Vec<PathBuf> = cluster_files().into_iter().map(|(path, _)| path).collect();
    for path in folder("api").into_iter().filter(|path| !clusters.contains(path)) {
        Home::new()
            .run(&format!("--from '{}' get clusters", path.display()))
            .exits(1)
            .says(path.to_str().unwrap());
    }
}

#[test]
#[ignore = "needs the corpus"]
fn check_over_everything_leads_with_the_address_exhaustion() {
    let live = [folder("terraform-pairs"), folder("krm-pairs")]
        .concat()
        .into_iter()
        .map(|pair| pair.join("live.json"));
    let files = cluster_files().into_iter().map(|(path, _)| path).chain(live);
    let sources: String = files.map(|path| format!("--from '{}' ", path.display())).collect();
    let first = Home::new().run(&format!("{sources} check -o json")).exits(3).rows().remove(0);
    assert_eq!(
        [&first["rule"], &first["resource"]],
        ["ip-exhausted", "gcpdiag-gke3-gggg/us-central1-c/cluster-1/default-pool"]
    );
}
