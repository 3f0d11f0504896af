//! `rollout`: one reviewed plan over many clusters.

use std::collections::BTreeSet;
use std::num::NonZeroUsize;
use std::sync::{Mutex, PoisonError};

use indicatif::{ProgressBar, ProgressStyle};

use super::args::{Consent, guard};
use crate::change::rollout::{
    Goal, Health, Pace, Proposal, Request, Rollout, Runner, State, TaskState, read_facts,
};
use crate::change::{Assignment, Change, Guard};
use crate::cli::exit::{Done, Exit, Failure};
use crate::cli::output::{self, Format};
use crate::cli::prompt;
use crate::cli::reading::require_something;
use crate::cli::setup::Setup;
use crate::fleet::{Resource, VersionPrefix, catalogue};
use crate::poll::Depth;
use crate::report::{self, Block, Cell};
use crate::text;

#[derive(Debug, clap::Subcommand)]
pub enum Command {
    /// Upgrade what --filter selects, in waves
    #[command(
        after_help = "Example:\n  fleetglass rollout upgrade --to 1.35 --filter label.env=staging --soak 30m"
    )]
    Upgrade {
        /// 1.35, 1.35.8 or a whole version [default: each channel's target]
        #[arg(long, value_name = "VERSION")]
        to: Option<VersionPrefix>,
        #[command(flatten)]
        how: How,
    },
    /// Change settings on what --filter selects, in waves
    #[command(
        after_help = "Example:\n  fleetglass rollout set readonly-port=closed --filter readonly_port=open,unset"
    )]
    Set {
        /// All of a pool's, or all of a cluster's
        #[arg(value_name = "PATH=VALUE", required = true)]
        assignments: Vec<Assignment>,
        #[command(flatten)]
        how: How,
    },
    /// List the rollouts, newest first
    #[command(after_help = "Example:\n  fleetglass rollout list -o json")]
    List,
    /// Show every wave and step of a rollout
    #[command(after_help = "Example:\n  fleetglass rollout status")]
    Status(Which),
    /// Start no more steps until it is resumed
    #[command(after_help = "Example:\n  fleetglass rollout pause 3fa9c21e")]
    Pause(Which),
    /// Go on with a paused, failed or interrupted rollout
    #[command(after_help = "Example:\n  fleetglass rollout resume 3fa9c21e --accept exclusion")]
    Resume {
        #[command(flatten)]
        which: Which,
        /// Accept a new risk for the steps that are left
        #[arg(long, value_name = "GUARD", value_delimiter = ',', value_parser = guard)]
        accept: Vec<Guard>,
        /// Its plan is already confirmed, so this changes nothing
        #[arg(long, short, hide = true)]
        yes: bool,
    },
    /// Start no more steps, for good; nothing is undone
    #[command(after_help = "Example:\n  fleetglass rollout abort 3fa9c21e")]
    Abort(Which),
}

#[derive(Debug, clap::Args)]
pub struct Which {
    /// An id from `fleetglass rollout list` [default: the latest]
    rollout: Option<String>,
}

#[derive(Debug, clap::Args)]
#[command(
    mut_arg("dry_run", |arg| arg.help("Print every wave and step, and send nothing")),
    mut_arg("no_wait", |arg| arg.help("Store the confirmed rollout and send nothing; `fleetglass rollout resume` drives it"))
)]
pub struct How {
    /// Clusters at once within a wave [default: 4]
    #[arg(long, value_name = "N")]
    max_parallel: Option<NonZeroUsize>,
    /// How long to wait between waves, such as 30m
    #[arg(long, value_name = "DURATION", value_parser = seconds)]
    soak: Option<u64>,
    /// Start steps only inside each cluster's maintenance window
    #[arg(long)]
    in_window: bool,
    #[command(flatten)]
    consent: Consent,
}

fn seconds(text: &str) -> Result<u64, &'static str> {
    crate::fleet::duration(text)
        .map(|length| length.as_secs().unsigned_abs())
        .ok_or("expected a length such as 90s, 30m or 24h")
}

pub async fn run(setup: &Setup, command: Command) -> Done {
    let (store, format, now) = (setup.rollouts(), setup.options.format(), setup.clock.now());
    let find = |which: Which| store.find(which.rollout.as_deref()).map_err(Failure::failed);
    let ask = |which, request| {
        let id = find(which)?.id;
        let is_driven = store.request(&id, request).map_err(Failure::failed)?;
        output::say(format!(
            "Rollout {} starts no more steps{}.{}",
            id.as_str(),
            if request == Request::Abort {
                ", for good".into()
            } else {
                format!(" until {}", id.resume_command())
            },
            if is_driven { " Those under way are followed to their end." } else { "" }
        ));
        Ok::<_, Failure>(())
    };
    match command {
        Command::Upgrade { to, how } => return start(setup, Goal::Upgrade(to), |_| true, how).await,
        Command::Set { assignments, how } => {
            let is_clusters = |a: &Assignment| {
                catalogue::find(catalogue::POOL, &a.path).is_none()
                    && catalogue::find(catalogue::CLUSTER, &a.path).is_some()
            };
            let on_clusters = assignments.iter().any(is_clusters);
            return start(
                setup,
                Goal::Apply(Change::Set(assignments)),
                |resource| resource.pool.is_none() == on_clusters,
                how,
            )
            .await;
        }
        Command::Resume { .. } if setup.policy.read_only.is_some() => {
            return Err(Exit::Refused.because("Refused by read-only. Nothing was sent."));
        }
        Command::Resume { which, accept, .. } => {
            super::load_sources(setup)?;
            return drive(setup, find(which)?, &accept.into_iter().collect(), true).await;
        }
        Command::Pause(which) => ask(which, Request::Pause)?,
        Command::Abort(which) => ask(which, Request::Abort)?,
        Command::List => {
            let (mut all, failures) = store.all();
            failures.iter().for_each(output::warn);
            all.reverse();
            all.iter_mut().for_each(|rollout| store.notice_if_abandoned(rollout));
            output::rows(format, &report::rollout::columns(), &all, now)?;
        }
        Command::Status(which) => {
            let mut rollout = find(which)?;
            store.notice_if_abandoned(&mut rollout);
            let head = vec![
                Block::heading(&rollout.title),
                Block::Text(Cell::plain(format!("{}. {}", rollout.state, rollout.reason))),
            ];
            match format {
                Format::Table => output::page(&[head, report::rollout::waves(&rollout.waves)].concat())?,
                _ => output::rows(
                    format,
                    &report::rollout::step_columns(),
                    &report::rollout::steps(&rollout.waves),
                    now,
                )?,
            }
        }
    }
    Ok(Exit::Done)
}

async fn start(setup: &Setup, goal: Goal, is_subject: impl Fn(&Resource) -> bool, how: How) -> Done {
    let consent = &how.consent;
    super::require_consent(consent)?;
    if setup.is_saved() {
        return Err(Exit::Refused.because("Refused by read-only: this is a saved fleet."));
    }
    super::load_sources(setup)?;
    let (snapshot, filter) = setup.fleet(Depth::Sizes).await?;
    require_something(&snapshot)?;
    let selected: Vec<_> = snapshot
        .resources()
        .filter(|resource| is_subject(resource) && filter.matches(resource))
        .map(|resource| resource.id())
        .collect();
    if selected.is_empty() && snapshot.lists_every_cluster() {
        return Err(Failure::usage("The filter selects nothing that this can change."));
    }
    let executor = setup.executor().await?;
    let pace = Pace {
        max_parallel: how.max_parallel.map_or(Pace::default().max_parallel, usize::from),
        soak_seconds: how.soak.unwrap_or(0),
        in_window: how.in_window,
    };
    let proposal =
        Proposal::new(&goal, &selected, &read_facts(executor, &selected).await?, &setup.policy, pace)
            .map_err(Failure::usage)?;

    let page = report::rollout::preview(&proposal);
    match setup.options.format() {
        _ if !consent.dry_run => output::page_aside(&page),
        Format::Table => output::page(&page)?,
        format => {
            output::rows(
                format,
                &report::rollout::step_columns(),
                &report::rollout::steps(&proposal.waves),
                setup.clock.now(),
            )?;
            proposal.verdicts.iter().for_each(|(id, verdict)| output::say(format!("{id}: {verdict}")));
        }
    }
    let (blocks, mut accepted) = (proposal.blocks(), consent.accepted());
    let whole = if snapshot.lists_every_cluster() { Exit::Done } else { Exit::Partial };
    if !blocks.is_empty() {
        return Err(super::refused_by(&blocks));
    } else if consent.dry_run || proposal.waves.is_empty() {
        return Ok(whole);
    } else if !consent.yes {
        accepted = prompt::confirm(proposal.risks(), "rollout", &accepted).await?;
    }
    let rollout = proposal.confirm(&accepted, executor).map_err(|risks| super::refused_by(&risks))?;
    drive(setup, rollout, &BTreeSet::new(), !consent.no_wait).await.map(|_| whole)
}

/// Without `wait`, the rollout is only stored: its steps need a process to drive them.
async fn drive(setup: &Setup, rollout: Rollout, accepted: &BTreeSet<Guard>, wait: bool) -> Done {
    let (store, id) = (setup.rollouts(), rollout.id.as_str().to_owned());
    let style = ProgressStyle::with_template("{bar:30} {pos}/{len} {wide_msg}")
        .unwrap_or(ProgressStyle::default_bar())
        .progress_chars(&output::for_people("█░"));
    let (bar, last) =
        (ProgressBar::new(rollout.progress().1.into()).with_style(style), Mutex::new(rollout.clone()));
    let show = |now: &Rollout| {
        let before =
            std::mem::replace(&mut *last.lock().unwrap_or_else(PoisonError::into_inner), now.clone());
        // On a terminal, what is under way stays in the bar.
        let is_news = |state| bar.is_hidden() || !matches!(state, TaskState::Running | TaskState::Waiting);
        for (_, task) in before
            .tasks()
            .zip(now.tasks())
            .filter(|(was, is)| (was.state, &was.detail) != (is.state, &is.detail) && is_news(is.state))
        {
            bar.suspend(|| {
                output::say(format!("{}: {}. {}", task.state, task.title, task.detail).trim_end())
            });
        }
        if bar.is_hidden()
            && now.state == State::Running
            && !now.reason.is_empty()
            && now.reason != before.reason
        {
            output::say(&now.reason);
        }
        let busy = now.tasks().filter(|task| {
            task.state == TaskState::Running || (task.state == TaskState::Waiting && !task.detail.is_empty())
        });
        bar.set_position(now.progress().0.into());
        bar.set_message(output::for_people(&text::printable(
            &(now.reason.clone()
                + &text::join(busy.map(|task| format!("{} {}", task.resource.short(), task.detail)), ", ")),
        )));
    };
    let health = Health { executor: setup.executor().await?, checker: &setup.checker };
    let resume = rollout.id.resume_command();
    let runner = Runner::take(health, &store, rollout, accepted, &show).map_err(Failure::failed)?;
    if !wait {
        output::print(&format!("{id}\n"))?;
        output::say(format!("The rollout is stored, and nothing is sent yet. {resume} drives it."));
        return Ok(Exit::Done);
    }
    output::say(format!("Rollout {id}"));
    let ended = tokio::select! {
        ended = runner.run() => ended,
        _ = tokio::signal::ctrl_c() => return Err(Failure::failed(last.lock().unwrap_or_else(PoisonError::into_inner).farewell())),
    };
    bar.finish_and_clear();
    output::rows(
        setup.options.format(),
        &report::rollout::columns(),
        std::slice::from_ref(&ended),
        setup.clock.now(),
    )?;
    let next = if ended.state == State::Aborted { String::new() } else { format!(" {resume} goes on.") };
    if ended.state == State::Done { Ok(Exit::Done) } else { Err(Failure::failed(ended.standing() + &next)) }
}
