//! Asks the planner what the policies want of one table, and turns that into an order for a migration.

use std::sync::Arc;

use anyhow::{Result, bail, ensure};

use crate::{
    cli::{Globals, plan::parse_price},
    migrate::{self, Names, Order, Strategy},
    model::{Allow, Case, Change, Dataset, Expiration, HazardKind, Property, Table, TableKind, TableRef},
    plan::{Action, Live, Options, Planner, Prices, Reason, Row, Status},
    rulebook::Rulebook,
    text,
    warehouse::{Warehouse, if_exists},
    workload,
};

/// How a migration is made, and how its hazards and cost are worked out.
#[derive(Debug, clap::Args)]
pub struct Terms {
    /// How to migrate [default: rewrite for cluster columns alone, else rebuild]
    #[arg(long, ignore_case = true)]
    strategy: Option<Strategy>,
    #[command(flatten)]
    workload: workload::Options,
    /// Dollars for a TiB scanned
    #[arg(long, value_name = "DOLLARS", default_value_t = Prices::default().per_tib_scanned, value_parser = parse_price)]
    pub query_price: f64,
}

pub struct Judged {
    pub order: Order,
    /// Differences whose entry is in audit mode, which are never written.
    pub audited: Vec<Change>,
    warnings: Vec<String>,
}

impl Judged {
    /// Adds to a plan what the planner had to say.
    pub fn annotate(&self, mut plan: migrate::Plan) -> migrate::Plan {
        plan.warnings.extend(self.warnings.iter().cloned());
        plan
    }
}

impl Terms {
    pub async fn judge(
        &self,
        globals: &Globals,
        rulebook: &Rulebook,
        warehouse: &dyn Warehouse,
        table: Table,
        dataset: &Dataset,
        allows: &[Allow],
    ) -> Result<Judged> {
        let name = text::one_line(table.name.as_str()).into_owned();
        ensure!(
            table.kind == TableKind::Table,
            "{name} cannot be migrated: it is no table, but of kind {}",
            table.kind.noun()
        );
        ensure!(!dataset.read_only, "{name} cannot be migrated: its dataset is read-only");
        ensure!(
            !rulebook.policies.tables.select_table(&table, dataset).is_empty(),
            "no policy in {} selects {name}, so there is no layout to migrate to",
            globals.policies.display(),
        );

        let options = Options { workload: self.workload.clone(), ..Options::default() };
        let mut planner = Planner::new(warehouse, rulebook, &options);
        let mut rows =
            planner.replan(vec![Live { dataset: Arc::new(dataset.clone()), table: Some(table.clone()) }]).await;
        let row = rows.pop().unwrap_or_else(|| Row::new(table.name.as_str(), Action::Skipped, Vec::new()));
        if row.is_error() {
            let describe = |reason: &Reason| {
                let places = reason.places.iter().map(|place| format!(" ({place})"));
                text::one_line(&(reason.message.clone() + &places.collect::<String>())).into_owned()
            };
            bail!("{name} is {}: {}", row.action, row.reasons.iter().map(describe).collect::<Vec<_>>().join("; "));
        }

        let is_partitioning = |change: &Change| change.property() == Property::Partitioning;
        let all_wait = row.changes_with(Status::Audit).any(is_partitioning);
        let (mut audited, mut changes) = (Vec::new(), Vec::new());
        for step in &row.steps {
            let list = if all_wait || step.status == Status::Audit { &mut audited } else { &mut changes };
            list.push(step.change.clone());
        }
        let mut wanted = table.layout.after(&changes);
        if wanted.partitioning.granularity().is_none() {
            wanted.expiration = Expiration::Never;
        }
        wanted.require_filter &= !wanted.partitioning.is_none();

        let mut warnings = planner.warnings();
        if !audited.is_empty() {
            let properties = text::some_of(audited.iter().map(Change::property), 4);
            let mode = if all_wait { "partition_by is in audit mode" } else { "in audit mode" };
            warnings.push(format!("left as it is, {mode}: {properties}"));
        }
        let hazards = row.risks.iter().map(|risk| risk.hazard.clone());
        let order = Order {
            states_expiration: changes.iter().any(Change::lengthens)
                && row.wishes.iter().any(|wish| wish.setting.property() == Property::Expiration),
            hazards: hazards.filter(|hazard| hazard.kind != HazardKind::DeletesData).collect(),
            allows: globals.allows(allows),
            strategy: self.strategy,
            case: dataset.case,
            subject: table,
            wanted,
        };
        Ok(Judged { order, audited, warnings })
    }
}

/// The table's name as BigQuery spells it. Where case is ignored, a rename would otherwise respell it as typed.
pub async fn own_spelling(warehouse: &dyn Warehouse, typed: TableRef, dataset: &Dataset) -> Result<TableRef> {
    ensure!(!typed.is_work_table(), "{typed} is a work table; name the table that is being migrated");
    if dataset.case == Case::Sensitive {
        return Ok(typed);
    }
    if let Some(table) = if_exists(warehouse.table(&typed).await)? {
        return Ok(table.name);
    }
    let names = Names::of(&typed);
    let origin =
        if_exists(warehouse.table(&names.backup).await)?.as_ref().and_then(migrate::work_table).map(|work| work.origin);
    Ok(origin.filter(|origin| origin.table().len() == typed.table().len()).unwrap_or(typed))
}
