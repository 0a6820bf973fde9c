//! `bqpolicy forecast`.

use anyhow::Result;

use super::{Exit, Globals, check::Tables, output, validate::Format};
use crate::{
    forecast::survey,
    model::Selector,
    observe::observe,
    report::forecast::{self, Outlook},
};

/// Say when each partitioned table meets BigQuery's limit of 10,000 partitions, and the ways out
#[derive(Debug, clap::Args)]
#[command(after_help = "Example:\n  bqpolicy forecast 'acme-prod.logs_*.*'")]
pub struct Args {
    /// Only these tables: [project.]dataset.table, with * and ? [default: every table of the projects]
    #[arg(value_name = "SELECTOR")]
    selectors: Vec<Selector>,
    /// The format of the result
    #[arg(long, default_value = "text", ignore_case = true)]
    format: Format,
    /// List every table in text output
    #[arg(long)]
    all: bool,
}

pub async fn run(globals: &Globals, args: Args) -> Result<Exit> {
    let (rulebook, backend) = (globals.rulebook_if_any()?, globals.open().await?);
    let (warehouse, tables) =
        (backend.warehouse(), Tables::new(globals, &args.selectors, rulebook.as_ref(), &backend)?);
    let mut estate = observe(warehouse, &tables.request(rulebook.as_ref())).await;
    estate.retain(&tables.located);
    let rows =
        survey(warehouse, &estate.tables().map(|(table, dataset)| (table, &**dataset)).collect::<Vec<_>>()).await;
    let outlook = Outlook {
        source: warehouse.source(),
        as_of: warehouse.now(),
        datasets: estate.dataset_names(),
        rows: &rows,
        failures: &estate.failures,
        bytes_billed: warehouse.bytes_billed(),
    };
    match args.format {
        Format::Text => output::print_styled(|out| forecast::text(out, &outlook, args.all)),
        Format::Json => output::print(|out| forecast::json(out, &outlook)),
    }?;
    tables.refuse_idle(&estate, "that is visible")?;
    Ok(Exit::of(!estate.failures.is_empty() || rows.iter().any(|row| row.forecast.is_err()), false))
}
