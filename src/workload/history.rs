//! Gets the analysed history of tables, from BigQuery's jobs or from a snapshot's records.

use std::{
    cmp::Reverse,
    collections::{BTreeMap, BTreeSet, HashMap, HashSet},
    sync::Arc,
};

use futures::future::join_all;
use serde_json::{Value, json};

use super::{
    HISTORY_DAYS, Options, Subject,
    jobs::{self, Group, MAX_CHARACTERS, MAX_QUERIES, MAX_ROWS},
    pruning::{Catalog, Job},
    record::TableHistory,
    usage::usages,
    views::analyse_through_views,
};
use crate::{
    model::{Dataset, Table, TableKind, TableRef},
    observe,
    text::{count, number, some_of},
    warehouse::{self, Error, ErrorKind, Query, Warehouse},
};

/// The default means that none was read.
#[derive(Debug, Default)]
pub struct History {
    pub warnings: Vec<String>,
    /// Which projects were read, over how many days.
    pub notes: Vec<String>,
    tables: HashMap<TableRef, TableHistory>,
    /// Tables that came from a listing, as they were got for their columns.
    detailed: HashMap<TableRef, Table>,
    failure: Option<Error>,
}

impl History {
    pub(super) fn of(&self, table: &TableRef) -> Option<&TableHistory> {
        self.tables.get(table)
    }

    /// The table with its columns, if jobs used it and it could be got.
    pub(super) fn detailed<'a>(&'a self, table: &'a Table) -> &'a Table {
        self.detailed.get(&table.name).unwrap_or(table)
    }

    /// The first thing that could not be read. It is among the warnings too.
    pub fn failure(&self) -> Option<&Error> {
        self.failure.as_ref()
    }

    fn fail(&mut self, error: Error) {
        self.warnings.push(error.message.clone());
        self.failure.get_or_insert(error);
    }
}

/// A table whose history is wanted.
#[derive(Clone, Copy)]
struct Asked<'a> {
    table: &'a Table,
    dataset: &'a Dataset,
    /// Its readers matter, and not only its writers.
    readers: bool,
}

/// Reads the history of those subjects whose change can break a query or a writer. What cannot be
/// read becomes a warning.
pub async fn read_history(warehouse: &dyn Warehouse, options: &Options, subjects: &[Subject<'_>]) -> History {
    let asked: Vec<_> = (subjects.iter())
        .map(|subject| (subject, subject.repartitions() || subject.newly_required_column().is_some()))
        .filter(|&(subject, readers)| readers || subject.reclusters())
        .map(|(&Subject { table, dataset, .. }, readers)| Asked { table, dataset, readers })
        .collect();
    read(warehouse, options, &asked).await
}

/// Reads the history of every one of these that is a plain table.
pub async fn read_all(warehouse: &dyn Warehouse, options: &Options, tables: &[(&Table, &Dataset)]) -> History {
    let plain = tables.iter().filter(|(table, _)| table.kind == TableKind::Table);
    let asked: Vec<_> = plain.map(|&(table, dataset)| Asked { table, dataset, readers: true }).collect();
    read(warehouse, options, &asked).await
}

/// One `bqpolicy#history` record a table, holding no query text, literal or principal.
pub async fn history_records(
    warehouse: &dyn Warehouse,
    options: &Options,
    tables: &[(&Table, &Dataset)],
) -> warehouse::Result<Vec<Value>> {
    let history = read_all(warehouse, options, tables).await;
    let records = tables.iter().filter_map(|(table, _)| history.of(&table.name));
    history.failure().map_or_else(|| Ok(records.map(|record| json!(record)).collect()), |error| Err(error.clone()))
}

async fn read(warehouse: &dyn Warehouse, options: &Options, asked: &[Asked<'_>]) -> History {
    if let Some(records) = warehouse.recorded_history(&asked.iter().map(|one| &one.table.name).collect::<Vec<_>>()) {
        let mut history = recorded(records, asked);
        let used = asked.iter().map(|one| one.table).filter(|table| history.of(&table.name).is_some());
        history.detailed = get_columns(warehouse, used.collect()).await;
        return history;
    }
    let mut by_location = BTreeMap::<_, Vec<_>>::new();
    for one in asked {
        let location = one.dataset.location.as_ref().or_else(|| one.table.detail.as_ref()?.location.as_ref());
        by_location.entry(location.map(String::as_str)).or_default().push(*one);
    }
    let mut history = History::default();
    if let Some(nowhere) = by_location.remove(&None) {
        let names = some_of(nowhere.iter().map(|one| &one.table.name), 3);
        history.fail(Error::new(
            ErrorKind::NotFound,
            format!("job history is not read for {names}: no location is known"),
        ));
    }
    let located = by_location.iter().filter_map(|(location, asked)| Some(((*location)?, asked)));
    let reads: Vec<_> = located.map(|(location, asked)| read_location(warehouse, options, location, asked)).collect();
    for part in join_all(reads).await {
        history.warnings.extend(part.warnings);
        history.notes.extend(part.notes);
        history.tables.extend(part.tables);
        history.detailed.extend(part.detailed);
        history.failure = history.failure.or(part.failure);
    }
    history
}

async fn read_location(warehouse: &dyn Warehouse, options: &Options, location: &str, asked: &[Asked<'_>]) -> History {
    let mut history = History::default();
    let (projects, groups) = fetch(warehouse, options, location, asked, &mut history).await;
    if projects.is_empty() {
        return history;
    }
    let (days, shown) = (count(HISTORY_DAYS, "day"), some_of(&projects, usize::MAX));
    let hint = if options.history_projects.is_empty() { "; --history-project adds other projects' jobs" } else { "" };
    history.notes.push(format!("job history: {days} of {shown} in {location}{hint}"));
    let partial = !history.warnings.is_empty();
    if groups.iter().any(|group| group.text.is_none()) {
        history.warnings.push(format!(
            "job history in {location} is truncated at {} distinct queries or {} characters; the rest count as uncertain",
            number(MAX_QUERIES as u64),
            number(MAX_CHARACTERS as u64)
        ));
    }

    let (mut catalog, projects) = (Catalog::default(), Arc::<[String]>::from(projects));
    for Asked { table, dataset, .. } in asked {
        catalog.judge(table, dataset.case);
        let (table, projects) = (table.name.clone(), projects.clone());
        let record = TableHistory { table: table.clone(), days: HISTORY_DAYS, projects, partial, queries: Vec::new() };
        history.tables.insert(table, record);
    }
    // Only the tables in use are worth a get each. A cache hit names none, and is sought among few.
    let unnamed =
        groups.iter().any(|group| group.is_query && group.referenced.is_empty() && group.destination.is_none());
    let named: HashSet<_> = groups.iter().flat_map(|group| group.referenced.iter().chain(&group.destination)).collect();
    let used: HashSet<_> = named.into_iter().flat_map(|name| catalog.judged(name)).collect();
    let used = asked.iter().map(|one| one.table).filter(|table| unnamed || used.contains(&table.name));
    history.detailed = get_columns(warehouse, used.collect()).await;
    for one in asked.iter().filter(|one| history.detailed.contains_key(&one.table.name)) {
        catalog.judge(history.detailed(one.table), one.dataset.case);
    }

    let readers: HashSet<_> = asked.iter().filter(|one| one.readers).map(|one| &one.table.name).collect();
    let matters = |group: &Group| match &group.referenced[..] {
        [] => !readers.is_empty(),
        referenced => referenced.iter().flat_map(|name| catalog.judged(name)).any(|table| readers.contains(table)),
    };
    let matters: Vec<_> = groups.iter().map(matters).collect();
    let jobs: Vec<_> = (groups.iter())
        .map(|Group { text, project, referenced, at, .. }| Job {
            sql: text.as_deref().unwrap_or_default(),
            project,
            referenced,
            at: *at,
        })
        .collect();
    let findings = analyse_through_views(warehouse, &mut catalog, &jobs, &matters).await;

    for (group, findings) in groups.into_iter().zip(findings) {
        for (name, usage) in usages(group, findings, &catalog, options.show_queries) {
            let usage = Arc::new(usage);
            for table in catalog.judged(&name) {
                history.tables.entry(table.clone()).and_modify(|record| record.queries.push(usage.clone()));
            }
        }
    }
    for record in history.tables.values_mut() {
        record.queries.sort_by(|a, b| (Reverse(a.bytes), &a.job_id).cmp(&(Reverse(b.bytes), &b.job_id)));
    }
    history
}

/// Gets those that are known only from a listing. One that cannot be got stays without columns, and
/// so every read of it is uncertain.
async fn get_columns(warehouse: &dyn Warehouse, tables: Vec<&Table>) -> HashMap<TableRef, Table> {
    let names: Vec<_> =
        tables.iter().filter(|table| table.columns().is_none()).map(|table| table.name.clone()).collect();
    let got = observe::details(warehouse, &names).await;
    names.into_iter().zip(got).filter_map(|(name, table)| Some((name, table.ok()?))).collect()
}

/// Returns the projects that answered, and their jobs.
async fn fetch(
    warehouse: &dyn Warehouse,
    options: &Options,
    location: &str,
    asked: &[Asked<'_>],
    history: &mut History,
) -> (Vec<String>, Vec<Group>) {
    let tables: Vec<_> = asked.iter().map(|one| &one.table.name).collect();
    let owners: BTreeSet<_> = tables.iter().map(|table| table.project()).collect();
    let all: BTreeSet<_> = owners.iter().copied().chain(options.history_projects.iter().map(String::as_str)).collect();
    let mut attempts: Vec<Vec<String>> = vec![all.into_iter().map(str::to_owned).collect()];
    let (mut answered, mut groups) = (Vec::new(), Vec::new());
    while let Some(projects) = attempts.pop() {
        let payer = projects.iter().map(String::as_str).find(|project| owners.contains(project));
        let query = Query {
            sql: jobs::query(&projects, location, &tables),
            project: payer.unwrap_or(tables[0].project()).to_owned(),
            location: Some(location.to_owned()),
        };
        let subject = format!("job history of {} in {location}", projects.join(", "));
        match warehouse.query(&query).await {
            Ok(rows) => {
                let (before, sent) = (groups.len(), rows.len());
                groups.extend(rows.into_iter().filter_map(Group::from_row));
                if sent >= MAX_ROWS || groups.len() - before < sent {
                    history
                        .warnings
                        .push(format!("{subject} came back incomplete, so jobs that would break may be missed"));
                }
                answered.extend(projects);
            }
            // One project that refuses must not hide the jobs of the others.
            Err(error)
                if projects.len() > 1
                    && matches!(error.kind, ErrorKind::Denied | ErrorKind::NotFound | ErrorKind::Rejected) =>
            {
                attempts.extend(projects.into_iter().rev().map(|project| vec![project]));
            }
            Err(error) => {
                let needs = if error.kind == ErrorKind::Denied { " (it takes bigquery.jobs.listAll)" } else { "" };
                let message =
                    format!("{subject} could not be read{needs}, so its queries and writers are unknown: {error}");
                history.fail(Error::new(error.kind, message));
            }
        }
    }
    (answered, groups)
}

fn recorded(records: Vec<(TableRef, String)>, asked: &[Asked<'_>]) -> History {
    let mut history = History::default();
    for (name, json) in records {
        match serde_json::from_str::<TableHistory>(&json) {
            Ok(record) => drop(history.tables.insert(name, record)),
            Err(error) => history.warnings.push(format!("the snapshot's job history of {name} is malformed: {error}")),
        }
    }
    let absent: Vec<_> = asked.iter().map(|one| &one.table.name).filter(|name| history.of(name).is_none()).collect();
    if !absent.is_empty() {
        let message = format!(
            "the snapshot holds no job history for {}, so the queries and jobs that use them are unknown; \
             take it with `snapshot --history`",
            some_of(absent, 3)
        );
        if history.tables.is_empty() {
            history.fail(Error::new(ErrorKind::NotRecorded, message));
        } else {
            history.warnings.push(message);
        }
    }
    if history.tables.values().any(|record| record.partial) {
        history
            .warnings
            .push("the snapshot's job history is incomplete, so jobs that would break may be missed".to_owned());
    }
    if let Some(days) = history.tables.values().map(|record| record.days).min() {
        let projects: BTreeSet<_> = history.tables.values().flat_map(|record| record.projects.iter()).collect();
        let (days, projects) = (count(days, "day"), some_of(projects, 20));
        history.notes.push(format!("job history: {days} of {projects}, as recorded in the snapshot"));
    }
    history
}
