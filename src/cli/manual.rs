//! `completions` and `man`, both made from the definition of the arguments.

use std::path::Path;

use clap_complete::Shell;

use super::args::definition;
use super::exit::{Done, Exit, Failure};
use super::output;

fn print(bytes: &[u8]) -> Done {
    output::print(&String::from_utf8_lossy(bytes)).map(|()| Exit::Done)
}

pub fn completions(shell: Shell) -> Done {
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut definition(), "fleetglass", &mut script);
    print(&script)
}

pub fn man(folder: Option<&Path>) -> Done {
    let Some(folder) = folder else {
        let mut page = Vec::new();
        clap_mangen::Man::new(definition()).render(&mut page).map_err(Failure::failed)?;
        return print(&page);
    };
    let written =
        std::fs::create_dir_all(folder).and_then(|()| clap_mangen::generate_to(definition(), folder));
    written
        .map(|()| Exit::Done)
        .map_err(|error| Failure::failed(format!("Can't write to {}: {error}.", folder.display())))
}
