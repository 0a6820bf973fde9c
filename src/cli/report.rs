//! `bqpolicy report`.

use std::path::PathBuf;

use anyhow::Result;

use super::{Exit, Globals, check::Tables, output};
use crate::{
    files, forecast,
    model::Selector,
    observe::observe,
    plan::{Action, Depth, Options, Planner, Row},
    report::{
        html::{self, Facts},
        provenance,
    },
    standards, text,
    warehouse::ErrorKind,
};

/// Write one self-contained HTML page: coverage, drift, findings, waivers, headroom and retention
#[derive(Debug, clap::Args)]
#[command(after_help = "Example:\n  bqpolicy report --out report.html")]
pub struct Args {
    /// Only these tables: [project.]dataset.table, with * and ? [default: every table of the projects]
    #[arg(value_name = "SELECTOR")]
    selectors: Vec<Selector>,
    /// The file to write or replace
    #[arg(long, value_name = "FILE")]
    out: PathBuf,
}

pub async fn run(globals: &Globals, args: Args) -> Result<Exit> {
    let (rulebook, backend) = globals.load().await?;
    let (warehouse, selected) =
        (backend.warehouse(), Tables::new(globals, &args.selectors, Some(&rulebook), &backend)?);
    let selection = globals.selection(&args.selectors);
    let options = Options { selection, depth: Depth::Differences, ..Options::default() };
    let (mut planner, request) = (Planner::new(warehouse, &rulebook, &options), selected.request(Some(&rulebook)));
    let (mut plan, mut estate) = futures::join!(planner.plan(), observe(warehouse, &request));
    selected.refuse_idle(&estate, "that is visible")?;
    // Unlike in `drift`, a selector may well name tables that have no policy.
    plan.rows.retain(|row| !is_about_a_selector(row, &options));

    let reach = selected.reach(&rulebook);
    rulebook.standards.prepare(warehouse, &mut estate, reach).await;
    let tables: Vec<_> = estate.tables().map(|(table, dataset)| (table, &**dataset)).collect();
    let (audit, forecasts, sizes) = futures::join!(
        rulebook.standards.check(warehouse, &estate, reach),
        forecast::survey(warehouse, &tables),
        standards::sizes(warehouse, &tables)
    );
    let (policies, bytes_billed) = (&rulebook.policies.tables, warehouse.bytes_billed());
    let facts = Facts {
        tables: &tables,
        policies,
        plan: &plan,
        audit: &audit,
        forecasts: &forecasts,
        sizes: &sizes,
        bytes_billed,
    };
    files::replace(&args.out, |out| html::write(out, &facts))?;

    output::print(|out| {
        writeln!(out, "{}", provenance(&audit.source, &audit.datasets_seen))?;
        writeln!(out, "Wrote {}. Billed {}.", args.out.display(), text::bytes(bytes_billed))
    })?;
    let unmeasured =
        forecasts.iter().any(|row| row.forecast.as_ref().is_err_and(|error| error.kind != ErrorKind::NotRecorded));
    anyhow::ensure!(
        !plan.has_errors() && audit.summary.unknown == 0 && !unmeasured,
        "some tables are blocked or unknown; the page says which"
    );
    Ok(Exit::Clean)
}

fn is_about_a_selector(row: &Row, options: &Options) -> bool {
    row.live.is_none()
        && row.action == Action::Blocked
        && options.selection.0.iter().any(|selector| selector.to_string() == row.name)
}
