//! The shape of a policy document, and its translation into entries.

use std::{borrow::Cow, collections::BTreeSet, sync::Arc};

use schemars::{JsonSchema, Schema, SchemaGenerator};

use super::{
    Diagnostic, Entry, Mode, Node, Place, Placed, Scope, Setting, SourceFile, Value, node,
    read::{Field, OneOrMany, Read},
    standard::{Standard, StandardKeys, Waiver, WaiverKeys},
    values::{DatasetName, PartitionBy, ProjectId},
};
use crate::{
    mapping,
    model::{Clustering, Expiration, Labels, Layout, Partitioning, Selector},
};

const FORMAT_VERSION: i64 = 1;

/// Starts a top-level key that only holds YAML anchors.
const ANCHOR_HOLDER: &str = "x-";

mapping! {
    pub struct Document {
        /// The version of this format: 1.
        version: i64,
        /// The project of two-part names in this document.
        project: ProjectId,
        /// What tables should look like.
        policies: Vec<TableKeys>,
        /// What datasets should look like.
        datasets: Vec<DatasetKeys>,
        /// Rules over every table, named by a policy or not.
        standards: Vec<StandardKeys>,
        /// Exceptions to the standards of this folder.
        waivers: Vec<WaiverKeys>,
    }
}

mapping! {
    pub struct TableKeys {
        /// [project.]dataset.table, or a list of them; * and ? match in the dataset and the table.
        table: OneOrMany<Selector>,
        /// Tables to leave out.
        except: OneOrMany<Selector>,
        /// Only tables that carry all of these labels.
        labels: Labels,
        /// The partitioning, or `none`. Changing it takes a migration.
        partition_by: PartitionBy,
        /// Days until BigQuery deletes a partition, or `never`.
        partition_expiration_days: Expiration,
        /// Whether queries must filter on the partition column.
        require_partition_filter: bool,
        /// Up to four columns in order, or `none`.
        cluster_by: Clustering,
        /// Standing consent to delete rows: covers this entry's expiration if it is at least this long.
        may_delete_older_than_days: Expiration,
        /// Among patterns, or among exact names, the higher one wins. 0 if left out.
        priority: i64,
        /// `audit` reports differences and never writes.
        mode: Mode,
        /// Whether matching no table is fine.
        optional: bool,
    }
}

mapping! {
    pub struct DatasetKeys {
        /// [project.]dataset, or a list of them; * and ? match in the dataset.
        dataset: OneOrMany<DatasetName>,
        /// Datasets to leave out.
        except: OneOrMany<DatasetName>,
        /// The partition expiration that new tables inherit, in days, or `never`.
        default_partition_expiration_days: Expiration,
        /// Standing consent: covers this entry's default if it is at least this long.
        may_delete_older_than_days: Expiration,
        /// Among patterns, or among exact names, the higher one wins. 0 if left out.
        priority: i64,
        /// `audit` reports differences and never writes.
        mode: Mode,
        /// Whether matching no dataset is fine.
        optional: bool,
    }
}

impl JsonSchema for Document {
    fn schema_name() -> Cow<'static, str> {
        "bqpolicy policy file".into()
    }

    fn json_schema(generator: &mut SchemaGenerator) -> Schema {
        let mut schema = <Self as Read>::schema(generator);
        schema.insert("patternProperties".to_owned(), serde_json::json!({format!("^{ANCHOR_HOLDER}"): {}}));
        schema
    }
}

/// What some files hold.
#[derive(Default)]
pub struct Contents {
    pub tables: Vec<Entry>,
    pub datasets: Vec<Entry>,
    pub standards: Vec<Standard>,
    pub waivers: Vec<Waiver>,
    pub projects: BTreeSet<String>,
    pub diagnostics: Vec<Diagnostic>,
}

pub fn parse_file(file: SourceFile) -> Contents {
    let (file, mut contents) = (Arc::new(file), Contents::default());
    for document in node::parse(&file, &mut contents.diagnostics) {
        contents.add_document(document);
    }
    if let Some(first) = contents.diagnostics.iter_mut().find(|problem| problem.is_error()) {
        first.help = paste_damage(&file.text).or(first.help.take());
    }
    contents
}

/// What copying from a web page or a chat leaves behind. YAML then complains of something else, or somewhere else.
fn paste_damage(text: &str) -> Option<String> {
    text.lines().zip(1..).find_map(|(line, number)| {
        if line.starts_with("```") {
            return Some(format!("line {number} is a Markdown fence; remove it"));
        }
        let before_comment = line.split('#').next().unwrap_or(line);
        let is_syntax = before_comment.trim_start_matches(' ').starts_with('\u{a0}')
            || before_comment.contains(":\u{a0}")
            || before_comment.contains("-\u{a0}");
        is_syntax
            .then(|| format!("line {number} has a no-break space, which YAML does not take for a space; retype it"))
    })
}

impl Contents {
    pub fn append(&mut self, other: Self) {
        self.tables.extend(other.tables);
        self.datasets.extend(other.datasets);
        self.standards.extend(other.standards);
        self.waivers.extend(other.waivers);
        self.projects.extend(other.projects);
        self.diagnostics.extend(other.diagnostics);
    }

    fn add_document(&mut self, mut node: Node) {
        if let Value::Map(pairs) = &mut node.value {
            pairs.retain(|(key, _)| !key.value.starts_with(ANCHOR_HOLDER));
        }
        let problems = &mut self.diagnostics;
        let Some(document) = Document::read(&node, problems) else { return };
        drop(node);
        if let Some(version) = document.version.placed().filter(|version| version.value != FORMAT_VERSION) {
            let message = format!("this bqpolicy reads version {FORMAT_VERSION}, not {}", version.value);
            return problems.push(Diagnostic::error(&version.place, message).help("correct it, or upgrade bqpolicy"));
        }
        let project_is_unsure = document.project.is_invalid() || document.has_unknown_keys;
        let project = document.project.value().map(|project| project.0);
        let project = project.as_deref();
        let first_new = (self.tables.len(), self.datasets.len(), self.standards.len());

        let tables = document.policies.value().into_iter().flatten();
        self.tables.extend(tables.filter_map(|keys| keys.resolve(project, problems)));
        let datasets = document.datasets.value().into_iter().flatten();
        self.datasets.extend(datasets.filter_map(|keys| keys.resolve(project, problems)));
        let standards = document.standards.value().into_iter().flatten();
        self.standards.extend(standards.filter_map(|keys| keys.resolve(project, problems)));
        let waivers = document.waivers.value().into_iter().flatten();
        self.waivers.extend(waivers.filter_map(|keys| keys.resolve(project, problems)));

        let entries = self.tables[first_new.0..].iter().chain(&self.datasets[first_new.1..]);
        let names = entries.flat_map(|entry| &entry.scope.tables);
        if let Some(name) = names.clone().find(|name| name.value.project.is_none()).filter(|_| !project_is_unsure) {
            let problem = Diagnostic::error(&name.place, "this name has no project");
            problems.push(
                problem.help("add `project: PROJECT_ID` at the top of the document, or put it in front of the name"),
            );
        }
        let standards = self.standards[first_new.2..].iter().flat_map(|standard| &standard.scope.tables);
        let named: BTreeSet<_> = names.chain(standards).filter_map(|name| name.value.project.as_deref()).collect();
        self.projects.extend(named.into_iter().chain(project).map(str::to_owned));
    }
}

/// Joins `table`, `except` and `labels`, putting the document's project on names in `table` that have none.
pub(super) fn scope(
    tables: Placed<OneOrMany<Selector>>,
    except: Option<OneOrMany<Selector>>,
    labels: Option<Labels>,
    project: Option<&str>,
    problems: &mut Vec<Diagnostic>,
) -> Scope {
    if tables.value.0.is_empty() {
        problems.push(Diagnostic::error(&tables.place, "this list names nothing"));
    }
    Scope {
        tables: tables.value.0.into_iter().map(|name| name.map(|name| name.or_project(project))).collect(),
        except: except.into_iter().flat_map(|names| names.0).map(|name| name.value).collect(),
        labels: labels.unwrap_or_default(),
    }
}

impl TableKeys {
    fn resolve(self, project: Option<&str>, problems: &mut Vec<Diagnostic>) -> Option<Entry> {
        if self.has_unknown_keys {
            return None;
        }
        let sets_nothing = self.partition_by.is_absent()
            && self.partition_expiration_days.is_absent()
            && self.require_partition_filter.is_absent()
            && self.cluster_by.is_absent();
        if sets_nothing {
            // Someone who writes this to shield a table from a pattern would lose its rows.
            let help = "add a property; to keep a table out of a pattern, list it under that entry's `except`";
            problems.push(Diagnostic::error(&self.place, "this entry sets nothing").help(help));
        }
        let consent = standing_consent(self.may_delete_older_than_days, &self.partition_expiration_days, problems);
        let settings: Vec<_> = [
            self.partition_by.placed().map(|placed| placed.map(|by| by.0)),
            self.partition_expiration_days.placed().map(|placed| placed.map(Setting::Expiration)),
            self.require_partition_filter.placed().map(|placed| placed.map(Setting::RequireFilter)),
            self.cluster_by.placed().map(|placed| placed.map(Setting::Clustering)),
        ]
        .into_iter()
        .flatten()
        .collect();
        check_together(&settings, problems);
        let tables = self.table.required("table", &self.place, problems)?;
        Some(Entry {
            scope: scope(tables, self.except.value(), self.labels.value(), project, problems),
            settings,
            may_delete_older_than: consent,
            priority: self.priority.value().unwrap_or(0),
            mode: self.mode.value().unwrap_or_default(),
            optional: self.optional.value().unwrap_or(false),
            place: self.place,
        })
    }
}

impl DatasetKeys {
    fn resolve(self, project: Option<&str>, problems: &mut Vec<Diagnostic>) -> Option<Entry> {
        if self.has_unknown_keys {
            return None;
        }
        let as_tables = |names: OneOrMany<DatasetName>| {
            OneOrMany(names.0.into_iter().map(|name| name.map(|name| name.0)).collect())
        };
        let expiration = self.default_partition_expiration_days;
        let consent = standing_consent(self.may_delete_older_than_days, &expiration, problems);
        let expiration = expiration.required("default_partition_expiration_days", &self.place, problems);
        let datasets = self.dataset.required("dataset", &self.place, problems)?.map(as_tables);
        Some(Entry {
            scope: scope(datasets, self.except.value().map(as_tables), None, project, problems),
            settings: vec![expiration?.map(Setting::DefaultExpiration)],
            may_delete_older_than: consent,
            priority: self.priority.value().unwrap_or(0),
            mode: self.mode.value().unwrap_or_default(),
            optional: self.optional.value().unwrap_or(false),
            place: self.place,
        })
    }
}

fn standing_consent(
    consent: Field<Expiration>,
    expiration: &Field<Expiration>,
    problems: &mut Vec<Diagnostic>,
) -> Option<Expiration> {
    let Placed { value: consent, place } = consent.placed().filter(|consent| consent.value != Expiration::Never)?;
    match expiration {
        Field::Absent => problems.push(
            Diagnostic::warning(&place, "this consent covers nothing")
                .help("it belongs in the entry that sets the expiration"),
        ),
        Field::Given(expiration) if expiration.value < consent => problems.push(Diagnostic::warning(
            &place,
            format!(
                "consent for rows older than {consent} days does not cover an expiration of {} days",
                expiration.value
            ),
        )),
        Field::Given(_) | Field::Invalid => {}
    }
    Some(consent)
}

/// Refuses settings that no table could have at once, and warns of a pair that must run out of partitions.
fn check_together(settings: &[Placed<Setting>], problems: &mut Vec<Diagnostic>) {
    let Some(Setting::Partitioning { partitioning, .. }) = settings.first().map(|first| &first.value) else { return };
    let mut refuse =
        |place: &Place, message: &str| problems.push(Diagnostic::error(place, message).help("remove one of the two"));
    let mut warning = None;
    for Placed { value, place } in settings {
        match value {
            Setting::Expiration(Expiration::Millis(_)) if partitioning.granularity().is_none() => {
                refuse(place, "only a table that is partitioned by time can have a partition expiration");
            }
            Setting::RequireFilter(true) if *partitioning == Partitioning::None => {
                refuse(place, "a table without partitions cannot require a partition filter");
            }
            Setting::Expiration(expiration) => {
                let layout =
                    Layout { partitioning: partitioning.clone(), expiration: *expiration, ..Layout::default() };
                warning = layout.limit_warning().map(|message| Diagnostic::warning(place, message));
            }
            _ => {}
        }
    }
    problems.extend(warning);
}
