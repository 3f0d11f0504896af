//! `describe`: one cluster or pool.

use super::exit::{Done, Exit};
use super::output;
use super::setup::Setup;
use crate::checks::Findings;
use crate::connection::{Depth, Reach, Topic};
use crate::fleet::{IdQuery, Snapshot};
use crate::report::summary;

pub async fn run(setup: &Setup, query: &IdQuery, with_cloud: bool) -> Done {
    let format = setup.options.format();
    let depth = if format.is_for_people() { Depth::Everything } else { Depth::Sizes };
    let (mut resource, mut whole) = setup.lookup(query, depth).await?;
    if format.is_for_people() {
        if setup.wants_workloads() {
            (resource, _) = setup.inside_of(&resource, setup.survey(Reach::Checks)).await?;
        }
        if with_cloud {
            let topics = Topic::for_details(&resource, Topic::OBSTACLES_REACH);
            (resource, _) = setup.study_one(resource, topics).await?;
        }
        let (project, now) = (resource.project.clone(), setup.clock.now());
        whole &= project.gaps.is_empty();
        let snapshot = Snapshot::of(project);
        let (checker, unknown) = setup.checker_with_leftovers().await?;
        unknown.iter().for_each(output::warn);
        let findings = Findings::default().updated(&snapshot, &checker, now);
        output::page_as(
            format,
            &summary::page(&resource, &findings.on(&resource.id()), None, Vec::new(), now),
        )?;
    } else {
        output::object(format, &resource.whole_document(setup.options.show_secrets))?;
    }
    Ok(if whole { Exit::Done } else { Exit::Partial })
}
