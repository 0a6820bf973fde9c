//! Policy files: from YAML to a validated [`PolicySet`], and which entry decides each property of a table.
//!
//! `files` finds and decodes, `node` parses, `document` and `standard` mirror the YAML through
//! `read` and `values`, and `entry` holds the result. Only `files` does I/O.

mod diagnostic;
mod document;
mod entry;
mod files;
pub mod import;
mod node;
mod precedence;
pub mod read;
pub mod standard;
mod values;

use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};

use rayon::prelude::*;

pub use diagnostic::{Diagnostic, Place, Placed, Severity, SourceFile};
pub use entry::{Entry, Mode, Scope, Setting};
pub use files::read_files;
pub use node::{Node, Value};
pub use precedence::{Claim, Entries, Wish};

/// The most patterns in one policy set. Exact names are hashed, and have no limit of their own.
const MAX_PATTERNS: usize = 50_000;

/// Every policy file of a run, validated.
#[derive(Debug)]
pub struct PolicySet {
    pub tables: Entries,
    pub datasets: Entries,
    pub standards: Vec<standard::Standard>,
    pub waivers: Vec<standard::Waiver>,
    /// Every project that a document or a name mentions, sorted.
    pub projects: Vec<String>,
    pub files: usize,
    /// Changes whenever any file's path or text does.
    pub digest: u64,
}

impl PolicySet {
    /// Reads what it can. The set is fit for use only if no diagnostic is an error.
    pub fn parse(files: Vec<SourceFile>) -> (Self, Vec<Diagnostic>) {
        let (count, digest) = (files.len(), BuildHasherDefault::<DefaultHasher>::default().hash_one(&files));
        let parsed: Vec<_> = files.into_par_iter().map(document::parse_file).collect();
        let mut all = document::Contents::default();
        parsed.into_iter().for_each(|contents| all.append(contents));

        let patterns = all.tables.iter().flat_map(|entry| &entry.scope.tables).filter(|name| !name.value.is_exact());
        if let Some(excess) = patterns.clone().nth(MAX_PATTERNS) {
            let message = format!("a policy set can have at most {MAX_PATTERNS} patterns");
            all.diagnostics.push(Diagnostic::error(&excess.place, message));
            all.tables.clear();
        }
        let set = Self {
            tables: Entries::of_tables(all.tables),
            datasets: Entries::of_datasets(all.datasets),
            standards: all.standards,
            waivers: all.waivers,
            projects: all.projects.into_iter().collect(),
            files: count,
            digest,
        };
        (set, all.diagnostics)
    }

    pub fn is_empty(&self) -> bool {
        self.tables.all().is_empty() && self.datasets.all().is_empty() && self.standards.is_empty()
    }
}

/// The JSON Schema of one policy document.
pub fn schema() -> schemars::Schema {
    schemars::generate::SchemaSettings::draft07().into_generator().into_root_schema_for::<document::Document>()
}

#[cfg(test)]
impl PolicySet {
    /// Parses one file that must be valid.
    pub fn of(yaml: &str) -> Self {
        let (set, diagnostics) = Self::parse(vec![SourceFile { path: "main.yaml".into(), text: yaml.into() }]);
        assert!(!diagnostics.iter().any(Diagnostic::is_error), "{diagnostics:#?}");
        set
    }
}
