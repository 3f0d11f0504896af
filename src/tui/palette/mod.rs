//! The palette: finds an action or a resource from a few letters.

mod search;

use std::sync::Arc;

use crossterm::event::{KeyCode, KeyEvent};
use ratatui::Frame;
use ratatui::layout::{Margin, Rect};
pub use search::{Matches, Search};

use super::actions::{Action, Motion};
use super::dialog::Form;
use super::prompt::TextBox;
use super::{keymap, paint};
use crate::fleet::{ProjectId, ResourceId, Snapshot};
use crate::report::{Cell, Tone};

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
    entries: Arc<[Entry]>,
    /// Its resources are matched as they are needed, since there may be tens of thousands.
    fleet: Arc<Snapshot>,
    found: Vec<Entry>,
    /// What `found` was found for.
    found_for: String,
    is_searching: bool,
    cursor: usize,
    offset: usize,
}

fn motion_of(key: KeyEvent) -> Option<Motion> {
    match keymap::name(key).as_str() {
        "down" | "tab" | "ctrl-n" => Some(Motion::Down),
        "up" | "shift-tab" | "ctrl-p" => Some(Motion::Up),
        "pgdn" => Some(Motion::PageDown),
        "pgup" => Some(Motion::PageUp),
        _ => None,
    }
}

impl Palette {
    pub fn acts_on_list(key: KeyEvent) -> bool {
        key.code == KeyCode::Enter || motion_of(key).is_some()
    }

    pub fn new(title: &'static str, entries: Vec<Entry>, fleet: Snapshot) -> Self {
        Self {
            title,
            input: TextBox::default(),
            found: entries.clone(),
            found_for: String::new(),
            is_searching: false,
            entries: entries.into(),
            fleet: fleet.into(),
            cursor: 0,
            offset: 0,
        }
    }

    /// Whether the list is still that of other letters, so that a choice must wait.
    pub fn is_behind(&self) -> bool {
        self.found_for != self.input.text()
    }

    /// One at a time: what is typed meanwhile is taken in by the next.
    pub fn next_search(&mut self) -> Option<Search> {
        (self.is_behind() && !std::mem::replace(&mut self.is_searching, true)).then(|| Search {
            typed: self.input.text().into(),
            entries: self.entries.clone(),
            fleet: self.fleet.clone(),
        })
    }

    /// Those of an earlier palette are dropped.
    pub fn take(&mut self, Matches { search, found }: Matches) {
        if Arc::ptr_eq(&self.fleet, &search.fleet) {
            (self.found, self.found_for, self.cursor, self.is_searching) = (found, search.typed, 0, false);
        }
    }

    pub fn scroll(&mut self, motion: Motion) {
        self.cursor = motion.apply(self.cursor, self.found.len(), VISIBLE);
    }

    /// What the key chooses, if it chooses anything.
    pub fn press(&mut self, key: KeyEvent) -> Option<Choice> {
        match motion_of(key) {
            _ if key.code == KeyCode::Enter => {
                return self.found.get(self.cursor).map(|entry| entry.choice.clone());
            }
            Some(motion) => self.scroll(motion),
            None => self.input.press(key),
        }
        None
    }

    pub fn paste(&mut self, text: &str) {
        self.input.paste(text);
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
