//! Pools against their settings, as a matrix.

use std::collections::HashMap;

use serde_json::json;

use super::resources::{self, fact};
use super::{Cell, Column, DATA_ONLY, Tone};
use crate::fleet::catalogue::{self, Setting};
use crate::fleet::{Port, Resource, plain};
use crate::text;

/// Shown even where every pool has the default.
const ALWAYS: [&str; 3] = ["pids-limit", "cpu-manager", "cpu-quota"];

/// A value as shown, and whether it is the default.
type Reading = (String, bool);

/// The sandbox, the port at its three levels, each kubelet setting that some pool sets, and `extra` paths or aliases.
pub fn columns(pools: &[Resource], extra: &[String]) -> Vec<Column<Resource>> {
    let cluster_port = |key, title, path| {
        let port = move |r: &Resource| Port::at(&r.cluster.document, path);
        Column::new(key, title, 0, move |r: &Resource| json!(port(r).to_string())).shown(move |r, _| {
            match port(r) {
                _ if path == catalogue::DEFAULT_PORT && r.cluster.is_autopilot() => Cell::none(),
                port => resources::port(port),
            }
        })
    };
    let mut columns = vec![
        fact("id", "", DATA_ONLY),
        fact("stale", "", DATA_ONLY),
        fact("cluster", "CLUSTER", 0),
        fact("name", "POOL", 0),
        fact("sandbox", "SANDBOX", 0).shown(|r, _| resources::sandbox(r)),
        fact("readonly_port", "PORT", 0).shown(|r, _| {
            r.pool.as_ref().map_or_else(Cell::none, |pool| resources::port(r.cluster.port(pool)))
        }),
        cluster_port("default_port", "NEW", catalogue::DEFAULT_PORT),
        cluster_port("auto_port", "AUTO", catalogue::AUTO_PORT),
    ];
    let in_use = |setting: &&Setting| {
        ALWAYS.contains(&setting.alias) || pools.iter().any(|pool| !setting.is_default(pool.document()))
    };
    let added: Vec<_> = extra.iter().filter_map(|name| catalogue::find(catalogue::POOL, name)).collect();
    let kubelet =
        catalogue::kubelet().filter(|s| s.path != catalogue::POOL_PORT && !added.contains(s)).filter(in_use);
    for name in extra.iter().map(String::as_str).chain(kubelet.map(|setting| setting.alias)) {
        columns.push(compared(name, pools));
    }
    columns
}

fn reader(name: &str) -> impl Fn(&Resource) -> Reading + Clone + Send + Sync + use<> {
    let (of_pool, of_cluster, path) =
        (catalogue::find(catalogue::POOL, name), catalogue::find(catalogue::CLUSTER, name), name.to_owned());
    move |r: &Resource| match of_pool
        .map(|s| (s, r.document()))
        .or(of_cluster.map(|s| (s, &r.cluster.document)))
    {
        Some((setting, document)) => (setting.read(document), setting.is_default(document)),
        None => {
            let found = Some(r.document().all(&path)).filter(|found| !found.is_empty());
            let found = found.unwrap_or_else(|| r.cluster.document.all(&path));
            (text::join(found.iter().map(plain), ","), found.is_empty())
        }
    }
}

/// A value is the odd one out, marked `◆`, when most of the pools shown share another and at most a
/// fifth of them (or just one) have it.
fn compared(name: &str, pools: &[Resource]) -> Column<Resource> {
    let read = reader(name);
    let mut counts: HashMap<String, usize> = HashMap::new();
    pools.iter().for_each(|pool| *counts.entry(read(pool).0).or_default() += 1);
    let (total, has_majority) =
        (pools.len(), counts.values().any(|count| count * 2 > pools.len() && *count > 1));
    let title = name.rsplit('.').next().unwrap_or(name).to_uppercase();
    let value = read.clone();
    Column::new(name, &title, 0, move |r| json!(value(r).0)).shown(move |r, _| {
        let (text, is_default) = read(r);
        let is_odd = has_majority && counts.get(&text).is_some_and(|count| *count == 1 || count * 5 <= total);
        let text = if text.is_empty() { "–".into() } else { text };
        match (is_odd, is_default) {
            (true, _) => Tone::Warn.of(format!("{text} ◆")),
            (_, true) => Tone::Dim.of(text),
            _ => Cell::plain(text),
        }
    })
}

/// Every setting of the catalogue, with what it belongs to.
pub fn all() -> Vec<(&'static str, &'static Setting)> {
    let pools = catalogue::POOL.iter().map(|setting| ("pool", setting));
    pools.chain(catalogue::CLUSTER.iter().map(|setting| ("cluster", setting))).collect()
}

pub fn catalogue() -> Vec<Column<(&'static str, &'static Setting)>> {
    type Row = (&'static str, &'static Setting);
    vec![
        Column::new("on", "ON", 0, |row: &Row| json!(row.0)),
        Column::new("alias", "ALIAS", 0, |row: &Row| json!(row.1.alias)),
        Column::new("cost", "CHANGING IT", 0, |row: &Row| json!(row.1.cost.to_string())),
        Column::new("default", "DEFAULT", 0, |row: &Row| {
            json!(Some(row.1.default).filter(|default| !default.is_empty()))
        }),
        Column::new("values", "VALUES", 0, |row: &Row| json!(row.1.kind.range())),
        Column::new("path", "API PATH", 0, |row: &Row| json!(row.1.path)),
    ]
}
