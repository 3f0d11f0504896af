//! This module runs `completions` and `man`, which generate their output from the clap definition.

use std::path::Path;

use clap_complete::Shell;

use super::args::definition;
use super::exit::{CliError, CommandResult, Exit};
use super::output;

fn print(bytes: &[u8]) -> CommandResult {
    output::print(&String::from_utf8_lossy(bytes)).map(|()| Exit::Success)
}

pub fn completions(shell: Shell) -> CommandResult {
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut definition(), "fleetglass", &mut script);
    print(&script)
}

pub fn man(folder: Option<&Path>) -> CommandResult {
    let Some(folder) = folder else {
        let mut page = Vec::new();
        clap_mangen::Man::new(definition()).render(&mut page).map_err(CliError::failed)?;
        return print(&page);
    };
    let written =
        std::fs::create_dir_all(folder).and_then(|()| clap_mangen::generate_to(definition(), folder));
    written
        .map(|()| Exit::Success)
        .map_err(|error| CliError::failed(format!("Can't write to {}: {error}.", folder.display())))
}
