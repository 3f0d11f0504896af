//! This module migrates stored jobs and their commands from older formats.

use std::collections::BTreeSet;

use serde_json::{Map, Value, json};
use strum::IntoEnumIterator;

use super::events::JobCommand;
use crate::change::{Guard, Risk};
use crate::files::Format;
use crate::fleet::ResourceId;

pub(super) const FORMAT: Format =
    Format { key: "version", migrations: &[waves_to_stages, name_pools_and_skipped_workloads] };

/// Migrates format 2, in which a restoration did not list its pools (those of its steps), and a cluster did not record
/// that it was confirmed without workload data.
fn name_pools_and_skipped_workloads(job: &mut Value) {
    let waves = job["stages"].as_array().into_iter().flatten().map(|stage| &stage["apply"]);
    let pools: BTreeSet<ResourceId> = waves.flat_map(tasks_of).filter_map(resource).collect();
    if let Some(restoration) = job.pointer_mut("/kind/restoration").and_then(Value::as_object_mut) {
        restoration.insert("pools".into(), json!(pools));
    }
    let cluster_states = job["members"].as_object_mut().into_iter().flat_map(Map::values_mut);
    for cluster_state in cluster_states.filter_map(Value::as_object_mut) {
        cluster_state.insert(
            "skips_workloads".into(),
            json!(cluster_state.get("sees_workloads") != Some(&json!(true))),
        );
    }
}

/// Parses a stored `JobCommand`. Up to format 2, an approval was only the number of its stage.
pub(super) fn read_command(bytes: &[u8]) -> serde_json::Result<JobCommand> {
    let mut request: Value = serde_json::from_slice(bytes)?;
    if let Some(stage) = request.get_mut("approve").filter(|stage| stage.is_number()) {
        *stage = json!({"stage": stage});
    }
    serde_json::from_value(request)
}

/// Migrates format 1, which had only rollouts, as a list of waves. Malformed input is left for deserialisation to reject.
fn waves_to_stages(job: &mut Value) {
    let Some(waves) = job["waves"].as_array().cloned() else { return };
    let tasks: Vec<&Value> = waves.iter().flat_map(tasks_of).collect();
    let accepted = tasks.iter().flat_map(|task| {
        risks_on(task, serde_json::from_value::<Vec<Guard>>(task["accepted"].clone()).unwrap_or_default())
    });
    job["accepted"] = json!(accepted.collect::<BTreeSet<_>>());
    job["kind"] = json!("rollout");
    job["status"] = status(job, &tasks);
    job["members"] = cluster_states(&tasks).into();
    job["stages"] = stages(&waves, job["pace"]["soak_seconds"] != 0, job["state"] == "done").into();
}

fn tasks_of(wave: &Value) -> &[Value] {
    wave["tasks"].as_array().map_or(&[], Vec::as_slice)
}

fn resource(task: &Value) -> Option<ResourceId> {
    task["resource"].as_str()?.parse().ok()
}

fn risks_on(task: &Value, guards: impl IntoIterator<Item = Guard>) -> Vec<Risk> {
    guards.into_iter().filter_map(|guard| Some(Risk::for_any_name(guard, &resource(task)?))).collect()
}

/// Converts format 1's state. Its reason was a sentence, which began with the step's title if a new risk had stopped the job.
fn status(job: &Value, tasks: &[&Value]) -> Value {
    let message = job["reason"].as_str().unwrap_or_default();
    let is_stopped_at = |task: &&&Value| {
        task["state"] != "done"
            && task["title"].as_str().is_some_and(|title| message.starts_with(&format!("{title}: ")))
    };
    let named = Guard::iter().filter(|guard| message.contains(&format!("risk {guard}: ")));
    let risks = tasks.iter().find(is_stopped_at).map(|task| risks_on(task, named)).unwrap_or_default();
    let recorded = json!({"recorded": {"said": message, "risks": risks}});
    match job["state"].as_str() {
        Some("running") => json!({"running": null}),
        Some("paused") if message == "Someone asked it to pause." => json!({"paused": "asked"}),
        Some("paused") => json!({"paused": recorded}),
        Some("failed") => json!({"failed": recorded}),
        _ => job["state"].clone(),
    }
}

/// Builds the per-cluster state. A cluster's baseline is the findings that were known at its first attempt.
fn cluster_states(tasks: &[&Value]) -> Map<String, Value> {
    let mut cluster_states = Map::new();
    for task in tasks {
        let Some(id) = resource(task) else { continue };
        let cluster_state = cluster_states.entry(id.cluster.to_string()).or_insert(json!({}));
        if cluster_state["baseline"].is_null() && !task["attempt"].is_null() {
            let rules = task["known_trouble"].as_array().into_iter().flatten();
            cluster_state["baseline"] = rules.map(|rule| json!({"rule": rule})).collect();
        }
    }
    cluster_states
}

fn stages(waves: &[Value], soaks: bool, is_done: bool) -> Vec<Value> {
    let mut stages = Vec::new();
    for (index, wave) in waves.iter().enumerate() {
        let next = waves.get(index + 1);
        let is_past =
            is_done || next.is_some_and(|next| tasks_of(next).iter().any(|task| task["state"] != "waiting"));
        let tasks = wave["tasks"].as_array().map(|tasks| tasks.iter().map(task).collect::<Vec<_>>());
        stages.push(json!({"apply": {"about": if index == 0 { "canary" } else { "" }, "tasks": tasks}}));
        stages.push(json!({"gate": {"passed": is_past}}));
        if soaks && next.is_some() {
            stages.push(json!({"soak": {"since": wave["ended"], "over": is_past}}));
        }
    }
    stages
}

fn task(old: &Value) -> Value {
    let Some(mut task) = old.as_object().cloned() else { return Value::Null };
    let is_downgrade = old["title"].as_str().is_some_and(|title| title.starts_with("Downgrade "));
    task.insert("is_downgrade".into(), is_downgrade.into());
    task.insert("risks".into(), old["accepted"].clone());
    task.insert("applied".into(), (old["state"] == "done").into());
    task.into()
}
