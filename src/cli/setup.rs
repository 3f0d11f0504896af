//! From flags, the config file and the environment to a fleet that can be read.

use std::collections::BTreeMap;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use tempfile::TempDir;

use super::exit::Failure;
use super::options::Options;
use super::{logging, output};
use crate::change::{Boundary, ContextProjects, Policy, Restriction, WorkloadAccess};
use crate::checks::Checker;
use crate::clock::Clock;
use crate::config::{Config, Context, Directories, Memory};
use crate::connection::{
    self, Access, Connection, Depot, Discovery, Endpoints, Records, Source, Storage, Terms, Who,
};
use crate::drift::{LiveObjects, Loader, Remote, Sources};
use crate::files::off_thread;
use crate::fleet::{Filter, ObjectUrl, Scope, Snapshot};
use crate::saved;
use crate::sim::{Simulator, Spec};
use crate::tui::{Overrides, Preferences};

const NO_PROJECT: &str = "No project to watch. Pass --project ID (or --folder, --organization, --all-projects), or run \
    `gcloud config set project ID`. If you haven't logged in, run `gcloud auth login` too.";
const TRY_THE_DEMO: &str = "To look around without an account, run `fleetglass --demo`.";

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
    pub preferences: Preferences,
    /// That of the options, with saved filters expanded.
    pub filter: Filter,
    pub clock: Clock,
    directories: Directories,
    demo: Option<Arc<(Simulator, TempDir)>>,
    access: OnceLock<Arc<Access>>,
    records: Records,
    connection: OnceLock<Arc<Connection>>,
    /// What every loader starts from, so that they share what was read from standard input.
    blank_loader: Loader,
}

fn context_name<'a>(options: &'a Options, config: &'a Config) -> Option<&'a str> {
    options.context.as_ref().or(config.context.as_ref().map(toml::Spanned::get_ref)).map(String::as_str)
}

fn boundary(config: &Config, name: Option<&str>, active: &Context, options: &Options) -> Boundary {
    let state = options.state.as_ref().or(active.state.as_ref());
    let stricter = |other: &String| {
        let context = config.context(Some(other)).ok().filter(|_| Some(other.as_str()) != name)?;
        let restriction = if context.read_only && !active.read_only {
            Restriction::ReadOnly
        } else if context.state.is_some() && context.state.as_ref() != state {
            Restriction::OwnState
        } else {
            return None;
        };
        Some((ContextProjects::new(Some(other.clone()), context.scope()), restriction))
    };
    Boundary {
        own: ContextProjects::new(name.map(String::from), active.scope()),
        stricter: config.contexts.keys().filter_map(stricter).collect(),
    }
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
        if options.workloads() == Some(true) && !options.from.is_empty() {
            return Err(Failure::usage(
                "A saved fleet holds no workloads, and its clusters are never dialled.",
            ));
        }
        let (clock, mut demo) = (Clock::system(), None);
        let directories = if options.is_demo() {
            let spec = Spec::demo(options.demo_projects.map(usize::from)).map_err(Failure::failed)?;
            let simulator = Simulator::start(spec, ([127, 0, 0, 1], 0).into(), clock.clone())
                .await
                .map_err(Failure::failed)?;
            let folder = TempDir::with_prefix("fleetglass-demo-")
                .map_err(|e| Failure::failed(format!("Can't make a temporary folder: {e}.")))?;
            Directories::under(demo.insert(Arc::new((simulator, folder))).1.path())
        } else {
            Directories::of_user().map_err(Failure::failed)?
        };
        let config = match &options.config {
            Some(path) => Config::load(path, true),
            None if options.is_demo() => Config::parse(include_str!("../../assets/demo/config.toml")),
            None => Config::load(&directories.config_file(), false),
        };
        Self::assemble(options, config.map_err(Failure::usage)?, directories, demo, clock)
    }

    /// The same config and files, in another context.
    pub fn switched_to(&self, context: String) -> Result<Self, Failure> {
        // Its jobs and its journal must be where its other users look for them.
        let has_own_state = self.config.context(Some(&context)).is_ok_and(|next| next.state.is_some());
        let mut options = self.options.in_context(context);
        options.state.take_if(|_| has_own_state);
        Self::assemble(
            options,
            self.config.clone(),
            self.directories.clone(),
            self.demo.clone(),
            self.clock.clone(),
        )
    }

    fn assemble(
        options: Options,
        config: Config,
        directories: Directories,
        demo: Option<Arc<(Simulator, TempDir)>>,
        clock: Clock,
    ) -> Result<Self, Failure> {
        let name = context_name(&options, &config);
        let context = config.context(name).map_err(Failure::usage)?;
        let overrides = Overrides {
            theme: options.theme.as_deref(),
            ascii: options.ascii,
            no_colour: output::wants_no_colour(),
        };
        let preferences = Preferences::new(&config, name, &overrides).map_err(Failure::usage)?;
        output::keep_to_ascii(preferences.appearance.ascii);
        let reasons = [
            (!options.from.is_empty(), "This is a saved fleet, given with --from."),
            (options.read_only, "Read-only mode is on, by --read-only."),
            (context.read_only, "Read-only mode is on, by read_only in the config file."),
        ];
        let read_only = reasons.into_iter().find_map(|(applies, reason)| applies.then_some(reason));
        let workloads = match (options.workloads(), config.workloads.enabled) {
            _ if !options.from.is_empty() => WorkloadAccess::Forbidden,
            (Some(false), _) => WorkloadAccess::Forbidden,
            (None, Some(false)) => WorkloadAccess::OffByDefault,
            _ => WorkloadAccess::Allowed,
        };
        let policy = Policy {
            read_only,
            workloads,
            context: name.map(String::from),
            protected: config.protected.clone(),
            growth: config.guards,
            boundary: if options.from.is_empty() {
                boundary(&config, name, &context, &options)
            } else {
                Boundary::default()
            },
            unmatched_protection: Default::default(),
            rollout: config.rollout.clone(),
            sources: Default::default(),
            reason: options.reason.clone(),
        };
        let checker = Checker::new(&config).map_err(Failure::usage)?;
        let (filter, access, connection, blank_loader) = Default::default();
        let setup = Self {
            access,
            records: Records::new(directories.state()),
            options,
            config,
            context,
            policy,
            checker,
            preferences,
            filter,
            clock,
            directories,
            demo,
            connection,
            blank_loader,
        };
        Ok(Self {
            filter: setup.options.filter().expand(&setup.saved_filters()).map_err(Failure::usage)?,
            records: setup.shared_records()?.unwrap_or(setup.records.clone()),
            ..setup
        })
    }

    pub fn context_name(&self) -> Option<&str> {
        context_name(&self.options, &self.config)
    }

    pub fn memory(&self) -> Memory {
        Memory::new(self.directories.state())
    }

    /// Those saved in the dashboard, and the config's, which win.
    pub fn saved_filters(&self) -> BTreeMap<String, Filter> {
        let remembered = self.memory().recall().unwrap_or_default().filters;
        let remembered =
            remembered.into_iter().filter_map(|(name, filter)| Some((name, filter.parse().ok()?)));
        remembered
            .chain(
                self.config
                    .filters
                    .iter()
                    .map(|(name, filter)| (name.to_lowercase(), filter.get_ref().clone())),
            )
            .collect()
    }

    pub fn records(&self) -> Records {
        self.records.clone()
    }

    /// The demo has no bucket of the user's, and a saved fleet needs no login, so both ignore the config's.
    fn shared_records(&self) -> Result<Option<Records>, Failure> {
        let configured = self.context.state.as_ref().filter(|_| !self.is_saved() && self.demo.is_none());
        let Some(prefix) = self.options.state.as_ref().or(configured) else { return Ok(None) };
        let depot = Depot::bucket(self.storage()?, prefix.clone(), self.config.lease());
        Ok(Some(Records::kept_in(depot, self.directories.state())))
    }

    fn storage(&self) -> Result<Storage, Failure> {
        Ok(self.access()?.storage(self.clock.clone()))
    }

    fn access(&self) -> Result<&Arc<Access>, Failure> {
        if let Some(access) = self.access.get() {
            return Ok(access);
        }
        let configured = Duration::from_secs(self.config.timeout_seconds.get().into());
        let access = Access::new(self.endpoints()?, self.who(), self.options.timeout.unwrap_or(configured));
        Ok(self.access.get_or_init(|| access.into()))
    }

    /// Shared with every loader.
    pub fn live_objects(&self) -> &LiveObjects {
        &self.blank_loader.live
    }

    pub fn loader(&self) -> Result<Loader, Failure> {
        let (against, config) = (&self.options.against, &self.context);
        if against.iter().chain(&self.options.from).filter(|path| *path == "-").count() > 1 {
            return Err(Failure::usage("Standard input can be read only once."));
        }
        let mut loader = match against.is_empty() {
            false => Loader { paths: against.clone(), ..self.blank_loader.clone() },
            true if self.demo.is_some() && self.options.config.is_none() => {
                Loader { built_in: DEMO_SOURCES.into(), ..self.blank_loader.clone() }
            }
            true => Loader {
                paths: config.against.clone(),
                commands: config.command.clone(),
                timeout: self.options.timeout,
                ..self.blank_loader.clone()
            },
        };
        if loader.paths.iter().any(|path| ObjectUrl::is_meant_by(path)) {
            loader.remote = Some(Remote::new(self.storage()?));
        }
        Ok(loader)
    }

    /// Loads the declared state, which the `owned` guard then goes by.
    pub fn sources(&self) -> Result<Arc<Sources>, Failure> {
        self.policy.sources.set(self.loader()?.load().map_err(Failure::failed)?);
        Ok(self.policy.sources.get())
    }

    /// What the header calls this fleet.
    pub fn label(&self) -> Option<String> {
        match self.context_name() {
            _ if self.is_saved() => Some("saved".into()),
            // Flags have replaced the context's projects, so its name alone would mislead.
            Some(name) if !self.options.scope().is_empty() => Some(format!("{name}, other projects")),
            Some(name) if self.demo.is_some() => Some(format!("demo {name}")),
            name => name.or(self.demo.as_ref().map(|_| "demo")).map(String::from),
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

    pub fn scope(&self) -> Result<Scope, Failure> {
        let implied = || match self.demo {
            Some(_) => Some(Scope { all: true, ..Scope::default() }),
            None => connection::default_project().map(Scope::only),
        };
        let given = [self.options.scope(), self.context.scope()].into_iter().find(|scope| !scope.is_empty());
        if self.options.inventory && given.as_ref().is_none_or(|scope| scope.parents().next().is_none()) {
            return Err(Failure::usage(
                "--inventory lists a folder or an organization. Pass --folder or --organization.",
            ));
        }
        given.or_else(implied).ok_or_else(|| Failure::usage(NO_PROJECT).and(TRY_THE_DEMO))
    }

    /// Returns the projects that are watched, with those of every context.
    fn whole_fleet(&self) -> Scope {
        let names = [None].into_iter().chain(self.config.contexts.keys().map(|name| Some(name.as_str())));
        let of_contexts = names.filter_map(|name| Some(self.config.context(name).ok()?.scope()));
        of_contexts.fold(self.scope().unwrap_or_default(), Scope::and)
    }

    /// Returns the checker with what the jobs and the journal say was left behind, and why they can't be read, if so.
    pub async fn checker_with_leftovers(&self) -> Result<(Checker, Option<String>), Failure> {
        if self.is_saved() {
            return Ok((self.checker.clone(), None));
        }
        Ok(match self.connection().await?.leftovers().await {
            Ok(leftovers) => (self.checker.with_leftovers(leftovers), None),
            Err(why) => {
                (self.checker.clone(), Some(format!("What stopped jobs left behind is not known. {why}")))
            }
        })
    }

    fn discovery(&self) -> Discovery {
        let is_asked = self.options.inventory || self.context.inventory == Some(true);
        if is_asked { Discovery::Inventory } else { Discovery::Hierarchy }
    }

    pub fn simulator_url(&self) -> Option<String> {
        self.demo.as_ref().map(|demo| demo.0.url())
    }

    fn endpoints(&self) -> Result<Endpoints, Failure> {
        let one = self.simulator_url().or(self.options.endpoint.clone()).or(self.config.endpoint.clone());
        Endpoints::choose(one.as_deref(), connection::variable).map_err(Failure::usage)
    }

    pub fn impersonated(&self) -> Option<&String> {
        self.options
            .impersonate_service_account
            .as_ref()
            .or(self.context.impersonate_service_account.as_ref())
    }

    /// Logs in and connects, the first time.
    pub async fn connection(&self) -> Result<&Arc<Connection>, Failure> {
        if let Some(connection) = self.connection.get() {
            return Ok(connection);
        }
        let access = self.access()?;
        let logs = self.directories.logs();
        off_thread(move || logging::start(&logs)).await;
        let terms = Terms {
            policy: self.policy.clone(),
            checker: self.checker.clone(),
            records: self.records(),
            routes: self.config.workloads.clone(),
            whole_fleet: self.whole_fleet(),
            discovery: self.discovery(),
            clock: self.clock.clone(),
            cache_folder: self.config.cache.then(|| self.directories.cache().into()),
        };
        let connection = Connection::open(access, terms).await?;
        Ok(self.connection.get_or_init(|| connection.into()))
    }

    fn who(&self) -> Who {
        if self.demo.is_some() {
            return Who::Demo;
        }
        let billing_project = self.options.billing_project.clone().or(self.context.billing_project.clone());
        Who::User { billing_project, impersonating: self.impersonated().cloned() }
    }

    /// For a dashboard.
    pub async fn live_source(&self, scope: Scope) -> Result<Source, Failure> {
        let connection = self.connection().await?.clone();
        let has_cache = self.config.cache && self.demo.is_none();
        let cache = has_cache.then(|| connection.cache(self.directories.cache(), &scope));
        let refresh = Duration::from_secs(self.config.refresh_seconds.get().into());
        Ok(Source::Live { connection, scope, refresh, cache })
    }
}
