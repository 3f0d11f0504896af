//! This module is the edit menu, which lists every change that can be made to the selected cluster, pool or job.

use std::collections::BTreeSet;
use std::sync::Arc;

use crossterm::event::{KeyCode, KeyEvent};
use ratatui::Frame;
use ratatui::layout::Rect;

use super::actions::{Action, Motion};
use super::dialog::{Form, RolloutForm};
use super::{keymap, paint};
use crate::change::{Change, DrainSpec, NodeAction, Template, Workaround};
use crate::fleet::maintenance::Exclusion;
use crate::fleet::{OperationKind, Resource};
use crate::job::Job;
use crate::job::rollout::{Goal, Selection};
use crate::report::{Cell, Tone};
use crate::session::{Analysis, JobAction};

/// A `MenuItem` is what a letter in a menu opens.
#[derive(Clone)]
pub enum MenuItem {
    Form(Box<Form>),
    /// This opens the menu for all the marked rows.
    Marked,
}

/// A `Menu` is a list of changes, each with a letter.
pub struct Menu {
    title: String,
    entries: Vec<(char, MenuItem)>,
    cursor: usize,
}

impl Menu {
    fn from_forms(title: String, forms: impl IntoIterator<Item = (char, Form)>) -> Self {
        Self {
            title,
            entries: forms.into_iter().map(|(letter, form)| (letter, MenuItem::Form(form.into()))).collect(),
            cursor: 0,
        }
    }

    /// Returns the menu of a job's actions, or `None` if the job is over.
    pub fn for_job(job: &Arc<Job>, is_read_only: bool) -> Option<Self> {
        let letter = |action: &JobAction| match action {
            JobAction::Approve => 'a',
            JobAction::Resume => 'r',
            JobAction::Pause => 'p',
            JobAction::Skip(_) => 's',
            JobAction::Abort => 'X',
        };
        let actions = JobAction::available(job, is_read_only).into_iter();
        let menu = Self::from_forms(
            job.name(),
            actions.map(|action| (letter(&action), Form::Job(job.clone(), action))),
        );
        (!menu.entries.is_empty()).then_some(menu)
    }

    pub fn for_workarounds(resource: &Resource) -> Self {
        let entry = |workaround| {
            let letter = match workaround {
                Workaround::AddZone => 'z',
                Workaround::OtherFamily | Workaround::ChangeMachineType => 'm',
                Workaround::OnDemand => 'o',
            };
            (letter, Form::Change(resource.id(), Template::Workaround(workaround)))
        };
        Self::from_forms(
            format!("Ways out for {}", resource.id().short()),
            Workaround::for_pool(resource).into_iter().map(entry),
        )
    }

    /// Returns the forms that no action opens directly.
    pub fn forms_without_keys(self) -> impl Iterator<Item = Form> {
        let direct = [
            Template::Resize,
            Template::Upgrade,
            Template::Fixed(Change::ClosePort),
            Template::autoscaling(),
        ];
        let has_key = move |form: &Form| matches!(form, Form::Change(_, template) if direct.contains(template) || matches!(template, Template::Nodes(..)));
        self.entries.into_iter().filter_map(move |(_, item)| match item {
            MenuItem::Form(form) if !has_key(&form) => Some(*form),
            _ => None,
        })
    }

    pub fn new(resource: Resource) -> Self {
        let entries = match &resource.pool {
            None => vec![
                ('u', Template::Upgrade),
                ('c', Template::settings("Release channel", &["channel"])),
                ('x', Template::AddExclusion),
                ('X', Template::RemoveExclusion(None)),
                ('p', Template::Fixed(Change::ClosePort)),
                ('b', Template::Budget(None)),
                ('n', Template::settings("Config Connector add-on", &["config-connector"])),
                ('e', Template::AnySettings),
            ],
            Some(pool) => {
                let upgrading =
                    resource.active_operation().is_some_and(|op| op.kind == OperationKind::UpgradeNodes);

                let everyday = vec![
                    ('s', Template::Resize),
                    ('a', Template::autoscaling()),
                    ('u', Template::Upgrade),
                    ('K', Template::kubelet()),
                    ('p', Template::Fixed(Change::ClosePort)),
                    ('t', Template::settings("Labels and taints", &["labels", "taints", "tags"])),
                    (
                        'S',
                        Template::settings(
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
                    (
                        'm',
                        Template::settings("Auto-upgrade and auto-repair", &["auto-upgrade", "auto-repair"]),
                    ),
                    (
                        'M',
                        Template::settings(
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
                    ('z', Template::settings("Zones", &["zones"])),
                    ('e', Template::AnySettings),
                    ('i', Template::Nodes(NodeAction::Cordon, None)),
                    ('U', Template::Nodes(NodeAction::Uncordon, None)),
                    ('d', Template::Nodes(NodeAction::Drain, None)),
                    ('X', Template::Nodes(NodeAction::Remove, None)),
                    ('n', Template::CopyPool),
                    ('R', Template::Replace(Vec::new())),
                    ('D', Template::Fixed(Change::DeletePool)),
                ];
                let recovery = vec![
                    ('c', Template::Fixed(Change::CancelUpgrade)),
                    ('r', Template::Fixed(Change::ResumeUpgrade)),
                    ('b', Template::RollBack),
                    ('E', Template::Fixed(Change::EndSoak)),
                ];
                let urgent = upgrading || resource.is_partly_upgraded(pool);
                if urgent { [recovery, everyday] } else { [everyday, recovery] }.concat()
            }
        };
        let forms =
            entries.into_iter().map(|(letter, template)| (letter, Form::Change(resource.id(), template)));
        Self::from_forms(format!("Change {}", resource.id().short()), forms)
    }

    pub fn for_marked(selection: Selection, fleet: &Analysis) -> Self {
        let resources = &selection.resources;
        let clusters = resources.iter().filter_map(|id| fleet.snapshot.get(id));
        let exclusions: BTreeSet<String> =
            clusters.flat_map(|one| Exclusion::all(&one.cluster)).map(|one| one.name).collect();
        let mut forms = vec![
            ('f', RolloutForm::Freeze),
            ('t', RolloutForm::Thaw(exclusions.into_iter().collect())),
            ('u', RolloutForm::Upgrade),
            (
                'r',
                RolloutForm::Fixed(
                    "Restore what has drifted",
                    Goal::restoring(&fleet.drift, resources).into(),
                ),
            ),
            ('p', RolloutForm::apply("Close the read-only port", Change::ClosePort)),
            ('e', RolloutForm::Set),
        ];
        let for_pools = [
            ('s', RolloutForm::Resize),
            ('a', RolloutForm::Autoscale),
            ('i', RolloutForm::apply("Cordon the pools", Change::Cordon(Vec::new()))),
            ('U', RolloutForm::apply("Uncordon the pools", Change::Uncordon(Vec::new()))),
            ('D', RolloutForm::apply("Drain the pools", Change::Drain(DrainSpec::default()))),
            ('R', RolloutForm::Replace),
            ('X', RolloutForm::apply("Delete the pools", Change::DeletePool)),
        ];
        forms.extend(for_pools.into_iter().filter(|_| resources.iter().any(|id| id.pool.is_some())));
        let title = format!("Change all {} marked", resources.len());
        // The user chose these resources, so the rest of the fleet doesn't matter. Only a freeze or thaw warns of unlisted clusters.
        let as_marked = Arc::new(Selection { gaps: Default::default(), ..selection.clone() });
        let selection = Arc::new(selection);
        let entry = |(letter, form): (char, RolloutForm)| {
            let selection = if form.is_freeze_or_thaw() { &selection } else { &as_marked };
            (letter, Form::Rollout(selection.clone(), form))
        };
        Self::from_forms(title, forms.into_iter().map(entry))
    }

    /// Adds a first entry for the marked rows, since a user who has marked some may have opened the menu to change them.
    pub fn with_marked(mut self, has_marks: bool) -> Self {
        if has_marks {
            self.entries.insert(0, ('J', MenuItem::Marked));
        }
        self
    }

    fn by_letter(&self, key: KeyEvent) -> Option<&(char, MenuItem)> {
        self.entries.iter().find(|(letter, _)| keymap::name(key) == letter.to_string())
    }

    pub fn has_letter(&self, key: KeyEvent) -> bool {
        self.by_letter(key).is_some()
    }

    pub fn scroll(&mut self, motion: Motion) {
        self.cursor = motion.apply(self.cursor, self.entries.len(), self.entries.len());
    }

    /// Handles a key, and returns the item that it chooses, if any.
    pub fn press(&mut self, key: KeyEvent, action: Option<Action>) -> Option<MenuItem> {
        if let Some((_, item)) = self.by_letter(key) {
            return Some(item.clone());
        }
        match action {
            Some(Action::Move(motion)) => {
                self.scroll(motion);
                None
            }
            _ if key.code == KeyCode::Enter => self.entries.get(self.cursor).map(|(_, item)| item.clone()),
            _ => None,
        }
    }

    pub fn draw(&self, frame: &mut Frame, over: Rect) {
        let inner = paint::popup(frame, over, (48, self.entries.len()), Cell::plain(&self.title), None);
        let offset = paint::scroll_offset(0, self.cursor, self.entries.len(), inner.height.into());
        for (i, (letter, item)) in self.entries.iter().enumerate().skip(offset) {
            let title =
                if let MenuItem::Form(form) = item { form.title() } else { "Change all that are marked…" };
            let row = paint::row(inner, i - offset);
            paint::line(
                frame.buffer_mut(),
                row,
                &[Tone::Busy.of(format!(" {letter}  ")), Cell::plain(title)],
            );
            if i == self.cursor {
                paint::highlight(frame.buffer_mut(), row);
            }
        }
    }
}
