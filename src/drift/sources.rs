//! Finding, reading and recognising the files and commands that declare state.

use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::{Arc, OnceLock, PoisonError, RwLock};
use std::time::SystemTime;

use serde_json::json;

use super::attributes::SIZE;
use super::baseline::Baseline;
use super::connector::Manifests;
use super::declared::{Declared, Place, Tool};
use super::pruned::Pruned;
use super::terraform;
use crate::config::StateCommand;
use crate::documents::{self, Input};
use crate::fleet::{ClusterId, Snapshot, put};
use crate::{saved, text};

const EXTENSIONS: [&str; 5] = ["tfstate", "json", "yaml", "yml", "toml"];
const MARKS: [&str; 6] = [
    "google_container_",
    "terraform_version",
    "ContainerCluster",
    "ContainerNodePool",
    "[[rule",
    "fleetglass_snapshot",
];
const NOTHING: &str = "it declares no GKE cluster or pool. Expected a Terraform state or plan JSON, Config Connector manifests, \
    a baseline, or a fleetglass snapshot";

#[derive(Clone, Debug, Default)]
pub struct Sources {
    pub declared: Vec<Declared>,
    pub(super) baselines: Vec<Baseline>,
}

/// The latest sources, for the guards to consult while the dashboard reloads them.
#[derive(Clone, Debug, Default)]
pub struct Shared(Arc<RwLock<Arc<Sources>>>);

impl Shared {
    pub fn get(&self) -> Arc<Sources> {
        self.0.read().unwrap_or_else(PoisonError::into_inner).clone()
    }

    pub fn set(&self, sources: Sources) {
        *self.0.write().unwrap_or_else(PoisonError::into_inner) = Arc::new(sources);
    }
}

impl Sources {
    /// The baseline rules that select nothing.
    pub fn idle_rules(&self, snapshot: &crate::fleet::Snapshot) -> Vec<String> {
        self.baselines.iter().flat_map(|baseline| baseline.idle_rules(snapshot)).collect()
    }

    pub fn is_empty(&self) -> bool {
        self.declared.is_empty() && self.baselines.is_empty()
    }

    /// What Terraform and Config Connector declare of a cluster and its pools.
    pub fn owners<'a>(&'a self, cluster: &'a ClusterId) -> impl Iterator<Item = &'a Declared> {
        self.declared.iter().filter(|one| one.tool != Tool::Snapshot && one.place.may_be(cluster))
    }

    /// Returns how many things the input declares.
    fn add(&mut self, manifests: &mut Manifests, file: &str, input: Input) -> Result<usize, String> {
        let source = input.beginning().into_owned();
        if Baseline::recognises(&source) {
            self.baselines.push(Baseline::read(file, &input.text().map_err(|error| error.to_string())?)?);
            return Ok(1);
        }
        let is_template = |line: &str| line.split('#').next().is_some_and(|code| code.contains("{{"));
        let documents = input.documents.map_err(|why| match source.lines().position(is_template) {
            Some(line) => format!("line {} holds a template that was not rendered", line + 1),
            None if source.contains("resource \"") => {
                "it is Terraform code, not state. Use `terraform show -json`".into()
            }
            None => why,
        })?;
        let mut count = 0;
        for document in documents {
            let found = if terraform::recognises(&document) {
                terraform::read(file, &document)?
            } else if saved::is_snapshot(&document) {
                of_snapshot(file, &saved::from_snapshot(document)?)
            } else {
                count += manifests.add(file, document);
                continue;
            };
            count += found.len();
            self.declared.extend(found);
        }
        Ok(count)
    }
}

fn of_snapshot(file: &str, earlier: &Snapshot) -> Vec<Declared> {
    let declare = |resource: crate::fleet::Resource| {
        let (id, mut document) = (resource.id(), resource.document().value());
        put(
            &mut document,
            SIZE,
            json!(
                resource
                    .pool
                    .as_ref()
                    .and_then(|pool| pool.size.total()?.checked_div(pool.size.groups()?.len() as u32))
            ),
        );
        let (location, cluster) = (id.cluster.location.to_string(), id.cluster.name.to_string());
        let place = Place {
            project: Some(id.cluster.project),
            namespace: None,
            location,
            cluster,
            pool: id.pool.map(|name| name.to_string()),
        };
        Declared::new(place, Tool::Snapshot, file.into(), &document)
    };
    earlier.resources().map(declare).collect()
}

/// Where declared state comes from. Loading blocks.
#[derive(Clone, Debug, Default)]
pub struct Loader {
    /// Files, folders, globs, and `-`.
    pub paths: Vec<PathBuf>,
    pub commands: Vec<StateCommand>,
    /// Names with their texts.
    pub built_in: Vec<(&'static str, &'static str)>,
    /// It can be read only once.
    pub standard_input: Arc<OnceLock<Result<Input, String>>>,
}

/// The files that a path stands for, and whether it names just one, which must then declare something.
fn expand(path: &Path) -> Result<(Vec<PathBuf>, bool), String> {
    let pattern = path.to_str().filter(|text| !path.exists() && text.contains(['*', '?', '[']));
    let roots = match pattern {
        Some(pattern) => glob::glob(pattern)
            .map_err(|error| error.to_string())?
            .collect::<Result<_, _>>()
            .map_err(|error| error.to_string())?,
        None if path.is_dir() => vec![path.to_owned()],
        None => return Ok((vec![path.into()], true)),
    };
    let mut files = Vec::new();
    for root in roots {
        // `.terraform` and `.git` hold copies and other people's modules.
        let visible = |entry: &walkdir::DirEntry| {
            entry.depth() == 0 || !entry.file_name().to_string_lossy().starts_with('.')
        };
        for entry in walkdir::WalkDir::new(root).sort_by_file_name().into_iter().filter_entry(visible) {
            let entry = entry.map_err(|error| error.to_string())?;
            let wanted = entry.depth() == 0
                || entry
                    .path()
                    .extension()
                    .is_some_and(|found| EXTENSIONS.iter().any(|known| found == *known));
            files.extend((wanted && entry.path().is_file()).then(|| entry.into_path()));
        }
    }
    Ok((files, false))
}

fn run(command: &StateCommand) -> Result<Input, String> {
    let (program, arguments) = command.run.split_first().ok_or("it is empty")?;
    let mut process = Command::new(program);
    process.args(arguments).current_dir(command.folder.as_deref().unwrap_or(Path::new(".")));
    process.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped());
    let mut child = process.spawn().map_err(|error| format!("it would not start: {error}"))?;
    let mut stdout = child.stdout.take().ok_or("it has no output")?;
    let (input, ended) = std::thread::scope(|scope| {
        let ended = scope.spawn(|| child.wait_with_output());
        let input = Input::read::<Pruned>(&mut stdout);
        drop(stdout);
        (input, ended.join())
    });
    let output = ended.map_err(|_| "it could not be waited for")?.map_err(|error| error.to_string())?;
    let input = input.map_err(|error| error.to_string())?;
    let complaint = String::from_utf8_lossy(&output.stderr);
    match complaint.lines().find(|line| line.contains(char::is_alphabetic)) {
        _ if output.status.success() => Ok(input),
        // It may only have found that nobody reads the rest of its bad output.
        None if input.documents.is_err() && !input.beginning().is_empty() => Ok(input),
        said => Err(format!("it failed ({}): {}", output.status, said.unwrap_or(""))),
    }
}

impl Loader {
    /// Differs whenever a file has been added, removed or changed.
    pub fn fingerprint(&self) -> Vec<(PathBuf, Option<(u64, SystemTime)>)> {
        let stamp =
            |path: &Path| path.metadata().ok().and_then(|data| Some((data.len(), data.modified().ok()?)));
        self.paths
            .iter()
            .flat_map(|path| expand(path).unwrap_or_default().0)
            .map(|file| (file.clone(), stamp(&file)))
            .collect()
    }

    fn read(&self, file: &Path) -> Result<Input, String> {
        let read = || Input::open::<Pruned>(file).map_err(|error| error.to_string());
        if file == Path::new("-") { self.standard_input.get_or_init(read).clone() } else { read() }
    }

    pub fn load(&self) -> Result<Sources, String> {
        let (mut sources, mut manifests) = (Sources::default(), Manifests::default());
        let failed = |name: &str, why: String| {
            format!(
                "Can't use {name}: {}{}",
                why.trim_end_matches('.'),
                if why.ends_with('?') { "" } else { "." }
            )
        };
        let require_some =
            |name: &str, count: usize| if count == 0 { Err(failed(name, NOTHING.into())) } else { Ok(()) };
        for path in &self.paths {
            let (files, named) = expand(path).map_err(|why| failed(&documents::name(path), why))?;
            if files.is_empty() && !path.exists() {
                return Err(failed(&documents::name(path), "no file matches it".into()));
            }
            let mut count = 0;
            for file in files {
                let name = documents::name(&file);
                let input = self.read(&file).map_err(|why| failed(&name, why))?;
                // In a folder, a file that is broken matters only if it may be about GKE.
                let may_be_ours = || MARKS.iter().any(|mark| input.beginning().contains(mark));
                let matters = named || name.ends_with(".tfstate") || may_be_ours();
                match sources.add(&mut manifests, &name, input) {
                    Ok(found) => count += found,
                    Err(why) if matters => return Err(failed(&name, why)),
                    Err(_) => {}
                }
            }
            require_some(&documents::name(path), count)?;
        }
        let quoted = |command: &StateCommand| text::command_line(&command.run);
        let outputs = self.commands.iter().map(|command| (format!("`{}`", quoted(command)), run(command)));
        let built_in = self.built_in.iter().map(|(name, source)| {
            ((*name).into(), Input::read::<Pruned>(source.as_bytes()).map_err(|error| error.to_string()))
        });
        for (name, input) in outputs.chain(built_in) {
            let count = input
                .and_then(|input| sources.add(&mut manifests, &name, input))
                .map_err(|why| failed(&name, why))?;
            require_some(&name, count)?;
        }
        sources.declared.extend(manifests.declared().map_err(|why| format!("{why}."))?);
        Ok(sources)
    }
}
