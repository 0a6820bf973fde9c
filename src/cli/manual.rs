//! `bqpolicy schema`, `completions` and `man`: what editors, shells and `man` need to know.

use std::path::PathBuf;

use anyhow::{Context, Result};
use clap::CommandFactory;

use super::{Cli, Exit, output};
use crate::{policy, standards};

/// Print the JSON Schema of policy files, for editors
#[derive(Debug, clap::Args)]
#[command(after_help = "Example:\n  bqpolicy schema > policies/bqpolicy.schema.json")]
pub struct Schema {}

/// Print a shell's completion script
#[derive(Debug, clap::Args)]
#[command(after_help = "Example:\n  bqpolicy completions bash > ~/.local/share/bash-completion/completions/bqpolicy")]
pub struct Completions {
    /// The shell
    shell: clap_complete::Shell,
}

/// Print the man page
#[derive(Debug, clap::Args)]
#[command(after_help = "Example:\n  bqpolicy man --out ~/.local/share/man/man1")]
pub struct Man {
    /// Write a page for every command to this folder instead
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,
}

pub fn schema_text() -> String {
    let mut schema = policy::schema();
    standards::extend_schema(&mut schema);
    format!("{:#}\n", schema.as_value())
}

pub fn schema() -> Result<Exit> {
    output::print(|out| out.write_all(schema_text().as_bytes()))?;
    Ok(Exit::Clean)
}

pub fn completions(args: &Completions) -> Result<Exit> {
    // The generator panics on a write error, such as a closed pipe.
    let mut script = Vec::new();
    clap_complete::generate(args.shell, &mut Cli::command(), "bqpolicy", &mut script);
    output::print(|out| out.write_all(&script))?;
    Ok(Exit::Clean)
}

pub fn man(args: &Man) -> Result<Exit> {
    match &args.out {
        None => output::print(|out| clap_mangen::Man::new(Cli::command()).render(out))?,
        Some(folder) => (std::fs::create_dir_all(folder)
            .and_then(|()| clap_mangen::generate_to(Cli::command(), folder)))
        .with_context(|| format!("cannot write the pages to {}", folder.display()))?,
    }
    Ok(Exit::Clean)
}
