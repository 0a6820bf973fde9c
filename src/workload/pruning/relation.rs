//! The state of a walk over one query: scans, the columns that lead back to them, and name lookup.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap, HashSet},
    sync::Arc,
};

use sqlparser::ast::{DataType, Ident};

use super::{
    Job,
    catalog::{Catalog, Schema},
    condition::Condition,
};
use crate::{
    model::{Column, TableRef, fold_case},
    workload::{PARTITION_DATE, PARTITION_TIME, Verdict, record::WriteKind},
};

/// The steps that one query may take. CTEs that each use the last one twice double the work at every link.
const FUEL: usize = 8_000_000;

/// What copying a scan or a column costs, so that fuel bounds memory too.
const COPY_COST: usize = 16;

/// The walk ran out of fuel.
#[derive(Debug)]
pub(super) struct Exhausted;

pub(super) type Walk<T> = Result<T, Exhausted>;

/// As much of a type as pruning depends on.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) enum Kind {
    Date,
    DateTime,
    Timestamp,
    Integer,
    Fraction,
    #[default]
    Other,
}

impl Kind {
    pub fn named(data_type: &str) -> Self {
        match Column::standard_type(data_type) {
            "DATE" => Self::Date,
            "DATETIME" => Self::DateTime,
            "TIMESTAMP" => Self::Timestamp,
            "INT64" => Self::Integer,
            "FLOAT64" | "NUMERIC" | "BIGNUMERIC" => Self::Fraction,
            _ => Self::Other,
        }
    }

    pub fn of(data_type: &DataType) -> Self {
        match data_type {
            DataType::Date => Self::Date,
            DataType::Datetime(_) => Self::DateTime,
            DataType::Timestamp(..) => Self::Timestamp,
            DataType::Float64 | DataType::Numeric(_) | DataType::BigNumeric(_) => Self::Fraction,
            _ => Self::Other,
        }
    }

    pub fn is_time(self) -> bool {
        matches!(self, Self::Date | Self::DateTime | Self::Timestamp)
    }
}

/// One read of a judged table.
#[derive(Clone, Debug)]
pub(super) struct Scan {
    pub table: TableRef,
    pub schema: Arc<Schema>,
    /// By index in the schema; the index past its end is `_PARTITIONTIME`.
    pub conditions: BTreeMap<usize, Condition>,
    /// The verdict for a column without a condition.
    pub otherwise: Verdict,
    /// Whether `_PARTITIONTIME`, and `_PARTITIONDATE`, is named.
    pub pseudocolumns: [bool; 2],
}

/// A scan and one of its columns, by index.
pub(super) type Place = (usize, usize);

/// A scanned column that a value is computed from.
#[derive(Clone, Copy, Debug)]
pub(super) struct Origin {
    pub place: Place,
    /// The type of the value, where a function has changed it.
    pub kind: Kind,
    /// The best that a condition on the value can be for the scan.
    pub limit: Verdict,
    /// The value is the column itself.
    pub bare: bool,
    /// An outer join can make it NULL.
    pub nullable: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Visibility {
    Plain,
    /// Replaced by a column of USING or dropped by a pipe, so reached only through its table's alias.
    Qualified,
    /// Left out of `*`.
    Pseudo,
}

#[derive(Clone, Debug)]
pub(super) struct Output {
    /// In lower case; empty for an anonymous column. `None` stands for any number of unknown columns.
    pub name: Option<Arc<str>>,
    pub origins: Vec<Origin>,
    pub visibility: Visibility,
}

impl Output {
    pub const UNKNOWN: Self = Self { name: None, origins: Vec::new(), visibility: Visibility::Plain };

    pub fn new(name: impl Into<Arc<str>>, origins: Vec<Origin>) -> Self {
        Self { name: Some(name.into()), origins, visibility: Visibility::Plain }
    }

    pub fn is(&self, name: &str) -> bool {
        self.name.as_deref() == Some(name)
    }
}

pub(super) type Relation = Vec<Output>;

/// Lowers what conditions on these columns can achieve.
pub(super) fn limit(columns: &mut [Output], to: Verdict) {
    for origin in columns.iter_mut().flat_map(|column| &mut column.origins) {
        origin.limit = origin.limit.min(to);
    }
}

pub(super) fn folded(ident: &Ident) -> String {
    fold_case(&ident.value)
}

/// One item of a FROM clause.
#[derive(Debug)]
pub(super) struct Source {
    pub alias: Option<String>,
    pub columns: Relation,
}

/// The names that an expression can see.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Scope<'a> {
    pub sources: &'a [Source],
    pub outer: Option<&'a Scope<'a>>,
}

pub(super) enum Found<'a> {
    Column(&'a Output),
    /// A whole row, a field of a struct, or a column of an outer query: it varies, and leads to no scan.
    Varying,
    /// No known column; `maybe` says that a relation in scope has unknown or unnamed ones.
    Nothing {
        maybe: bool,
    },
}

impl<'a> Scope<'a> {
    pub fn within(&'a self, sources: &'a [Source]) -> Self {
        Self { sources, outer: Some(self) }
    }

    fn chain(&self) -> impl Iterator<Item = &Scope<'a>> {
        std::iter::successors(Some(self), |scope| scope.outer)
    }

    pub fn source(&self, alias: &str) -> Option<&'a Source> {
        self.sources.iter().find(|source| source.alias.as_deref() == Some(alias))
    }

    pub fn has_alias(&self, alias: &str) -> bool {
        self.chain().any(|scope| scope.source(alias).is_some())
    }

    pub fn columns(&self) -> impl Iterator<Item = &'a Output> + use<'a> {
        self.sources
            .iter()
            .flat_map(|source| &source.columns)
            .filter(|column| column.visibility != Visibility::Qualified)
    }

    /// The most steps that a lookup takes.
    pub fn width(&self) -> usize {
        self.chain().flat_map(|scope| scope.sources).map(|source| 1 + source.columns.len()).sum()
    }

    pub fn find(&self, path: &[Ident]) -> Found<'a> {
        let Some((first, rest)) = path.split_first() else { return Found::Varying };
        let first = folded(first);
        let column = |found: Option<&'a Output>| found.map_or(Found::Varying, Found::Column);
        match (self.source(&first), rest) {
            (Some(source), [name]) => {
                let name = folded(name);
                return column(source.columns.iter().find(|column| column.is(&name)));
            }
            // A table's alias hides a column of the same name.
            (Some(_), _) => return Found::Varying,
            (None, _) => {}
        }
        if let Some(found) = self.columns().find(|column| column.is(&first)) {
            return column(rest.is_empty().then_some(found));
        }
        let everything = || self.chain().flat_map(Scope::columns);
        let pseudocolumn = ["_table_suffix", "_file_name"].contains(&first.as_str());
        if pseudocolumn || self.has_alias(&first) || everything().any(|column| column.is(&first)) {
            return Found::Varying;
        }
        Found::Nothing { maybe: everything().any(|column| column.name.as_deref().is_none_or(str::is_empty)) }
    }
}

/// A CTE or a view. Each use reads its tables anew, under conditions of its own.
#[derive(Debug, Default)]
pub(super) struct Template {
    /// Origins count from the first of these.
    scans: Vec<Scan>,
    columns: Relation,
    /// It names no table, as a CTE of parameters does not.
    pub constant: bool,
}

impl Template {
    pub fn of_unknown_columns() -> Self {
        Self { columns: vec![Output::UNKNOWN], ..Self::default() }
    }
}

/// What a walk has met besides scans; see [`super::Findings`].
#[derive(Debug, Default)]
pub(super) struct Seen {
    pub written: BTreeMap<TableRef, WriteKind>,
    pub named: BTreeSet<TableRef>,
    pub unknown: BTreeSet<TableRef>,
    pub doubt: Option<Verdict>,
    pub queries: bool,
}

pub(super) struct Walker<'a> {
    pub catalog: &'a Catalog,
    pub job: &'a Job<'a>,
    /// How many views deep this walk is.
    pub depth: usize,
    pub scans: Vec<Scan>,
    /// Innermost last.
    pub ctes: Vec<(String, Arc<Template>)>,
    pub variables: HashMap<String, Kind>,
    pub temporary_tables: HashSet<String>,
    /// The columns, of any table, that something compares with a constant.
    pub bounded: HashSet<String>,
    /// How many times a table of any kind has been read so far.
    pub reads: usize,
    pub seen: Seen,
    fuel: usize,
}

impl<'a> Walker<'a> {
    pub fn new(job: &'a Job<'a>, catalog: &'a Catalog, depth: usize) -> Self {
        Self {
            catalog,
            job,
            depth,
            scans: Vec::new(),
            ctes: Vec::new(),
            variables: HashMap::new(),
            temporary_tables: HashSet::new(),
            bounded: HashSet::new(),
            reads: 0,
            seen: Seen::default(),
            fuel: FUEL,
        }
    }

    pub fn spend(&mut self, steps: usize) -> Walk<()> {
        self.fuel = self.fuel.checked_sub(steps).ok_or(Exhausted)?;
        Ok(())
    }

    pub fn spend_on_copy(&mut self, columns: &[Output]) -> Walk<()> {
        self.spend(columns.iter().map(|column| COPY_COST + 4 * column.origins.len()).sum())
    }

    pub fn doubt(&mut self, doubt: Verdict) {
        self.seen.doubt = Some(self.seen.doubt.map_or(doubt, |known| known.min(doubt)));
    }

    /// The columns of a table; with a name, it is judged, and this begins a scan of it.
    pub fn table(&mut self, judged: Option<TableRef>, schema: &Arc<Schema>) -> Walk<Relation> {
        let scan = judged.is_some().then_some(self.scans.len());
        let origins = |at: usize, kind| {
            let origin =
                |scan| Origin { place: (scan, at), kind, limit: Verdict::Filtered, bare: true, nullable: false };
            scan.map(origin).into_iter().collect()
        };
        let known = schema.columns.iter().enumerate();
        let mut columns: Relation =
            known.map(|(at, (name, kind))| Output::new(name.clone(), origins(at, *kind))).collect();
        let unknown = columns.is_empty();
        columns.extend(unknown.then_some(Output::UNKNOWN));
        if schema.ingestion_time {
            columns.extend([(PARTITION_TIME, Kind::Timestamp), (PARTITION_DATE, Kind::Date)].map(|(name, kind)| {
                Output { visibility: Visibility::Pseudo, ..Output::new(name, origins(schema.columns.len(), kind)) }
            }));
        }
        self.spend_on_copy(&columns)?;
        self.scans.extend(judged.map(|table| Scan {
            table,
            schema: schema.clone(),
            conditions: BTreeMap::new(),
            otherwise: if unknown { Verdict::UnknownValue } else { Verdict::NoPredicate },
            pseudocolumns: [false; 2],
        }));
        Ok(columns)
    }

    /// Sets aside the scans from `first` on, which `columns` come from.
    pub fn set_aside(&mut self, first: usize, mut columns: Relation) -> Template {
        for column in &mut columns {
            column.origins.retain(|origin| origin.place.0 >= first);
            column.origins.iter_mut().for_each(|origin| origin.place.0 -= first);
        }
        Template { scans: self.scans.split_off(first), columns, constant: false }
    }

    pub fn instantiate(&mut self, template: &Template) -> Walk<Relation> {
        self.spend(template.scans.iter().map(|scan| COPY_COST * 8 * (1 + scan.conditions.len())).sum())?;
        self.spend_on_copy(&template.columns)?;
        let mut columns = template.columns.clone();
        for origin in columns.iter_mut().flat_map(|column| &mut column.origins) {
            origin.place.0 += self.scans.len();
        }
        self.scans.extend_from_slice(&template.scans);
        Ok(columns)
    }
}
