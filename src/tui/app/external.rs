//! Taking the selection or the view elsewhere: the clipboard, the browser, other programs, and files.

use super::{App, Overlay};
use crate::fleet::Resource;
use crate::report::{Tone, formats, links};
use crate::text;
use crate::tui::actions::{Export, External};
use crate::tui::event::Effect;
use crate::tui::focus::Part;
use crate::tui::program::{CannotRun, Program};
use crate::tui::view::View;
use crate::tui::views::Selection;

impl App {
    fn selected(&mut self, Selection { resource: id, .. }: Selection) -> Option<Resource> {
        if id.is_none() {
            self.tell("Select a cluster or a pool first.");
        }
        self.resource(&id?)
    }

    /// It is shown too, for a terminal that doesn't let programs copy.
    pub(super) fn copy(&mut self, text: String) {
        self.notice = Some(Tone::Good.of(format!("Copied: {text}")));
        self.effects.push(Effect::Copy(text));
    }

    pub(super) fn run_external(&mut self, external: External, selection: Selection) {
        let (part, difference) = (selection.part.clone(), selection.difference.clone());
        let Some(resource) = self.selected(selection) else { return };
        let (id, access, read_only) =
            (resource.id(), &self.settings.kube, self.settings.policy.read_only.is_some());
        match external {
            External::CopyId => self.copy(match part {
                Part::Whole => id.to_string(),
                Part::Node(name) | Part::Workload { name, .. } | Part::Pod { name, .. } => {
                    text::printable(&name)
                }
            }),
            External::CopyCommand => self.copy(links::describe(&id)),
            External::CopyLines => match difference.and_then(|one| one.amendment(&self.data.fleet.snapshot)) {
                Some(amendment) => {
                    self.notice = Some(Tone::Good.of(format!("Copied the lines for {}.", amendment.address)));
                    self.effects.push(Effect::Copy(
                        amendment.lines.iter().map(|line| text::printable(line) + "\n").collect(),
                    ));
                }
                None => self.tell(
                    "Only a drifted field that Terraform or Config Connector can express has lines to copy.",
                ),
            },
            External::Console => self.browse(links::console(&id)),
            External::Logs => self.browse(links::logs(&id)),
            External::K9s => self.launch(Program::k9s(&resource, &part, access, read_only), false),
            External::Shell => match self.settings.policy.read_only {
                Some(why) => self.tell(format!("A shell could change the cluster. {why}")),
                None => self.launch(Program::shell(&resource, access), false),
            },
        }
    }

    fn browse(&mut self, url: String) {
        match self.settings.has_browser {
            true => {
                self.notice = Some(Tone::Good.of(format!("Opening {url}")));
                self.effects.push(Effect::Browse(url));
            }
            false => self.copy(url),
        }
    }

    pub(super) fn run_command(&mut self, place: usize, selection: Selection) {
        let Some(resource) = self.selected(selection) else { return };
        let command = &self.settings.preferences.commands[place];
        match (self.settings.policy.read_only, command.changes) {
            (Some(why), Some(true)) => self.tell(format!("{} makes changes. {why}", command.name)),
            (Some(why), None) => self.tell(format!("{} doesn't say changes = false. {why}", command.name)),
            (_, changes) => {
                self.launch(Program::custom(command, &resource, &self.settings.kube), changes == Some(true))
            }
        }
    }

    fn launch(&mut self, program: Result<Program, CannotRun>, asks: bool) {
        match program {
            Ok(program) if asks => self.overlay = Some(Overlay::Confirm(Box::new(program))),
            Ok(program) => self.effects.push(Effect::Run(program)),
            Err(why) => self.tell(why),
        }
    }

    /// An incident note is read later, by someone else, so it says when and of what it was made.
    fn caption(&self) -> String {
        let (snapshot, filter) = (&self.data.fleet.snapshot, &self.data.filter);
        let parts = [
            Some(format!(
                "{}{}{} at {}.",
                self.view,
                text::join(self.data.focus.iter().map(|focus| format!(" of {focus}")), ""),
                text::join(self.settings.label.iter().map(|label| format!(" of {label}")), ""),
                text::minute(self.data.now)
            )),
            (!filter.is_empty()).then(|| format!("Filter: {}.", filter.as_str())),
            (snapshot.projects.values().filter_map(|project| project.read_at).min())
                .filter(|at| self.data.now.duration_since(*at).as_mins() > 0)
                .map(|at| format!("The oldest data is from {}.", text::minute(at))),
            snapshot
                .is_partial()
                .then(|| "Part of the fleet had not been read, so rows may be missing or stale.".into()),
        ];
        formats::markdown_text(&text::join(parts.into_iter().flatten(), " "))
    }

    pub(super) fn export(&mut self, format: Export) {
        let (write, data, caption) = (self.pane().0.export(format), self.data.clone(), self.caption());
        let extension = match format {
            Export::Csv => "csv",
            Export::Json => "json",
            Export::Markdown => "md",
        };
        let name =
            format!("fleetglass-{}-{}.{extension}", self.view.id(), data.now.strftime("%Y%m%d-%H%M%S"));
        let has_caption = format == Export::Markdown && self.view != View::Handover;
        let contents = move || {
            write(&data).map(|table| if has_caption { format!("{caption}\n\n{table}") } else { table })
        };
        self.effects.push(Effect::Export {
            name,
            contents: Box::new(contents),
            copies: format == Export::Markdown,
        });
    }
}
