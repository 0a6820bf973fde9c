//! The one query of `INFORMATION_SCHEMA.JOBS` that a location takes, and its rows.

use std::collections::BTreeSet;

use jiff::Timestamp;

use super::HISTORY_DAYS;
use crate::{
    model::{TableRef, fold_case},
    sql::{ident, string},
    warehouse::Row,
};

/// The text of this many distinct queries is fetched, or this many characters of it. The jobs beyond
/// come back counted by table, without text.
pub(super) const MAX_QUERIES: usize = 100_000;
pub(super) const MAX_CHARACTERS: usize = 200_000_000;
/// A result of this many rows was cut short.
pub(super) const MAX_ROWS: usize = 150_000;

/// A list of names is written twice into a query of at most 1,024k characters.
const MAX_LIST_BYTES: usize = 300_000;
/// A cache hit names no tables, so it is found by its text; but only among this many tables.
const MAX_SEARCHED_NAMES: usize = 100;

/// BigQuery's hash of a query ignores its literals, and these are the ones that a verdict depends on:
/// a format, a truth value, a fraction and the type of a time.
const DECISIVE_LITERALS: &str = r#"(?i).?%[^'"]*|\b(?:true|false|date|datetime|timestamp)\b|\d\.|\.\d"#;

/// The comment that dbt puts in its queries.
pub(super) const DBT_COMMENT: &str = r#""app": "dbt""#;

/// The runs of one query, up to its literals.
#[derive(Debug)]
pub(super) struct Group {
    pub project: String,
    /// One run, which `text`, `referenced`, `labels` and `at` are of.
    pub job_id: String,
    pub is_query: bool,
    pub statement_type: String,
    /// `None` beyond the cap.
    pub text: Option<String>,
    pub referenced: Vec<TableRef>,
    /// Only when it is one of the tables asked about.
    pub destination: Option<TableRef>,
    /// `key=value`, one a line.
    pub labels: String,
    /// One a line.
    pub principals: String,
    pub at: Timestamp,
    pub jobs: u64,
    pub bytes: u64,
    pub partitions: u64,
}

impl Group {
    /// `None` for a row that is not of the shape that [`query`] asks for.
    pub fn from_row(row: Row) -> Option<Self> {
        let [
            project,
            job_id,
            job_type,
            statement_type,
            text,
            referenced,
            destination,
            labels,
            principals,
            numbers @ ..,
        ]: [Option<String>; 13] = row.try_into().ok()?;
        let [at, jobs, bytes, partitions] = numbers.map(|cell| cell?.parse::<u64>().ok());
        let table = |name: &str| {
            let mut parts = name.rsplitn(3, '.');
            let (table, dataset) = (parts.next()?, parts.next()?);
            Some(TableRef::new(parts.next()?, dataset, table))
        };
        Some(Self {
            project: project?,
            job_id: job_id?,
            is_query: job_type.is_none_or(|kind| kind == "QUERY"),
            statement_type: statement_type.unwrap_or_default(),
            text,
            referenced: referenced.unwrap_or_default().lines().map(table).collect::<Option<_>>()?,
            destination: destination.as_deref().and_then(table),
            labels: labels.unwrap_or_default(),
            principals: principals.unwrap_or_default(),
            at: Timestamp::from_second(at?.try_into().ok()?).ok()?,
            jobs: jobs?,
            bytes: bytes.unwrap_or(0),
            partitions: partitions.unwrap_or(0),
        })
    }
}

fn full_name(of: &str) -> String {
    format!("CONCAT({of}.project_id, '.', {of}.dataset_id, '.', {of}.table_id)")
}

/// Names as a list of SQL literals in lower case, or `None` when that would be too long.
fn list<S: AsRef<str>>(names: impl Iterator<Item = S>) -> Option<String> {
    // LOWER may treat a final sigma either way.
    let lowered: BTreeSet<_> =
        names.flat_map(|name| [fold_case(name.as_ref()), name.as_ref().to_lowercase()]).collect();
    let list = lowered.iter().map(|name| string(name)).collect::<Vec<_>>().join(", ");
    (list.len() <= MAX_LIST_BYTES).then_some(list)
}

/// A condition that is true of at least these tables, and of any wildcard that could match one.
fn is_one_of(of: &str, tables: &[&TableRef]) -> String {
    let Some(datasets) = list(tables.iter().map(|table| table.dataset_ref().to_string())) else {
        let projects = list(tables.iter().map(|table| table.project()));
        return projects.map_or("TRUE".to_owned(), |projects| format!("{of}.project_id IN ({projects})"));
    };
    let in_dataset = format!("LOWER(CONCAT({of}.project_id, '.', {of}.dataset_id)) IN ({datasets})");
    match list(tables.iter().map(|table| table.as_str())).filter(|names| names.len() + datasets.len() <= MAX_LIST_BYTES)
    {
        Some(names) => {
            format!("(LOWER({}) IN ({names}) OR ENDS_WITH({of}.table_id, '*') AND {in_dataset})", full_name(of))
        }
        None => in_dataset,
    }
}

fn cache_hit_on(tables: &[&TableRef]) -> String {
    let names: BTreeSet<_> = tables.iter().map(|table| table.table()).collect();
    if names.len() > MAX_SEARCHED_NAMES {
        return String::new();
    }
    // A table's name has no character that a regular expression reads as anything else.
    let pattern = format!(r"\.`?(?:{})(?:\W|$)", names.into_iter().collect::<Vec<_>>().join("|"));
    format!(" OR cache_hit AND REGEXP_CONTAINS(query, {})", string(&pattern))
}

/// The jobs of `projects` that touched `tables`, which are all in `location`.
pub(super) fn query(projects: &[String], location: &str, tables: &[&TableRef]) -> String {
    let region = ident(format!("region-{}", location.to_ascii_lowercase()));
    let of_project = |project: &String| {
        format!(
            "  SELECT project_id, job_id, parent_job_id, job_type, statement_type, user_email, creation_time, query,
    cache_hit, labels, referenced_tables, destination_table, total_modified_partitions,
    GREATEST(IFNULL(total_bytes_billed, 0), IFNULL(total_bytes_processed, 0)) AS scanned,
    query_info.query_hashes.normalized_literals AS query_hash
  FROM {}.{region}.INFORMATION_SCHEMA.JOBS
  WHERE creation_time >= TIMESTAMP_SUB(CURRENT_TIMESTAMP(), INTERVAL {HISTORY_DAYS} DAY)
    AND error_result.reason IS NULL",
            ident(project)
        )
    };
    let recent = projects.iter().map(of_project).collect::<Vec<_>>().join("\n  UNION ALL\n");
    let (read, written) = (full_name("r"), full_name("destination_table"));
    let (is_read, is_written) = (is_one_of("r", tables), is_one_of("destination_table", tables));
    let (cache_hit, literals, dbt) = (cache_hit_on(tables), string(DECISIVE_LITERALS), string(DBT_COMMENT));
    // A script's statements are jobs of their own, with their real text even under EXECUTE IMMEDIATE,
    // so the script itself counts only where none of them does.
    format!(
        r"WITH recent AS (
{recent}
), marked AS (
  SELECT *,
    (SELECT STRING_AGG({read}, '\n' ORDER BY {read}) FROM UNNEST(referenced_tables) AS r WHERE {is_read}) AS touched,
    (SELECT STRING_AGG({read}, '\n') FROM UNNEST(referenced_tables) AS r) AS referenced,
    IF({is_written}, {written}, NULL) AS destination,
    (SELECT STRING_AGG(l.key, ',' ORDER BY l.key) FROM UNNEST(labels) AS l) AS label_keys,
    (SELECT STRING_AGG(CONCAT(l.key, '=', IFNULL(l.value, '')), '\n') FROM UNNEST(labels) AS l) AS label_text
  FROM recent
  WHERE NOT EXISTS (SELECT 1 FROM UNNEST(labels) AS l WHERE l.key = 'tool' AND l.value = 'bqpolicy')
), relevant AS (
  SELECT *,
    COALESCE(query_hash, TO_HEX(MD5(query))) AS shape,
    REGEXP_REPLACE(ARRAY_TO_STRING(REGEXP_EXTRACT_ALL(query, {literals}), ' '), '[0-9]', '0') AS literals,
    IF(statement_type = 'SELECT' AND destination IS NULL, NULL,
      CONCAT(IFNULL(user_email, ''), IFNULL(label_keys, ''), IF(STRPOS(query, {dbt}) > 0, ' dbt', ''))) AS writer
  FROM marked
  WHERE touched IS NOT NULL OR destination IS NOT NULL{cache_hit}
  QUALIFY statement_type IS DISTINCT FROM 'SCRIPT' OR COUNT(*) OVER (PARTITION BY IFNULL(parent_job_id, job_id)) = 1
), grouped AS (
  SELECT project_id, job_type, statement_type, touched, destination, writer IS NULL AS only_reads,
    MAX(job_id) AS example, ANY_VALUE(query HAVING MAX job_id) AS text,
    ANY_VALUE(referenced HAVING MAX job_id) AS all_tables, ANY_VALUE(label_text HAVING MAX job_id) AS job_labels,
    ANY_VALUE(UNIX_SECONDS(creation_time) HAVING MAX job_id) AS ran,
    STRING_AGG(DISTINCT user_email, '\n') AS principals,
    COUNT(*) AS runs, SUM(scanned) AS cost, SUM(total_modified_partitions) AS modified
  FROM relevant
  GROUP BY project_id, job_type, statement_type, touched, destination, shape, literals, writer
), capped AS (
  SELECT *,
    IF(ROW_NUMBER() OVER (ORDER BY only_reads, cost DESC, example) <= {MAX_QUERIES}
      AND SUM(IFNULL(LENGTH(text), 0)) OVER (ORDER BY only_reads, cost DESC, example) <= {MAX_CHARACTERS},
      ROW_NUMBER() OVER (ORDER BY only_reads, cost DESC, example), NULL) AS place
  FROM grouped
)
SELECT project_id, MAX(example) AS job_id, job_type, statement_type,
  MAX(IF(place IS NULL, NULL, IFNULL(text, ''))) AS query,
  MAX(IF(place IS NULL, touched, all_tables)) AS referenced, destination,
  ANY_VALUE(job_labels HAVING MAX example) AS labels, ANY_VALUE(principals HAVING MAX example) AS users,
  MAX(ran) AS last_run, SUM(runs) AS jobs, SUM(cost) AS scanned, SUM(modified) AS partitions
FROM capped
GROUP BY project_id, job_type, statement_type, touched, destination, place
LIMIT {MAX_ROWS}"
    )
}
