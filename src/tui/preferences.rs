//! This module validates the user's dashboard settings, and converts them to the form that the dashboard uses.

use std::path::Path;
use std::sync::Arc;

use ratatui::style::Color;
use toml::Spanned;

use super::appearance::{self, Appearance, InvalidColour, Theme, ThemeError};
use super::keymap::{BindingError, Keymap};
use super::program::{self, InvalidCommand};
use crate::config::{Config, ConfigValueError, NoSuchContext, Notify, UserCommand};
use crate::report::settings::{self, UnknownSetting};

/// `Preferences` hold the validated keys, appearance, notification settings and custom commands.
#[derive(Clone, Debug)]
pub struct Preferences {
    pub keys: Arc<Keymap>,
    pub appearance: Appearance,
    /// The context's colour, which is used for the header and for the border of a plan.
    pub colour: Option<Color>,
    pub mouse: bool,
    pub notify: Notify,
    pub notify_critical: bool,
    pub commands: Vec<UserCommand>,
}

/// `Overrides` hold the settings from the command line and the environment, which take precedence over the config.
#[derive(Default)]
pub struct Overrides<'a> {
    pub theme: Option<&'a str>,
    pub ascii: bool,
    pub no_colour: bool,
}

/// A `PreferenceError` says which of the dashboard's settings is invalid.
#[derive(Debug, thiserror::Error)]
pub enum PreferenceError {
    #[error(transparent)]
    Context(#[from] NoSuchContext),
    #[error("{0}.")]
    Colour(#[from] ConfigValueError<InvalidColour>),
    #[error(transparent)]
    Command(#[from] ConfigValueError<InvalidCommand>),
    #[error(transparent)]
    Column(#[from] ConfigValueError<UnknownSetting>),
    #[error(transparent)]
    Key(#[from] ConfigValueError<BindingError>),
    #[error(transparent)]
    Theme(#[from] ConfigValueError<ThemeError>),
    #[error("--theme: {0}")]
    ThemeFlag(ThemeError),
}

fn is_production(context: &str) -> bool {
    let words: Vec<String> = context.split(|c: char| !c.is_alphabetic()).map(str::to_lowercase).collect();
    let has = |wanted: &[&str]| words.iter().any(|word| wanted.contains(&&**word));
    has(&["prod", "production", "prd"]) && !has(&["non", "pre"])
}

impl Preferences {
    pub fn new(
        config: &Config,
        context: Option<&str>,
        overrides: &Overrides,
    ) -> Result<Self, PreferenceError> {
        let colour = |name: &Spanned<String>| {
            appearance::parse_colour(name.get_ref()).map_err(|why| config.error_at(name, why))
        };
        for name in config.contexts.values().filter_map(|context| context.colour.as_ref()) {
            colour(name)?;
        }
        for command in &config.command {
            program::validate_command(command.run.get_ref())
                .map_err(|why| config.error_at(&command.run, why))?;
        }
        for name in &config.settings_columns {
            settings::check_column(name.get_ref()).map_err(|why| config.error_at(name, why))?;
        }
        let named = &config.dashboard.theme;
        let theme = match overrides.theme {
            Some(name) => Theme::load(name, Path::new(".")).map_err(PreferenceError::ThemeFlag)?,
            None => {
                Theme::load(named.get_ref(), config.folder()).map_err(|why| config.error_at(named, why))?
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
