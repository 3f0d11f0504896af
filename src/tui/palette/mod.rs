//! This module provides the command palette, which finds an action or a resource by fuzzy search.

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

/// Identifies what the user picked in the palette.
#[derive(Clone)]
pub enum Choice {
    Action(Action),
    Form(ResourceId, Form),
    /// Switches context. `None` is the one that the dashboard was started with.
    Context(Option<String>),
    Filter(String),
    Resource(ResourceId),
    Project(ProjectId),
}

/// Holds one line of the palette's list.
#[derive(Clone)]
pub struct Entry {
    pub name: String,
    pub about: String,
    /// The entry's key binding, or its kind, such as "cluster".
    pub tag: String,
    pub choice: Choice,
}

/// A `Palette` is a popup with a search box and the entries that match it.
pub struct Palette {
    title: &'static str,
    input: TextBox,
    entries: Arc<[Entry]>,
    /// Resources become entries only when they match a search, because there may be tens of thousands.
    fleet: Arc<Snapshot>,
    found: Vec<Entry>,
    /// The search text that produced `results`.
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

    /// Returns whether the results are for earlier search text, in which case a choice must wait.
    pub fn is_behind(&self) -> bool {
        self.found_for != self.input.text()
    }

    /// Returns the next search to run. Only one runs at a time, and the next one covers anything typed meanwhile.
    pub fn next_search(&mut self) -> Option<Search> {
        if !self.is_behind() || self.is_searching {
            return None;
        }
        self.is_searching = true;
        Some(Search {
            typed: self.input.text().into(),
            entries: self.entries.clone(),
            fleet: self.fleet.clone(),
        })
    }

    /// Shows the results of a search, unless an earlier palette started it.
    pub fn take(&mut self, Matches { search, found }: Matches) {
        if Arc::ptr_eq(&self.fleet, &search.fleet) {
            self.found = found;
            self.found_for = search.typed;
            self.cursor = 0;
            self.is_searching = false;
        }
    }

    pub fn scroll(&mut self, motion: Motion) {
        self.cursor = motion.apply(self.cursor, self.found.len(), VISIBLE);
    }

    /// Handles a key, and returns the selected choice if the key is Enter.
    pub fn press(&mut self, key: KeyEvent) -> Option<Choice> {
        if key.code == KeyCode::Enter {
            return self.found.get(self.cursor).map(|entry| entry.choice.clone());
        }
        match motion_of(key) {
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
