//! `bqpolicy apply`.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use tokio_util::sync::CancellationToken;

use super::{
    Exit, Globals, output,
    plan::{Terms, View},
    signals,
};
use crate::{
    apply::apply,
    files,
    plan::{Planner, SavedPlan},
    report::plan::Verb,
    text,
};

const MAX_PLAN_BYTES: u64 = 1 << 30;

/// Make the changes that need no migration, and read each one back
#[derive(Debug, clap::Args)]
#[command(after_help = "Example:\n  bqpolicy apply --plan plan.json --allow deletes-data=logs_app.requests")]
pub struct Args {
    #[command(flatten)]
    view: View,
    /// Apply what `plan --out` saved, and nothing else
    #[arg(long, value_name = "FILE")]
    plan: Option<PathBuf>,
    /// Do not ask first. This allows no hazard
    #[arg(long)]
    auto_approve: bool,
    #[command(flatten)]
    terms: Terms,
}

fn read_plan(path: &Path) -> Result<SavedPlan> {
    let saved = files::read_text(path, MAX_PLAN_BYTES).and_then(|json| SavedPlan::parse(&json));
    saved.with_context(|| format!("cannot read the plan {}", path.display()))
}

pub async fn run(globals: &Globals, args: Args) -> Result<Exit> {
    args.view.refuse_sql()?;
    let asks = !args.auto_approve && args.plan.is_none();
    if asks {
        output::require_terminal("--auto-approve, or --plan FILE")?;
    }
    let mut options = args.terms.options(globals, &args.view);
    let mut saved = args.plan.as_deref().map(read_plan).transpose()?;
    if let Some(saved) = &mut saved {
        saved.narrow(&options.selection);
        options.via = args.terms.via.unwrap_or(saved.via);
    }
    let (no_new_tables, no_new_calls) = (CancellationToken::new(), CancellationToken::new());
    let (rulebook, backend) = (globals.rulebook()?, globals.open_until(no_new_calls.clone()).await?);
    let planner = || Planner::new(backend.warehouse(), &rulebook, &options);

    if asks {
        let plan = planner().plan().await;
        if !plan.has_writes() {
            args.view.print(&plan, Verb::Apply)?;
            return Ok(Exit::of(plan.has_errors(), plan.has_differences()));
        }
        args.view.preview(&plan);
        let written = plan.rows.iter().filter(|row| !row.writes.is_empty()).count();
        output::confirm(&format!("Make {}?", text::count(written, "update")))?;
        // The answer may have taken hours, so what was approved is held to the rules of a saved plan.
        saved = Some(SavedPlan::from(&plan));
    }
    let mut planner = planner();
    let mut plan = match &saved {
        Some(saved) => planner.resume(saved).await?,
        None => planner.plan().await,
    };
    signals::cancel_in_turn(vec![no_new_tables.clone(), no_new_calls])?;
    apply(&mut planner, &mut plan, &no_new_tables, &output::progress("Applying")).await;
    args.view.print(&plan, Verb::Apply)?;
    Ok(Exit::of(plan.has_errors(), plan.has_differences()))
}
