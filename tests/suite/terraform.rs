//! The real Terraform provider, pointed at the simulator. `FLEETGLASS_TERRAFORM` names a folder with
//! `bin/terraform` and `plugins`.

use serde_json::{Value, json};

use crate::corpus::{folder, read};
use crate::harness::{Home, Output, Sim};

fn terraform(home: &Home, sim: &Sim, arguments: &str) -> Output {
    let prefix =
        std::env::var("FLEETGLASS_TERRAFORM").expect("FLEETGLASS_TERRAFORM should name Terraform's folder");
    let mut command = home.program(format!("{prefix}/bin/terraform"));
    // The simulator refuses to be a proxy, which ends at once the provider's attempt to ask Google who it is.
    command.envs([("CHECKPOINT_DISABLE", "1"), ("HTTPS_PROXY", &sim.url), ("NO_PROXY", "127.0.0.1")]);
    Output::of(command.args(shlex::split(&arguments.replace("PREFIX", &prefix)).unwrap()))
}

/// Recorded clusters in the project `p`. The projects that their instance groups name are there too, and empty.
fn serve(clusters: &[Value]) -> Sim {
    // One recording was edited to spell a log component as the API doesn't.
    let clusters: Value =
        serde_json::from_str(&json!(clusters).to_string().replace("API_SERVER", "APISERVER")).unwrap();
    let empty = ["example-fleet-dev", "example-ci-dev", "gcpdiag-gke1-aaaa"].map(|id| json!({"id": id}));
    Sim::start(
        &json!({"projects": ([&empty[..], &[json!({"id": "p", "recorded_clusters": clusters})]].concat())}),
    )
}

/// Exports everything that the filter selects, and plans its import. Gives the plan, and how many it imports.
fn prepare(sim: &Sim, kind: &str, filter: &str) -> (Home, String, usize) {
    let home = Home::at(sim);
    let ids = home.run(&format!("--all-projects get {kind} --filter '{filter}' -o json")).column("id");
    let code = ids.iter().enumerate().map(|(i, id)| {
        let exported = home.run(&format!("export {} --as terraform", id.as_str().unwrap())).exits(0).stdout;
        let label = exported.split(['.', '\n']).nth(2).unwrap().to_owned();
        exported
            .replace(&format!(".{label}\n"), &format!(".r{i}\n"))
            .replace(&format!("\"{label}\" {{"), &format!("\"r{i}\" {{"))
    });
    let url = &sim.url;
    let provider = format!(
        "provider \"google\" {{\n access_token = \"placeholder\"\n container_custom_endpoint = \"{url}/v1/\"\n compute_custom_endpoint = \"{url}/compute/v1/\"\n}}\n"
    );
    home.write("main.tf", provider + &code.collect::<String>());
    terraform(&home, sim, "init -no-color -plugin-dir=PREFIX/plugins").exits(0);
    let plan = terraform(&home, sim, "plan -no-color -out=plan").exits(0).stdout;
    (home, plan, ids.len())
}

fn import(sim: &Sim, kind: &str, filter: &str) -> Home {
    let (home, plan, count) = prepare(sim, kind, filter);
    let changes: Vec<&str> =
        plan.lines().filter(|line| line.trim_start().starts_with(['~', '+', '-'])).collect();
    assert!(
        count > 0 && plan.contains(&format!("{count} to import, 0 to add, 0 to change, 0 to destroy")),
        "{changes:#?}"
    );
    home
}

#[test]
#[ignore = "needs Terraform"]
fn an_exported_pool_is_imported_and_then_plans_no_change_and_shows_no_drift() {
    let mut fleet: Value = serde_saphyr::from_str(include_str!("../../assets/demo/fleet.yaml")).unwrap();
    fleet["projects"].as_array_mut().unwrap().truncate(4);
    fleet["projects"]
        .as_array_mut()
        .unwrap()
        .iter_mut()
        .for_each(|project| (project["history"], project["latency_ms"]) = (json!([]), json!(0)));
    let sim = Sim::start(&fleet);
    let home = import(&sim, "pools", "standard");
    terraform(&home, &sim, "apply -no-color plan").exits(0);
    terraform(&home, &sim, "plan -no-color -detailed-exitcode").exits(0);
    assert!(sim.writes().is_empty());
    let drift = home.run("--all-projects drift --against terraform.tfstate -o json").rows();
    assert!(
        drift
            .iter()
            .all(|row| row["kind"] == "unmanaged"
                && row["resource"].as_str().unwrap().matches('/').count() == 2),
        "{drift:#?}"
    );
}

#[test]
#[ignore = "needs Terraform and the corpus"]
fn recorded_pools_are_imported_with_no_change() {
    let lists = [folder("krm-pairs"), folder("terraform-pairs")]
        .concat()
        .into_iter()
        .map(|pair| read(&pair.join("live.json")));
    let mut clusters: Vec<Value> =
        lists.flat_map(|list| list["clusters"].as_array().unwrap().clone()).collect();
    clusters.sort_by_key(|cluster| cluster["name"].to_string());
    clusters.dedup_by_key(|cluster| cluster["name"].clone());
    let sim = serve(&clusters);
    import(&sim, "pools", "standard");
}

/// Beyond the corpus's own pairs: the provider's view of every recorded cluster must show no drift.
#[test]
#[ignore = "needs Terraform and the corpus"]
fn a_state_imported_from_any_recorded_cluster_shows_no_drift() {
    let live = [folder("krm-pairs"), folder("terraform-pairs")]
        .concat()
        .into_iter()
        .map(|pair| pair.join("live.json"));
    let lists = live
        .chain(folder("gcloud"))
        .filter(|path| path.extension().unwrap() == "json" && !path.to_str().unwrap().contains("trimmed"));
    let documents = lists
        .map(|path| read(&path))
        .flat_map(|file| file.get("clusters").unwrap_or(&file).as_array().cloned().unwrap_or(vec![file]));
    // The provider refuses to read a cluster that is in an error state.
    let mut clusters: Vec<Value> = documents.filter(|cluster| cluster["status"] == "RUNNING").collect();
    clusters.sort_by_key(|cluster| cluster["name"].to_string());
    clusters.dedup_by_key(|cluster| cluster["name"].clone());
    let sim = serve(&clusters);
    let home = prepare(&sim, "clusters", "").0;
    let plan: Value = terraform(&home, &sim, "show -json plan").exits(0).json();
    let imported = plan["resource_changes"].as_array().unwrap().iter().map(|change| {
        json!({"address": change["address"], "type": change["type"], "values": change["change"]["before"]})
    });
    home.write("state.json", json!({"format_version": "1.0", "values": {"root_module": {"resources": imported.collect::<Vec<_>>()}}}).to_string());
    let rows = home.run("--project p drift --against state.json -o json").rows();
    let drift: Vec<String> = rows
        .iter()
        .map(|row| {
            format!(
                "{} {} {} {} {}",
                row["resource"], row["kind"], row["field"], row["declared"], row["live"]
            )
        })
        .collect();
    assert!(clusters.len() > 25 && drift.is_empty(), "{drift:#?}");
}
