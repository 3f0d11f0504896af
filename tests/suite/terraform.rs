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

/// Exports everything that the filter selects, imports it, and checks that a plan would change nothing.
fn import(sim: &Sim, kind: &str, filter: &str) -> Home {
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
    let changes: Vec<&str> =
        plan.lines().filter(|line| line.trim_start().starts_with(['~', '+', '-'])).collect();
    assert!(
        !ids.is_empty()
            && plan.contains(&format!("{} to import, 0 to add, 0 to change, 0 to destroy", ids.len())),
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
    let sim = Sim::start(&json!({"projects": [{"id": "p", "recorded_clusters": clusters}]}));
    import(&sim, "pools", "standard");
}
