//! Which key does what: the table of actions, with the user's own bindings and commands laid over it.

use std::collections::HashMap;

use crossterm::event::{KeyCode, KeyEvent, KeyModifiers};

use super::actions::{self, Action, Binding};
use crate::config::{Config, Mistake};
use crate::text::{self, Suggestion};

/// It always quits, whatever has the keyboard.
pub const INTERRUPT: &str = "ctrl-c";

const NAMED: [(KeyCode, &str); 16] = [
    (KeyCode::Enter, "enter"),
    (KeyCode::Esc, "esc"),
    (KeyCode::Tab, "tab"),
    (KeyCode::BackTab, "shift-tab"),
    (KeyCode::Backspace, "backspace"),
    (KeyCode::Delete, "delete"),
    (KeyCode::Insert, "insert"),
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
const HELD: [(KeyModifiers, &str); 2] = [(KeyModifiers::CONTROL, "ctrl"), (KeyModifiers::ALT, "alt")];

/// A key as the table writes it, such as `G`, `enter` or `ctrl-r`.
pub fn name(key: KeyEvent) -> String {
    let own = match (NAMED.iter().find(|(code, _)| *code == key.code), key.code) {
        (Some((_, name)), _) => (*name).into(),
        (_, KeyCode::F(number)) => format!("f{number}"),
        (_, code) => text::join(code.as_char(), ""),
    };
    let held = HELD.iter().filter(|(modifier, _)| key.modifiers.contains(*modifier));
    held.map(|(_, name)| format!("{name}-")).chain([own]).collect()
}

/// Also reads `Ctrl+R` and `shift-g`.
pub fn parse(typed: &str) -> Option<KeyEvent> {
    let lower = typed.to_lowercase();
    if let Some((code, _)) = NAMED.iter().find(|(_, known)| *known == lower.replace('+', "-")) {
        return Some((*code).into());
    } else if let Ok(letter) = typed.parse() {
        return Some(KeyCode::Char(letter).into());
    } else if let Some(number @ 1..=24) = lower.strip_prefix('f').and_then(|number| number.parse().ok()) {
        return Some(KeyCode::F(number).into());
    }
    let (held, rest) = typed.split_once(['-', '+'])?;
    let key = parse(rest)?;
    match (&*held.to_lowercase(), key.code) {
        ("shift", KeyCode::Char(letter)) if letter.is_alphabetic() => {
            Some(KeyCode::Char(letter.to_ascii_uppercase()).into())
        }
        // A terminal sends the same for both cases, and sends these three as Tab, Enter and Esc.
        ("ctrl", KeyCode::Char('i' | 'I' | 'm' | 'M' | '[')) => None,
        ("ctrl", KeyCode::Char(letter)) => Some(KeyEvent::new(
            KeyCode::Char(letter.to_ascii_lowercase()),
            key.modifiers | KeyModifiers::CONTROL,
        )),
        (held, code) => HELD
            .iter()
            .find(|(_, name)| *name == held)
            .map(|(modifier, _)| KeyEvent::new(code, key.modifiers | *modifier)),
    }
}

/// A key, and a word for what it does.
pub type Hint = (String, &'static str);

#[derive(Debug)]
pub struct Keymap {
    actions: HashMap<String, Action>,
    keys: HashMap<Action, Vec<String>>,
}

#[derive(Debug, thiserror::Error)]
pub enum BadBinding {
    #[error("there is no action {id}.{suggestion} `fleetglass config keys` lists them.")]
    NoSuchAction { id: String, suggestion: Suggestion },
    #[error("{typed:?} is not a key: expected one such as x, X, ctrl-x, alt-x, f5 or pgdn.")]
    NotAKey { typed: String },
    #[error("{INTERRUPT} always quits.")]
    Interrupt,
    #[error("{key} is already the key of the command {command:?}.")]
    TakenByCommand { key: String, command: String },
    #[error("{key} is already the key of {id}. Give {id} another under [keys], or none with [].")]
    TakenByAction { key: String, id: &'static str },
}

fn action_named(id: &str) -> Result<Action, BadBinding> {
    match actions::all().find(|binding| binding.id == id.replace('_', "-")) {
        Some(binding) => Ok(binding.action),
        None => {
            let suggestion = Suggestion::new(id, actions::all().map(|binding| binding.id));
            Err(BadBinding::NoSuchAction { id: id.into(), suggestion })
        }
    }
}

impl Keymap {
    pub fn new(config: &Config) -> Result<Self, Mistake<BadBinding>> {
        let mut keymap = Self { actions: HashMap::new(), keys: HashMap::new() };
        let is_rebound = |id: &str| config.keys.keys().any(|own| own.get_ref().replace('_', "-") == id);
        let (meek, firm): (Vec<_>, Vec<_>) = actions::all()
            .filter(|binding| !is_rebound(binding.id))
            .partition(|binding| binding.action.gives_way());
        keymap.take_free_keys(&firm);
        for (id, keys) in &config.keys {
            let action = action_named(id.get_ref()).map_err(|why| config.complain(id, why))?;
            for key in keys.names() {
                keymap.bind(key, action, config).map_err(|why| config.complain(id, why))?;
            }
        }
        for (place, command) in config.command.iter().enumerate() {
            if let Some(key) = &command.key {
                keymap
                    .bind(key.get_ref(), Action::Custom(place), config)
                    .map_err(|why| config.complain(key, why))?;
            }
        }
        keymap.take_free_keys(&meek);
        Ok(keymap)
    }

    fn take_free_keys(&mut self, bindings: &[&Binding]) {
        for binding in bindings {
            for key in binding.keys {
                if !self.actions.contains_key(*key) {
                    self.insert((*key).into(), binding.action);
                }
            }
        }
    }

    fn bind(&mut self, typed: &str, action: Action, config: &Config) -> Result<(), BadBinding> {
        let key = name(parse(typed).ok_or_else(|| BadBinding::NotAKey { typed: typed.into() })?);
        if key == INTERRUPT && action != Action::Quit {
            return Err(BadBinding::Interrupt);
        }
        match self.actions.get(&key).copied() {
            Some(same) if same == action => Ok(()),
            Some(Action::Custom(place)) => {
                Err(BadBinding::TakenByCommand { key, command: config.command[place].name.clone() })
            }
            Some(other) => Err(BadBinding::TakenByAction {
                key,
                id: actions::binding(other).map_or("", |binding| binding.id),
            }),
            None => {
                self.insert(key, action);
                Ok(())
            }
        }
    }

    fn insert(&mut self, key: String, action: Action) {
        self.actions.insert(key.clone(), action);
        self.keys.entry(action).or_default().push(key);
    }

    pub fn action(&self, key: KeyEvent) -> Option<Action> {
        self.actions.get(&name(key)).copied()
    }

    pub fn keys(&self, action: Action) -> &[String] {
        self.keys.get(&action).map_or(&[], Vec::as_slice)
    }

    /// Its first key or, if it has none, what to type in the palette.
    pub fn key(&self, action: Action) -> String {
        let by_name = || format!(":{}", actions::binding(action).map_or("", |binding| binding.id));
        self.keys(action).first().cloned().unwrap_or_else(by_name)
    }

    pub fn hint(&self, action: Action) -> Hint {
        (self.key(action), actions::binding(action).map_or("", |binding| binding.word))
    }

    /// ` [u upgrade]`, which is never broken across lines.
    pub fn offer(&self, action: Action, what: &str) -> String {
        format!(" [{}]", format!("{} {}", self.key(action), what.to_lowercase()).replace(' ', "\u{a0}"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn keymap(source: &str) -> Result<Keymap, Mistake<BadBinding>> {
        Keymap::new(&Config::parse(source).unwrap())
    }

    #[test]
    fn the_built_in_keys_are_spelt_as_they_are_read_and_none_is_taken_twice() {
        let keys = keymap("").unwrap();
        for binding in actions::all() {
            for key in binding.keys {
                assert_eq!(keys.action(parse(key).unwrap()), Some(binding.action), "{key}");
            }
        }
    }

    #[test]
    fn a_rebound_action_loses_its_old_key_and_two_can_swap() {
        let keys = keymap("[keys]\nresize = 'u'\nupgrade = ['Ctrl+U', 'F5']\nclose_port = []").unwrap();
        let action = |name| keys.action(parse(name).unwrap());
        assert_eq!(
            ["u", "ctrl-u", "f5", "s", "p"].map(action),
            [Some(Action::Resize), Some(Action::Upgrade), Some(Action::Upgrade), None, None]
        );
        assert_eq!(keys.key(Action::ClosePort), ":close-port");
    }

    #[test]
    fn a_clash_or_a_mistake_is_rejected_with_its_line() {
        for (source, says) in [
            ("[keys]\nresize = 'u'", "line 2 (resize = 'u'): u is already the key of upgrade"),
            (
                "[keys]\nresize = 'f2'\nupgrade = 'F2'",
                "line 3 (upgrade = 'F2'): f2 is already the key of resize",
            ),
            ("[keys]\nresze = 'r'", "Did you mean resize?"),
            ("[keys]\nresize = 'hyper-r'", "is not a key"),
            ("[keys]\nquit = 'Q'\nresize = 'ctrl-c'", "always quits"),
            (
                "[[command]]\nname = 'x'\nrun = ['x']\nkey = 'j'",
                "line 4 (key = 'j'): j is already the key of down",
            ),
        ] {
            let error = keymap(source).unwrap_err().to_string();
            assert!(error.contains(says), "{error}");
        }
    }
}
