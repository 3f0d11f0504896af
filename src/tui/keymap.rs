//! One table of actions drives the keys, the hint line and the help.

use crossterm::event::{KeyCode, KeyEvent, KeyModifiers};

use super::views::View;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Action {
    Show(View),
    NextTab,
    PreviousTab,
    Move(Motion),
    Left,
    Right,
    Open,
    Back,
    Filter,
    NextMatch,
    PreviousMatch,
    Sort,
    Reverse,
    AddColumn,
    DropColumn,
    Resize,
    Upgrade,
    Autoscale,
    ClosePort,
    Fix,
    Edit,
    Undo,
    RollOut,
    Pause,
    Mark,
    Diff,
    Expected,
    Refresh,
    Help,
    Quit,
}

impl Action {
    /// Whether what it does depends on the rows on the screen.
    pub fn needs_rows(self) -> bool {
        use Action::*;
        !matches!(self, Show(_) | NextTab | PreviousTab | Back | Filter | Expected | Refresh | Help | Quit)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Motion {
    Up,
    Down,
    PageUp,
    PageDown,
    Top,
    Bottom,
}

impl Motion {
    /// Where a cursor at `at` lands, among `length` places of which `page` are visible.
    pub fn apply(self, at: usize, length: usize, page: usize) -> usize {
        match self {
            Self::Up => at.saturating_sub(1),
            Self::Down => at + 1,
            Self::PageUp => at.saturating_sub(page.max(1)),
            Self::PageDown => at + page.max(1),
            Self::Top => 0,
            Self::Bottom => length,
        }
        .min(length.saturating_sub(1))
    }
}

pub struct Binding {
    pub action: Action,
    pub keys: &'static [&'static str],
    /// A word for the hint line.
    pub word: &'static str,
    pub help: &'static str,
}

const fn bind(
    action: Action,
    keys: &'static [&'static str],
    word: &'static str,
    help: &'static str,
) -> Binding {
    Binding { action, keys, word, help }
}

#[rustfmt::skip]
pub static SECTIONS: &[(&str, &[Binding])] = &[
    ("Change (each opens a plan, and sends nothing yet)", &[
        bind(Action::Resize, &["s"], "resize", "Resize the pool"),
        bind(Action::Upgrade, &["u"], "upgrade", "Upgrade the pool, or the cluster's control plane"),
        bind(Action::Autoscale, &["a"], "autoscaling", "Edit the pool's autoscaling"),
        bind(Action::ClosePort, &["p"], "close port", "Close the kubelet read-only port"),
        bind(Action::Fix, &["f"], "fix", "Fix the finding or restore the drifted field; on a resource, its worst finding"),
        bind(Action::Edit, &["e"], "edit", "Every other change: settings, pools, exclusions, cancel, roll back"),
        bind(Action::RollOut, &["R"], "roll out", "Change all that are marked, or all that have the finding, in waves"),
        bind(Action::Undo, &["z"], "undo", "In the history, undo the change"),
    ]),
    ("Look", &[
        bind(Action::Open, &["enter"], "details", "Open details; in a cluster's details, list its pools"),
        bind(Action::Back, &["esc"], "back", "Back out, dismiss a result, or clear the filter"),
        bind(Action::Filter, &["/"], "filter", "Filter as you type; in details, search"),
        bind(Action::NextMatch, &["n"], "next", "The next match"),
        bind(Action::PreviousMatch, &["N"], "previous", "The previous match"),
        bind(Action::Sort, &["o"], "sort", "Sort by the next column"),
        bind(Action::Reverse, &["O"], "reverse", "Reverse the order"),
        bind(Action::AddColumn, &["+"], "add column", "In Settings, add any API path as a column"),
        bind(Action::DropColumn, &["-"], "drop column", "In Settings, drop the column added last"),
        bind(Action::Mark, &["space"], "mark", "Mark a cluster or pool, for a comparison or a rollout"),
        bind(Action::Pause, &["S"], "pause", "In Rollouts, start no more steps"),
        bind(Action::Diff, &["d"], "diff", "Show the two marked side by side"),
        bind(Action::Expected, &["x"], "expected", "In Drift, show or hide what is expected to differ"),
        bind(Action::Refresh, &["ctrl-r"], "refresh", "Read everything now"),
        bind(Action::Help, &["?"], "help", "This help"),
        bind(Action::Quit, &["q", "ctrl-c"], "quit", "Quit"),
    ]),
    ("Views", &[
        bind(Action::Show(View::Overview), &["1"], "overview", "Overview: findings, operations and recent changes"),
        bind(Action::Show(View::Clusters), &["2"], "clusters", "Clusters"),
        bind(Action::Show(View::Pools), &["3"], "pools", "Pools"),
        bind(Action::Show(View::Versions), &["4"], "versions", "Versions, support and maintenance"),
        bind(Action::Show(View::Settings), &["5"], "settings", "Sandbox and kubelet settings, as a matrix"),
        bind(Action::Show(View::Drift), &["6"], "drift", "Drift from declared state"),
        bind(Action::Show(View::Operations), &["7"], "operations", "Operations"),
        bind(Action::Show(View::Rollouts), &["8"], "rollouts", "Rollouts, wave by wave"),
        bind(Action::Show(View::Projects), &["P"], "projects", "Projects, with each one's age and error"),
        bind(Action::Show(View::History), &["H"], "history", "The journal of changes"),
        bind(Action::NextTab, &["tab"], "next", "The next view; in details, the summary or the API document"),
        bind(Action::PreviousTab, &["shift-tab"], "previous", "The previous view"),
    ]),
    ("Move", &[
        bind(Action::Move(Motion::Down), &["down", "j"], "down", "Down"),
        bind(Action::Move(Motion::Up), &["up", "k"], "up", "Up"),
        bind(Action::Move(Motion::PageDown), &["pgdn", "ctrl-f"], "page down", "A page down"),
        bind(Action::Move(Motion::PageUp), &["pgup", "ctrl-b"], "page up", "A page up"),
        bind(Action::Move(Motion::Top), &["g", "home"], "top", "To the top"),
        bind(Action::Move(Motion::Bottom), &["G", "end"], "bottom", "To the bottom"),
        bind(Action::Right, &["right", "l"], "more columns", "In Settings, scroll right"),
        bind(Action::Left, &["left", "h"], "left", "In Settings, scroll left"),
    ]),
];

const NAMED: [(KeyCode, &str); 14] = [
    (KeyCode::Enter, "enter"),
    (KeyCode::Esc, "esc"),
    (KeyCode::Tab, "tab"),
    (KeyCode::BackTab, "shift-tab"),
    (KeyCode::Backspace, "backspace"),
    (KeyCode::Char(' '), "space"),
    (KeyCode::Up, "up"),
    (KeyCode::Down, "down"),
    (KeyCode::Left, "left"),
    (KeyCode::Right, "right"),
    (KeyCode::PageUp, "pgup"),
    (KeyCode::PageDown, "pgdn"),
    (KeyCode::Home, "home"),
    (KeyCode::End, "end"),
];

/// A key as the table writes it, such as `G`, `enter` or `ctrl-r`.
pub fn name(key: KeyEvent) -> String {
    let named = NAMED.iter().find(|(code, _)| *code == key.code).map(|(_, name)| (*name).to_owned());
    let held = [(KeyModifiers::CONTROL, "ctrl-"), (KeyModifiers::ALT, "alt-")];
    let prefix: String = held
        .iter()
        .filter(|(modifier, _)| key.modifiers.contains(*modifier))
        .map(|(_, prefix)| *prefix)
        .collect();
    prefix + &named.or(key.code.as_char().map(String::from)).unwrap_or_default()
}

#[cfg(test)]
pub fn parse(name: &str) -> Option<KeyEvent> {
    if let Some(rest) = name.strip_prefix("ctrl-") {
        return Some(KeyEvent::new(parse(rest)?.code, KeyModifiers::CONTROL));
    }
    let named = NAMED.iter().find(|(_, known)| *known == name).map(|(code, _)| *code);
    named.or(name.parse().ok().map(KeyCode::Char)).map(KeyEvent::from)
}

fn bindings() -> impl Iterator<Item = &'static Binding> {
    SECTIONS.iter().flat_map(|(_, bindings)| *bindings)
}

pub fn action(key: KeyEvent) -> Option<Action> {
    let name = name(key);
    bindings().find(|binding| binding.keys.contains(&name.as_str())).map(|binding| binding.action)
}

/// A key, and a word for what it does.
pub type Hint = (&'static str, &'static str);

pub fn hint(action: Action) -> Hint {
    bindings()
        .find(|binding| binding.action == action)
        .map_or(("", ""), |binding| (binding.keys[0], binding.word))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_key_is_real_and_bound_once() {
        for binding in bindings() {
            binding
                .keys
                .iter()
                .for_each(|key| assert_eq!(action(parse(key).unwrap()), Some(binding.action), "{key}"));
        }
    }
}
