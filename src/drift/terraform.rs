//! Terraform and OpenTofu: state version 4, `show -json` of a state, and plan JSON.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use super::attributes::{Converter, SIZE};
use super::declared::{Declared, Place, Standing, Tool};
use crate::fleet::{ResourceId, plain};
use crate::schema::Type;

pub const CLUSTER: &str = "google_container_cluster";
pub const POOL: &str = "google_container_node_pool";

struct Instance<'a> {
    address: String,
    is_pool: bool,
    attributes: &'a Value,
}

/// What one instance may need to know of the others.
struct Whole<'a> {
    plan: &'a Value,
    /// Each with its name, if that is known.
    clusters: Vec<(Option<&'a str>, &'a Instance<'a>)>,
    /// The addresses that a plan replaces because of `initial_node_count`.
    replaced_for_size: BTreeSet<&'a str>,
}

pub fn recognises(document: &Value) -> bool {
    ["terraform_version", "format_version", "lineage"].iter().any(|key| document.get(key).is_some())
}

fn items(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

fn is_ours(resource: &Value) -> bool {
    resource["mode"] != "data" && (resource["type"] == CLUSTER || resource["type"] == POOL)
}

fn of_state(state: &Value) -> Vec<Instance<'_>> {
    let resources = items(&state["resources"]).iter().filter(|resource| is_ours(resource));
    let instances = resources
        .flat_map(|resource| items(&resource["instances"]).iter().map(move |instance| (resource, instance)));
    let current = instances.filter(|(_, instance)| instance["deposed"].is_null());
    current
        .map(|(resource, instance)| {
            let module = resource["module"].as_str().map(|module| format!("{module}.")).unwrap_or_default();
            let index = instance.get("index_key").map(|key| format!("[{key}]")).unwrap_or_default();
            let address = format!("{module}{}.{}{index}", plain(&resource["type"]), plain(&resource["name"]));
            Instance { address, is_pool: resource["type"] == POOL, attributes: &instance["attributes"] }
        })
        .collect()
}

fn of_module(module: &Value) -> Vec<Instance<'_>> {
    let own = items(&module["resources"])
        .iter()
        .filter(|resource| is_ours(resource) && resource["deposed_key"].is_null());
    let own = own.map(|resource| Instance {
        address: plain(&resource["address"]),
        is_pool: resource["type"] == POOL,
        attributes: &resource["values"],
    });
    own.chain(items(&module["child_modules"]).iter().flat_map(of_module)).collect()
}

pub fn read(file: &str, document: &Value) -> Result<Vec<Declared>, String> {
    let (tool, instances) = match (document.get("planned_values"), document.get("version")) {
        (Some(planned), _) => (Tool::TerraformPlan, of_module(&planned["root_module"])),
        (None, None) => (Tool::TerraformState, of_module(&document["values"]["root_module"])),
        (None, Some(version)) if version == 4 => (Tool::TerraformState, of_state(document)),
        (None, Some(version)) => {
            return Err(format!(
                "it is a state of version {version}, and only version 4 is read. Use the output of `terraform state pull`"
            ));
        }
    };
    let clusters = instances.iter().filter(|instance| !instance.is_pool);
    let replaces =
        |change: &&Value| items(&change["change"]["replace_paths"]).contains(&json!(["initial_node_count"]));
    let whole = Whole {
        plan: document,
        clusters: clusters.map(|cluster| (cluster.attributes["name"].as_str(), cluster)).collect(),
        replaced_for_size: items(&document["resource_changes"])
            .iter()
            .filter(replaces)
            .filter_map(|change| change["address"].as_str())
            .collect(),
    };
    let mut declared = Vec::new();
    for instance in &instances {
        let found = declare(file, tool, instance, &whole);
        declared.extend(found.map_err(|why| format!("{}: {why}", instance.address))?);
    }
    Ok(declared)
}

/// A setting of the provider, where a plan gives it outright or by a variable.
fn provider_setting(plan: &Value, name: &str) -> Option<String> {
    let providers = plan["configuration"]["provider_config"]
        .as_object()?
        .values()
        .filter(|provider| plain(&provider["name"]).starts_with("google"));
    let mut values = providers.filter_map(|provider| {
        let expression = &provider["expressions"][name];
        let by_variable = || {
            plan["variables"][expression["references"][0].as_str()?.strip_prefix("var.")?]["value"].as_str()
        };
        expression["constant_value"].as_str().or_else(by_variable)
    });
    let first = values.next()?;
    values.all(|other| other == first).then(|| first.to_owned())
}

fn place(instance: &Instance, whole: &Whole) -> Result<Place, String> {
    let own =
        |key: &str| instance.attributes[key].as_str().filter(|text| !text.is_empty()).map(str::to_owned);
    let unknown = |what: &str| format!("its {what} is not known yet. Apply the plan, and compare the state");
    let name = own("name").ok_or_else(|| unknown("name"))?;
    let cluster = if instance.is_pool { own("cluster") } else { Some(name.clone()) };
    let linked = [cluster.clone(), own("id")]
        .into_iter()
        .flatten()
        .find_map(|link| ResourceId::from_link(&link))
        .map(|id| id.cluster);
    // A new pool may name its new cluster by an id that doesn't exist yet. It is then the one cluster of its module.
    let module = |instance: &Instance| instance.address.split("google_container_").next().map(str::to_owned);
    let is_parent = |(name, other): &&(Option<&str>, &Instance)| match &cluster {
        Some(cluster) => *name == Some(cluster),
        None => module(other) == module(instance),
    };
    let candidates = if instance.is_pool && linked.is_none() { &whole.clusters[..] } else { &[] };
    let parent = match candidates.iter().filter(is_parent).collect::<Vec<_>>()[..] {
        [(_, only)] => Some(place(only, whole)?),
        _ => None,
    };
    let project = own("project")
        .or(linked.as_ref().map(|id| id.project.to_string()))
        .or_else(|| provider_setting(whole.plan, "project"));
    let location = ["location", "zone", "region"]
        .into_iter()
        .find_map(own)
        .or(linked.as_ref().map(|id| id.location.to_string()));
    let location = location
        .or(parent.as_ref().map(|parent| parent.location.clone()))
        .or_else(|| provider_setting(whole.plan, "zone"));
    Ok(Place {
        project: project
            .map(|id| id.parse())
            .transpose()?
            .or(parent.as_ref().and_then(|parent| parent.project.clone())),
        namespace: None,
        location: location.ok_or_else(|| unknown("location"))?,
        cluster: linked
            .map(|id| id.name.to_string())
            .or(cluster)
            .or(parent.map(|parent| parent.cluster))
            .ok_or_else(|| unknown("cluster"))?,
        pool: instance.is_pool.then_some(name),
    })
}

fn convert(place: Place, tool: Tool, source: &str, attributes: &Value) -> Result<Declared, String> {
    let mut converter = Converter {
        root: place.root(),
        nulls_count: tool == Tool::TerraformState,
        resolve: &|_| None,
        uncompared: Vec::new(),
    };
    let mut declared = Declared::new(place, tool, source.into(), &converter.document(attributes)?);
    declared.uncompared = converter.uncompared;
    declared.initial_node_count = plain(&attributes["initial_node_count"]).parse().ok();
    // The provider works out node_count from the groups, and stores 0 when it finds none.
    if attributes["ignore_node_count_changes"] == true
        || attributes.get("managed_instance_group_urls") == Some(&json!([]))
    {
        declared.claims.remove(SIZE);
    }
    Ok(declared)
}

fn declare(file: &str, tool: Tool, instance: &Instance, whole: &Whole) -> Result<Vec<Declared>, String> {
    let (attributes, source) = (instance.attributes, format!("{file}: {}", instance.address));
    let place = place(instance, whole)?;
    let mut own = convert(place.clone(), tool, &source, attributes)?;
    if place.root() == Type::POOL {
        if whole.replaced_for_size.contains(&*instance.address) {
            own.claims.insert("initialNodeCount".into(), attributes["initial_node_count"].clone());
        }
        return Ok(vec![own]);
    }
    own.removes_default_pool = attributes["remove_default_node_pool"] == true;
    let mut declared = Vec::new();
    for pool in items(&attributes["node_pool"]) {
        let Some(name) = pool["name"].as_str() else { continue };
        declared.push(Declared {
            standing: Standing::Inline,
            ..convert(place.with_pool(name), tool, &source, pool)?
        });
    }
    // Once there are pools, the cluster's own node_config only mirrors one of them.
    if declared.is_empty() && !own.removes_default_pool {
        let configured = tool == Tool::TerraformPlan && !items(&attributes["node_config"]).is_empty();
        let pool = if configured {
            json!({"node_config": attributes["node_config"], "version": attributes["node_version"]})
        } else {
            json!({})
        };
        declared.push(Declared {
            standing: Standing::Implied,
            ..convert(place.with_pool("default-pool"), tool, &source, &pool)?
        });
    }
    declared.push(own);
    Ok(declared)
}
