//! This module reads Terraform and OpenTofu JSON: state version 4, `show -json` of a state, and plans.

mod configuration;
mod instances;
mod intent;
mod managed;
mod place;
mod pruned;

use serde_json::{Value, json};

pub use pruned::Pruned;

use self::instances::Instance;
use self::place::Places;
use super::attributes::SIZE;
use super::compare::DEFAULT_POOL;
use super::convert::Converter;
use super::declared::{Declared, Place, Standing, Tool};
use super::error::Cause;
use crate::fleet::plain;

pub const CLUSTER: &str = "google_container_cluster";
pub const POOL: &str = "google_container_node_pool";

/// Holds the declarations in a state or a plan, and the reasons why any are incomplete.
#[derive(Default)]
pub struct Reading {
    pub declared: Vec<Declared>,
    pub gaps: Vec<Cause>,
}

pub fn recognises(document: &Value) -> bool {
    let is_backend_record = document["backend"]["type"].is_string() && document["version"].is_number();
    let keys = ["terraform_version", "format_version", "lineage", "encrypted_data"];
    is_backend_record || keys.iter().any(|key| document.get(key).is_some())
}

fn items(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

pub fn read(file: &str, document: &Value) -> Result<Reading, Cause> {
    let instances = instances::all(document)?;
    let places = Places::new(document, &instances);
    let mut reading = Reading::default();
    if document["errored"] == true {
        reading.gaps.push(Cause::PlanErrored);
    }
    for instance in &instances {
        let declared = places.of(instance).and_then(|place| declare(file, instance, place, document));
        match declared {
            Ok(declared) => reading.declared.extend(declared),
            // Not fatal, because the rest of the plan must still be shown.
            Err(cause @ Cause::NotKnownYet(_)) => reading.gaps.push(cause.within(&instance.address)),
            Err(cause) => return Err(cause.within(&instance.address)),
        }
    }
    Ok(reading)
}

/// Returns the declarations of the resource and, for a cluster, of its inline or default pools.
fn declare(file: &str, instance: &Instance, place: Place, plan: &Value) -> Result<Vec<Declared>, Cause> {
    let (attributes, source) = (&*instance.attributes, format!("{file}: {}", instance.address));
    let mut own = convert(place, instance.tool, &source, attributes)?;
    own.address.clone_from(&instance.address);
    own.written = configuration::written(plan, &instance.address);
    own.removes_default_pool = attributes["remove_default_node_pool"] == true;
    let mut pools = if instance.is_pool { Vec::new() } else { pools_within(&own, attributes)? };
    intent::attach(instance, &mut own, &mut pools)?;
    pools.push(own);
    Ok(pools)
}

fn pools_within(cluster: &Declared, attributes: &Value) -> Result<Vec<Declared>, Cause> {
    let pool = |name: &str, standing, attributes: &Value| {
        let declared = convert(cluster.place.with_pool(name), cluster.tool, &cluster.source, attributes)?;
        Ok::<_, Cause>(Declared {
            standing,
            written: cluster.written,
            address: cluster.address.clone(),
            ..declared
        })
    };
    let mut pools = Vec::new();
    for inline in items(&attributes["node_pool"]) {
        if let Some(name) = inline["name"].as_str() {
            pools.push(pool(name, Standing::Inline, inline)?);
        }
    }
    // If the cluster lists pools, its own `node_config` only mirrors one of them.
    if pools.is_empty() && !cluster.removes_default_pool {
        let is_configured =
            cluster.tool == Tool::TerraformPlan && !items(&attributes["node_config"]).is_empty();
        let implied = if is_configured { default_pool(attributes) } else { json!({}) };
        pools.push(pool(DEFAULT_POOL, Standing::Implied, &implied)?);
    }
    Ok(pools)
}

/// Returns the default pool's attributes, taken from the cluster's.
fn default_pool(cluster: &Value) -> Value {
    json!({"node_config": cluster["node_config"], "version": cluster["node_version"]})
}

fn convert(place: Place, tool: Tool, source: &str, attributes: &Value) -> Result<Declared, Cause> {
    let mut converter = Converter { root: place.root(), tool, resolve: &|_, _| None, uncompared: Vec::new() };
    let mut document = converter.document(attributes)?;
    match place.pool {
        Some(_) => managed::settle_taints(&mut document, attributes),
        None => managed::settle_labels(&mut document, attributes),
    }
    let mut declared = Declared::new(place, tool, source.into(), &document);
    declared.uncompared = converter.uncompared;
    declared.initial_node_count = plain(&attributes["initial_node_count"]).parse().ok();
    // The provider computes `node_count` from the instance groups, and stores 0 if it finds none.
    if attributes["ignore_node_count_changes"] == true
        || attributes.get("managed_instance_group_urls") == Some(&json!([]))
    {
        declared.claims.remove(SIZE);
    }
    Ok(declared)
}
