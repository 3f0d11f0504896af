//! The palette's entries, and what choosing one does.

use super::{App, Overlay};
use crate::fleet::{ResourceId, Snapshot};
use crate::report::Tone;
use crate::tui::actions::{self, Action};
use crate::tui::event::{Effect, Event};
use crate::tui::menu::Menu;
use crate::tui::palette::{Choice, Entry, Matches, Palette};
use crate::tui::settings::ContextChoice;
use crate::tui::view::View;
use crate::tui::views::Selection;

impl App {
    fn action_entries(&self, wanted: impl Fn(Action) -> bool) -> Vec<Entry> {
        let entry = |name: &str, about: &str, action| {
            Entry::new(
                name,
                about,
                self.data.keys.keys(action).first().map_or("", String::as_str),
                Choice::Action(action),
            )
        };
        // Views first, since that is what `:` is for in k9s.
        let (views, others): (Vec<_>, Vec<_>) =
            actions::all().partition(|binding| matches!(binding.action, Action::Show(_)));
        let built_in =
            views.into_iter().chain(others).map(|binding| entry(binding.id, binding.help, binding.action));
        let commands = self.settings.preferences.commands.iter().enumerate();
        let own = commands
            .map(|(i, command)| entry(&command.name, &command.run.get_ref().join(" "), Action::Custom(i)));
        built_in
            .chain(own)
            .filter(|entry| matches!(entry.choice, Choice::Action(action) if wanted(action)))
            .collect()
    }

    fn context_entries(&self) -> Vec<Entry> {
        let entry = |context: &ContextChoice| {
            let name = format!("context {}", context.name.as_deref().unwrap_or("as started"));
            Entry::new(
                name,
                &context.about,
                if context.is_current { "current" } else { "" },
                Choice::Context(context.name.clone()),
            )
        };
        self.settings.contexts.iter().map(entry).collect()
    }

    /// A large fleet is searched in the background.
    pub(super) fn search(&mut self) {
        let is_large = self.is_large();
        let Some(Overlay::Palette(palette, _)) = &mut self.overlay else { return };
        match palette.next_search() {
            Some(search) if is_large => self.effects.push(Effect::Search(search)),
            Some(search) => palette.take(search.run()),
            None => {}
        }
    }

    pub(super) fn take_matches(&mut self, matches: Matches) {
        if let Some(Overlay::Palette(palette, _)) = &mut self.overlay {
            palette.take(matches);
        }
    }

    /// Whether it would choose from, or move in, a list that is about to be replaced.
    pub(super) fn needs_matches(&self, input: &Event) -> bool {
        let Some(Overlay::Palette(palette, _)) = &self.overlay else { return false };
        palette.is_behind() && matches!(input, Event::Key(key, _) if Palette::acts_on_list(*key))
    }

    pub(super) fn open_palette(&mut self, action: Action, selection: Selection) {
        let palette = match action {
            Action::Contexts if self.settings.contexts.is_empty() => {
                return self.tell(
                    "There are no contexts to switch to. Add some to the config file, under [contexts.NAME].",
                );
            }
            Action::Contexts => Palette::new("Contexts", self.context_entries(), Snapshot::default()),
            Action::Export => Palette::new(
                "Export",
                self.action_entries(|action| matches!(action, Action::ExportAs(_))),
                Snapshot::default(),
            ),
            _ => {
                let selected = selection.resource.as_ref().and_then(|id| self.data.fleet.snapshot.get(id));
                let mut entries =
                    self.action_entries(|action| !matches!(action, Action::Palette | Action::Export));
                entries.extend(self.context_entries());
                let filters = self.settings.filters.iter();
                entries.extend(filters.map(|(name, filter)| {
                    Entry::new(format!("@{name}"), filter.as_str(), "filter", Choice::Filter(name.clone()))
                }));
                for (id, form) in
                    selected.into_iter().flat_map(|resource| Menu::new(resource).forms_without_keys())
                {
                    entries.push(Entry::new(
                        form.name().to_lowercase(),
                        format!("Plan it for {}", id.short()),
                        "change",
                        Choice::Form(id, form),
                    ));
                }
                Palette::new("Go to, or do", entries, self.data.fleet.snapshot.clone())
            }
        };
        self.overlay = Some(Overlay::Palette(palette, Box::new(selection)));
    }

    pub(super) fn choose(&mut self, choice: Choice) {
        let Some(Overlay::Palette(_, selection)) = self.overlay.take() else { return };
        match choice {
            Choice::Action(action) => self.act_on(action, *selection),
            Choice::Form(id, form) => self.open_form(&id, form),
            Choice::Context(name) => match self.unfinished() {
                Some(why) => self.tell(format!("{why} Switch once it is done.")),
                None => {
                    self.notice = Some(Tone::Busy.of("Switching…"));
                    self.effects.push(Effect::Switch(name));
                }
            },
            Choice::Filter(name) => {
                self.show(self.tab());
                match self.read_filter(&format!("@{name}")) {
                    Ok(filter) => self.set_filter(filter),
                    Err(why) => self.tell(why),
                }
            }
            Choice::Resource(id) => self.go_to(&id),
            Choice::Project(id) => {
                self.step_to(View::Clusters, None, format!("project={id}").parse().unwrap_or_default())
            }
        }
    }

    fn go_to(&mut self, id: &ResourceId) {
        let Some(resource) = self.resource(id) else { return };
        let filter =
            Some(self.fleets_filter()).filter(|filter| filter.matches(&resource)).unwrap_or_default();
        self.step_to_row(
            if id.pool.is_some() { View::Pools } else { View::Clusters },
            id.to_string(),
            filter,
        );
    }
}
