//! The user's settings for the dashboard, checked and in the form that it uses.

use std::path::Path;
use std::sync::Arc;

use ratatui::style::Color;
use toml::Spanned;

use super::appearance::{self, Appearance, BadTheme, NotAColour, Theme};
use super::keymap::{BadBinding, Keymap};
use super::program::{self, BadCommand};
use crate::config::{Config, Mistake, NoSuchContext, Notify, UserCommand};
use crate::report::settings::{self, NotASetting};

#[derive(Clone, Debug)]
pub struct Preferences {
    pub keys: Arc<Keymap>,
    pub appearance: Appearance,
    /// Of the header, and of a plan's frame.
    pub colour: Option<Color>,
    pub mouse: bool,
    pub notify: Notify,
    pub notify_critical: bool,
    pub commands: Vec<UserCommand>,
}

/// What the command line and the environment say, which wins over the config.
#[derive(Default)]
pub struct Overrides<'a> {
    pub theme: Option<&'a str>,
    pub ascii: bool,
    pub no_colour: bool,
}

#[derive(Debug, thiserror::Error)]
pub enum BadPreference {
    #[error(transparent)]
    Context(#[from] NoSuchContext),
    #[error("{0}.")]
    Colour(#[from] Mistake<NotAColour>),
    #[error(transparent)]
    Command(#[from] Mistake<BadCommand>),
    #[error(transparent)]
    Column(#[from] Mistake<NotASetting>),
    #[error(transparent)]
    Key(#[from] Mistake<BadBinding>),
    #[error(transparent)]
    Theme(#[from] Mistake<BadTheme>),
    #[error("--theme: {0}")]
    ThemeFlag(BadTheme),
}

fn is_production(context: &str) -> bool {
    let words: Vec<String> = context.split(|c: char| !c.is_alphabetic()).map(str::to_lowercase).collect();
    let has = |wanted: &[&str]| words.iter().any(|word| wanted.contains(&&**word));
    has(&["prod", "production", "prd"]) && !has(&["non", "pre"])
}

impl Preferences {
    pub fn new(config: &Config, context: Option<&str>, overrides: &Overrides) -> Result<Self, BadPreference> {
        let colour = |name: &Spanned<String>| {
            appearance::colour(name.get_ref()).map_err(|why| config.complain(name, why))
        };
        for name in config.contexts.values().filter_map(|context| context.colour.as_ref()) {
            colour(name)?;
        }
        for command in &config.command {
            program::check(command.run.get_ref()).map_err(|why| config.complain(&command.run, why))?;
        }
        for name in &config.settings_columns {
            settings::check_column(name.get_ref()).map_err(|why| config.complain(name, why))?;
        }
        let named = &config.dashboard.theme;
        let theme = match overrides.theme {
            Some(name) => Theme::load(name, Path::new(".")).map_err(BadPreference::ThemeFlag)?,
            None => {
                Theme::load(named.get_ref(), config.folder()).map_err(|why| config.complain(named, why))?
            }
        };
        let own = config.context(context)?.colour.as_ref().map(colour).transpose()?;
        Ok(Self {
            keys: Keymap::new(config)?.into(),
            appearance: Appearance {
                theme: Some(theme).filter(|_| !overrides.no_colour),
                ascii: overrides.ascii || config.dashboard.ascii,
            },
            colour: own.or(context.is_some_and(is_production).then_some(Color::Red)),
            mouse: config.dashboard.mouse,
            notify: config.dashboard.notify,
            notify_critical: config.dashboard.notify_critical,
            commands: config.command.clone(),
        })
    }
}
