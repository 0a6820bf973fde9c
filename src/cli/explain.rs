//! `bqpolicy explain`.

use anyhow::{Context, Result};

use super::{Exit, Globals, output, validate::Format};
use crate::{
    model::Selector,
    report::{self, explain::Explanation},
};

/// Show which entry supplies each value of a table, and which entries lose
#[derive(Debug, clap::Args)]
#[command(after_help = "Example:\n  bqpolicy explain analytics.events")]
pub struct Args {
    /// [project.]dataset.table
    table: Selector,
    /// The format of the result
    #[arg(long, default_value = "text", ignore_case = true)]
    format: Format,
}

pub async fn run(globals: &Globals, args: Args) -> Result<Exit> {
    let (rulebook, backend) = globals.load().await?;
    let (name, warehouse) = (globals.table(&args.table, Some(&rulebook), &backend)?, backend.warehouse());
    let home = name.dataset_ref();
    let (table, dataset) = futures::try_join!(warehouse.table(&name), warehouse.dataset(&home))
        .with_context(|| format!("cannot read {name}"))?;
    let explanation = Explanation::new(warehouse.source(), &rulebook.policies.tables, &table, &dataset);
    match args.format {
        Format::Text => output::print_styled(|out| explanation.text(out))?,
        Format::Json => output::print(|out| report::json(out, &explanation))?,
    }
    Ok(Exit::Clean)
}
