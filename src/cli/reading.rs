//! Reading the fleet once, for a command.

use super::exit::{Exit, Failure};
use super::output;
use super::setup::Setup;
use crate::connection::Depth;
use crate::fleet::{Filter, FilterError, IdQuery, Resource, Scope, Snapshot};

impl Setup {
    /// The whole fleet, with the filter checked against it. What could not be read is said on standard error.
    pub async fn fleet(&self, depth: Depth) -> Result<(Snapshot, Filter), Failure> {
        match self.filter.workload_field() {
            Some(field) => Err(Failure::usage(FilterError::NeedsWorkloads { field })),
            None => self.fleet_to_look_into(depth).await,
        }
    }

    pub(super) async fn fleet_to_look_into(&self, depth: Depth) -> Result<(Snapshot, Filter), Failure> {
        let snapshot = self.read(None, depth).await?;
        let filter = self.filter.clone();
        filter.check(&snapshot).map_err(Failure::usage)?;
        Ok((snapshot, filter))
    }

    async fn read(&self, scope: Option<Scope>, depth: Depth) -> Result<Snapshot, Failure> {
        let snapshot = match scope {
            _ if self.is_saved() => self.saved()?,
            scope => {
                let scope = scope.map_or_else(|| self.scope(), Ok)?;
                self.connection().await?.read_fleet(scope, depth).await
            }
        };
        let mut problems: Vec<String> =
            snapshot.notes.iter().chain(snapshot.problems()).map(ToString::to_string).collect();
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

/// Why the fleet is partial. It is empty only if the fleet is whole.
pub fn gaps(snapshot: &Snapshot) -> Vec<String> {
    let mut gaps: Vec<String> = snapshot.problems().map(ToString::to_string).collect();
    gaps.dedup();
    if gaps.is_empty() && snapshot.is_partial() {
        gaps.push("Part of the fleet could not be read.".into());
    }
    gaps
}

pub fn exit_for(snapshot: &Snapshot) -> Exit {
    if snapshot.is_partial() { Exit::Partial } else { Exit::Done }
}
