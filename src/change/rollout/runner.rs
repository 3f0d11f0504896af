//! Drives a rollout, and can be killed at any point: each step's attempt is on disk before it is made.

use std::collections::BTreeSet;
use std::ops::Range;
use std::sync::{Mutex, MutexGuard, PoisonError};

use futures::StreamExt;

use super::{Health, Rollout, State, Store, Task, TaskState};
use crate::change::{ChangeId, Confirmed, Facts, Guard, Level, Outcome, OutcomeKind, Phase, Plan, Progress};
use crate::fleet::maintenance::Window;
use crate::text;

/// How many of the executor's pauses to wait before looking at a busy cluster again.
const WAIT: usize = 5;

/// A wave, and a task in it.
type Place = (usize, usize);

pub struct Runner<'a> {
    health: Health<'a>,
    store: &'a Store,
    rollout: Mutex<Rollout>,
    show: &'a (dyn Fn(&Rollout) + Sync),
    _lock: std::fs::File,
}

enum Turn {
    Go(Confirmed, Box<Facts>),
    AlreadySo,
    Wait(String),
    Stop(State, String),
}

impl<'a> Runner<'a> {
    /// Takes over a new rollout or a stored one. `accepted` adds to the risks of the steps that are left.
    pub fn take(
        health: Health<'a>,
        store: &'a Store,
        rollout: Rollout,
        accepted: &BTreeSet<Guard>,
        show: &'a (dyn Fn(&Rollout) + Sync),
    ) -> Result<Self, String> {
        let id = rollout.id.as_str().to_owned();
        let lock = store.lock(&rollout.id)?.ok_or(format!("Another process is driving rollout {id}."))?;
        // Its last driver may have moved it on between the read and the lock.
        let mut rollout = store.find(Some(&id)).unwrap_or(rollout);
        if rollout.endpoint != health.executor.endpoint() {
            return Err(format!("Rollout {id} was made for {}.", rollout.endpoint));
        } else if let Some(context) =
            rollout.context.as_ref().filter(|own| health.executor.policy().context.as_ref() != Some(own))
        {
            return Err(format!("Rollout {id} was made in the context {context}. Resume it with --context."));
        } else if rollout.state == State::Aborted {
            return Err(format!("Rollout {id} was aborted. Start a new one; it skips what is done."));
        }
        store.forget_pause(&rollout.id);
        (rollout.state, rollout.reason) = (State::Running, String::new());
        rollout
            .waves
            .iter_mut()
            .flat_map(|wave| &mut wave.tasks)
            .for_each(|task| task.accepted.extend(accepted));
        store.save(&rollout)?;
        Ok(Self { health, store, rollout: Mutex::new(rollout), show, _lock: lock })
    }

    fn rollout(&self) -> MutexGuard<'_, Rollout> {
        self.rollout.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn task(&self, (wave, task): Place) -> Task {
        self.rollout().waves[wave].tasks[task].clone()
    }

    /// Returns whether the change is on disk. If not, nothing more starts.
    fn record(&self, edit: impl FnOnce(&mut Rollout)) -> bool {
        let mut rollout = self.rollout();
        edit(&mut rollout);
        let failure = self.store.save(&rollout).err();
        failure.iter().for_each(|why| (rollout.state, rollout.reason) = (State::Failed, why.clone()));
        (self.show)(&rollout);
        failure.is_none()
    }

    fn record_task(&self, (wave, task): Place, edit: impl FnOnce(&mut Task)) -> bool {
        self.record(|rollout| edit(&mut rollout.waves[wave].tasks[task]))
    }

    fn note(&self, place: Place, detail: String) {
        if self.task(place).detail != detail {
            self.record_task(place, |task| task.detail = detail);
        }
    }

    /// A failure outranks a pause, and otherwise the first reason stands.
    fn stop(&self, state: State, reason: String) {
        self.record(|rollout| {
            if rollout.state == State::Running || (rollout.state == State::Paused && state == State::Failed) {
                (rollout.state, rollout.reason) = (state, reason);
            }
        });
    }

    fn may_start(&self) -> bool {
        let id = self.rollout().id.clone();
        let is_running = self.rollout().state == State::Running;
        if is_running && let Some(request) = self.store.requested(&id) {
            let (state, reason) = request.outcome();
            self.stop(state, reason);
        }
        self.rollout().state == State::Running
    }

    pub async fn run(self) -> Rollout {
        let Rollout { pace, waves, .. } = self.rollout().clone();
        for (number, wave) in waves.iter().enumerate().filter(|(_, wave)| wave.ended.is_none()) {
            let last_end = number.checked_sub(1).and_then(|last| self.rollout().waves[last].ended);
            let soaking = || {
                last_end.is_some_and(|at| {
                    self.health.executor.now().duration_since(at).as_secs().unsigned_abs() < pace.soak_seconds
                })
            };
            if soaking() {
                self.record(|rollout| rollout.reason = format!("Soaking after wave {number}."));
                while soaking() && self.may_start() {
                    self.health.executor.pause().await;
                }
                self.record(|rollout| rollout.reason.retain(|_| rollout.state != State::Running));
            }
            let lengths =
                wave.tasks.chunk_by(|a, b| a.resource.cluster == b.resource.cluster).map(<[Task]>::len);
            let clusters: Vec<Range<usize>> = lengths
                .scan(0, |start, length| Some(std::mem::replace(start, *start + length)..*start))
                .collect();
            futures::stream::iter(clusters)
                .for_each_concurrent(pace.max_parallel.max(1), |tasks| self.run_cluster(number, tasks))
                .await;
            if !self.rollout().waves[number].tasks.iter().all(Task::is_over) {
                return self.rollout().clone();
            }
            self.record(|rollout| rollout.waves[number].ended = Some(self.health.executor.now()));
        }
        self.record(|rollout| (rollout.state, rollout.reason) = (State::Done, String::new()));
        self.rollout().clone()
    }

    async fn run_cluster(&self, wave: usize, tasks: Range<usize>) {
        for place in tasks.map(|task| (wave, task)).filter(|place| !self.task(*place).is_over()) {
            let title = self.task(place).title;
            match self.run_task(place).await {
                Ok(Some(state)) => {
                    self.record_task(place, |task| (task.state, task.detail) = (state, String::new()));
                }
                Ok(None) => return,
                Err(why) => {
                    self.stop(State::Failed, format!("{title}: {why}"));
                    self.record_task(place, |task| (task.state, task.detail) = (TaskState::Failed, why));
                    return;
                }
            }
        }
    }

    /// `None` if the rollout was stopped before the step began.
    async fn run_task(&self, place: Place) -> Result<Option<TaskState>, String> {
        let executor = self.health.executor;
        let report = |progress: Progress| {
            if let Phase::Following(operation) = progress.phase {
                self.note(
                    place,
                    operation.progress.map_or(operation.state.to_string(), |(done, total)| {
                        format!("{done} of {total} done.")
                    }),
                );
            }
        };
        // The journal knows what became of an earlier attempt. It is never made again blindly.
        let task = self.task(place);
        let mut outcome = match &task.attempt {
            Some(attempt) => executor.outcome_of(attempt, &report).await?,
            None => None,
        };
        let was_attempted = outcome.as_ref().is_some_and(|outcome| outcome.kind != OutcomeKind::NotApplied);
        // Resuming a failed step means trying it anew.
        outcome.take_if(|outcome| {
            outcome.kind == OutcomeKind::NotApplied
                || (task.state == TaskState::Failed && outcome.kind != OutcomeKind::Unknown)
        });
        while outcome.is_none() {
            if !self.may_start() {
                return Ok(None);
            }
            match self.turn(&self.task(place)).await {
                Turn::AlreadySo if was_attempted => {
                    outcome = Some(Outcome { kind: OutcomeKind::Succeeded, detail: String::new() })
                }
                Turn::AlreadySo => return Ok(Some(TaskState::Skipped)),
                Turn::Stop(State::Failed, why) => return Err(why),
                Turn::Stop(state, why) => self.stop(state, format!("{}: {why}", task.title)),
                Turn::Wait(why) => {
                    self.note(place, why);
                    for _ in 0..WAIT {
                        executor.pause().await;
                    }
                }
                Turn::Go(confirmed, facts) => {
                    let (attempt, known) = (ChangeId::random(), self.health.known_trouble(&facts));
                    let begin = |task: &mut Task| {
                        (task.state, task.attempt, task.detail) =
                            (TaskState::Running, Some(attempt.clone()), String::new());
                        task.known_trouble.extend(known.into_iter().filter(|_| !was_attempted));
                    };
                    if self.may_start() && self.record_task(place, begin) {
                        // If the cluster moved between the two reads, the next turn plans on what it is now.
                        outcome = Some(executor.run(&attempt, confirmed, true, &report).await)
                            .filter(|outcome| outcome.kind != OutcomeKind::Blocked);
                    }
                }
            }
        }
        if let Some(outcome) = outcome.filter(|outcome| outcome.kind != OutcomeKind::Succeeded) {
            return Err(outcome.detail);
        }
        self.note(place, "Waiting for it to be healthy.".into());
        self.health
            .await_healthy(&task.resource, &self.task(place).known_trouble)
            .await
            .map(|()| Some(TaskState::Done))
    }

    async fn turn(&self, task: &Task) -> Turn {
        let executor = self.health.executor;
        let facts = match executor.facts(&task.resource.cluster).await {
            Ok(facts) => facts,
            Err(problem) if problem.is_passing() => return Turn::Wait(problem.message),
            Err(problem) => return Turn::Stop(State::Paused, problem.to_string()),
        };
        let plan = match Plan::new(&task.resource, &task.change, &facts, executor.policy()) {
            Ok(plan) => plan,
            Err(why) => return Turn::Stop(State::Failed, why),
        };
        let window = Window::of(&facts.cluster, facts.now).filter(|_| self.rollout().pace.in_window);
        let closed = window.filter(|window| window.next(facts.now).is_none_or(|start| start > facts.now));
        let running = facts
            .known_operations()
            .iter()
            .find(|operation| operation.is_active() && operation.is_on(&task.resource));
        let busy = plan
            .verdicts()
            .iter()
            .find(|verdict| verdict.guard == Guard::Busy)
            .map(|verdict| verdict.reason.clone());
        let objections = plan.objections(&task.accepted);
        let pool = task.resource.pool.as_ref().and_then(|name| facts.cluster.pool(name));
        let is_half_done = pool.is_some_and(|pool| pool.is_half_upgraded(facts.known_operations()));
        match (busy.or(running.map(|operation| format!("{} is running.", operation.id))), closed) {
            (Some(why), _) if facts.operations.as_ref().is_err_and(|problem| !problem.is_passing()) => {
                Turn::Stop(State::Paused, why)
            }
            (Some(why), _) => Turn::Wait(format!("Waiting: {why}")),
            _ if plan.is_blocked() => Turn::Stop(
                State::Failed,
                text::join(objections.iter().filter(|verdict| verdict.level == Level::Block), " "),
            ),
            // A setting reads as changed from the start, and GKE doesn't document that sending it again reaches the other nodes.
            _ if plan.steps().is_empty() && task.recreates != Some(0) && is_half_done => {
                let why = format!(
                    "Only some of its nodes were recreated. Finish that with `fleetglass resume {}`, or roll it back, and then resume the rollout.",
                    task.resource
                );
                Turn::Stop(State::Failed, why)
            }
            _ if plan.steps().is_empty() => Turn::AlreadySo,
            (_, Some(window)) => {
                Turn::Wait(format!("Waiting for its window: {}.", window.next_in_words(facts.now)))
            }
            _ => match plan.confirm(&task.accepted) {
                Ok(confirmed) => Turn::Go(confirmed, Box::new(facts)),
                Err(new) => Turn::Stop(
                    State::Paused,
                    format!("There is a new {} Resume with --accept to go on.", text::join(new, " ")),
                ),
            },
        }
    }
}
