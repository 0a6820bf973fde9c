//! Does the reading that a plan needs, stage by stage, asking only for what the stage before left open.

use std::{
    collections::{BTreeSet, HashMap, HashSet},
    sync::Arc,
};

use futures::{StreamExt, stream};
use jiff::Timestamp;
use rayon::prelude::*;

use super::{
    Action, Depth, Expiry, Live, Options, Plan, Reason, Row, SavedPlan, Selection, Stale,
    diff::{Binding, diff, needs_detail},
    gate::{Gate, has_standing_consent},
    lapse::Lapse,
    loss::{self, Exposure},
    migrations, risk,
    survey::{Survey, survey},
};
use crate::{
    model::{DatasetRef, Table, TableRef},
    observe::{self, CONCURRENCY, observe},
    rulebook::Rulebook,
    text,
    warehouse::{ErrorKind, Warehouse},
    workload::{self, History, Subject},
};

/// One run's planning. It remembers what standing consent has covered, so that its limit holds across replans.
pub struct Planner<'a> {
    pub warehouse: &'a dyn Warehouse,
    rulebook: &'a Rulebook,
    options: &'a Options,
    saved: Option<&'a SavedPlan>,
    lapses: Option<Vec<Lapse>>,
    covered: HashSet<String>,
    warnings: BTreeSet<String>,
    notes: BTreeSet<String>,
}

impl<'a> Planner<'a> {
    pub fn new(warehouse: &'a dyn Warehouse, rulebook: &'a Rulebook, options: &'a Options) -> Self {
        let (covered, warnings, notes) = Default::default();
        Self { warehouse, rulebook, options, saved: None, lapses: None, covered, warnings, notes }
    }

    /// Plans what the policies ask of the selected tables.
    pub async fn plan(&mut self) -> Plan {
        let (policies, selection) = (&self.rulebook.policies, &self.options.selection);
        let estate = observe(self.warehouse, &selection.request(policies)).await;
        let Survey { mut rows, in_sync, lapses, warnings } = survey(&estate, policies, selection, self.standards());
        let backups = migrations::find(self.warehouse, &estate, policies, selection, &mut rows).await;
        let datasets = estate.dataset_names();
        drop(estate);
        self.lapses = selection.is_everything().then_some(lapses);
        self.warnings.extend(warnings);
        let count = rows.len();
        let rows = self.deepen(rows).await;
        Plan { backups, ..self.finish(datasets, in_sync + count - rows.len(), rows) }
    }

    /// Plans the changes of a saved plan against what is live now. Fails if any of its tables has moved.
    pub async fn resume(&mut self, saved: &'a SavedPlan) -> Result<Plan, Stale> {
        if let Some(cause) = saved.misdirected(&self.warehouse.source()) {
            return Err(Stale(vec![("the plan".to_owned(), cause)]));
        }
        self.saved = Some(saved);
        let (warehouse, names) = (self.warehouse, saved.tables.keys().cloned().collect::<Vec<_>>());
        let homes: BTreeSet<_> =
            names.iter().map(TableRef::dataset_ref).chain(saved.datasets.keys().cloned()).collect();
        let gets: Vec<_> =
            homes.iter().map(|name| async move { (name, warehouse.dataset(name).await.map(Arc::new)) }).collect();
        let datasets = stream::iter(gets).buffer_unordered(CONCURRENCY).collect::<HashMap<_, _>>();
        let (datasets, tables) = futures::join!(datasets, observe::named_tables(warehouse, &names));

        let of_datasets = saved
            .datasets
            .keys()
            .map(|name| (name.as_str(), datasets[name].clone().map(|dataset| Some(Live { dataset, table: None }))));
        let of_tables = names.iter().zip(tables).map(|(name, table)| {
            let live = |dataset| Ok(table?.map(|table| Live { dataset, table: Some(table) }));
            (name.as_str(), datasets[&name.dataset_ref()].clone().and_then(live))
        });
        let (mut lives, mut rows, mut stale) = (Vec::new(), saved.unresolved().collect::<Vec<_>>(), Vec::new());
        for (name, found) in of_datasets.chain(of_tables) {
            match found {
                Ok(Some(live)) => lives.push(live),
                Err(error) if error.kind != ErrorKind::NotFound => rows.push(Row::unknown(name, &error)),
                Ok(None) | Err(_) => stale.push((name.to_owned(), "it no longer exists".to_owned())),
            }
        }
        let unconfirmed =
            observe::confirm_filter_flags(warehouse, lives.iter_mut().filter_map(|live| live.table.as_mut()).collect())
                .await;
        rows.extend(unconfirmed.iter().map(|failure| Row::unknown(failure.scope.to_string(), &failure.error)));
        lives.retain(|live| !unconfirmed.iter().any(|failure| failure.scope.to_string() == live.name()));
        stale.extend(lives.iter().filter_map(|live| Some((live.name().to_owned(), saved.staleness(live)?))));
        if !stale.is_empty() {
            return Err(Stale(stale));
        }
        let tables = lives.iter().filter(|live| live.table.is_some()).count();
        let planned = self.replan(lives).await;
        let in_sync = saved.in_sync + tables.saturating_sub(planned.iter().filter(|row| !row.is_dataset()).count());
        rows.extend(planned);
        Ok(self.finish(saved.datasets_seen.clone(), in_sync, rows))
    }

    /// Judges these tables and datasets afresh, as they are given. Those in sync get no row.
    pub async fn replan(&mut self, lives: Vec<Live>) -> Vec<Row> {
        let rows = lives.par_iter().filter_map(|live| self.diff(live)).collect();
        self.deepen(rows).await
    }

    /// What has been found worth a warning so far, such as job history that could not be read.
    pub fn warnings(&self) -> Vec<String> {
        self.warnings.iter().cloned().collect()
    }

    /// What the findings so far rest on.
    pub fn notes(&self) -> Vec<String> {
        self.notes.iter().cloned().collect()
    }

    /// Brings a plan's warnings and bill up to date after replans.
    pub fn settle(&self, plan: &mut Plan) {
        plan.warnings = self.warnings();
        plan.notes = self.notes();
        plan.bytes_billed = self.warehouse.bytes_billed();
        plan.sort();
    }

    fn finish(&self, datasets: Vec<DatasetRef>, in_sync: usize, rows: Vec<Row>) -> Plan {
        let (backups, warnings, notes, bytes_billed) = Default::default();
        let (source, at, options) = (self.warehouse.source(), self.warehouse.now(), self.options.clone());
        let mut plan = Plan { source, at, options, datasets, in_sync, rows, backups, warnings, notes, bytes_billed };
        self.settle(&mut plan);
        plan
    }

    fn standards(&self) -> Binding<'a> {
        (self.options.depth == Depth::Hazards).then(|| (&self.rulebook.standards, text::date(Timestamp::now())))
    }

    fn diff(&self, live: &Live) -> Option<Row> {
        let (policies, Live { dataset, table }) = (&self.rulebook.policies, live);
        let mut wishes = match table {
            Some(table) => policies.tables.wishes(&policies.tables.select_table(table, dataset)),
            None => policies.datasets.wishes(&policies.datasets.select_dataset(dataset)),
        };
        if let Some(saved) = self.saved {
            if let Some(cause) = saved.staleness(live) {
                let reason = Reason::new(format!("the plan went stale while it was applied: {cause}"), []);
                return Some(Row::new(live.name(), Action::Blocked, vec![reason]));
            }
            wishes = saved.wishes(live, &wishes);
        }
        diff(table.as_ref(), dataset, wishes, self.standards())
    }

    async fn deepen(&mut self, rows: Vec<Row>) -> Vec<Row> {
        let mut rows = self.with_details(rows).await;
        let now = self.warehouse.now();
        let (mut measures, history) = futures::join!(self.measure(&rows, now), self.history(&rows));
        let expiries: Vec<_> = rows.iter().map(|row| measures.remove(row.name.as_str())).collect();
        let prices = self.options.prices;
        rows.par_iter_mut().zip(expiries).filter(|(row, _)| is_actionable(row)).for_each(|(row, expiry)| {
            if let Some(expiry) = expiry {
                risk::add_expiry(row, expiry, now);
            }
            risk::add_workload(row, &history);
            risk::add_remedy(row, prices);
        });
        self.warnings.extend(history.warnings);
        self.notes.extend(history.notes);
        if self.options.depth == Depth::Hazards {
            self.gate(&mut rows).await;
        }
        rows
    }

    /// Gets the tables whose rows rest on more than a listing tells, and judges those again.
    async fn with_details(&self, rows: Vec<Row>) -> Vec<Row> {
        let standards = self.standards();
        let (unsure, mut rows): (Vec<_>, Vec<_>) = rows.into_iter().partition(|row| needs_detail(row, standards));
        let names: Vec<_> = unsure.iter().filter_map(Row::table).map(|table| table.name.clone()).collect();
        let tables = observe::details(self.warehouse, &names).await;
        rows.par_extend(unsure.into_par_iter().zip(tables).filter_map(|(row, table)| match table {
            Ok(table) => self.diff(&Live { table: Some(table), ..*row.live? }),
            Err(error) => Some(Row::unknown(row.name, &error)),
        }));
        rows
    }

    /// The expiry of each row whose changes can delete rows, by the row's name.
    async fn measure(&self, rows: &[Row], now: Timestamp) -> HashMap<String, Expiry> {
        let (mut expiries, mut countable) = (HashMap::new(), HashMap::new());
        for row in rows.iter().filter(|row| is_actionable(row)) {
            let (expiration, why) = match (loss::exposure(row), row.live.as_deref().zip(row.table())) {
                (None, _) => continue,
                (Some(Exposure::Partitions(unit, expiration)), Some((live, table)))
                    if self.options.depth == Depth::Hazards =>
                {
                    countable.insert(&table.name, (live, table, unit, expiration));
                    continue;
                }
                (Some(Exposure::Partitions(_, expiration)), _) => (expiration, "`plan` measures it"),
                (Some(Exposure::Unknowable(expiration, why)), _) => (expiration, why),
            };
            expiries.insert(row.name.clone(), Expiry::new(row.table(), expiration, Err(why.to_owned()), now));
        }
        let reviewed = self.saved.map(|saved| saved.planned_at);
        let mut tables: Vec<_> = countable.iter().map(|(&name, (live, ..))| (name, &*live.dataset)).collect();
        tables.sort_by_key(|&(name, _)| name);
        let measured = observe::partitions(self.warehouse, tables, |name, partitions| {
            let (_, _, unit, expiration) = countable[name];
            loss::measure(&partitions, unit, expiration, now, reviewed)
        });
        let measured = measured.await;
        let unsure =
            measured.iter().filter(|(_, measure)| matches!(measure, Ok(Ok(measure)) if measure.needs_detail()));
        let unsure: Vec<_> =
            unsure.map(|(name, _)| name.clone()).filter(|name| countable[name].1.detail.is_none()).collect();
        let details: HashMap<_, _> = unsure.iter().zip(observe::details(self.warehouse, &unsure).await).collect();
        for (name, measure) in measured {
            let (_, listed, _, expiration): (_, &Table, _, _) = countable[&name];
            let measure = measure.unwrap_or_else(|error| Err(error.to_string()));
            let (table, measure) = match details.get(&name) {
                Some(Err(error)) => (listed, Err(error.to_string())),
                Some(Ok(table)) => (table, measure),
                None => (listed, measure),
            };
            expiries.insert(name.into(), Expiry::new(Some(table), expiration, measure, now));
        }
        expiries
    }

    async fn history(&self, rows: &[Row]) -> History {
        if self.options.depth == Depth::Differences {
            return History::default();
        }
        let rows = rows.iter().filter(|row| is_actionable(row));
        let wanted: Vec<_> = rows.filter_map(|row| Some((row.live.as_deref()?, row.table()?, row.wanted()?))).collect();
        let subjects: Vec<_> =
            wanted.iter().map(|(live, table, wanted)| Subject { table, dataset: &live.dataset, wanted }).collect();
        workload::read_history(self.warehouse, &self.options.workload, &subjects).await
    }

    async fn gate(&mut self, rows: &mut [Row]) {
        if self.lapses.is_none() && rows.iter().any(has_standing_consent) {
            // The misspelt exception may lie outside the selection, so look at every entry.
            let (policies, everything) = (&self.rulebook.policies, Selection::default());
            let estate = observe(self.warehouse, &everything.request(policies)).await;
            self.lapses = Some(survey(&estate, policies, &everything, None).lapses);
        }
        let (Options { allows, via, .. }, lapses) = (self.options, self.lapses.as_deref().unwrap_or_default());
        Gate { allows, via: *via, lapses, review: self.saved, covered: &mut self.covered }.pass(rows);
    }
}

fn is_actionable(row: &Row) -> bool {
    matches!(row.action, Action::Update | Action::Migrate)
}
