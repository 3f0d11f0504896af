//! These tests cover how fleetglass finds its credentials and its default projects.

use serde_json::{Value, json};

use crate::harness::{Home, Sim};

const DEFAULT_FILE: &str = ".config/gcloud/application_default_credentials.json";

fn user_file(sim: &Sim, refresh_token: &str) -> String {
    let token_uri = format!("{}/token", sim.url);
    json!({"type": "authorized_user", "client_id": "i", "client_secret": "s", "refresh_token": refresh_token, "token_uri": token_uri, "quota_project_id": "pays"}).to_string()
}

/// Returns the caller that the simulator saw, and the quota project.
fn caller(sim: &Sim, home: &Home, flags: &str) -> (String, Value) {
    home.run(&format!("--project p get clusters {flags}")).exits(0);
    let last = sim.requests().pop().unwrap();
    (
        last["caller"].as_str().unwrap().trim_end_matches(|c: char| c.is_ascii_digit() || c == '-').into(),
        last["quota_project"].clone(),
    )
}

#[test]
fn credentials_are_taken_in_order() {
    let sim = Sim::small();
    let home = Home::new().pointed_at(&sim);
    home.run("--project p get pools").exits(1).says("gcloud auth login").says("--demo");

    let home = home.with("GCE_METADATA_HOST", sim.url.trim_start_matches("http://"));
    assert_eq!(caller(&sim, &home, "").0, "metadata");
    home.script("gcloud", "echo sim-gcloud");
    assert_eq!(caller(&sim, &home, "").0, "gcloud");
    home.write(DEFAULT_FILE, user_file(&sim, "fine"));
    assert_eq!(caller(&sim, &home, ""), ("user".into(), json!("pays")));
    assert_eq!(caller(&sim, &home, "--billing-project other"), ("user".into(), json!("other")));
    assert_eq!(
        caller(&sim, &home.with("CLOUDSDK_AUTH_ACCESS_TOKEN", "sim-variable"), ""),
        ("variable".into(), Value::Null)
    );
}

#[test]
fn a_broken_login_is_an_error_and_never_a_reason_to_become_someone_else() {
    let sim = Sim::small();
    let home = Home::new().pointed_at(&sim).with("GCE_METADATA_HOST", sim.url.trim_start_matches("http://"));
    home.write(".config/gcloud/configurations/config_default", "[core]\naccount = someone@example.com\n");
    home.script("gcloud", "echo 'ERROR: Reauthentication failed.' >&2; exit 1");
    home.run("--project p get pools")
        .exits(1)
        .says("Reauthentication failed")
        .says("Run `gcloud auth login`");
    home.write(DEFAULT_FILE, user_file(&sim, "expired"));
    home.run("--project p get pools")
        .exits(1)
        .says("the login has expired")
        .says("gcloud auth application-default login");
    home.write(
        DEFAULT_FILE,
        "{\"type\": \"authorized_user\", \"client_id\": 5, \"refresh_token\": \"SECRET\"}",
    );
    assert!(
        !home
            .run("--project p get pools")
            .exits(1)
            .says("application_default_credentials.json")
            .stderr
            .contains("SECRET")
    );
    assert_eq!(sim.requests(), [Value::Null; 0]);
}

#[test]
fn impersonation_uses_the_service_accounts_token() {
    let sim = Sim::small();
    assert_eq!(caller(&sim, &Home::at(&sim), "--impersonate-service-account viewer@p.iam").0, "viewer@p.iam");
}

#[test]
fn projects_come_from_flags_then_the_config_then_gcloud() {
    let sim = Sim::start(&json!({"projects": [{"id": "flag"}, {"id": "file"}, {"id": "active"}]}));
    let home = Home::at(&sim);
    let watched = |flags: &str| home.run(&format!("get projects -o json {flags}")).exits(0).column("id");
    home.write(".config/gcloud/active_config", "work\n");
    home.write(".config/gcloud/configurations/config_work", "[core]\nproject = active\n");
    assert_eq!(watched(""), ["active"]);
    home.write("mine.toml", "projects = ['file']");
    assert_eq!(watched("--config mine.toml"), ["file"]);
    assert_eq!(watched("--config mine.toml --project flag"), ["flag"]);
    assert_eq!(watched("--organization 100"), ["active", "file", "flag"]);
}

#[test]
fn a_login_that_is_renewed_is_picked_up_by_an_open_dashboard() {
    let sim = Sim::small();
    let home = Home::new().pointed_at(&sim);
    home.write(DEFAULT_FILE, user_file(&sim, "expired"));
    let terminal = crate::terminal::Terminal::open(&home, "--project p");
    terminal.sees("the login has expired");
    home.write(DEFAULT_FILE, user_file(&sim, "fine"));
    terminal.sees("2 pools · 15 nodes");
}
