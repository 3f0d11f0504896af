//! The edit menu: every change that the selected cluster, pool or job can take.

use std::collections::BTreeSet;
use std::sync::Arc;

use crossterm::event::{KeyCode, KeyEvent};
use ratatui::Frame;
use ratatui::layout::Rect;

use super::actions::{Action, Motion};
use super::analysis::Analysis;
use super::dialog::{Aim, Form, NodeWork, Steering, WayOut};
use super::keymap;
use super::paint;
use crate::change::Change;
use crate::fleet::maintenance::Exclusion;
use crate::fleet::{OperationKind, Resource, ResourceId};
use crate::job::rollout::{Goal, Selection};
use crate::job::{Job, JobId};
use crate::report::{self, Cell, Tone};

#[derive(Clone)]
pub enum Pick {
    Form(ResourceId, Box<Form>),
    /// The menu for all that are marked.
    Marked,
    Steer(JobId, Steering),
}

pub struct Menu {
    title: String,
    entries: Vec<(char, Pick)>,
    cursor: usize,
}

impl Pick {
    fn name(&self) -> &'static str {
        match self {
            Self::Form(_, form) => form.name(),
            Self::Marked => "Change all that are marked…",
            Self::Steer(_, steering) => steering.name(),
        }
    }
}

impl Menu {
    /// `None` for a job that is over.
    pub fn of_job(job: &Job, is_read_only: bool) -> Option<Self> {
        let open = Steering::open_to(job, is_read_only).into_iter();
        let entries: Vec<_> =
            open.map(|(letter, steering)| (letter, Pick::Steer(job.id.clone(), steering))).collect();
        (!entries.is_empty()).then(|| Self { title: report::job::name(job), entries, cursor: 0 })
    }

    pub fn ways_out(resource: &Resource) -> Self {
        let is_spot = resource.pool.as_ref().is_some_and(|pool| pool.is_spot());
        let groups = resource.workloads().into_iter().flat_map(|all| all.pending_groups(resource));
        let is_asked_for = groups.filter(|group| group.names_pools()).any(|group| {
            group.remedy().zip(resource.pool.as_ref()).is_some_and(|((id, _), pool)| *id == pool.id)
        });
        // No copy is offered for Pods that can't use one.
        let ways =
            [('z', WayOut::Zone), ('m', if is_asked_for { WayOut::OwnMachines } else { WayOut::Family })]
                .into_iter()
                .chain((is_spot && !is_asked_for).then_some(('o', WayOut::OnDemand)));
        let entries =
            ways.map(|(letter, way)| (letter, Pick::Form(resource.id(), Form::Escape(way).into()))).collect();
        Self { title: format!("Ways out for {}", resource.id().short()), entries, cursor: 0 }
    }

    pub fn new(resource: Resource) -> Self {
        let entries = match &resource.pool {
            None => vec![
                ('u', Form::Upgrade),
                ('c', Form::settings("Release channel", &["channel"])),
                ('x', Form::AddExclusion),
                ('X', Form::RemoveExclusion(None)),
                ('p', Form::ClosePort),
                ('b', Form::Budget(None)),
                ('n', Form::settings("Config Connector add-on", &["config-connector"])),
            ],
            Some(pool) => {
                let upgrading =
                    resource.active_operation().is_some_and(|op| op.kind == OperationKind::UpgradeNodes);

                let everyday = vec![
                    ('s', Form::Resize),
                    ('a', Form::autoscaling()),
                    ('u', Form::Upgrade),
                    ('K', Form::kubelet()),
                    ('p', Form::ClosePort),
                    ('t', Form::settings("Labels and taints", &["labels", "taints", "tags"])),
                    (
                        'S',
                        Form::settings(
                            "Upgrade strategy",
                            &[
                                "strategy",
                                "max-surge",
                                "max-unavailable",
                                "soak",
                                "batch-nodes",
                                "batch-fraction",
                                "batch-soak",
                            ],
                        ),
                    ),
                    ('m', Form::settings("Auto-upgrade and auto-repair", &["auto-upgrade", "auto-repair"])),
                    (
                        'M',
                        Form::settings(
                            "Machines",
                            &[
                                "machine-type",
                                "image-type",
                                "disk-type",
                                "disk-size",
                                "respect-pdb-on-delete",
                                "spot",
                                "sandbox",
                                "max-pods",
                            ],
                        ),
                    ),
                    ('z', Form::settings("Zones", &["zones"])),
                    ('i', Form::Nodes(NodeWork::Cordon, None)),
                    ('U', Form::Nodes(NodeWork::Uncordon, None)),
                    ('d', Form::Nodes(NodeWork::Drain, None)),
                    ('X', Form::Nodes(NodeWork::Remove, None)),
                    ('n', Form::CopyPool),
                    ('R', Form::Replace(Vec::new())),
                    ('D', Form::DeletePool),
                ];
                let recovery = vec![
                    ('c', Form::Cancel),
                    ('r', Form::Resume),
                    ('b', Form::RollBack),
                    ('E', Form::EndSoak),
                ];
                let urgent = upgrading || resource.is_half_upgraded(pool);
                if urgent { [recovery, everyday] } else { [everyday, recovery] }.concat()
            }
        };
        let entries = entries
            .into_iter()
            .map(|(letter, form)| (letter, Pick::Form(resource.id(), form.into())))
            .collect();
        Self { title: format!("Change {}", resource.id().short()), entries, cursor: 0 }
    }

    /// `None` if nothing is selected.
    pub fn of_many(selection: Selection, fleet: &Analysis) -> Option<Self> {
        let (first, resources) = (selection.resources.first()?.clone(), &selection.resources);
        let clusters = resources.iter().filter_map(|id| fleet.snapshot.get(id));
        let exclusions: BTreeSet<String> =
            clusters.flat_map(|one| Exclusion::all(&one.cluster)).map(|one| one.name).collect();
        let mut aims = vec![
            ('f', Aim::Freeze),
            ('t', Aim::Thaw(exclusions.into_iter().collect())),
            ('u', Aim::Upgrade),
            ('r', Aim::Fixed("Restore what has drifted", Goal::restoring(&fleet.drift, resources).into())),
            ('p', Aim::apply("Close the read-only port", Change::ClosePort)),
            ('e', Aim::Set),
        ];
        let for_pools = [
            ('s', Aim::Resize),
            ('a', Aim::Autoscale),
            ('i', Aim::apply("Cordon the pools", Change::Cordon(Vec::new()))),
            ('U', Aim::apply("Uncordon the pools", Change::Uncordon(Vec::new()))),
            ('D', Aim::drain()),
            ('R', Aim::Replace),
            ('X', Aim::apply("Delete the pools", Change::DeletePool)),
        ];
        aims.extend(for_pools.into_iter().filter(|_| resources.iter().any(|id| id.pool.is_some())));
        let title = format!("Change all {} marked", resources.len());
        // Those that were marked one by one are meant as they are. Only a freeze says what else there may be.
        let as_marked = Arc::new(Selection { blind_spots: Default::default(), ..selection.clone() });
        let selection = Arc::new(selection);
        let entry = |(letter, aim): (char, Aim)| {
            let selection = if aim.is_about_exclusions() { &selection } else { &as_marked };
            (letter, Pick::Form(first.clone(), Form::Rollout(selection.clone(), aim).into()))
        };
        Some(Self { title, entries: aims.into_iter().map(entry).collect(), cursor: 0 })
    }

    /// Someone who has marked rows may have come for those.
    pub fn with_marked(mut self, has_marks: bool) -> Self {
        self.entries.splice(..0, has_marks.then_some(('J', Pick::Marked)));
        self
    }

    fn by_letter(&self, key: KeyEvent) -> Option<&(char, Pick)> {
        self.entries.iter().find(|(letter, _)| keymap::name(key) == letter.to_string())
    }

    pub fn has_letter(&self, key: KeyEvent) -> bool {
        self.by_letter(key).is_some()
    }

    /// Those that no action opens directly.
    pub fn forms_without_keys(self) -> impl Iterator<Item = (ResourceId, Form)> {
        let direct = [Form::Resize, Form::Upgrade, Form::ClosePort, Form::autoscaling()];
        self.entries.into_iter().filter_map(move |(_, pick)| match pick {
            Pick::Form(id, form) if !direct.contains(&form) && !matches!(*form, Form::Nodes(..)) => {
                Some((id, *form))
            }
            _ => None,
        })
    }

    pub fn scroll(&mut self, motion: Motion) {
        self.cursor = motion.apply(self.cursor, self.entries.len(), self.entries.len());
    }

    /// What the key chooses, if anything.
    pub fn press(&mut self, key: KeyEvent, action: Option<Action>) -> Option<Pick> {
        match action {
            _ if self.has_letter(key) => self.by_letter(key),
            Some(Action::Move(motion)) => {
                self.scroll(motion);
                None
            }
            _ => self.entries.get(self.cursor).filter(|_| key.code == KeyCode::Enter),
        }
        .map(|(_, pick)| pick.clone())
    }

    pub fn draw(&self, frame: &mut Frame, over: Rect) {
        let inside = paint::popup(frame, over, (48, self.entries.len()), Cell::plain(&self.title), None);
        let offset = paint::scrolled(0, self.cursor, self.entries.len(), inside.height.into());
        for (i, (letter, pick)) in self.entries.iter().enumerate().skip(offset) {
            let row = paint::row(inside, i - offset);
            paint::line(
                frame.buffer_mut(),
                row,
                &[Tone::Busy.of(format!(" {letter}  ")), Cell::plain(pick.name())],
            );
            if i == self.cursor {
                paint::highlight(frame.buffer_mut(), row);
            }
        }
    }
}
