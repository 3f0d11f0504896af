//! This module holds the simulator's state, and handles the `/sim/` routes that inspect and change it.

use std::collections::{BTreeMap, HashMap, VecDeque};

use jiff::{SignedDuration, Timestamp};
use serde::Deserialize;
use serde_json::{Value, json};

use super::cloud::{Cloud, Tool};
use super::documents;
use super::faults::Fault;
use super::inside::{Inside, InsideSpec};
use super::jobs::Job;
use super::reply::{Refusal, Reply, Request, text};
use super::spec::{PastWrite, Shortage, ShortageKind, Spec, Versions};

/// How many requests `/sim/log` remembers.
const LOG: usize = 20_000;

/// Holds all of the simulator's state.
pub struct World {
    pub started: Timestamp,
    pub now: Timestamp,
    pub speed: f64,
    pub versions: Versions,
    pub folders: BTreeMap<String, String>,
    pub projects: BTreeMap<String, Project>,
    pub tokens_issued: u64,
    pub buckets: super::storage::Buckets,
    /// Encoded responses for unchanged projects, by request. The cache keeps the simulator's own work out of benchmarks.
    pub settled: HashMap<String, axum::body::Bytes>,
    pub log: VecDeque<Value>,
}

/// Holds the state of a simulated project.
pub struct Project {
    pub id: String,
    pub number: u64,
    pub parent: String,
    pub latency_ms: u64,
    pub faults: Vec<Fault>,
    pub shortages: Vec<Shortage>,
    pub clusters: Vec<Cluster>,
    pub jobs: Vec<Job>,
    pub recorded_groups: Vec<Value>,
    pub cloud: Cloud,
}

/// Holds the state of a simulated cluster.
pub struct Cluster {
    /// The cluster's API document, without `nodePools`.
    pub document: Value,
    pub pools: Vec<Pool>,
    /// If true, the document is served as it was given, with no derived fields.
    pub recorded: bool,
    pub inside: Option<Inside>,
}

/// Holds the state of a simulated node pool.
pub struct Pool {
    pub document: Value,
    pub groups: Vec<Group>,
    /// The new instance groups of a blue-green upgrade.
    pub green: Vec<Group>,
    /// The version and config that some nodes still have, after an update that did not finish.
    pub previous: Option<Value>,
}

/// Holds the state of a simulated managed instance group.
#[derive(Clone)]
pub struct Group {
    pub zone: String,
    pub name: String,
    pub target: u32,
    pub running: u32,
    /// The sorted numbers of the VMs that were deleted by name. These numbers are never reused.
    pub deleted: Vec<u32>,
    /// Why the group can't reach its target size, and since when.
    pub failing: Option<(ShortageKind, Timestamp)>,
}

impl Cluster {
    pub fn name(&self) -> &str {
        text(&self.document["name"])
    }

    pub fn location(&self) -> &str {
        text(&self.document["location"])
    }

    pub fn is_autopilot(&self) -> bool {
        self.document["autopilot"]["enabled"] == true
    }

    pub fn channel(&self) -> Option<&str> {
        self.document["releaseChannel"]["channel"].as_str().filter(|channel| *channel != "UNSPECIFIED")
    }

    pub fn version(&self) -> &str {
        text(&self.document["currentMasterVersion"])
    }

    /// Returns the pool's index in `pools`. Fails on Autopilot, which rejects every node pool call.
    pub fn find_pool(&self, name: &str) -> Result<usize, Refusal> {
        self.allow_pool_calls()?;
        let found = self.pools.iter().position(|pool| pool.name() == name);
        found.ok_or_else(|| Refusal::not_found(format!("node pool \"{name}\" not found")))
    }

    pub fn allow_pool_calls(&self) -> Result<(), Refusal> {
        super::reply::require(!self.is_autopilot(), || {
            "Autopilot node pools cannot be accessed or modified.".into()
        })
    }
}

impl Pool {
    pub fn name(&self) -> &str {
        text(&self.document["name"])
    }

    pub fn nodes(&self) -> u32 {
        self.groups.iter().map(|group| group.target).sum()
    }
}

/// Returns `zones/ZONE` or `locations/REGION`, as in GKE's resource links.
pub fn place(location: &str) -> String {
    format!("{}/{location}", if location.matches('-').count() > 1 { "zones" } else { "locations" })
}

impl Project {
    pub fn find_cluster(&self, location: &str, name: &str) -> Result<usize, Refusal> {
        let found =
            self.clusters.iter().position(|cluster| cluster.location() == location && cluster.name() == name);
        found.ok_or_else(|| {
            Refusal::not_found(format!("projects/{}/{}/clusters/{name}", self.id, place(location)))
        })
    }
}

/// Reports a write in a fleet file's `history` that GKE would have rejected.
#[derive(Debug, thiserror::Error)]
#[error("History {call:?}: {message}")]
pub struct RefusedHistory {
    call: String,
    message: Value,
}

impl World {
    pub fn new(spec: Spec, now: Timestamp) -> Result<Self, RefusedHistory> {
        let mut world = Self {
            started: now,
            now,
            speed: spec.speed.filter(|speed| *speed >= 0.001).unwrap_or(1.0),
            versions: spec.versions.unwrap_or_default(),
            folders: spec.folders,
            projects: BTreeMap::new(),
            tokens_issued: 0,
            buckets: Default::default(),
            settled: HashMap::new(),
            log: VecDeque::new(),
        };
        for (index, mut spec) in spec.projects.into_iter().enumerate() {
            let built = spec.clusters.iter().map(|cluster| documents::cluster(&spec.id, cluster, now));
            let clusters = built.chain(spec.recorded_clusters.into_iter().map(documents::recorded)).collect();
            let project = Project {
                number: 481_500_000_000 + index as u64,
                parent: spec.parent.unwrap_or("organizations/100".into()),
                id: spec.id.clone(),
                latency_ms: spec.latency_ms,
                faults: spec.faults,
                shortages: spec.shortages,
                clusters,
                jobs: Vec::new(),
                recorded_groups: spec.recorded_groups,
                cloud: Cloud::new(spec.cloud),
            };
            world.projects.insert(spec.id.clone(), project);
            spec.history.sort_by_key(|write| -write.ago);
            for write in spec.history {
                let refused = |refusal: Refusal| RefusedHistory {
                    call: write.call.clone(),
                    message: refusal.body["error"]["message"].clone(),
                };
                world.replay(&spec.id, &write).map_err(refused)?;
            }
        }
        world.now = now;
        Ok(world)
    }

    fn replay(&mut self, id: &str, write: &PastWrite) -> Result<(), Refusal> {
        let malformed = || Refusal::invalid("expected METHOD CLUSTER[/POOL][:VERB]");
        let (method, target) = write.call.split_once(' ').ok_or_else(malformed)?;
        let name = target.split(['/', ':']).next().unwrap_or_default();
        self.now = self.started - write.ago;
        let cluster =
            self.project(id)?.clusters.iter().find(|cluster| cluster.name() == name).ok_or_else(malformed)?;
        let path = format!(
            "/v1/projects/{id}/locations/{}/clusters/{}",
            cluster.location(),
            target.replace('/', "/nodePools/")
        );
        let (token, agent) = (write.by.as_ref().map(|by| format!("sim-{by}")), write.tool.map(Tool::agent));
        let body = write.body.clone();
        self.audited_write(&Request {
            method: method.into(),
            path,
            body,
            token,
            agent,
            ..Request::default()
        })?;
        if let Some(job) = self.projects.get_mut(id).and_then(|project| project.jobs.last_mut()) {
            job.step = write.seconds_per_step.map_or(job.step, SignedDuration::from_secs_f64);
            job.abort_at = write.cancel_after.map(|after| job.start + after);
            job.budget_delay = write.budget_delay.unwrap_or_default();
            job.held_by.clone_from(&write.held_by);
        }
        Ok(())
    }

    /// Returns a project after advancing its operations to the present. An unknown project gives HTTP 403, as on Google Cloud.
    pub fn project(&mut self, id: &str) -> Result<&mut Project, Refusal> {
        let project =
            self.projects.get_mut(id).ok_or_else(|| super::faults::denied(id, "container.clusters.list"))?;
        project.advance(self.now);
        Ok(project)
    }

    pub fn record(&mut self, request: &Request, applied: bool) {
        if self.log.len() == LOG {
            self.log.pop_front();
        }
        self.log.push_back(json!({
            "method": request.method, "path": request.path, "write": request.is_write(), "applied": applied,
            "body": request.is_write().then_some(&request.body),
            // Only the simulator's own tokens are ever kept.
            "caller": request.token.as_ref().and_then(|token| token.strip_prefix("sim-")),
            "quota_project": request.quota_project,
            "object": request.query.get("name"),
            "mask": request.mask,
            "gzip": request.takes_gzip,
        }));
    }

    /// Handles the simulator's own control routes under `/sim/`.
    pub fn control(&mut self, request: &Request) -> Reply {
        #[derive(Deserialize)]
        #[serde(deny_unknown_fields)]
        struct ProjectUpdate {
            latency_ms: Option<u64>,
            faults: Option<Vec<Fault>>,
            shortages: Option<Vec<Shortage>>,
        }
        match (request.method.as_str(), &request.route().0[..]) {
            ("GET", ["sim", "log"]) => Ok(json!(self.log)),
            ("PUT", ["sim", "projects", id]) => {
                let update = ProjectUpdate::deserialize(&request.body)
                    .map_err(|error| Refusal::invalid(error.to_string()))?;
                let project = self.project(id)?;
                project.latency_ms = update.latency_ms.unwrap_or(project.latency_ms);
                if let Some(faults) = update.faults {
                    project.faults = faults;
                }
                if let Some(shortages) = update.shortages {
                    project.shortages = shortages;
                }
                Ok(json!({}))
            }
            ("PUT", ["sim", "inside", project, location, cluster]) => {
                let spec = InsideSpec::deserialize(&request.body)
                    .map_err(|error| Refusal::invalid(error.to_string()))?;
                let project = self.project(project)?;
                let place = project.find_cluster(location, cluster)?;
                project.clusters[place].inside.as_mut().ok_or(Refusal::not_found("its inside"))?.spec =
                    InsideSpec::furnished(spec);
                Ok(json!({}))
            }
            // This route makes changes that no API call can, such as breaking a pool or recreating a cluster.
            ("PATCH", ["sim", "resources", project, location, cluster, pool @ ..]) => {
                let project = self.project(project)?;
                let place = project.find_cluster(location, cluster)?;
                let cluster = &mut project.clusters[place];
                let document = match pool.first().map(|name| cluster.find_pool(name)).transpose()? {
                    Some(pool) => &mut cluster.pools[pool].document,
                    None => &mut cluster.document,
                };
                json_patch::merge(document, &request.body);
                documents::touch(document);
                self.settled.clear();
                Ok(json!({}))
            }
            _ => Err(Refusal::not_found(&request.path)),
        }
    }
}
