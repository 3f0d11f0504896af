//! The real gcloud, pointed at the simulator.

use crate::harness::{Home, Output, Sim, WEB};

fn gcloud(sim: &Sim, command: &str) -> Output {
    let settings = [
        ("CLOUDSDK_CORE_CHECK_GCE_METADATA", "false"),
        ("CLOUDSDK_CORE_DISABLE_USAGE_REPORTING", "true"),
        ("CLOUDSDK_CORE_DISABLE_PROMPTS", "true"),
        ("CLOUDSDK_COMPONENT_MANAGER_DISABLE_UPDATE_CHECK", "true"),
        ("NO_PROXY", "127.0.0.1"),
    ];
    let home = settings.into_iter().fold(Home::at(sim), |home, (name, value)| home.with(name, value));
    let config = home.path().join("gcloud");
    let home = home.with("CLOUDSDK_CONFIG", config).with("PATH", std::env::var_os("PATH").unwrap());
    let words = shlex::split(command).unwrap();
    Output::of(home.program(&words[0]).args(&words[1..])).exits(0)
}

#[test]
#[ignore = "needs gcloud"]
fn gcloud_lists_describes_and_resizes_and_fleetglass_then_shows_that_size() {
    let sim = Sim::small();
    let home = Home::at(&sim);
    assert_eq!(
        gcloud(&sim, "gcloud container clusters list --project p --format json").column("status"),
        ["RUNNING"]
    );
    home.write(
        "described.yaml",
        gcloud(&sim, "gcloud container clusters describe c --location us-east1 --project p").stdout,
    );
    assert_eq!(
        home.run("--from described.yaml get pools -o json").exits(0).column("name"),
        ["system", "web"]
    );
    gcloud(
        &sim,
        "gcloud container clusters resize c --node-pool web --num-nodes 7 --location us-east1 --project p",
    );
    assert_eq!(home.run("--project p get pools -o json").exits(0).column("nodes"), [3, 21]);
}

#[test]
#[ignore = "needs gcloud"]
fn the_gcloud_command_in_a_plan_does_what_the_plan_would() {
    let sim = Sim::small();
    let home = Home::at(&sim);
    let cluster = "p/us-east1/c";
    for change in [
        format!("upgrade {WEB} --to 1.35.8"),
        format!("autoscale {WEB} --min 1 --max 9"),
        format!("autoscale {WEB} --off"),
        format!("autoscale {WEB} --total-min 3 --total-max 30"),
        format!("set {WEB} max-surge=3 labels=a=b,c=d taints.k=v:NoSchedule tags=x,y disk-size=200"),
        format!("upgrade {cluster} --to 1.36.2"),
        format!(
            "set {cluster} channel=none config-connector=on default-readonly-port=open auto-readonly-port=open"
        ),
        format!("set {WEB} auto-upgrade=off"),
    ] {
        let steps = || {
            home.run(&format!("{change} --dry-run -o json")).exits(0).json()["steps"]
                .as_array()
                .unwrap()
                .clone()
        };
        let commands: Vec<String> =
            steps().iter().map(|step| step["gcloud"].as_str().unwrap().into()).collect();
        assert!(!commands.is_empty(), "{change}");
        commands.iter().for_each(|command| drop(gcloud(&sim, command)));
        assert_eq!(steps(), [serde_json::Value::Null; 0], "{commands:?}");
    }
}
