//! From flags, the config file and the environment to a fleet that can be read.

use std::sync::OnceLock;
use std::time::Duration;

use tempfile::TempDir;

use super::args::Options;
use super::exit::{Exit, Failure};
use super::{logging, output};
use crate::change::{Executor, Journal, Policy};
use crate::checks::Checker;
use crate::clock::Clock;
use crate::config::{Config, Context, Directories};
use crate::drift::{Loader, Sources};
use crate::fleet::{Filter, IdQuery, Resource, Scope, Snapshot};
use crate::gcp::{self, Endpoints, Login, gcloud};
use crate::poll::{self, Depth};
use crate::saved;
use crate::sim::{Simulator, Spec};

const NO_PROJECT: &str = "No project to watch. Pass --project ID (or --folder, --organization, --all-projects), or run \
    `gcloud config set project ID`. If you haven't logged in, run `gcloud auth login` too.\n\
    To look around without an account, run `fleetglass --demo`.";

pub const DEMO_SOURCES: [(&str, &str); 3] = [
    ("baseline.toml", include_str!("../../assets/demo/baseline.toml")),
    ("ledger.tfstate", include_str!("../../assets/demo/ledger.tfstate")),
    ("search.yaml", include_str!("../../assets/demo/search.yaml")),
];

pub struct Setup {
    pub options: Options,
    pub config: Config,
    context: Context,
    pub policy: Policy,
    pub checker: Checker,
    pub clock: Clock,
    directories: Directories,
    demo: Option<(Simulator, TempDir)>,
    executor: OnceLock<std::sync::Arc<Executor>>,
}

impl Setup {
    pub async fn new(options: Options) -> Result<Self, Failure> {
        let sources = [
            ("--demo", options.is_demo()),
            ("--from", !options.from.is_empty()),
            ("--endpoint", options.endpoint.is_some()),
        ];
        if let [(first, _), (second, _), ..] =
            sources.iter().filter(|(_, given)| *given).collect::<Vec<_>>()[..]
        {
            return Err(Failure::usage(format!(
                "{first} and {second} each say where the fleet comes from. Give one."
            )));
        }
        let (clock, mut demo) = (Clock::system(), None);
        let directories = if options.is_demo() {
            let spec = Spec::demo(options.demo_projects.map(usize::from)).map_err(Failure::failed)?;
            let simulator = Simulator::start(spec, ([127, 0, 0, 1], 0).into(), clock.clone())
                .await
                .map_err(Failure::failed)?;
            let folder = TempDir::with_prefix("fleetglass-demo-")
                .map_err(|e| Failure::failed(format!("Can't make a temporary folder: {e}.")))?;
            Directories::under(demo.insert((simulator, folder)).1.path())
        } else {
            Directories::of_user().map_err(Failure::failed)?
        };
        let config = match &options.config {
            Some(path) => Config::load(path, true),
            None if options.is_demo() => Config::parse(include_str!("../../assets/demo/config.toml")),
            None => Config::load(&directories.config_file(), false),
        };
        let config = config.map_err(Failure::usage)?;
        let context = config.context(options.context.as_deref()).map_err(Failure::usage)?;
        let reasons = [
            (!options.from.is_empty(), "This is a saved fleet, given with --from."),
            (options.read_only, "Read-only mode is on, by --read-only."),
            (context.read_only, "Read-only mode is on, by read_only in the config file."),
        ];
        let read_only = reasons.into_iter().find_map(|(applies, reason)| applies.then_some(reason));
        let policy = Policy {
            read_only,
            protected: config.protected.clone(),
            growth: config.guards,
            order: config.rollout.clone(),
            sources: Default::default(),
        };
        let checker = Checker::new(&config).map_err(Failure::usage)?;
        Ok(Self {
            options,
            config,
            context,
            policy,
            checker,
            clock,
            directories,
            demo,
            executor: OnceLock::new(),
        })
    }

    pub fn journal(&self) -> Journal {
        Journal::new(self.directories.state())
    }

    pub fn rollouts(&self) -> crate::change::rollout::Store {
        crate::change::rollout::Store::new(self.directories.state())
    }

    pub fn cache(&self, executor: &Executor, scope: &Scope) -> Option<saved::Cache> {
        let cache = || {
            saved::Cache::new(
                self.directories.cache(),
                executor.reader().identity(),
                executor.endpoint(),
                scope,
            )
        };
        (self.config.cache && self.demo.is_none()).then(cache)
    }

    pub fn loader(&self) -> Result<Loader, Failure> {
        let (against, config) = (&self.options.against, &self.config.drift);
        if against.iter().chain(&self.options.from).filter(|path| *path == "-").count() > 1 {
            return Err(Failure::usage("Standard input can be read only once."));
        }
        Ok(match against.is_empty() {
            false => Loader { paths: against.clone(), ..Loader::default() },
            true if self.demo.is_some() && self.options.config.is_none() => {
                Loader { built_in: DEMO_SOURCES.into(), ..Loader::default() }
            }
            true => Loader {
                paths: config.against.clone(),
                commands: config.command.clone(),
                ..Loader::default()
            },
        })
    }

    /// Loads the declared state, which the `owned` guard then goes by.
    pub fn sources(&self) -> Result<std::sync::Arc<Sources>, Failure> {
        self.policy.sources.set(self.loader()?.load().map_err(Failure::failed)?);
        Ok(self.policy.sources.get())
    }

    /// What the header calls this fleet.
    pub fn label(&self) -> Option<String> {
        let context = self.options.context.clone().or(self.config.context.clone());
        if self.demo.is_some() {
            Some("demo".into())
        } else if self.is_saved() {
            Some("saved".into())
        } else {
            context
        }
    }

    pub fn is_saved(&self) -> bool {
        !self.options.from.is_empty()
    }

    pub fn saved(&self) -> Result<Snapshot, Failure> {
        if self.options.scope().needs_discovery() && !self.options.all_projects {
            return Err(Failure::usage(
                "A saved fleet doesn't know its folders. Narrow it with --project or --filter.",
            ));
        }
        let loaded = saved::load(&self.options.from, &self.options.project).map_err(Failure::failed)?;
        loaded.warnings.iter().for_each(output::warn);
        Ok(loaded.snapshot)
    }

    fn scope(&self) -> Result<Scope, Failure> {
        let implied = || match self.demo {
            Some(_) => Some(Scope { all: true, ..Scope::default() }),
            None => gcloud::property("core", "project")?.parse().ok().map(Scope::only),
        };
        let given = [self.options.scope(), self.context.scope()].into_iter().find(|scope| !scope.is_empty());
        given.or_else(implied).ok_or_else(|| Failure::usage(NO_PROJECT))
    }

    /// Logs in and connects, the first time.
    pub async fn executor(&self) -> Result<&std::sync::Arc<Executor>, Failure> {
        if let Some(executor) = self.executor.get() {
            return Ok(executor);
        }
        let url = self.demo.as_ref().map(|(simulator, _)| simulator.url());
        let one = url.as_ref().or(self.options.endpoint.as_ref()).or(self.config.endpoint.as_ref());
        let endpoints =
            Endpoints::choose(one.map(String::as_str), gcloud::variable).map_err(Failure::usage)?;
        logging::start(&self.directories.logs());
        let login = if self.demo.is_some() {
            Login::token("sim-demo", "demo")
        } else {
            self.login(&endpoints).await?
        };
        let timeout =
            self.options.timeout.unwrap_or(Duration::from_secs(self.config.timeout_seconds.get().into()));
        let connection =
            gcp::connect(&endpoints, login, timeout, gcp::Width::allowed(self.demo.is_some())).await?;
        let executor = Executor::new(
            connection,
            self.journal(),
            self.policy.clone(),
            endpoints.container.into(),
            self.clock.clone(),
        );
        Ok(self.executor.get_or_init(|| executor.into()))
    }

    async fn login(&self, endpoints: &Endpoints) -> Result<Login, Failure> {
        let (options, context) = (&self.options, &self.context);
        let login = Login::find(options.billing_project.clone().or(context.billing_project.clone())).await?;
        Ok(
            match options
                .impersonate_service_account
                .as_ref()
                .or(context.impersonate_service_account.as_ref())
            {
                Some(account) => login.impersonate(account, endpoints).await?,
                None => login,
            },
        )
    }

    pub async fn polling(&self, depth: Depth) -> Result<poll::Plan, Failure> {
        self.polling_of(self.scope()?, depth).await
    }

    async fn polling_of(&self, scope: Scope, depth: Depth) -> Result<poll::Plan, Failure> {
        let refresh = Some(Duration::from_secs(self.config.refresh_seconds.get().into()));
        Ok(poll::Plan {
            reader: self.executor().await?.reader().clone(),
            scope,
            depth,
            clock: self.clock.clone(),
            refresh,
        })
    }

    /// The whole fleet, with the filter checked against it. What could not be read is said on standard error.
    pub async fn fleet(&self, depth: Depth) -> Result<(Snapshot, Filter), Failure> {
        let snapshot = self.read(None, depth).await?;
        let filter = self.options.filter();
        filter.check(&snapshot).map_err(Failure::usage)?;
        Ok((snapshot, filter))
    }

    async fn read(&self, scope: Option<Scope>, depth: Depth) -> Result<Snapshot, Failure> {
        let snapshot = match scope {
            _ if self.is_saved() => self.saved()?,
            Some(scope) => poll::read_once(self.polling_of(scope, depth).await?).await,
            None => poll::read_once(self.polling(depth).await?).await,
        };
        let mut problems: Vec<String> = snapshot.problems().map(ToString::to_string).collect();
        // A failed login is every project's problem, in the same words.
        problems.dedup();
        problems.iter().for_each(output::warn);
        Ok(snapshot)
    }

    /// The resource that an id names, and whether every other candidate could be ruled out.
    /// A whole id needs only its own project, unless flags say which projects are meant.
    pub async fn lookup(&self, query: &IdQuery, depth: Depth) -> Result<(Resource, bool), Failure> {
        let flags = self.options.scope();
        let own = query
            .project()
            .filter(|project| flags.is_empty() || flags.all || flags.projects.contains(project));
        let snapshot = self.read(own.map(Scope::only), depth).await?;
        require_something(&snapshot)?;
        let resource = snapshot.lookup(query)?;
        let is_whole = query.to_string() == resource.id().to_string();
        Ok((resource, is_whole || snapshot.lists_every_cluster()))
    }
}

/// An empty list from a fleet that could not be read at all would claim that it is empty.
pub fn require_something(snapshot: &Snapshot) -> Result<(), Failure> {
    let read_nothing = snapshot.projects.values().all(|project| project.is_unreadable());
    if read_nothing && snapshot.is_partial() {
        Err(Failure::failed("Nothing could be read."))
    } else {
        Ok(())
    }
}

pub fn exit_for(snapshot: &Snapshot) -> Exit {
    if snapshot.is_partial() { Exit::Partial } else { Exit::Done }
}
