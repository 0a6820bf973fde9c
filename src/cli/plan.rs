//! `bqpolicy plan`, and the flags and output that `apply` and `drift` share with it.

use std::path::PathBuf;

use anyhow::Result;

use super::{Exit, Globals, output};
use crate::{
    files,
    model::{Allow, Selector, Via},
    plan::{Options, Plan, Planner, Prices, SavedPlan},
    report::{self, annotations, plan::Verb},
    workload,
};

/// Show what differs, what that endangers, and the statements or migration that would settle it
#[derive(Debug, clap::Args)]
#[command(after_help = "Example:\n  bqpolicy plan 'analytics.*' --out plan.json")]
pub struct Args {
    #[command(flatten)]
    view: View,
    /// Save the plan, for `apply --plan`
    #[arg(long, value_name = "FILE")]
    out: Option<PathBuf>,
    /// Exit with 2, not 0, when there are differences
    #[arg(long)]
    detailed_exitcode: bool,
    #[command(flatten)]
    terms: Terms,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum Format {
    Text,
    Json,
    Markdown,
    /// A script of what `apply` would send; `plan` only
    Sql,
}

/// Which tables to look at, and how to show them.
#[derive(Debug, clap::Args)]
pub struct View {
    /// Only these tables: [project.]dataset.table, with * and ?
    #[arg(value_name = "SELECTOR")]
    pub selectors: Vec<Selector>,
    /// The format of the result
    #[arg(long, default_value = "text", ignore_case = true)]
    format: Format,
    /// Name every table of a group in text output
    #[arg(long)]
    all: bool,
}

/// What is allowed, and how hazards and costs are worked out.
#[derive(Debug, clap::Args)]
pub struct Terms {
    /// Consent to deletes-data, breaks-queries or breaks-writer, everywhere or for the tables of a pattern
    #[arg(long, value_name = "HAZARD[=PATTERN]", value_delimiter = ',')]
    allow: Vec<Allow>,
    /// How options are written [default: ddl]
    #[arg(long, ignore_case = true)]
    pub via: Option<Via>,
    #[command(flatten)]
    workload: workload::Options,
    /// Dollars for a TiB scanned
    #[arg(long, value_name = "DOLLARS", default_value_t = Prices::default().per_tib_scanned, value_parser = parse_price)]
    query_price: f64,
    /// Dollars for a GiB stored for a month
    #[arg(long, value_name = "DOLLARS", default_value_t = Prices::default().per_gib_month, value_parser = parse_price)]
    storage_price: f64,
}

pub fn parse_price(typed: &str) -> Result<f64, &'static str> {
    let price = typed.trim_start_matches('$').parse::<f64>().ok();
    price.filter(|price| price.is_finite() && *price >= 0.0).ok_or("write a number of dollars, as in 6.25")
}

impl Terms {
    pub fn options(&self, globals: &Globals, view: &View) -> Options {
        Options {
            selection: globals.selection(&view.selectors),
            allows: globals.allows(&self.allow),
            via: self.via.unwrap_or_default(),
            workload: self.workload.clone(),
            prices: Prices { per_tib_scanned: self.query_price, per_gib_month: self.storage_price },
            ..Options::default()
        }
    }
}

impl View {
    /// A script of changes that were not gated, or that are already made, would only mislead.
    pub fn refuse_sql(&self) -> Result<()> {
        anyhow::ensure!(self.format != Format::Sql, "only `plan` takes --format sql");
        Ok(())
    }

    pub fn print(&self, plan: &Plan, verb: Verb) -> Result<()> {
        output::annotate(|| annotations::of_plan(plan));
        match self.format {
            Format::Text => output::print_styled(|out| report::plan::text(out, plan, verb, self.all)),
            Format::Json => output::print(|out| report::plan::json(out, plan)),
            Format::Markdown => output::print(|out| report::plan::markdown(out, plan, verb)),
            Format::Sql => output::print(|out| report::plan::sql(out, plan)),
        }
    }

    /// Shows a plan beside the question whether to apply it.
    pub fn preview(&self, plan: &Plan) {
        output::aside(|out| report::plan::text(out, plan, Verb::Plan, self.all));
    }
}

pub async fn run(globals: &Globals, args: Args) -> Result<Exit> {
    let (rulebook, backend) = globals.load().await?;
    let options = args.terms.options(globals, &args.view);
    let plan = Planner::new(backend.warehouse(), &rulebook, &options).plan().await;
    if let Some(path) = &args.out {
        files::replace(path, |out| {
            serde_json::to_writer_pretty(&mut *out, &SavedPlan::from(&plan))?;
            writeln!(out)
        })?;
    }
    args.view.print(&plan, Verb::Plan)?;
    Ok(Exit::of(plan.has_errors(), args.detailed_exitcode && plan.has_differences()))
}
