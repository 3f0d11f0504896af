//! These tests run rollouts over random fleets, with faults, outside changes, kills and resumes. They check what was
//! sent against the simulator's log, not against the job's own record.

use std::collections::BTreeMap;
use std::sync::Mutex;
use std::sync::atomic::AtomicU32;

use fastrand::Rng;

use super::*;
use crate::fleet::{ClusterId, OperationState, Version};

const AHEAD: &str = "1.36.2-gke.1180000";
const CHANNELS: [(Option<&str>, &str); 5] = [
    (None, "1.34.9-gke.1655001"),
    (Some("RAPID"), "1.34.10-gke.1040000"),
    (Some("REGULAR"), "1.34.9-gke.1655001"),
    (Some("STABLE"), "1.34.7-gke.1310000"),
    (Some("EXTENDED"), "1.34.9-gke.1655001"),
];

fn random_cluster(rng: &mut Rng, number: usize) -> Value {
    let is_autopilot = rng.u8(..6) == 0;
    let (channel, version) = CHANNELS[if is_autopilot { rng.usize(1..4) } else { rng.usize(..5) }];
    let pools: Vec<Value> = (0..if is_autopilot { 0 } else { rng.usize(1..3) })
        .map(|pool| {
            let version = if channel.is_none() && rng.bool() { "1.33.13-gke.1499000" } else { version };
            json!({"name": format!("pool-{pool}"), "nodes": [1, 1, 1], "version": version})
        })
        .collect();
    let labels = rng.choice(["dev", "staging", "prod", "prod", ""]).filter(|env| !env.is_empty());
    let labels = labels.map_or(json!({}), |env| json!({"env": env}));
    let fields = json!({"version": version, "channel": channel, "autopilot": is_autopilot, "pools": pools, "labels": labels});
    named(&format!("c{number}"), fields)
}

/// Records a changed cluster that the test has made unhealthy or unreadable.
struct InjectedFault {
    cluster: ClusterId,
    /// The latest wave that may already have passed the gate.
    during_wave: usize,
    writes_before: usize,
}

struct Trial<'a> {
    rig: &'a Rig,
    rng: Mutex<Rng>,
    wave_of: BTreeMap<ClusterId, usize>,
    injected_fault: Mutex<Option<InjectedFault>>,
    /// Clusters that must get no write at all.
    off_limits: BTreeSet<ClusterId>,
    seen: BTreeSet<&'static str>,
}

impl Trial<'_> {
    fn roll(&self, sides: u32) -> u32 {
        self.rng.lock().unwrap().u32(..sides)
    }

    fn pick(&self, clusters: impl IntoIterator<Item = ClusterId>) -> Option<ClusterId> {
        self.rng.lock().unwrap().choice(clusters.into_iter().collect::<Vec<_>>())
    }

    fn written(&self) -> BTreeSet<ClusterId> {
        self.rig.writes().iter().filter(|write| write["applied"] == true).map(cluster_of).collect()
    }

    fn inject_fault(&self, job: &Job) {
        let (mut injected, Some(stage)) = (self.injected_fault.lock().unwrap(), job.current_stage()) else {
            return;
        };
        let Some(cluster) = self.pick(self.written()).filter(|_| injected.is_none()) else { return };
        match self.roll(3) {
            0 => self.rig.set_faults(cluster.project.as_str(), fault("denied", "operations", None)),
            1 => self.rig.set_faults(cluster.project.as_str(), fault("denied", "clusters", None)),
            _ => self.rig.patch_resource(&cluster, broken()),
        }
        *injected = Some(InjectedFault {
            cluster,
            during_wave: job.wave_number(stage),
            writes_before: self.rig.writes().len(),
        });
    }

    fn check_and_clear_fault(&mut self) {
        let Some(InjectedFault { cluster, during_wave, writes_before }) =
            self.injected_fault.get_mut().unwrap().take()
        else {
            return;
        };
        for write in &self.rig.writes()[writes_before..] {
            assert!(
                self.wave_of[&cluster_of(write)] <= during_wave,
                "{write} while {cluster} ailed in wave {during_wave}"
            );
        }
        self.rig.set_faults(cluster.project.as_str(), json!({"faults": []}));
        self.rig.patch_resource(&cluster, healthy());
    }

    fn fail_a_write(&mut self) {
        let kinds = [
            "conflict",
            "stale-etag",
            "lose-reply",
            "unavailable-after",
            "malformed",
            "fail-operation",
            "unavailable",
        ];
        let kind = kinds[self.roll(kinds.len() as u32) as usize];
        self.rig.set_faults(&format!("p{}", self.roll(5)), fault(kind, "writes", Some(1)));
    }

    /// Makes an outside change to a cluster that the rollout has not reached yet.
    async fn make_outside_change(&mut self) {
        // Use the journal, since a killed driver's last request may still be in flight.
        let begun =
            self.rig.journal().read().unwrap().entries.into_iter().map(|entry| entry.intent.resource.cluster);
        let touched: BTreeSet<ClusterId> = begun.chain(self.off_limits.iter().cloned()).collect();
        let Some(cluster) = self.pick(self.wave_of.keys().filter(|id| !touched.contains(id)).cloned()) else {
            return;
        };
        match self.roll(3) {
            0 => {
                let span = json!({"startTime": "2026-01-01T00:00:00Z", "endTime": "2030-01-01T00:00:00Z"});
                return self.rig.patch_resource(
                    &cluster,
                    json!({"maintenancePolicy": {"window": {"maintenanceExclusions": {"sale": span}}}}),
                );
            }
            1 => self.rig.patch_resource(&cluster, json!({"id": "0123abcd"})),
            _ => {
                self.rig.patch_resource(&cluster, json!({"currentMasterVersion": AHEAD}));
                let view = self.rig.view(&cluster.clone().into()).await;
                for pool in view.cluster.pools.iter().filter(|_| !view.cluster.is_autopilot()) {
                    self.rig.patch_resource(&pool.id, json!({"version": AHEAD}));
                }
            }
        }
        self.off_limits.insert(cluster);
    }

    /// Runs one driver until it ends or is killed.
    async fn drive(&mut self, job: &JobId) -> Option<Job> {
        let (kill_at, inject_at) = (self.roll(150), self.roll(200));
        let extent = if self.roll(4) == 0 && stored(self.rig, job).await.check_due().is_ok() {
            RunLimit::WhatIsDue
        } else {
            RunLimit::ToTheEnd
        };
        let (events, this) = (AtomicU32::new(0), &*self);
        let on_event = |job: &Job| {
            let event = events.fetch_add(1, Ordering::Relaxed);
            if event == inject_at {
                this.inject_fault(job);
            }
            event == kill_at && this.injected_fault.lock().unwrap().is_none()
        };
        drive_until(
            self.rig,
            job,
            &RunOptions { limit: extent, accept: [Guard::Exclusion].into(), ..RunOptions::default() },
            on_event,
        )
        .await
    }

    async fn run(&mut self, job: &JobId) {
        for _ in 0..300 {
            match self.roll(4) {
                0 => self.fail_a_write(),
                1 => self.make_outside_change().await,
                _ => {}
            }
            let ended = self.drive(job).await;
            self.check_and_clear_fault();
            self.seen.insert(ended.as_ref().map_or("killed", |job| job.status.word()));
            match ended.map(|job| job.status) {
                Some(Status::Done) => return,
                Some(Status::Paused(StopReason::Step { resource, error: StepError::Replaced, .. })) => {
                    request(self.rig, job, JobCommand::Skip(resource.cluster.into())).await;
                }
                _ => {}
            }
        }
        panic!("it never ended: {:?}", stored(self.rig, job).await.status);
    }
}

#[tokio::test]
async fn nothing_is_sent_twice_or_downgraded_or_sent_after_an_unhealthy_wave() {
    for mut rng in crate::testing::seeds(2) {
        let mut project = |p: usize| json!({"id": format!("p{p}"), "clusters": (0..10).map(|c| random_cluster(&mut rng, p * 10 + c)).collect::<Vec<_>>()});
        let rig = fleet((0..5).map(&mut project).collect(), "").await;
        let at_start = rig.snapshot().await;
        let job = start(&rig, "upgrade 1.35", "", RolloutOptions { soak_seconds: 60, ..AT_ONCE }).await;
        let mut wave_of = BTreeMap::new();
        for (number, wave) in (1..).zip(stored(&rig, &job).await.waves()) {
            wave_of.extend(wave.tasks.iter().map(|task| (task.resource.cluster.clone(), number)));
        }
        assert_eq!(wave_of.len(), 50);
        let (injected_fault, off_limits, seen) = Default::default();
        let mut trial = Trial { rig: &rig, rng: rng.into(), wave_of, injected_fault, off_limits, seen };
        trial.run(&job).await;
        assert!(trial.seen.contains("killed") && trial.seen.len() >= 3, "too tame: {:?}", trial.seen);
        assert!(trial.written().is_disjoint(&trial.off_limits));

        let at_end = rig.snapshot().await;
        for resource in at_end.resources().filter(|one| !trial.off_limits.contains(&one.cluster.id)) {
            if resource.pool.is_some() && resource.cluster.is_autopilot() {
                continue;
            }
            let sent = versions_sent(&rig, &resource.id());
            let failures =
                resource.operations().filter(|operation| operation.state == OperationState::Failed).count();
            let before = at_start.get(&resource.id()).unwrap().version().unwrap();
            assert_eq!(sent.len(), 1 + failures, "{}: {sent:?}", resource.id());
            assert!(sent.iter().all(|version| *version > before && Some(*version) == resource.version()));
            assert_eq!(resource.version().unwrap().minor().to_string(), "1.35");
        }
    }
}

/// Returns the versions in the writes to `id` that GKE accepted.
fn versions_sent(rig: &Rig, id: &ResourceId) -> Vec<Version> {
    let is_on_it =
        |write: &&Value| write["applied"] == true && write["path"] == format!("/v1/{}", id.api_name());
    let version = |write: &Value| {
        let body = &write["body"];
        body["nodeVersion"]
            .as_str()
            .or(body["update"]["desiredMasterVersion"].as_str())
            .unwrap()
            .parse()
            .unwrap()
    };
    rig.writes().iter().filter(is_on_it).map(version).collect()
}
