//! This module executes a job's stages. The process can be killed at any point, because each action is stored before it starts.

mod apply;
mod gate;
mod ledger;

use std::collections::BTreeSet;

use ledger::{Flow, Ledger, Stopped};

use super::command::GateCommand;
use super::model::{Job, JobId, Stage, Task};
use super::proposal::Origin;
use super::status::Wait;
use super::store::{JobError, Store};
use crate::change::{Executor, Guard, Policy};
use crate::checks::Checker;
use crate::clock::Clock;
use crate::files::off_thread;
use crate::gcp::Reader;
use crate::kubernetes::Dialler;
use crate::poll::cloud::CloudStore;

/// Holds the clients and settings that the runner needs.
#[derive(Clone, Copy)]
pub struct Services<'a> {
    pub reader: &'a Reader,
    pub dialler: &'a Dialler,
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
pub enum Extent {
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
pub struct Orders {
    pub extent: Extent,
    /// The guards to accept, which count only for the risks that the job stopped at.
    pub accept: BTreeSet<Guard>,
    /// The gate commands that the user has given to this process. They may run even if the job is a shared one.
    pub gate_commands: Vec<String>,
}

/// A `Runner` holds a job's lock and drives it through its stages.
pub struct Runner<'a> {
    services: Services<'a>,
    ledger: Ledger<'a>,
    extent: Extent,
    /// The job's gate command, if it has one and is allowed to run it on this machine.
    command: Option<GateCommand>,
    /// The gate command need not run again: it has passed or has nothing to check, and the job has not waited since.
    command_is_fresh: tokio::sync::Mutex<bool>,
}

impl<'a> Runner<'a> {
    /// Locks and resumes a stored job. `show` is called on every change to the job.
    pub async fn take(
        services: Services<'a>,
        id: &JobId,
        orders: &Orders,
        show: &'a (dyn Fn(&Job) + Sync),
    ) -> Result<Self, JobError> {
        let (store, id) = (services.store.clone(), id.clone());
        let (held, mut job, posted) = off_thread(move || {
            let held = store.hold(&id)?;
            held.load().map(|(job, posted)| (held, job, posted))
        })
        .await?;
        let (endpoint, context) = (services.endpoint.into(), services.policy.context.clone());
        job.check_origin(&Origin { endpoint, context, now: services.clock.now() })?;
        if orders.extent == Extent::WhatIsDue {
            job.check_due()?;
        }
        let will_run = orders.extent != Extent::Nothing && !job.status.is_over();
        // Whoever can write to the bucket can put any command in a shared job.
        let command = match &job.pace.gate_command {
            Some(stored) if services.store.is_shared() && will_run => {
                let allowed =
                    [&orders.gate_commands[..], &services.policy.rollout.allowed_gate_commands].concat();
                Some(stored.allowed_here(&allowed).await?)
            }
            stored => stored.clone().filter(|_| will_run),
        };
        job.resume(&orders.accept)?;
        let is_untouched = !job.tasks().any(Task::is_watched);
        let ledger = Ledger::open(held, job, posted, services.clock, show).await?;
        Ok(Self { services, ledger, extent: orders.extent, command, command_is_fresh: is_untouched.into() })
    }

    pub async fn run(self) -> Job {
        tokio::select! {
            _ = self.advance() => {}
            never = self.ledger.keep_up() => match never {},
        }
        self.ledger.close().await
    }

    async fn advance(&self) -> Flow {
        if self.extent == Extent::Nothing {
            return self.park(Wait::Driver).await;
        }
        while let Some((at, stage)) =
            self.ledger.read(|job| job.current_stage().map(|at| (at, job.stages[at].clone())))
        {
            let wave = self.ledger.read(|job| job.wave_number(at));
            match stage {
                Stage::Apply(_) if self.extent == Extent::BeforeWave(wave) => self.park(Wait::Driver).await?,
                Stage::Apply(_) => self.apply(at).await?,
                Stage::Gate { .. } => self.gate_after_wave(at).await?,
                Stage::Soak { .. } => self.soak(at, wave).await?,
                Stage::Approve { .. } => self.await_approval(at, wave + 1).await?,
            }
        }
        self.ledger.record(Job::finish).await
    }

    async fn park(&self, wait: Wait) -> Flow {
        self.ledger.record(|job| job.park(wait)).await?;
        Err(Stopped)
    }

    async fn soak(&self, stage: usize, wave: usize) -> Flow {
        let clock = self.services.clock;
        let until = self.ledger.record(|job| job.begin_soak(stage, clock.now())).await?;
        let wait = Wait::Soak { wave, until };
        if self.extent == Extent::WhatIsDue && clock.now() < until {
            self.gate_in_full(stage).await?;
            return self.park(wait).await;
        }
        self.keep_watch(stage, wait, || clock.now() >= until).await?;
        self.gate_in_full(stage).await?;
        self.ledger.record(|job| job.end_soak(stage)).await
    }

    async fn await_approval(&self, stage: usize, wave: usize) -> Flow {
        if self.extent == Extent::WhatIsDue || self.extent == Extent::BeforeWave(wave) {
            self.gate_in_full(stage).await?;
            return self.park(Wait::Approval { wave }).await;
        }
        let is_given = || self.ledger.read(|job| job.current_stage() != Some(stage));
        self.keep_watch(stage, Wait::Approval { wave }, is_given).await?;
        self.ledger.record(|job| job.wait_for(None)).await
    }
}
