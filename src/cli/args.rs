//! The arguments that every command takes, and the list of commands.

use std::ffi::OsString;
use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::time::Duration;

use clap::{Args, FromArgMatches, Subcommand};

use super::output::Format;
use super::{change, check, configure, drift, get, simulate};
use crate::fleet::{Filter, IdQuery, NodeId, ProjectId, Scope};

const AFTER_HELP: &str = "\
An ID is PROJECT/LOCATION/CLUSTER[/POOL], any unambiguous tail of that, or the API's projects/… form.

Examples:
  fleetglass --demo                                  look around, with no account
  fleetglass doctor --project shop-prod              check your access
  fleetglass --project shop-prod,shop-staging        open the dashboard
  fleetglass get pools --filter 'version<1.35 !autopilot' -o json
  fleetglass resize checkout-eu/payments --per-zone 3

Exit codes: 0 done or clean, 1 failed, 2 wrong usage, 3 drift or findings, 4 partial data, 5 refused by a guard.";

#[derive(Args, Clone, Debug, Default)]
#[command(about = None, long_about = None, next_help_heading = "Options for every command")]
pub struct Options {
    /// Projects to watch [default: the config file, else gcloud's active project]
    #[arg(long, value_name = "A,B", value_delimiter = ',')]
    pub project: Vec<ProjectId>,
    /// Watch every project under a folder
    #[arg(long, value_name = "N", value_delimiter = ',')]
    pub folder: Vec<NodeId>,
    /// Watch every project of an organization
    #[arg(long, value_name = "N", value_delimiter = ',')]
    pub organization: Vec<NodeId>,
    /// Watch every project that you can see
    #[arg(long)]
    pub all_projects: bool,
    /// Watch a simulated fleet; needs no account, and touches none of your files
    #[arg(long)]
    pub demo: bool,
    /// The demo, with this many projects
    #[arg(long, value_name = "N")]
    pub demo_projects: Option<NonZeroUsize>,
    /// Read a saved fleet in place of the API; - is standard input
    #[arg(long, value_name = "FILE")]
    pub from: Vec<PathBuf>,
    /// Declared state, for drift and ownership: a file, a folder, a glob, or -
    #[arg(long, value_name = "PATH")]
    pub against: Vec<PathBuf>,
    /// One base URL for all of Google's APIs; plain http only to loopback
    #[arg(long, value_name = "URL")]
    pub endpoint: Option<String>,
    /// The config file
    #[arg(long, value_name = "FILE")]
    pub config: Option<PathBuf>,
    /// A context from the config file
    #[arg(long, value_name = "NAME")]
    pub context: Option<String>,
    /// Refuse every change
    #[arg(long)]
    pub read_only: bool,
    /// Keep only what matches, such as 'sandbox=gvisor version<1.35 label.env=prod !autopilot'
    #[arg(long, value_name = "EXPR")]
    filter: Vec<Filter>,
    /// How long one read may take [default: 20]
    #[arg(long, value_name = "SECONDS", value_parser = seconds)]
    pub timeout: Option<Duration>,
    /// Act as this service account
    #[arg(long, value_name = "EMAIL")]
    pub impersonate_service_account: Option<String>,
    /// The project to charge for API quota
    #[arg(long, value_name = "PROJECT")]
    pub billing_project: Option<ProjectId>,
    /// The dashboard's theme: terminal, dark, light, colour-blind, or a .toml file
    #[arg(long, value_name = "NAME")]
    pub theme: Option<String>,
    /// Draw with ASCII only
    #[arg(long)]
    pub ascii: bool,
    /// The output format [default: table]
    #[arg(short, long, value_name = "FORMAT")]
    output: Option<Format>,
}

fn seconds(text: &str) -> Result<Duration, &'static str> {
    let seconds = text.parse().ok().filter(|seconds| (0.001..=86_400.0).contains(seconds));
    seconds.map(Duration::from_secs_f64).ok_or("expected a number of seconds above 0, up to a day")
}

#[derive(Debug, Subcommand)]
pub enum Command {
    /// List clusters, pools, projects, operations or a pool's VMs
    #[command(after_help = "Example:\n  fleetglass get pools --filter label.env=prod -o json")]
    Get {
        #[command(subcommand)]
        what: get::What,
    },
    /// Show a cluster or pool: a summary or, with -o, its whole API document
    #[command(after_help = "Example:\n  fleetglass describe checkout-eu/web -o yaml")]
    Describe {
        /// The cluster or pool
        id: IdQuery,
    },
    /// Find what is wrong; exits with 3 if anything is
    Check(check::Arguments),
    #[command(flatten)]
    Change(change::Command),
    /// Change what can't be changed in place, by way of a new pool
    Replace(change::replace::Arguments),
    /// Change many clusters in waves
    #[command(
        after_help = "Example:\n  fleetglass rollout upgrade --to 1.35 --filter label.env=staging --dry-run"
    )]
    Rollout {
        #[command(subcommand)]
        command: change::rollout::Command,
    },
    #[command(flatten)]
    Drift(drift::Command),
    /// Show the journal of changes, newest first
    #[command(after_help = "Example:\n  fleetglass history --filter checkout-eu")]
    History,
    /// Follow the changes that --no-wait or a crash left running, and record how they end
    #[command(after_help = "Example:\n  fleetglass wait")]
    Wait,
    /// Check credentials, APIs and permissions, and print the fix for what is wrong
    #[command(after_help = "Example:\n  fleetglass doctor --project shop-prod")]
    Doctor,
    /// Write a starter config file, or show paths and keys
    #[command(after_help = "Example:\n  fleetglass config init --project shop-prod")]
    Config {
        #[command(subcommand)]
        command: configure::Command,
    },
    /// Print a completion script for a shell
    #[command(after_help = "Example:\n  fleetglass completions zsh > ~/.zfunc/_fleetglass")]
    Completions {
        #[arg(value_name = "SHELL")]
        shell: clap_complete::Shell,
    },
    /// Print the manual page, or write one for each command
    #[command(
        after_help = "Examples:\n  fleetglass man | man -l -\n  fleetglass man --into ~/.local/share/man/man1"
    )]
    Man {
        /// The folder for all the pages
        #[arg(long, value_name = "FOLDER")]
        into: Option<PathBuf>,
    },
    /// Give kubectl a token, for a program that the dashboard has handed over to
    #[command(hide = true)]
    KubeToken,
    /// Serve the simulator on loopback, and print its URL
    Sim(simulate::Arguments),
}

impl Options {
    /// Lists add up, and of single values the later wins.
    fn and(self, later: Self) -> Self {
        Self {
            project: [self.project, later.project].concat(),
            folder: [self.folder, later.folder].concat(),
            organization: [self.organization, later.organization].concat(),
            all_projects: self.all_projects || later.all_projects,
            demo: self.demo || later.demo,
            demo_projects: later.demo_projects.or(self.demo_projects),
            from: [self.from, later.from].concat(),
            against: [self.against, later.against].concat(),
            endpoint: later.endpoint.or(self.endpoint),
            config: later.config.or(self.config),
            context: later.context.or(self.context),
            read_only: self.read_only || later.read_only,
            filter: [self.filter, later.filter].concat(),
            timeout: later.timeout.or(self.timeout),
            impersonate_service_account: later
                .impersonate_service_account
                .or(self.impersonate_service_account),
            billing_project: later.billing_project.or(self.billing_project),
            theme: later.theme.or(self.theme),
            ascii: self.ascii || later.ascii,
            output: later.output.or(self.output),
        }
    }

    /// Less what the options said of the fleet to watch, which a context then decides.
    pub fn in_context(&self, name: String) -> Self {
        let (project, folder, organization, all_projects, against, filter) = Default::default();
        Self {
            context: Some(name),
            project,
            folder,
            organization,
            all_projects,
            against,
            filter,
            ..self.clone()
        }
    }

    pub fn is_demo(&self) -> bool {
        self.demo || self.demo_projects.is_some()
    }

    pub fn format(&self) -> Format {
        self.output.unwrap_or_default()
    }

    pub fn filter(&self) -> Filter {
        self.filter.iter().cloned().fold(Filter::default(), Filter::and)
    }

    pub fn scope(&self) -> Scope {
        Scope {
            projects: self.project.clone(),
            folders: self.folder.clone(),
            organizations: self.organization.clone(),
            all: self.all_projects,
        }
    }
}

/// clap's global options let a list after the command replace one before it. So each level gets
/// its own copy of the options, and they are added up.
pub fn definition() -> clap::Command {
    fn with_options(command: clap::Command) -> clap::Command {
        let options = Options::augment_args(clap::Command::new("options"));
        command
            .mut_subcommands(with_options)
            .args(options.get_arguments().map(|option| option.clone().display_order(999)))
    }
    with_options(Command::augment_subcommands(clap::Command::new("fleetglass")))
        .version(env!("CARGO_PKG_VERSION"))
        .about(concat!(env!("CARGO_PKG_DESCRIPTION"), ". With no command, it opens the dashboard."))
        .after_help(AFTER_HELP)
}

pub fn parse(
    arguments: impl IntoIterator<Item = OsString>,
) -> Result<(Options, Option<Command>), clap::Error> {
    let matches = definition().try_get_matches_from(arguments)?;
    let mut levels =
        std::iter::successors(Some(&matches), |level| level.subcommand().map(|(_, below)| below));
    let options = levels.try_fold(Options::default(), |all, level| {
        Options::from_arg_matches(level).map(|own| all.and(own))
    })?;
    Ok((options, matches.subcommand().map(|_| Command::from_arg_matches(&matches)).transpose()?))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_command_has_an_example_that_parses() {
        fn check(command: &clap::Command) {
            let help = crate::text::join(command.get_after_help(), "");
            let examples: Vec<&str> =
                help.lines().filter_map(|line| Some(&line[line.find("fleetglass ")?..])).collect();
            assert!(command.is_hide_set() || !examples.is_empty(), "{command} has no example");
            for example in examples {
                let line = [" | ", " > ", " &", "  "]
                    .iter()
                    .fold(example, |line, end| line.split(end).next().unwrap());
                let words = shlex::split(line).unwrap().into_iter().map(OsString::from);
                assert!(parse(words).is_ok(), "{line}");
            }
            command.get_subcommands().for_each(check);
        }
        check(&definition());
    }

    #[test]
    fn options_before_and_after_the_command_add_up() {
        definition().debug_assert();
        let words = "fleetglass --project a,b -o csv get --read-only pools --project c -o json";
        let (options, _) = parse(words.split(' ').map(OsString::from)).unwrap();
        assert_eq!(crate::text::join(&options.project, " "), "a b c");
        assert_eq!((options.read_only, options.format()), (true, Format::Json));
    }
}
