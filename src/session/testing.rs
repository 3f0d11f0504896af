//! This module lets unit tests build a session on a connection to their own simulator.

use std::path::Path;
use std::sync::Arc;

use super::Session;
use super::options::{FleetSource, SessionOptions};
use crate::change::Policy;
use crate::config::{Config, Directories};
use crate::drift::Loader;
use crate::fleet::Filter;

pub use super::connection::{Connection, ConnectionConfig};
pub use super::demo::SOURCES as DEMO_SOURCES;

impl Session {
    /// Returns a session that uses the connection's policy, records and clock, and has the demo's declared state.
    pub fn with_connection(
        connection: Arc<Connection>,
        mut config: Config,
        filter: Filter,
        folder: &Path,
    ) -> Self {
        config.refresh_seconds = 3600.try_into().unwrap();
        let ConnectionConfig { policy, records, clock, .. } = connection.config.clone();
        let source = FleetSource::Endpoint(connection.endpoint.clone());
        let options = SessionOptions { source, filter, reason: policy.reason.clone(), ..Default::default() };
        let loader = Loader { built_in: DEMO_SOURCES.into(), ..Loader::default() };
        policy.sources.set(loader.load().unwrap());
        let opened = Self::new(options, config, Directories::under(folder), None, clock).unwrap();
        let policy = Policy { context: Some("demo".into()), ..policy };
        let context = Config::parse("all_projects = true").unwrap().context(None).unwrap();
        Self {
            policy,
            context,
            records,
            loader,
            connection: connection.into(),
            sources_loaded: ().into(),
            ..opened
        }
    }
}
