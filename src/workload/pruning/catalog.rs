//! What is known of the tables and views that queries name, and which of them a name means.

use std::{
    collections::{BTreeMap, HashMap},
    sync::{Arc, OnceLock},
};

use serde::Deserialize;
use serde_json::Value;

use super::{Job, relation::Kind, script::CompiledView};
use crate::model::{Case, Partitioning, Table, TableKind, TableRef, fold_case};

/// The tables to judge, and whatever has been looked up of the others.
#[derive(Debug, Default)]
pub struct Catalog {
    judged: BTreeMap<TableRef, Arc<Schema>>,
    /// The judged tables of case-insensitive datasets, by folded name.
    folded: HashMap<String, TableRef>,
    others: HashMap<TableRef, Entry>,
}

/// What looking up a name gave.
#[derive(Debug)]
pub enum Lookup {
    Table(Table),
    /// A view or a materialized view, with its SQL.
    View(String),
    Absent,
    Unreadable,
}

impl Lookup {
    /// From a REST table resource.
    pub fn of(resource: &Value) -> Self {
        let sql = resource["view"]["query"].as_str().or(resource["materializedView"]["query"].as_str());
        match (sql, Table::deserialize(resource)) {
            (Some(sql), _) => Self::View(sql.to_owned()),
            (None, Ok(table)) if matches!(table.kind, TableKind::Table | TableKind::External | TableKind::Snapshot) => {
                Self::Table(table)
            }
            (None, _) => Self::Unreadable,
        }
    }
}

#[derive(Debug)]
enum Entry {
    Table(Arc<Schema>),
    View(View),
    Absent,
    Unreadable,
}

#[derive(Debug)]
pub(super) struct View {
    pub name: TableRef,
    pub sql: String,
    pub compiled: OnceLock<CompiledView>,
}

#[derive(Debug)]
pub(super) struct Schema {
    /// Names in lower case. Empty when the schema is unknown.
    pub columns: Vec<(Arc<str>, Kind)>,
    pub ingestion_time: bool,
}

impl Schema {
    fn of(table: &Table) -> Arc<Self> {
        let columns = table.columns().into_iter().flatten();
        Arc::new(Self {
            columns: columns.map(|c| (fold_case(c.name.as_str()).into(), Kind::named(c.data_type))).collect(),
            ingestion_time: matches!(table.layout.partitioning, Partitioning::Ingestion { .. }),
        })
    }
}

pub(super) enum Resolved<'a> {
    Judged(TableRef, &'a Arc<Schema>),
    /// Certainly no judged table, with its columns where they are known.
    Table(Option<&'a Arc<Schema>>),
    View(&'a View),
    /// Not looked up yet.
    Unknown(TableRef),
    /// It may be a view of anything.
    Hidden,
}

impl Catalog {
    /// Adds a table whose reads are to be judged.
    pub fn judge(&mut self, table: &Table, case: Case) {
        self.judged.insert(table.name.clone(), Schema::of(table));
        if case == Case::Insensitive {
            self.folded.insert(fold_case(table.name.as_str()), table.name.clone());
        }
    }

    pub fn learn(&mut self, lookups: impl IntoIterator<Item = (TableRef, Lookup)>) {
        for entry in self.others.values_mut() {
            if let Entry::View(view) = entry {
                view.compiled.take();
            }
        }
        for (name, lookup) in lookups {
            let entry = match lookup {
                Lookup::Table(table) => Entry::Table(Schema::of(&table)),
                Lookup::View(sql) => Entry::View(View { name: name.clone(), sql, compiled: OnceLock::new() }),
                Lookup::Absent => Entry::Absent,
                Lookup::Unreadable => Entry::Unreadable,
            };
            self.others.insert(name, entry);
        }
    }

    /// Whether a name that was unknown has turned out to lead to no judged table.
    pub fn is_no_view(&self, name: &TableRef, job: &Job<'_>) -> bool {
        let is_elsewhere =
            |other: &TableRef| other != name && other.dataset() == name.dataset() && other.table() == name.table();
        match self.others.get(name) {
            Some(Entry::Table(_)) => true,
            Some(Entry::Absent) => !job.referenced.iter().any(is_elsewhere),
            Some(Entry::View(_) | Entry::Unreadable) | None => false,
        }
    }

    /// The judged tables that a name stands for: one, or those that a wildcard such as `events_*` matches.
    pub fn judged(&self, name: &TableRef) -> impl Iterator<Item = &TableRef> {
        self.matching(name).map(|(name, _)| name)
    }

    fn matching(&self, name: &TableRef) -> impl Iterator<Item = (&TableRef, &Arc<Schema>)> + use<'_> {
        let prefix = name.table().strip_suffix('*').map(|prefix| name.sibling(prefix));
        let wild = prefix.is_some();
        let first = prefix.unwrap_or_else(|| {
            let folded = (!self.folded.is_empty()).then(|| self.folded.get(&fold_case(name.as_str()))).flatten();
            folded.unwrap_or(name).clone()
        });
        (self.judged.range(first.clone()..))
            .take_while(move |(name, _)| if wild { name.as_str().starts_with(first.as_str()) } else { **name == first })
    }

    /// `path` has no part with a dot in it.
    pub(super) fn resolve(&self, path: &[&str], job: &Job<'_>) -> Resolved<'_> {
        if path.iter().any(|part| part.eq_ignore_ascii_case("INFORMATION_SCHEMA")) {
            return Resolved::Table(None);
        }
        // The JOBS view has no default dataset, nor a default project that a script set.
        let by_reference = |matches: &dyn Fn(&TableRef) -> bool| {
            let mut found = job.referenced.iter().filter(|name| matches(name));
            found.next().filter(|_| found.next().is_none()).map(|name| self.get(name.clone(), job))
        };
        match *path {
            [] => Resolved::Hidden,
            [table] => by_reference(&|name| name.table() == table).unwrap_or_else(|| {
                let temporary = |name: &TableRef| name.dataset().starts_with('_') && name.table().ends_with(table);
                if job.referenced.iter().any(temporary) { Resolved::Table(None) } else { Resolved::Hidden }
            }),
            [dataset, _] if dataset.eq_ignore_ascii_case("_SESSION") => Resolved::Table(None),
            [dataset, table] if !dataset.contains(':') => {
                let name = TableRef::new(job.project, dataset, table);
                let absent = matches!(self.others.get(&name), Some(Entry::Absent));
                let elsewhere = || by_reference(&|name| name.dataset() == dataset && name.table() == table);
                absent.then(elsewhere).flatten().unwrap_or_else(|| self.get(name, job))
            }
            [ref front @ .., table] => {
                let front = front.join(".");
                let (project, dataset) = front.rsplit_once(['.', ':']).unwrap_or_default();
                self.get(TableRef::new(&project.to_ascii_lowercase(), dataset, table), job)
            }
        }
    }

    fn get(&self, name: TableRef, job: &Job<'_>) -> Resolved<'_> {
        let wild = name.table().ends_with('*');
        if let Some((own, schema)) = self.matching(&name).next() {
            return Resolved::Judged(if wild { name } else { own.clone() }, schema);
        }
        match self.others.get(&name) {
            Some(Entry::Table(schema)) => Resolved::Table(Some(schema)),
            Some(Entry::View(view)) => Resolved::View(view),
            // BigQuery lists the tables behind a view, so what it lists is taken for a table.
            Some(Entry::Unreadable) if !job.referenced.contains(&name) => Resolved::Hidden,
            // A query of something that is gone fails whatever we change.
            Some(Entry::Absent | Entry::Unreadable) => Resolved::Table(None),
            // A wildcard cannot match a view.
            None if wild => Resolved::Table(None),
            None => Resolved::Unknown(name),
        }
    }
}
