//! The pruning analysis: from a query's text to how it filters each table that it reads. Pure.
//!
//! Every read of a judged table is a scan. Each column of a relation remembers which scans' columns
//! it comes from, so a condition anywhere above a scan is credited to it, less whatever lies between.
//! Nothing of a query's text, nor of a parser's complaint about it, is in the result.

mod catalog;
mod condition;
mod dialect;
mod dml;
mod from;
mod operand;
mod pipe;
mod query;
mod relation;
mod script;
mod time;
mod tokens;

use std::{
    panic::{AssertUnwindSafe, catch_unwind},
    sync::atomic::{AtomicUsize, Ordering},
    thread,
};

pub use catalog::{Catalog, Lookup};
use jiff::Timestamp;

use super::{
    Verdict,
    record::{Reading, WriteKind},
};
use crate::model::TableRef;

/// sqlparser drops a syntax tree by recursion. This holds the tallest that [`tokens`] lets through
/// many times over, and only the pages that are used take memory.
const STACK_BYTES: usize = 256 << 20;

/// Each worker can hold the tree of a megabyte of SQL, so their number bounds memory.
const MAX_WORKERS: usize = 4;

/// A query, and what its job tells beyond the text.
#[derive(Clone, Copy, Debug)]
pub struct Job<'a> {
    pub sql: &'a str,
    /// Where it ran, which two-part names are relative to.
    pub project: &'a str,
    /// The tables that BigQuery says it touched.
    pub referenced: &'a [TableRef],
    pub at: Timestamp,
}

/// What one query does. Tables go by the names that [`Catalog::judged`] takes, each once.
///
/// A whole history's findings are held at once, and a list is a tenth the size of a small map.
#[derive(Clone, Debug, Default)]
pub struct Findings {
    /// As far as the text was followed; see `doubt`.
    pub readings: Vec<(TableRef, Reading)>,
    pub written: Vec<(TableRef, WriteKind)>,
    /// Judged tables that the text names, whether or not it reads them.
    pub named: Vec<TableRef>,
    /// Names that the catalog lacks. Any of them may be a view.
    pub unknown: Vec<TableRef>,
    doubt: Option<Verdict>,
    /// Whether it holds a query at all, as `DROP TABLE` and `CREATE VIEW` do not.
    pub queries: bool,
}

impl Findings {
    /// Why the query may read more than `readings` shows.
    pub fn doubt(&self) -> Option<Verdict> {
        self.doubt.or((!self.unknown.is_empty()).then_some(Verdict::HiddenSource))
    }

    fn doubted(doubt: Verdict) -> Self {
        Self { doubt: Some(doubt), ..Self::default() }
    }
}

/// Analyses the jobs, in order. No text can crash or hang this: past a limit it is `TooLarge`.
pub fn analyse(jobs: &[Job<'_>], catalog: &Catalog) -> Vec<Findings> {
    let next = AtomicUsize::new(0);
    let work = || {
        // sqlparser logs the expressions that it parses, and those are private.
        let _quiet = tracing::dispatcher::set_default(&tracing::Dispatch::none());
        let claimed = std::iter::from_fn(|| Some(next.fetch_add(1, Ordering::Relaxed)).filter(|&at| at < jobs.len()));
        let one = |job| catch_unwind(AssertUnwindSafe(|| script::analyse(job, catalog)));
        claimed.map(|at| (at, one(&jobs[at]).unwrap_or(Findings::doubted(Verdict::Unparsed)))).collect::<Vec<_>>()
    };
    let workers = thread::available_parallelism().map_or(1, usize::from).min(MAX_WORKERS).min(jobs.len());
    // What a worker that could not start leaves undone stays uncertain.
    let mut all = vec![Findings::doubted(Verdict::TooLarge); jobs.len()];
    thread::scope(|scope| {
        let spawn = |_| thread::Builder::new().stack_size(STACK_BYTES).spawn_scoped(scope, work).ok();
        let handles: Vec<_> = (0..workers).filter_map(spawn).collect();
        for (at, findings) in handles.into_iter().filter_map(|handle| handle.join().ok()).flatten() {
            all[at] = findings;
        }
    });
    all
}
