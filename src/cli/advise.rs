//! `bqpolicy advise`.

use anyhow::{Result, ensure};

use super::{Exit, Globals, output, plan::parse_price, validate::Format};
use crate::{
    model::Selector,
    observe::{Request, observe},
    plan::Prices,
    report::{
        self,
        advice::{Report, Unread},
    },
    workload::{
        self,
        advice::{Terms, advise},
    },
};

/// Suggest partitioning and clustering from the filters in 30 days of job history
#[derive(Debug, clap::Args)]
#[command(after_help = "Example:\n  bqpolicy advise 'acme-prod.analytics.*' --history-project acme-bi")]
pub struct Args {
    /// The tables: [project.]dataset.table, with * and ? [default: every table of the policies' projects]
    #[arg(value_name = "SELECTOR")]
    selectors: Vec<Selector>,
    /// The format of the result
    #[arg(long, default_value = "text", ignore_case = true)]
    format: Format,
    /// Count the values of each cluster column in a sample of about 1 GiB a table, which is billed
    #[arg(long)]
    profile: bool,
    #[command(flatten)]
    workload: workload::Options,
    /// Dollars for a TiB scanned
    #[arg(long, value_name = "DOLLARS", default_value_t = Prices::default().per_tib_scanned, value_parser = parse_price)]
    query_price: f64,
}

pub async fn run(globals: &Globals, args: Args) -> Result<Exit> {
    let backend = globals.open().await?;
    let warehouse = backend.warehouse();
    let typed = if args.selectors.is_empty() { vec!["*.*".parse()?] } else { args.selectors.clone() };
    // The policies only lend their projects here.
    let lacks_project = globals.project.is_none() && typed.iter().any(|selector| selector.project.is_none());
    let rulebook = if lacks_project { globals.rulebook_if_any()? } else { None };
    let selectors = globals.located(&typed, rulebook.as_ref(), &backend)?;

    let mut estate = observe(warehouse, &Request::of(&selectors)).await;
    estate.retain(&selectors);
    for selector in &args.selectors {
        ensure!(
            estate.matched_by(selector).next().is_some() || estate.may_hide(selector),
            "{selector} matches no table"
        );
    }
    let tables: Vec<_> = (estate.tables())
        .filter(|(table, dataset)| !dataset.read_only && !table.name.is_work_table())
        .map(|(table, dataset)| (table, &**dataset))
        .collect();
    let history = workload::read_all(warehouse, &args.workload, &tables).await;
    let terms = Terms { profile: args.profile, dollars_per_tib: args.query_price };
    let advised = advise(warehouse, &history, &tables, terms).await;

    let failures = estate.failures.iter().map(|failure| (failure.scope.to_string(), &failure.error));
    let failures = failures.chain(advised.failures.iter().map(|(name, error)| (name.to_string(), error)));
    let report = Report {
        source: warehouse.source(),
        datasets_seen: estate.dataset_names(),
        tables: &advised.tables,
        idle: &advised.idle,
        unknown: failures.map(|(table, error)| Unread { table, error: error.message.clone() }).collect(),
        warnings: &history.warnings,
        notes: &history.notes,
        bytes_billed: warehouse.bytes_billed(),
    };
    match args.format {
        Format::Text => output::print_styled(|out| report::advice::text(out, &report))?,
        Format::Json => output::print(|out| report::json(out, &report))?,
    }
    Ok(Exit::of(history.failure().is_some() || !report.unknown.is_empty(), false))
}
