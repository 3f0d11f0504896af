//! This module executes a job's stages. The process can be killed at any point, because each action is stored before it starts.

mod apply;
mod gate;
mod live_job;

use std::collections::BTreeSet;

use live_job::{Flow, LiveJob, Stopped};

use super::error::JobError;
use super::gate_command::GateCommand;
use super::model::{Job, JobId, Stage, Task};
use super::proposal::Origin;
use super::status::WaitReason;
use super::store::Store;
use crate::change::{Executor, Guard, Policy};
use crate::checks::Checker;
use crate::clock::Clock;
use crate::files::off_thread;
use crate::gcp::Reader;
use crate::kubernetes::ClusterConnector;
use crate::poll::cloud::CloudStore;

/// Holds the clients and settings that the runner needs.
#[derive(Clone, Copy)]
pub struct Services<'a> {
    pub reader: &'a Reader,
    pub connector: &'a ClusterConnector,
    pub cloud: &'a CloudStore,
    pub executor: &'a Executor,
    pub store: &'a Store,
    pub policy: &'a Policy,
    pub checker: &'a Checker,
    pub clock: &'a Clock,
    pub endpoint: &'a str,
}

/// Says how far one driver runs a job.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum RunLimit {
    #[default]
    ToTheEnd,
    /// Leaves soaks, closed maintenance windows, approvals and busy clusters to the next driver.
    WhatIsDue,
    /// Only marks the job as resumed, and leaves it to the next driver.
    Nothing,
    /// Stops before this wave's approval or start.
    BeforeWave(usize),
    /// Sends the last step without waiting for it. The journal tracks its operation.
    UntilAllIsSent,
}

/// Holds the options for one run of a job.
#[derive(Clone, Debug, Default)]
pub struct RunOptions {
    pub limit: RunLimit,
    /// The guards to accept, which count only for the risks that the job stopped at.
    pub accept: BTreeSet<Guard>,
    /// The gate commands that the user has given to this process. They may run even if the job is a shared one.
    pub gate_commands: Vec<String>,
}

/// A `Runner` holds a job's lock and drives it through its stages.
pub struct Runner<'a> {
    services: Services<'a>,
    live_job: LiveJob<'a>,
    limit: RunLimit,
    /// The job's gate command, if it has one and is allowed to run it on this machine.
    command: Option<GateCommand>,
    /// The gate command need not run again: it has passed or has nothing to check, and the job has not waited since.
    command_is_fresh: tokio::sync::Mutex<bool>,
}

impl<'a> Runner<'a> {
    /// Locks and resumes a stored job. `show` is called on every change to the job.
    pub async fn acquire(
        services: Services<'a>,
        id: &JobId,
        options: &RunOptions,
        show: &'a (dyn Fn(&Job) + Sync),
    ) -> Result<Self, JobError> {
        let (store, id) = (services.store.clone(), id.clone());
        let (lock, mut job, commands) = off_thread(move || {
            let lock = store.lock(&id)?;
            lock.load().map(|(job, commands)| (lock, job, commands))
        })
        .await?;
        let (endpoint, context) = (services.endpoint.into(), services.policy.context.clone());
        job.check_origin(&Origin { endpoint, context, now: services.clock.now() })?;
        if options.limit == RunLimit::WhatIsDue {
            job.check_due()?;
        }
        let will_run = options.limit != RunLimit::Nothing && !job.status.is_finished();
        // Whoever can write to the bucket can put any command in a shared job.
        let command = match &job.options.gate_command {
            Some(stored) if services.store.is_shared() && will_run => {
                let allowed =
                    [&options.gate_commands[..], &services.policy.rollout.allowed_gate_commands].concat();
                Some(stored.allowed_here(&allowed).await?)
            }
            stored => stored.clone().filter(|_| will_run),
        };
        job.resume(&options.accept)?;
        let is_untouched = !job.tasks().any(Task::needs_health_check);
        let live_job = LiveJob::open(lock, job, commands, services.clock, show).await?;
        Ok(Self { services, live_job, limit: options.limit, command, command_is_fresh: is_untouched.into() })
    }

    pub async fn run(self) -> Job {
        tokio::select! {
            _ = self.advance() => {}
            never = self.live_job.sync_forever() => match never {},
        }
        self.live_job.close().await
    }

    async fn advance(&self) -> Flow {
        if self.limit == RunLimit::Nothing {
            return self.park(WaitReason::Driver).await;
        }
        while let Some((at, stage)) =
            self.live_job.read(|job| job.current_stage().map(|at| (at, job.stages[at].clone())))
        {
            let wave = self.live_job.read(|job| job.wave_number(at));
            match stage {
                Stage::Apply(_) if self.limit == RunLimit::BeforeWave(wave) => {
                    self.park(WaitReason::Driver).await?
                }
                Stage::Apply(_) => self.apply(at).await?,
                Stage::Gate { .. } => self.gate_after_wave(at).await?,
                Stage::Soak { .. } => self.soak(at, wave).await?,
                Stage::Approve { .. } => self.await_approval(at, wave + 1).await?,
            }
        }
        self.live_job.update_and_save(Job::finish).await
    }

    async fn park(&self, wait: WaitReason) -> Flow {
        self.live_job.update_and_save(|job| job.park(wait)).await?;
        Err(Stopped)
    }

    async fn soak(&self, stage: usize, wave: usize) -> Flow {
        let clock = self.services.clock;
        let until = self.live_job.update_and_save(|job| job.begin_soak(stage, clock.now())).await?;
        let wait = WaitReason::Soak { wave, until };
        if self.limit == RunLimit::WhatIsDue && clock.now() < until {
            self.gate_and_command(stage).await?;
            return self.park(wait).await;
        }
        self.monitor_health(stage, wait, || clock.now() >= until).await?;
        self.gate_and_command(stage).await?;
        self.live_job.update_and_save(|job| job.end_soak(stage)).await
    }

    async fn await_approval(&self, stage: usize, wave: usize) -> Flow {
        if self.limit == RunLimit::WhatIsDue || self.limit == RunLimit::BeforeWave(wave) {
            self.gate_and_command(stage).await?;
            return self.park(WaitReason::Approval { wave }).await;
        }
        let is_given = || self.live_job.read(|job| job.current_stage() != Some(stage));
        self.monitor_health(stage, WaitReason::Approval { wave }, is_given).await?;
        self.live_job.update_and_save(|job| job.wait_for(None)).await
    }
}
