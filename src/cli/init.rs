//! `bqpolicy init`.

use std::path::PathBuf;

use anyhow::Result;

use super::{Exit, Globals, manual::schema_text, output};
use crate::{
    files,
    text::{shell_word, yaml_scalar},
};

const STANDARDS: (&str, &str) =
    ("standards/recommended.yaml", include_str!("../../policies/standards/recommended.yaml"));
const EXAMPLE_POLICIES: [(&str, &str); 4] = [
    ("analytics.yaml", include_str!("../../policies/analytics.yaml")),
    ("finance.yaml", include_str!("../../policies/finance.yaml")),
    ("logs.yaml", include_str!("../../policies/logs.yaml")),
    STANDARDS,
];
const EXAMPLE_ESTATE: &str = include_str!("../../examples/estate.jsonl");

/// Start a policy folder with the recommended standards, or write an example to try
#[derive(Debug, clap::Args)]
#[command(after_help = "Example:\n  bqpolicy init --project acme-prod\n  bqpolicy init --example demo")]
pub struct Args {
    /// Write the example, DIR/policies and DIR/estate.jsonl, which needs no account
    #[arg(long, value_name = "DIR")]
    example: Option<PathBuf>,
    /// Overwrite files that exist
    #[arg(long)]
    force: bool,
}

fn starter(project: Option<&str>) -> String {
    let project =
        project.map_or("# project: PROJECT_ID".to_owned(), |project| format!("project: {}", yaml_scalar(project)));
    format!(
        "# yaml-language-server: $schema=bqpolicy.schema.json
version: 1
{project}

# policies:
#   - table: analytics.events
#     partition_by: {{field: event_date, granularity: day}}
#     partition_expiration_days: 1095
#     require_partition_filter: true
#     cluster_by: [user_id]
"
    )
}

pub fn run(globals: &Globals, args: Args) -> Result<Exit> {
    let word = |path: &PathBuf| shell_word(&path.display().to_string()).into_owned();
    let (written, next): (Vec<_>, _) = match &args.example {
        Some(folder) => {
            let (policies, estate) = (folder.join("policies"), folder.join("estate.jsonl"));
            let next = format!("bqpolicy plan --policies {} --snapshot {}", word(&policies), word(&estate));
            let files = EXAMPLE_POLICIES.map(|(name, text)| (policies.join(name), text.to_owned()));
            (files.into_iter().chain([(estate, EXAMPLE_ESTATE.to_owned())]).collect(), next)
        }
        None => {
            let (folder, project) = (&globals.policies, globals.project.as_deref());
            let files = [
                ("tables.yaml", starter(project)),
                ("bqpolicy.schema.json", schema_text()),
                (STANDARDS.0, STANDARDS.1.to_owned()),
            ];
            let next = format!("bqpolicy import '{}.*.*' --out {}", project.unwrap_or("PROJECT_ID"), word(folder));
            (files.map(|(name, text)| (folder.join(name), text)).into(), next)
        }
    };
    files::create_all(&written, args.force)?;
    output::print(|out| {
        written.iter().try_for_each(|(path, _)| writeln!(out, "Wrote {}", path.display()))?;
        writeln!(out, "Next: {next}")
    })?;
    Ok(Exit::Clean)
}
