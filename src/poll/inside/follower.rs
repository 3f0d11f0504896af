//! This module keeps one cluster's workloads up to date. It polls them, or watches them while the user views the cluster.

use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use tokio::sync::{Notify, Semaphore, watch};
use tokio::time::{Instant, sleep, sleep_until};

use super::read::Visit;
use super::{Insides, Plan};
use crate::fleet::workloads::{Name, Node, Pod, Workloads};
use crate::fleet::{Cause, ClusterId, ClusterView, Observed, Problem, Snapshot};
use crate::kubernetes::{Dialler, Watched};

/// A cluster that is private or denies access is retried after this many refresh intervals.
const RARELY: u32 = 20;
/// A watch with no events for this many refresh intervals is not trusted. A healthy one sends a bookmark about once a minute.
const SILENT_FOR: u32 = 3;
/// A cluster that stops responding is retried at the usual interval for this long, because its control plane may be upgrading.
const GRACE: Duration = Duration::from_secs(30 * 60);
/// On average, the fleet's clusters are polled no faster than one per this interval.
const FLEET_PACE: Duration = Duration::from_millis(500);
/// Watch events that arrive within this time of each other are published together.
const GATHER: Duration = Duration::from_millis(300);
const HAZARDS_LAST: Duration = Duration::from_secs(600);

/// Carries the supervisor's requests to a `ClusterPoller`.
pub struct Signals {
    pub refresh: Notify,
    pub in_view: watch::Sender<bool>,
    kubelets: Mutex<Vec<Name>>,
    wants_kubelets: Notify,
}

impl Signals {
    pub fn new(is_in_view: bool) -> Self {
        let (refresh, kubelets, wants_kubelets) = Default::default();
        Self { refresh, in_view: watch::Sender::new(is_in_view), kubelets, wants_kubelets }
    }

    pub fn ask_for_kubelets(&self, nodes: Vec<Name>) {
        self.kubelets.lock().unwrap_or_else(PoisonError::into_inner).extend(nodes);
        self.wants_kubelets.notify_one();
    }

    fn take_kubelets(&self) -> Vec<Name> {
        std::mem::take(&mut self.kubelets.lock().unwrap_or_else(PoisonError::into_inner))
    }

    async fn until_in_view(&self, wanted: bool) {
        self.in_view.subscribe().wait_for(|is_in_view| *is_in_view == wanted).await.ok();
    }
}

/// A `ClusterPoller` is the task that reads and publishes one cluster's workloads.
pub struct Follower {
    id: ClusterId,
    plan: Arc<Plan>,
    fleet: watch::Receiver<Snapshot>,
    publish: watch::Sender<Insides>,
    workloads: Workloads,
    hazards_read: Option<Instant>,
    answered: Option<Instant>,
}

impl Follower {
    pub fn new(
        id: ClusterId,
        plan: Arc<Plan>,
        fleet: watch::Receiver<Snapshot>,
        publish: watch::Sender<Insides>,
    ) -> Self {
        Self { id, plan, fleet, publish, workloads: Workloads::default(), hazards_read: None, answered: None }
    }

    pub async fn run(mut self, turns: Arc<Semaphore>, signals: Arc<Signals>) {
        let plan = self.plan.clone();
        loop {
            self.until_fresh().await;
            // The cluster in view doesn't wait for a permit.
            let turn = tokio::select! {
                biased;
                () = signals.until_in_view(true) => None,
                turn = turns.acquire() => turn.ok(),
            };
            let outcome = match Visit::begin(&plan.dialler, self.view().await, plan.clock.now()).await {
                Ok(visit) => Box::pin(self.visit(visit, &signals, turn)).await,
                Err(problem) => {
                    drop(turn);
                    Err(problem)
                }
            };
            if let Err(problem) = outcome {
                self.fail(problem);
            }
            self.publish();
            self.rest(&signals).await;
        }
    }

    /// Never returns if the cluster has left the fleet. The supervisor aborts this task soon afterwards.
    async fn view(&self) -> ClusterView {
        let found = self.fleet.borrow().get(&self.id.clone().into());
        match found {
            Some(resource) => resource.view,
            None => std::future::pending().await,
        }
    }

    /// Waits while the cluster's GKE data is stale. Meanwhile the cluster is not contacted, and its workloads are marked stale too.
    async fn until_fresh(&mut self) {
        if self.view().await.is_stale() {
            self.workloads.outdate();
            self.publish();
            let id = self.id.clone().into();
            self.fleet.wait_for(|fleet| fleet.get(&id).is_some_and(|one| !one.is_stale())).await.ok();
        }
    }

    fn fail(&mut self, problem: Problem) {
        if self.workloads.failure.as_ref().map(|old| old.cause) != Some(problem.cause) {
            tracing::info!(cluster = %self.id, "{}", crate::text::printable(&problem.message));
        }
        self.workloads.fail(problem);
    }

    fn publish(&self) {
        let new = self.workloads.clone().counted();
        self.publish.send_if_modified(|insides| {
            let has_changed = insides.get(&self.id) != Some(&new);
            if has_changed {
                insides.insert(self.id.clone(), new);
            }
            has_changed
        });
    }

    fn may_be_restarting(&self, problem: &Problem) -> bool {
        problem.cause == Cause::Unreachable && self.answered.is_some_and(|at| at.elapsed() < GRACE)
    }

    /// Expires the cached upgrade hazards, and drops the kubelet reads that failed.
    fn refresh(&mut self) {
        self.hazards_read = None;
        self.workloads.kubelets.retain(|_, kubelet| kubelet.problem().is_none());
    }

    async fn rest(&mut self, signals: &Signals) {
        let clusters = self.publish.borrow().len().try_into().unwrap_or(u32::MAX);
        let pause = match &self.workloads.failure {
            Some(problem) if Dialler::is_lasting(problem) && !self.may_be_restarting(problem) => {
                self.plan.refresh * RARELY
            }
            Some(_) if *signals.in_view.borrow() => self.plan.refresh,
            _ => (self.plan.refresh * 2).max(FLEET_PACE * clusters),
        };
        // Selecting an unreachable cluster doesn't trigger a retry.
        let can_be_watched = self.workloads.failure.is_none();
        tokio::select! {
            () = sleep(pause.mul_f64(0.85 + 0.3 * fastrand::f64())) => {}
            () = signals.refresh.notified() => self.refresh(),
            () = signals.wants_kubelets.notified() => {}
            () = signals.until_in_view(true), if can_be_watched => {}
        }
    }

    async fn visit(&mut self, visit: Visit<'_>, signals: &Signals, turn: impl Send) -> Result<(), Problem> {
        let is_in_view = *signals.in_view.borrow();
        // Read the summary first even for the cluster in view, because listing all its Pods may take seconds.
        let reach = if is_in_view { super::Reach::Rows } else { self.plan.reach };
        visit.read(reach, &mut self.workloads).await;
        visit.read_kubelets(signals.take_kubelets(), &mut self.workloads).await;
        drop(turn);
        self.answered = Some(Instant::now());
        if !*signals.in_view.borrow() {
            return Ok(());
        }
        self.publish();
        let watched = self.watch(visit, signals).await;
        self.workloads.pods = Observed::NotAsked;
        self.workloads.events = Observed::NotAsked;
        watched
    }

    /// Watches nodes and Pods, and polls everything else, until the cluster leaves the view or stops responding.
    async fn watch(&mut self, mut visit: Visit<'_>, signals: &Signals) -> Result<(), Problem> {
        let (api, changed, refresh) = (visit.api.clone(), Notify::new(), self.plan.refresh);
        let (nodes, pods) = (Watched::<Node>::default(), Watched::<Pod>::default());
        let rest = |problem: Option<&Problem>| match problem {
            Some(problem) if problem.cause == Cause::Permission => refresh * RARELY,
            _ => refresh,
        };
        loop {
            tokio::select! {
                () = signals.until_in_view(false) => return Ok(()),
                () = signals.refresh.notified() => self.refresh(),
                never = api.keep_up_to_date(&nodes, || changed.notify_one(), rest, refresh * SILENT_FOR) => match never {},
                never = api.keep_up_to_date(&pods, || changed.notify_one(), rest, refresh * SILENT_FOR) => match never {},
                problem = self.take_in(&mut visit, signals, &changed, &nodes, &pods) => return Err(problem),
            }
        }
    }

    /// Publishes watch events, and polls what is not watched. Returns only when the API server stops responding.
    async fn take_in(
        &mut self,
        visit: &mut Visit<'_>,
        signals: &Signals,
        changed: &Notify,
        nodes: &Watched<Node>,
        pods: &Watched<Pod>,
    ) -> Problem {
        let mut poll_at = Instant::now();
        loop {
            tokio::select! {
                () = changed.notified() => {}
                () = signals.wants_kubelets.notified() => {}
                () = sleep_until(poll_at) => {}
            }
            visit.view = self.view().await;
            visit.now = self.plan.clock.now();
            if let Some(nodes) = nodes.news() {
                self.workloads.nodes = Observed::of(nodes, visit.now);
            }
            if let Some(pods) = pods.news() {
                visit.take_pods(pods, &mut self.workloads);
            }
            visit.read_kubelets(signals.take_kubelets(), &mut self.workloads).await;
            if Instant::now() >= poll_at {
                if let Err(problem) = visit.api.check_pulse().await {
                    return problem;
                }
                self.answered = Some(Instant::now());
                self.poll_the_rest(visit).await;
                poll_at = Instant::now() + self.plan.refresh / 2;
            }
            self.publish();
            sleep(GATHER).await;
        }
    }

    async fn poll_the_rest(&mut self, visit: &Visit<'_>) {
        visit.read_reasons(&mut self.workloads).await;
        self.publish();
        visit.read_budgets(&mut self.workloads).await;
        visit.find_unjoined(&mut self.workloads).await;
        if self.hazards_read.is_none_or(|at| at.elapsed() >= HAZARDS_LAST) {
            visit.read_hazards(&mut self.workloads).await;
            self.hazards_read = Some(Instant::now());
        }
    }
}
