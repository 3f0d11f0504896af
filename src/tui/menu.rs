//! The edit menu: every change that the selected cluster or pool can take.

use crossterm::event::{KeyCode, KeyEvent};
use ratatui::Frame;
use ratatui::layout::Rect;

use super::actions::{Action, Motion};
use super::dialog::Form;
use super::keymap;
use super::paint;
use crate::fleet::{OperationKind, Resource, ResourceId};
use crate::report::{Cell, Tone};

pub struct Menu {
    pub resource: Resource,
    entries: Vec<(char, Form)>,
    cursor: usize,
}

impl Menu {
    pub fn new(resource: Resource) -> Self {
        let entries = match &resource.pool {
            None => vec![
                ('u', Form::Upgrade),
                ('c', Form::settings("Release channel", &["channel"])),
                ('x', Form::AddExclusion),
                ('X', Form::RemoveExclusion(None)),
                ('p', Form::ClosePort),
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
                            ],
                        ),
                    ),
                    ('n', Form::CopyPool),
                    ('D', Form::DeletePool),
                ];
                let recovery = vec![
                    ('c', Form::Cancel),
                    ('r', Form::Resume),
                    ('b', Form::RollBack),
                    ('E', Form::EndSoak),
                ];
                let urgent = upgrading || pool.is_half_upgraded(resource.project.operations());
                if urgent { [recovery, everyday] } else { [everyday, recovery] }.concat()
            }
        };
        Self { resource, entries, cursor: 0 }
    }

    fn by_letter(&self, key: KeyEvent) -> Option<&(char, Form)> {
        self.entries.iter().find(|(letter, _)| keymap::name(key) == letter.to_string())
    }

    pub fn has_letter(&self, key: KeyEvent) -> bool {
        self.by_letter(key).is_some()
    }

    /// Those that no action opens directly.
    pub fn forms_without_keys(self) -> impl Iterator<Item = (ResourceId, Form)> {
        let (id, direct) =
            (self.resource.id(), [Form::Resize, Form::Upgrade, Form::ClosePort, Form::autoscaling()]);
        self.entries
            .into_iter()
            .filter(move |(_, form)| !direct.contains(form))
            .map(move |(_, form)| (id.clone(), form))
    }

    pub fn scroll(&mut self, motion: Motion) {
        self.cursor = motion.apply(self.cursor, self.entries.len(), self.entries.len());
    }

    /// The form that the key chooses, if it chooses one.
    pub fn press(&mut self, key: KeyEvent, action: Option<Action>) -> Option<Form> {
        match action {
            _ if self.has_letter(key) => self.by_letter(key),
            Some(Action::Move(motion)) => {
                self.scroll(motion);
                None
            }
            _ => self.entries.get(self.cursor).filter(|_| key.code == KeyCode::Enter),
        }
        .map(|(_, form)| form.clone())
    }

    pub fn draw(&self, frame: &mut Frame, over: Rect) {
        let inside = paint::popup(
            frame,
            over,
            (48, self.entries.len()),
            Cell::plain(format!("Change {}", self.resource.id().short())),
            None,
        );
        let offset = paint::scrolled(0, self.cursor, self.entries.len(), inside.height.into());
        for (i, (letter, form)) in self.entries.iter().enumerate().skip(offset) {
            let row = paint::row(inside, i - offset);
            paint::line(
                frame.buffer_mut(),
                row,
                &[Tone::Busy.of(format!(" {letter}  ")), Cell::plain(form.name())],
            );
            if i == self.cursor {
                paint::highlight(frame.buffer_mut(), row);
            }
        }
    }
}
