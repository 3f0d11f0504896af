//! Themes, `NO_COLOR` and ASCII. Everything is drawn in the terminal's palette with the usual
//! symbols, and the finished frame is then restyled here.

use std::path::Path;

use ratatui::buffer::{Buffer, Cell};
use ratatui::style::{Color, Modifier};
use serde::{Deserialize, Deserializer, de};

use crate::report::ascii;
use crate::{config, text};

const FORMAT: u32 = 1;
pub const THEMES: [(&str, &str); 4] = [
    ("terminal", include_str!("../../assets/themes/terminal.toml")),
    ("dark", include_str!("../../assets/themes/dark.toml")),
    ("light", include_str!("../../assets/themes/light.toml")),
    ("colour-blind", include_str!("../../assets/themes/colour-blind.toml")),
];

pub fn colour(name: &str) -> Result<Color, String> {
    name.parse().map_err(|_| {
        format!("{name:?} is not a colour: expected a name such as red, \"#rrggbb\", or \"0\" to \"255\"")
    })
}

/// Black or white, whichever reads on it.
pub fn text_on(background: Color) -> Color {
    let is_dark = match background {
        Color::Rgb(r, g, b) => 3 * u32::from(r) + 6 * u32::from(g) + u32::from(b) < 1400,
        Color::Indexed(n @ 16..232) => (n - 16) % 36 < 18,
        Color::Indexed(n) => matches!(n, 0 | 1 | 4 | 5 | 8 | 232..244),
        other => matches!(other, Color::Black | Color::Red | Color::Blue | Color::Magenta | Color::DarkGray),
    };
    // From the fixed part of the palette, which no terminal theme moves.
    Color::Indexed(if is_dark { 231 } else { 16 })
}

#[derive(Clone, Copy, Debug)]
struct Colour(Color);

impl<'de> Deserialize<'de> for Colour {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        colour(&String::deserialize(deserializer)?).map(Self).map_err(de::Error::custom)
    }
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Theme {
    version: u32,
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
    /// A built-in one, or a `.toml` file from `folder`.
    pub fn load(name: &str, folder: &Path) -> Result<Self, String> {
        let source = match THEMES.iter().find(|(known, _)| *known == name.replace("color", "colour")) {
            Some((_, source)) => (*source).into(),
            None if name.ends_with(".toml") => text::read(&config::anchored(Path::new(name), folder))
                .map_err(|error| format!("can't read the theme {name}: {error}."))?,
            None => {
                let known = text::join(THEMES.map(|(name, _)| name), ", ");
                return Err(format!("there is no theme {name}. Choose {known}, or a .toml file."));
            }
        };
        match config::from_toml::<Self>(&source).map_err(|why| format!("in {name}, {why}"))? {
            theme if theme.version > FORMAT => Err(format!("{name} is a theme for a newer fleetglass.")),
            theme => Ok(theme),
        }
    }

    fn restyle(&self, cell: &mut Cell) {
        let own = match cell.fg {
            Color::Green => self.good,
            Color::Cyan => self.busy,
            Color::Yellow => self.warn,
            Color::Red => self.bad,
            Color::Reset => self.text,
            _ => None,
        };
        cell.fg = own.map_or(cell.fg, |Colour(colour)| colour);
        if let Some(Colour(dim)) =
            self.dim.filter(|_| cell.modifier.contains(Modifier::DIM) && cell.bg == Color::Reset)
        {
            (cell.fg, cell.modifier) = (dim, cell.modifier - Modifier::DIM);
        }
        if cell.modifier.contains(Modifier::REVERSED) {
            match self.selection {
                Some(Colour(colour)) => {
                    (cell.bg, cell.modifier) = (colour, (cell.modifier - Modifier::REVERSED) | Modifier::BOLD)
                }
                // Reversed, each colour would be a patch of background.
                None => cell.fg = self.text.map_or(Color::Reset, |Colour(colour)| colour),
            }
        }
        if let Some(Colour(colour)) = self.background.filter(|_| cell.bg == Color::Reset) {
            cell.bg = colour;
        }
    }
}

#[derive(Clone, Debug, Default)]
pub struct Look {
    /// `None` is no colour at all.
    pub theme: Option<Theme>,
    pub ascii: bool,
}

impl Look {
    pub fn apply(&self, buffer: &mut Buffer) {
        for cell in &mut buffer.content {
            match &self.theme {
                Some(theme) => theme.restyle(cell),
                None => {
                    cell.modifier.set(
                        Modifier::REVERSED,
                        cell.bg != Color::Reset || cell.modifier.contains(Modifier::REVERSED),
                    );
                    (cell.fg, cell.bg) = (Color::Reset, Color::Reset);
                }
            }
            if self.ascii && !cell.symbol().is_ascii() {
                cell.set_char(cell.symbol().chars().next().map_or(' ', ascii::plain));
            }
        }
    }
}
