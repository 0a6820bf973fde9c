//! `bqpolicy validate`.

use anyhow::Result;
use serde_json::json;

use super::{Exit, Globals, output};
use crate::{
    report,
    rulebook::{Invalid, Rulebook},
    text::count,
};

/// Check the policy files offline, and report every problem at once
#[derive(Debug, clap::Args)]
#[command(after_help = "Example:\n  bqpolicy validate --policies policies")]
pub struct Args {
    /// The format of the result
    #[arg(long, default_value = "text", ignore_case = true)]
    format: Format,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum Format {
    Text,
    Json,
}

pub fn run(globals: &Globals, args: Args) -> Result<Exit> {
    if args.format == Format::Json {
        let (valid, diagnostics) = match Rulebook::load(&globals.policies) {
            Ok(rulebook) => (true, rulebook.warnings),
            Err(error) => (false, error.downcast::<Invalid>()?.0),
        };
        output::print(|out| report::json(out, &json!({"valid": valid, "diagnostics": diagnostics})))?;
        return Ok(Exit::of(!valid, false));
    }
    let set = globals.rulebook()?.policies;
    let policies = count(set.tables.all().len() + set.datasets.all().len(), "policy");
    let (standards, waivers) = (count(set.standards.len(), "standard"), count(set.waivers.len(), "waiver"));
    output::print(|out| {
        writeln!(out, "Valid: {policies}, {standards} and {waivers} in {}.", count(set.files, "file"))
    })?;
    Ok(Exit::Clean)
}
