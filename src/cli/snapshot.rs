//! `bqpolicy snapshot`, and the reading of a whole selection that `import` shares with it.

use std::path::PathBuf;

use anyhow::{Result, bail, ensure};

use super::{Exit, Globals, globals::Backend, output};
use crate::{
    files,
    model::Selector,
    observe::{Estate, Failure, Request, observe},
    report::provenance,
    rulebook::Rulebook,
    snapshot::capture,
    text, workload,
};

/// Save tables' metadata and partition sizes to a file, to plan and check without an account
#[derive(Debug, clap::Args)]
#[command(after_help = "Example:\n  bqpolicy snapshot 'acme-prod.*.*' --out estate.jsonl")]
pub struct Args {
    /// The tables: [project.]dataset.table, with * and ?
    #[arg(value_name = "SELECTOR", required = true)]
    selectors: Vec<Selector>,
    /// The file to write or replace
    #[arg(long, value_name = "FILE")]
    out: PathBuf,
    /// Leave partition sizes out, which takes no billed query
    #[arg(long)]
    no_partitions: bool,
    /// Add the analysed job history: counts and job IDs, no query text
    #[arg(long)]
    history: bool,
    /// Also read the history of this project, where readers run
    #[arg(long, value_name = "ID", requires = "history", value_parser = crate::model::parse_project)]
    history_project: Vec<String>,
}

/// Reads exactly the selected tables, and returns the selectors with their projects. Fails unless all could be read.
pub async fn read_whole(
    globals: &Globals,
    backend: &Backend,
    selectors: &[Selector],
) -> Result<(Estate, Vec<Selector>)> {
    // The policies only lend their projects here, and may not exist yet.
    let lacks_project = selectors.iter().any(|selector| selector.project.is_none());
    let rulebook = lacks_project.then(|| Rulebook::load(&globals.policies).ok()).flatten();
    let located = globals.located(selectors, rulebook.as_ref(), backend)?;
    let mut estate = observe(backend.warehouse(), &Request::of(&located)).await;
    refuse_failures(&estate.failures)?;
    estate.retain(&located);
    for selector in selectors {
        let whole_dataset = selector.table.matches_everything() && estate.reached_by(selector).next().is_some();
        ensure!(
            whole_dataset || estate.matched_by(selector).next().is_some(),
            "{selector} matches no table, so nothing was written"
        );
    }
    Ok((estate, located))
}

pub fn refuse_failures(failures: &[Failure]) -> Result<()> {
    if failures.is_empty() {
        return Ok(());
    }
    let causes: Vec<_> =
        failures.iter().take(20).map(|failure| format!("\n  {}: {}", failure.scope, failure.error)).collect();
    bail!("nothing was written, because {} could not be read:{}", text::count(failures.len(), "name"), causes.concat())
}

pub async fn run(globals: &Globals, args: Args) -> Result<Exit> {
    let backend = globals.open().await?;
    let (warehouse, (estate, _)) = (backend.warehouse(), read_whole(globals, &backend, &args.selectors).await?);
    let mut taken = capture(warehouse, &estate, !args.no_partitions).await?;
    if args.history {
        let options = workload::Options { history_projects: args.history_project, ..Default::default() };
        let tables: Vec<_> = estate.tables().map(|(table, dataset)| (table, &**dataset)).collect();
        taken.add(workload::history_records(warehouse, &options, &tables).await?);
    }
    files::replace(&args.out, |out| taken.write_to(out))?;
    let (tables, billed) = (text::count(taken.tables, "table"), text::bytes(warehouse.bytes_billed()));
    output::print(|out| {
        writeln!(out, "{}", provenance(&warehouse.source(), &estate.dataset_names()))?;
        writeln!(out, "Wrote {tables} to {}. Billed {billed}.", args.out.display())
    })?;
    if let Some((name, error)) = taken.unmeasured.first() {
        let tables = text::count(taken.unmeasured.len(), "table");
        bail!(
            "the snapshot lacks the partition sizes of {tables}, so a plan on it holds their deletions; {name}: {error}"
        );
    }
    Ok(Exit::Clean)
}
