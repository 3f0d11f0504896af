//! This module builds the Cloud console URL, the Logs Explorer URL and the gcloud command for a cluster or pool.

use crate::fleet::{ClusterId, ResourceId};
use crate::text;

const CONSOLE: &str = "https://console.cloud.google.com";

pub fn console_url(id: &ResourceId) -> String {
    let ClusterId { project, location, name } = &id.cluster;
    match &id.pool {
        Some(pool) => format!("{CONSOLE}/kubernetes/nodepool/{location}/{name}/{pool}?project={project}"),
        None => format!("{CONSOLE}/kubernetes/clusters/details/{location}/{name}/details?project={project}"),
    }
}

/// Returns a Logs Explorer URL: GKE's audit log for a pool, or every entry labelled with the name of a cluster.
pub fn logs_url(id: &ResourceId) -> String {
    let ClusterId { project, location, name } = &id.cluster;
    let labels = [
        ("location", Some(location.as_str())),
        ("cluster_name", Some(name)),
        ("nodepool_name", id.pool.as_deref()),
    ];
    let terms = labels
        .into_iter()
        .filter_map(|(label, value)| Some(format!("resource.labels.{label}=\"{}\"", value?)));
    let query: String = url::form_urlencoded::byte_serialize(text::join(terms, "\n").as_bytes()).collect();
    format!("{CONSOLE}/logs/query;query={query}?project={project}")
}

pub fn describe_command(id: &ResourceId) -> String {
    let ClusterId { project, location, name } = &id.cluster;
    let what = match &id.pool {
        Some(pool) => vec!["node-pools", "describe", pool, "--cluster", name],
        None => vec!["clusters", "describe", name],
    };
    text::command_line(
        [
            vec!["gcloud", "container"],
            what,
            vec!["--location", location.as_str(), "--project", project.as_str()],
        ]
        .concat(),
    )
}
