//! `bqpolicy drift`.

use anyhow::Result;

use super::{Exit, Globals, plan::View};
use crate::{
    plan::{Depth, Options, Planner},
    report::plan::Verb,
    webhook,
};

/// Show what differs, by lists and gets alone: no write, and no billed query
#[derive(Debug, clap::Args)]
#[command(after_help = "Example:\n  bqpolicy drift --format json")]
pub struct Args {
    #[command(flatten)]
    view: View,
    #[command(flatten)]
    webhook: webhook::Options,
}

pub async fn run(globals: &Globals, args: Args) -> Result<Exit> {
    args.view.refuse_sql()?;
    let webhook = args.webhook.open()?;
    let (rulebook, backend) = globals.load().await?;
    let options =
        Options { selection: globals.selection(&args.view.selectors), depth: Depth::Differences, ..Options::default() };
    let plan = Planner::new(backend.warehouse(), &rulebook, &options).plan().await;
    args.view.print(&plan, Verb::Drift)?;
    if let Some(webhook) = webhook {
        webhook.report(&plan).await?;
    }
    Ok(Exit::of(plan.has_errors(), plan.has_differences()))
}
