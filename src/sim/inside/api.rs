//! This module serves the Kubernetes REST protocol: lists, pagination, selectors, watches, and enough discovery for kubectl and k9s.

use std::collections::{BTreeMap, HashMap};
use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use axum::body::Body;
use axum::response::{IntoResponse, Response};
use futures::StreamExt;
use http::StatusCode;
use http::header::{CONTENT_TYPE, RETRY_AFTER};
use serde_json::{Value, json};

use super::objects::Object;
use super::spec::{Access, InsideSpec};
use super::{Inside, State, Whose};
use crate::sim::reply::Request;
use crate::sim::server::Shared;

const CONNECTOR: &str = "container.cnrm.cloud.google.com/v1beta1";
const REVIEWS: &str = "selfsubjectaccessreviews";
/// How often a watch looks for changes.
const LOOK: Duration = Duration::from_millis(100);

/// Each entry is an API group and version, a kind, and whether the kind is namespaced.
const KINDS: [(&str, &str, bool); 14] = [
    ("v1", "Namespace", false),
    ("v1", "Node", false),
    ("v1", "Pod", true),
    ("v1", "Event", true),
    ("v1", "PersistentVolume", false),
    ("v1", "PersistentVolumeClaim", true),
    ("policy/v1", "PodDisruptionBudget", true),
    ("admissionregistration.k8s.io/v1", "ValidatingWebhookConfiguration", false),
    ("admissionregistration.k8s.io/v1", "MutatingWebhookConfiguration", false),
    ("discovery.k8s.io/v1", "EndpointSlice", true),
    ("storage.k8s.io/v1", "StorageClass", false),
    ("cloud.google.com/v1", "ComputeClass", false),
    (CONNECTOR, "ContainerCluster", true),
    (CONNECTOR, "ContainerNodePool", true),
];

pub(super) fn plural(kind: &str) -> String {
    kind.to_lowercase() + if kind.ends_with('s') { "es" } else { "s" }
}

pub(super) fn reply(status: u16, json: impl ToString) -> Response {
    (StatusCode::from_u16(status).unwrap_or_default(), [(CONTENT_TYPE, "application/json")], json.to_string())
        .into_response()
}

pub(super) fn status(code: u16, message: &str) -> Value {
    json!({"kind": "Status", "apiVersion": "v1", "status": "Failure", "code": code, "message": message})
}

pub(super) fn refuse(code: u16, message: &str) -> Response {
    reply(code, status(code, message))
}

fn no_such_page() -> Response {
    (StatusCode::NOT_FOUND, "404 page not found").into_response()
}

/// Handles a request to Connect Gateway. Returns `None` for any other request.
pub fn through_gateway(shared: &Arc<Shared>, request: &Request) -> Option<Response> {
    let segments: Vec<&str> = request.path.split('/').collect();
    let ["", "v1", "projects", number, "locations", _, "gkeMemberships", name, ref rest @ ..] = segments[..]
    else {
        return None;
    };
    let whose =
        shared.world().projects.values().find(|project| project.number.to_string() == number).and_then(
            |project| {
                let cluster = project.clusters.iter().find(|cluster| cluster.name() == name)?;
                Some(Whose {
                    project: project.id.clone(),
                    location: cluster.location().into(),
                    cluster: name.into(),
                })
            },
        );
    let inner = Request { path: format!("/{}", rest.join("/")), ..request.clone() };
    Some(whose.map_or_else(no_such_page, |whose| answer(shared, &whose, &inner)))
}

pub(super) fn answer(shared: &Arc<Shared>, whose: &Whose, request: &Request) -> Response {
    let query = crate::text::join(
        request.query.iter().collect::<BTreeMap<_, _>>().iter().map(|(key, value)| format!("{key}={value}")),
        "&",
    );
    let asked = format!("{}?{query}", request.path);
    shared
        .world()
        .record(&Request { path: format!("/kubernetes/{}{asked}", whose.cluster), ..request.clone() }, false);
    let turned_away = shared.with_spec(whose, |spec| turn_away(spec, request, &asked));
    match (turned_away, shared.state_inside(whose)) {
        (Some(Some(refusal)), _) => refusal,
        (Some(None), Some(_)) if is_write(request) => {
            shared.with_inside(whose, |inside| inside.write(request)).unwrap_or_else(no_such_page)
        }
        (Some(None), Some(state)) => Call { shared, whose, request, state }.route(),
        _ => no_such_page(),
    }
}

fn is_write(request: &Request) -> bool {
    request.method != "GET" && !request.path.ends_with(REVIEWS)
}

fn turn_away(spec: &mut InsideSpec, request: &Request, asked: &str) -> Option<Response> {
    let is_for_admins = request.path == "/metrics" || request.path.contains("/proxy/") || is_write(request);
    let is_in = |namespace: &String| request.path.contains(&format!("/namespaces/{namespace}/"));
    let is_elsewhere = !spec.namespaces.is_empty() && !spec.namespaces.iter().any(is_in);
    if request.token.is_none() {
        return Some(refuse(401, "Unauthorized"));
    } else if is_elsewhere
        || spec.access == Access::Denied
        || (spec.access == Access::Viewer && is_for_admins)
    {
        let verb = if request.method == "POST" { "create" } else { "get" };
        return Some(refuse(403, &format!("forbidden: the user cannot {verb} resource {:?}", request.path)));
    }
    let fault = spec.faults.iter_mut().find(|fault| asked.contains(&fault.on) && fault.times != Some(0))?;
    fault.times = fault.times.map(|times| times - 1);
    let mut response = match fault.status {
        code if let Some(patch) = &fault.body => {
            let mut body = status(code, "");
            json_patch::merge(&mut body, patch);
            reply(code, body)
        }
        429 => (StatusCode::TOO_MANY_REQUESTS, "Too many requests, please try again later.").into_response(),
        code => refuse(code, "the simulator was told to fail"),
    };
    response.headers_mut().extend(fault.retry_after.map(|seconds| (RETRY_AFTER, seconds.into())));
    Some(response)
}

impl Shared {
    fn with_spec<T>(&self, whose: &Whose, read: impl FnOnce(&mut InsideSpec) -> T) -> Option<T> {
        self.with_inside(whose, |inside| read(&mut inside.spec))
    }

    fn with_inside<T>(&self, whose: &Whose, read: impl FnOnce(&mut Inside) -> T) -> Option<T> {
        let mut world = self.world();
        let cluster =
            world.projects.get_mut(&whose.project)?.clusters.iter_mut().find(|one| one.is_at(whose))?;
        Some(read(cluster.inside.as_mut()?))
    }

    fn state_inside(&self, whose: &Whose) -> Option<Arc<State>> {
        let mut world = self.world();
        let (started, now) = (world.started, world.now);
        let project = world.project(&whose.project).ok()?;
        let place = project.clusters.iter().position(|one| one.is_at(whose))?;
        let nodes = |project: &crate::sim::world::Project| {
            project.clusters[place].pools.iter().map(|pool| pool.nodes()).sum::<u32>()
        };
        let before = nodes(project);
        let state = project.state_inside(place, started, now);
        if nodes(project) != before {
            world.settled.clear();
        }
        state
    }
}

struct Call<'a> {
    shared: &'a Arc<Shared>,
    whose: &'a Whose,
    request: &'a Request,
    state: Arc<State>,
}

impl Call<'_> {
    fn route(&self) -> Response {
        let segments: Vec<&str> = self.request.path.trim_matches('/').split('/').collect();
        match segments[..] {
            ["metrics"] => self.metrics(),
            ["api"] => reply(200, json!({"kind": "APIVersions", "versions": ["v1"]})),
            ["apis"] => self.groups(),
            // k9s requests these two before it shows anything.
            ["version"] => reply(200, json!({"major": "1", "minor": "34", "gitVersion": "v1.34.0"})),
            ["apis", "authorization.k8s.io", "v1", REVIEWS] => reply(
                201,
                json!({
                    "apiVersion": "authorization.k8s.io/v1", "kind": "SelfSubjectAccessReview", "status": {"allowed": true},
                }),
            ),
            ["api", "v1", "nodes", name, "proxy", "configz"] => {
                match self.state.machines.iter().find(|one| one.name == name) {
                    Some(machine) => reply(200, json!({"kubeletconfig": machine.kubelet})),
                    None => refuse(404, "no such node"),
                }
            }
            ["api", version, ref rest @ ..] => self.in_group(version, rest),
            ["apis", group, version, ref rest @ ..] => self.in_group(&format!("{group}/{version}"), rest),
            _ => no_such_page(),
        }
    }

    /// Returns the kinds that are served. Config Connector's kinds are included only if the cluster has an object of one.
    fn kinds(&self) -> impl Iterator<Item = (&'static str, &'static str, bool)> {
        let has_connector = KINDS
            .iter()
            .any(|(group, kind, _)| *group == CONNECTOR && self.state.lists.contains_key(&plural(kind)));
        KINDS.into_iter().filter(move |(group, ..)| has_connector || *group != CONNECTOR)
    }

    fn groups(&self) -> Response {
        let group = |(whole, ..): (&'static str, _, _)| {
            let (name, version) = whole.split_once('/')?;
            let version = json!({"groupVersion": whole, "version": version});
            Some(json!({"name": name, "versions": [version], "preferredVersion": version}))
        };
        let mut groups: Vec<Value> = self.kinds().filter_map(group).collect();
        groups.dedup();
        reply(200, json!({"kind": "APIGroupList", "apiVersion": "v1", "groups": groups}))
    }

    fn metrics(&self) -> Response {
        let series = |labels: &String| format!("apiserver_requested_deprecated_apis{{{labels}}} 1\n");
        self.shared
            .with_spec(self.whose, |spec| spec.deprecated.iter().map(series).collect::<String>())
            .unwrap_or_default()
            .into_response()
    }

    fn in_group(&self, group: &str, path: &[&str]) -> Response {
        let kinds: Vec<_> = self.kinds().filter(|(own, ..)| *own == group).collect();
        let (namespace, path) = match path {
            ["namespaces", namespace, rest @ ..] if !rest.is_empty() => (Some(*namespace), rest),
            _ => (None, path),
        };
        let Some((resource, name)) = path.split_first() else {
            let describe = |(_, kind, namespaced): &(_, &str, bool)| json!({"name": plural(kind), "singularName": kind.to_lowercase(), "kind": kind, "namespaced": namespaced, "verbs": ["get", "list", "watch"]});
            let resources: Vec<Value> = kinds.iter().map(describe).collect();
            return if kinds.is_empty() {
                no_such_page()
            } else {
                reply(200, json!({"kind": "APIResourceList", "groupVersion": group, "resources": resources}))
            };
        };
        let Some((_, kind, _)) = kinds.iter().find(|(_, kind, _)| plural(kind) == *resource) else {
            return no_such_page();
        };
        let wanted = Wanted::new(self.request, resource, namespace);
        match (wanted.among(&self.state), name.first()) {
            (None, _) => refuse(400, "field label not supported"),
            (Some(all), Some(name)) => {
                match all.iter().find(|one| one.field("metadata.name") == Some(name)) {
                    Some(object) => reply(200, &object.json),
                    None => refuse(404, "not found"),
                }
            }
            // Behave like a server without streaming lists, so that the client falls back to a list and a watch.
            _ if self.request.query.contains_key("sendInitialEvents") => {
                refuse(422, "sendInitialEvents is forbidden")
            }
            _ if self.request.query.contains_key("watch") => self.watch(wanted.clone()),
            (Some(all), None) => self.page(&all, group, kind),
        }
    }

    /// Serves one page of a list. A continue token holds its resource version, and expires as soon as that version changes.
    fn page(&self, all: &[&Object], group: &str, kind: &str) -> Response {
        let (query, version) = (&self.request.query, self.state.version.to_string());
        let from = match query.get("continue").and_then(|token| token.split_once('-')) {
            Some((made_at, from)) if made_at == version => from.parse().unwrap_or(0).min(all.len()),
            Some(_) => return refuse(410, "The provided continue parameter is too old."),
            None => 0,
        };
        let limit = query.get("limit").and_then(|limit| limit.parse().ok()).filter(|limit| *limit > 0);
        let to = from.saturating_add(limit.unwrap_or(usize::MAX)).min(all.len());
        let next = if to < all.len() { format!("{version}-{to}") } else { String::new() };
        let items: Vec<&str> = all[from..to].iter().map(|object| object.json.as_str()).collect();
        let metadata = json!({"resourceVersion": version, "continue": next});
        reply(
            200,
            format!(
                r#"{{"kind":"{kind}List","apiVersion":"{group}","metadata":{metadata},"items":[{}]}}"#,
                items.join(",")
            ),
        )
    }

    /// Serves a watch. An expired resource version is reported as an ERROR event in an HTTP 200 response.
    fn watch(&self, wanted: Wanted) -> Response {
        let line = |kind: &str, object: Value| format!("{}\n", json!({"type": kind, "object": object}));
        if self.request.query.get("resourceVersion") != Some(&self.state.version.to_string()) {
            return reply(200, line("ERROR", status(410, "too old resource version")));
        }
        let (shared, whose) = (self.shared.clone(), self.whose.clone());
        let changes = futures::stream::unfold(self.state.clone(), move |before| {
            let (shared, whose, wanted) = (shared.clone(), whose.clone(), wanted.clone());
            async move {
                let after = next_state(&shared, &whose, &before).await?;
                let bookmark =
                    line("BOOKMARK", json!({"metadata": {"resourceVersion": after.version.to_string()}}));
                Some((Ok::<_, Infallible>(wanted.changes(&before, &after)? + &bookmark), after))
            }
        });
        let seconds =
            self.request.query.get("timeoutSeconds").and_then(|seconds| seconds.parse().ok()).unwrap_or(1800);
        Body::from_stream(changes.take_until(tokio::time::sleep(Duration::from_secs(seconds))))
            .into_response()
    }
}

/// Waits for the next resource version. Returns `None` once the cluster is gone or denies the caller access.
async fn next_state(shared: &Shared, whose: &Whose, before: &State) -> Option<Arc<State>> {
    loop {
        tokio::time::sleep(LOOK).await;
        shared.with_spec(whose, |spec| spec.access).filter(|access| *access != Access::Denied)?;
        let state = shared.state_inside(whose)?;
        if state.version != before.version {
            return Some(state);
        }
    }
}

/// Selects the objects that a request asks for, by resource, fields and labels.
#[derive(Clone)]
struct Wanted {
    resource: String,
    fields: Vec<String>,
    labels: Vec<String>,
}

impl Wanted {
    fn new(request: &Request, resource: &str, namespace: Option<&str>) -> Self {
        let terms = |key: &str| {
            request.query.get(key).into_iter().flat_map(|all| all.split_terminator(',')).map(String::from)
        };
        let fields = terms("fieldSelector").chain(namespace.map(|name| format!("metadata.namespace={name}")));
        Self { resource: resource.into(), fields: fields.collect(), labels: terms("labelSelector").collect() }
    }

    /// Returns the matching objects, or `None` if the field selector names an unsupported field.
    fn among<'a>(&self, state: &'a State) -> Option<Vec<&'a Object>> {
        let mut selected = Vec::new();
        for object in state.lists.get(&self.resource).into_iter().flatten() {
            let mut holds = self
                .labels
                .iter()
                .all(|term| term.split_once('=').is_some_and(|(key, value)| object.labels[key] == value));
            for term in &self.fields {
                let (path, value) = term.split_once('=')?;
                let is_negated = path.ends_with('!');
                let is_equal = object.field(path.trim_end_matches('!'))? == value;
                holds &= is_equal != is_negated;
            }
            if holds {
                selected.push(object);
            }
        }
        Some(selected)
    }

    fn changes(&self, before: &State, after: &State) -> Option<String> {
        let line =
            |kind: &str, object: &Object| format!("{{\"type\":\"{kind}\",\"object\":{}}}\n", object.json);
        let mut gone: HashMap<_, _> =
            self.among(before)?.into_iter().map(|object| (object.key(), object)).collect();
        let mut lines = String::new();
        for object in self.among(after)? {
            match gone.remove(&object.key()) {
                None => lines += &line("ADDED", object),
                Some(old) if old.json != object.json => lines += &line("MODIFIED", object),
                Some(_) => {}
            }
        }
        lines.extend(gone.into_values().map(|object| line("DELETED", object)));
        Some(lines)
    }
}
