//! The palette: finds an action or a resource from a few letters.

use crossterm::event::KeyEvent;
use nucleo_matcher::pattern::{AtomKind, CaseMatching, Normalization, Pattern};
use nucleo_matcher::{Config, Matcher, Utf32Str};
use ratatui::Frame;
use ratatui::layout::{Margin, Rect};

use super::actions::{Action, Motion};
use super::dialog::Form;
use super::prompt::TextBox;
use super::{keymap, paint};
use crate::fleet::{ProjectId, ResourceId, Snapshot};
use crate::report::{Cell, Tone};

const LISTED: usize = 200;
const VISIBLE: usize = 14;

#[derive(Clone)]
pub enum Choice {
    Action(Action),
    Form(ResourceId, Form),
    /// `None` is what the dashboard was started with.
    Context(Option<String>),
    Filter(String),
    Resource(ResourceId),
    Project(ProjectId),
}

#[derive(Clone)]
pub struct Entry {
    pub name: String,
    pub about: String,
    /// Its key, or what kind of thing it is.
    pub tag: String,
    pub choice: Choice,
}

pub struct Palette {
    title: &'static str,
    input: TextBox,
    entries: Vec<Entry>,
    /// Its resources are matched as they are needed, since there may be tens of thousands.
    fleet: Snapshot,
    found: Vec<Entry>,
    cursor: usize,
    offset: usize,
}

impl Palette {
    pub fn new(title: &'static str, entries: Vec<Entry>, fleet: Snapshot) -> Self {
        Self {
            title,
            input: TextBox::default(),
            found: entries.clone(),
            entries,
            fleet,
            cursor: 0,
            offset: 0,
        }
    }

    fn search(&mut self) {
        let typed = self.input.text().trim();
        // As in k9s.
        let typed = match typed {
            "q" => "quit".into(),
            _ => typed.strip_prefix("ctx").map_or(typed.into(), |rest| format!("context{rest}")),
        };
        let pattern = Pattern::new(&typed, CaseMatching::Ignore, Normalization::Smart, AtomKind::Fuzzy);
        let words = Pattern::new(&typed, CaseMatching::Ignore, Normalization::Smart, AtomKind::Substring);
        let (mut matcher, mut letters) = (Matcher::new(Config::DEFAULT), Vec::new());
        let mut score =
            |pattern: &Pattern, text: &str| pattern.score(Utf32Str::new(text, &mut letters), &mut matcher);
        // A match in the name beats one in the rest, and of two alike the shorter name wins.
        let mut rank = |name: &str, about: &dyn Fn() -> String| {
            let own = score(&pattern, name).map(|score| (true, score));
            let (in_name, score) = own.or_else(|| Some((false, score(&words, &about())?)))?;
            Some((!in_name, std::cmp::Reverse(score), if typed.is_empty() { 0 } else { name.len() }))
        };
        let described = |entry: &Entry| format!("{} {}", entry.name, entry.about);
        let mut ranked: Vec<_> = self
            .entries
            .iter()
            .filter_map(|entry| Some((rank(&entry.name, &|| described(entry))?, entry.clone())))
            .collect();
        if !typed.is_empty() {
            let ids = self.fleet.resources().map(|resource| resource.id());
            let mut ids: Vec<_> =
                ids.filter_map(|id| Some((rank(&id.short(), &|| id.to_string())?, id))).collect();
            ids.sort_by_key(|(rank, _)| *rank);
            ranked.extend(ids.into_iter().take(LISTED).map(|(rank, id)| (rank, Entry::resource(id))));
            ranked.extend(
                self.fleet
                    .projects
                    .keys()
                    .filter_map(|id| Some((rank(id.as_str(), &String::new)?, Entry::project(id)))),
            );
        }
        ranked.sort_by_key(|(rank, _)| *rank);
        (self.found, self.cursor) = (ranked.into_iter().take(LISTED).map(|(_, entry)| entry).collect(), 0);
    }

    pub fn scroll(&mut self, motion: Motion) {
        self.cursor = motion.apply(self.cursor, self.found.len(), VISIBLE);
    }

    /// What the key chooses, if it chooses anything.
    pub fn press(&mut self, key: KeyEvent) -> Option<Choice> {
        match keymap::name(key).as_str() {
            "enter" => return self.found.get(self.cursor).map(|entry| entry.choice.clone()),
            "down" | "tab" | "ctrl-n" => self.scroll(Motion::Down),
            "up" | "shift-tab" | "ctrl-p" => self.scroll(Motion::Up),
            "pgdn" => self.scroll(Motion::PageDown),
            "pgup" => self.scroll(Motion::PageUp),
            _ => {
                self.input.press(key);
                self.search();
            }
        }
        None
    }

    pub fn paste(&mut self, text: &str) {
        self.input.paste(text);
        self.search();
    }

    pub fn draw(&mut self, frame: &mut Frame, over: Rect) {
        let size = (over.width.min(100), 2 + self.found.len().clamp(1, VISIBLE));
        let inside = paint::popup(frame, over, size, Cell::plain(self.title), None).inner(Margin::new(1, 0));
        paint::line(frame.buffer_mut(), inside, &[Tone::Busy.of("›")]);
        self.input.draw(frame, paint::slot(paint::row(inside, 0), 2, usize::MAX), true);
        let (list, buffer) = (paint::below(inside, 2), frame.buffer_mut());
        if self.found.is_empty() {
            return paint::line(buffer, list, &[Tone::Dim.of("Nothing matches. Try fewer letters.")]);
        }
        self.offset = paint::scrolled(self.offset, self.cursor, self.found.len(), list.height.into());
        let visible = || self.found.iter().enumerate().skip(self.offset).take(list.height.into());
        let widest = |of: fn(&Entry) -> &String| {
            visible().map(|(_, entry)| Cell::plain(of(entry)).width()).max().unwrap_or(0)
        };
        let (names, tags) =
            (widest(|entry| &entry.name).min(usize::from(list.width) / 2), widest(|entry| &entry.tag));
        for (i, entry) in visible() {
            let row = paint::row(list, i - self.offset);
            let room = usize::from(row.width).saturating_sub(names + tags + 3);
            paint::line(buffer, paint::slot(row, 0, names), &[Cell::plain(&entry.name)]);
            paint::line(buffer, paint::slot(row, names + 2, room), &[Tone::Dim.of(&entry.about)]);
            paint::line_right(buffer, row, &[Tone::Busy.of(&entry.tag)]);
            if i == self.cursor {
                paint::highlight(buffer, row);
            }
        }
    }
}

impl Entry {
    pub fn new(name: impl ToString, about: impl ToString, tag: impl ToString, choice: Choice) -> Self {
        Self { name: name.to_string(), about: about.to_string(), tag: tag.to_string(), choice }
    }

    fn resource(id: ResourceId) -> Self {
        let (about, kind) = (
            format!("{} · {}", id.cluster.project, id.cluster.location),
            if id.pool.is_some() { "pool" } else { "cluster" },
        );
        Self::new(id.short(), about, kind, Choice::Resource(id))
    }

    fn project(id: &ProjectId) -> Self {
        Self::new(id, "", "project", Choice::Project(id.clone()))
    }
}
