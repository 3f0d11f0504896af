//! This module applies themes, `NO_COLOR` and ASCII mode. Each frame is drawn with the terminal's palette and Unicode symbols,
//! and is then restyled here.

use std::path::Path;

use ratatui::buffer::{Buffer, Cell};
use ratatui::style::{Color, Modifier};
use serde::{Deserialize, Deserializer, de};

use crate::config::{self, TomlError};
use crate::files::{Format, FormatError, limited};
use crate::report::ascii;
use crate::text;

const FORMAT: Format = Format { key: "version", migrations: &[] };
pub const THEMES: [(&str, &str); 4] = [
    ("terminal", include_str!("../../assets/themes/terminal.toml")),
    ("dark", include_str!("../../assets/themes/dark.toml")),
    ("light", include_str!("../../assets/themes/light.toml")),
    ("colour-blind", include_str!("../../assets/themes/colour-blind.toml")),
];

/// An `InvalidColour` holds text that is not a colour's name, hex code or palette index.
#[derive(Debug, thiserror::Error)]
#[error("{typed:?} is not a colour: expected a name such as red, \"#rrggbb\", or \"0\" to \"255\"")]
pub struct InvalidColour {
    typed: String,
}

/// A `ThemeError` says why a theme can't be loaded.
#[derive(Debug, thiserror::Error)]
pub enum ThemeError {
    #[error("there is no theme {name}. Choose {}, or a .toml file.", text::join(THEMES.map(|theme| theme.0), ", "))]
    Unknown { name: String },
    #[error("can't read the theme {name}: {error}.")]
    Read { name: String, error: std::io::Error },
    #[error("{name} is a theme for a newer fleetglass.")]
    Newer { name: String },
    #[error("in {name}, {error}")]
    Invalid { name: String, error: Box<TomlError> },
}

pub fn parse_colour(name: &str) -> Result<Color, InvalidColour> {
    name.parse().map_err(|_| InvalidColour { typed: name.into() })
}

/// Returns black or white, whichever is more legible on `background`.
pub fn text_colour_on(background: Color) -> Color {
    let is_dark = match background {
        Color::Rgb(r, g, b) => 3 * u32::from(r) + 6 * u32::from(g) + u32::from(b) < 1400,
        Color::Indexed(n @ 16..232) => (n - 16) % 36 < 18,
        Color::Indexed(n) => matches!(n, 0 | 1 | 4 | 5 | 8 | 232..244),
        other => matches!(other, Color::Black | Color::Red | Color::Blue | Color::Magenta | Color::DarkGray),
    };
    // These indexes are in the fixed part of the palette, which terminal themes don't change.
    Color::Indexed(if is_dark { 231 } else { 16 })
}

#[derive(Clone, Copy, Debug)]
struct Colour(Color);

impl<'de> Deserialize<'de> for Colour {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        parse_colour(&String::deserialize(deserializer)?).map(Self).map_err(de::Error::custom)
    }
}

/// A `Theme` replaces the terminal's colours. A colour that it doesn't set is left as it is.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Theme {
    #[serde(rename = "version")]
    _version: u32,
    text: Option<Colour>,
    background: Option<Colour>,
    dim: Option<Colour>,
    good: Option<Colour>,
    busy: Option<Colour>,
    warn: Option<Colour>,
    bad: Option<Colour>,
    selection: Option<Colour>,
}

impl Theme {
    /// Loads a built-in theme, or a `.toml` file relative to `folder`.
    pub fn load(name: &str, folder: &Path) -> Result<Self, ThemeError> {
        let source = Self::source(name, folder)?;
        let source = match FORMAT.migrate_toml(&source) {
            Ok(current) => current,
            Err(FormatError::Newer { .. }) => return Err(ThemeError::Newer { name: name.into() }),
            // Parsing the unmigrated text reports the mistake with its line number.
            Err(_) => source.as_str().into(),
        };
        config::from_toml(&source)
            .map_err(|error| ThemeError::Invalid { name: name.into(), error: error.into() })
    }

    fn source(name: &str, folder: &Path) -> Result<String, ThemeError> {
        if let Some((_, source)) = THEMES.iter().find(|(known, _)| *known == name.replace("color", "colour"))
        {
            Ok((*source).into())
        } else if name.ends_with(".toml") {
            let path = config::resolve_path(Path::new(name), folder);
            limited::read(&path).map_err(|error| ThemeError::Read { name: name.into(), error })
        } else {
            Err(ThemeError::Unknown { name: name.into() })
        }
    }

    fn restyle(&self, cell: &mut Cell) {
        let themed = match cell.fg {
            Color::Green => self.good,
            Color::Cyan => self.busy,
            Color::Yellow => self.warn,
            Color::Red => self.bad,
            Color::Reset => self.text,
            _ => None,
        };
        cell.fg = themed.map_or(cell.fg, |Colour(colour)| colour);
        if let Some(Colour(dim)) =
            self.dim.filter(|_| cell.modifier.contains(Modifier::DIM) && cell.bg == Color::Reset)
        {
            cell.fg = dim;
            cell.modifier.remove(Modifier::DIM);
        }
        if cell.modifier.contains(Modifier::REVERSED) {
            match self.selection {
                Some(Colour(colour)) => {
                    cell.bg = colour;
                    cell.modifier.remove(Modifier::REVERSED);
                    cell.modifier.insert(Modifier::BOLD);
                }
                // In reverse video, each text colour would become a patch of background.
                None => cell.fg = self.text.map_or(Color::Reset, |Colour(colour)| colour),
            }
        }
        if let Some(Colour(colour)) = self.background.filter(|_| cell.bg == Color::Reset) {
            cell.bg = colour;
        }
    }
}

/// An `Appearance` holds the theme and the character set that are applied to each frame.
#[derive(Clone, Debug, Default)]
pub struct Appearance {
    /// `None` turns colour off.
    pub theme: Option<Theme>,
    pub ascii: bool,
}

impl Appearance {
    pub fn apply(&self, buffer: &mut Buffer) {
        for cell in &mut buffer.content {
            match &self.theme {
                Some(theme) => theme.restyle(cell),
                None => {
                    cell.modifier.set(
                        Modifier::REVERSED,
                        cell.bg != Color::Reset || cell.modifier.contains(Modifier::REVERSED),
                    );
                    cell.fg = Color::Reset;
                    cell.bg = Color::Reset;
                }
            }
            if self.ascii && !cell.symbol().is_ascii() {
                cell.set_char(cell.symbol().chars().next().map_or(' ', ascii::plain));
            }
        }
    }
}
