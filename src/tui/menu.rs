//! The edit menu: every change that the selected cluster or pool can take.

use crossterm::event::KeyEvent;
use ratatui::Frame;
use ratatui::layout::Rect;

use super::dialog::Form;
use super::keymap::{self, Action};
use super::paint;
use crate::fleet::{OperationKind, Resource};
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

    /// The form that the key chooses, if it chooses one.
    pub fn press(&mut self, key: KeyEvent) -> Option<Form> {
        let by_letter = self.entries.iter().find(|(letter, _)| keymap::name(key) == letter.to_string());
        match keymap::action(key) {
            _ if by_letter.is_some() => by_letter,
            Some(Action::Open) => self.entries.get(self.cursor),
            Some(Action::Move(motion)) => {
                self.cursor = motion.apply(self.cursor, self.entries.len(), self.entries.len());
                None
            }
            _ => None,
        }
        .map(|(_, form)| form.clone())
    }

    pub fn draw(&self, frame: &mut Frame, over: Rect) {
        let inside = paint::popup(
            frame,
            over,
            (48, self.entries.len()),
            Cell::plain(format!("Change {}", self.resource.id().short())),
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
