//! This module reads a plan's `configuration` section, the only part that shows what the code sets.

use serde_json::Value;

use super::items;
use crate::drift::declared::SetInCode;
use crate::fleet::plain_text;

/// Returns a provider setting, if all the plan's Google providers that set it agree.
pub fn provider_setting(plan: &Value, name: &str) -> Option<String> {
    let providers = plan["configuration"]["provider_config"].as_object()?.values();
    let providers = providers.filter(|provider| plain_text(&provider["name"]).starts_with("google"));
    let mut values = providers.filter_map(|provider| string_value(&provider["expressions"][name], plan));
    let first = values.next()?;
    values.all(|other| other == first).then(|| first.to_owned())
}

/// Returns an expression's value if it is a string constant or a reference to a variable.
fn string_value<'a>(expression: &'a Value, plan: &'a Value) -> Option<&'a str> {
    let by_variable = || {
        let name = expression["references"][0].as_str()?.strip_prefix("var.")?;
        plan["variables"][name]["value"].as_str()
    };
    expression["constant_value"].as_str().or_else(by_variable)
}

pub fn set_in_code(plan: &Value, address: &str) -> SetInCode {
    let mut module = &plan["configuration"]["root_module"];
    if module.is_null() {
        return SetInCode::default();
    }
    let address = without_keys(address);
    let mut rest = address.as_str();
    while let Some((name, within)) = rest.strip_prefix("module.").and_then(|call| call.split_once('.')) {
        (module, rest) = (&module["module_calls"][name]["module"], within);
    }
    let resource = items(&module["resources"]).iter().find(|resource| resource["address"] == rest);
    let Some(expressions) = resource.map(|resource| &resource["expressions"]) else {
        return SetInCode::default();
    };
    // The plan has the values of the root module's variables only.
    let variables = if rest == address { plan } else { &Value::Null };
    let inline_versions = items(&expressions["node_pool"]).iter().map(|pool| &pool["version"]);
    let mut versions = inline_versions.chain([&expressions["version"], &expressions["node_version"]]);
    SetInCode {
        inline_pools: !expressions["node_pool"].is_null(),
        node_config: !expressions["node_config"].is_null(),
        version: versions
            .any(|version| string_value(version, variables).is_some_and(|text| !text.is_empty())),
    }
}

/// Strips instance keys: `module.gke["a.b"].x.y[0]` becomes `module.gke.x.y`.
fn without_keys(address: &str) -> String {
    let pieces = address.split('[').map(|piece| piece.rsplit_once(']').map_or(piece, |(_, after)| after));
    pieces.collect()
}
