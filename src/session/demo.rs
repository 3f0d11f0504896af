//! This module starts the demo: a simulator, a temporary folder, and the sample files in `assets/demo`.

use std::collections::BTreeMap;
use std::io;

use jiff::{SignedDuration, Timestamp};
use tempfile::TempDir;

use crate::clock::Clock;
use crate::fleet::ResourceId;
use crate::fleet::size_history::{Series, SizeHistory};
use crate::sim::{Simulator, Spec};

pub const CONFIG: &str = include_str!("../../assets/demo/config.toml");
pub const SOURCES: [(&str, &str); 3] = [
    ("baseline.toml", include_str!("../../assets/demo/baseline.toml")),
    ("ledger.tfstate", include_str!("../../assets/demo/ledger.tfstate")),
    ("search.yaml", include_str!("../../assets/demo/search.yaml")),
];

/// A `Demo` owns the simulator and the folder that replaces the user's directories.
pub struct Demo {
    pub simulator: Simulator,
    pub folder: TempDir,
    pub size_history: SizeHistory,
}

impl Demo {
    pub async fn start(projects: Option<usize>, clock: Clock) -> io::Result<Self> {
        let spec = Spec::demo(projects).map_err(io::Error::other)?;
        let size_history =
            if projects.is_none() { size_history(clock.now())? } else { SizeHistory::default() };
        let simulator =
            Simulator::start(spec, ([127, 0, 0, 1], 0).into(), clock).await.map_err(io::Error::other)?;
        Ok(Self { simulator, size_history, folder: TempDir::with_prefix("fleetglass-demo-")? })
    }
}

/// Returns the sizes that a dashboard would have recorded for the demo's pools, had it been open earlier.
fn size_history(now: Timestamp) -> io::Result<SizeHistory> {
    let listed: BTreeMap<ResourceId, Vec<(i64, u32)>> =
        serde_saphyr::from_str(include_str!("../../assets/demo/past.yaml")).map_err(io::Error::other)?;
    let series = |(id, samples): (ResourceId, Vec<(i64, u32)>)| {
        let mut series = Series::default();
        for (minutes_ago, value) in samples {
            series.push(now - SignedDuration::from_mins(minutes_ago), Some(value));
        }
        (id, series)
    };
    Ok(listed.into_iter().map(series).collect())
}
