//! The verdict for one query and one table.

use bqpolicy::{
    model::{Case, Table, TableRef},
    workload::{
        Reading,
        Verdict::{self, *},
        pruning::{Catalog, Findings, Job, Lookup, analyse},
    },
};
use serde_json::{Value, json};

fn name(table: &str) -> TableRef {
    TableRef::new("acme-1", "d", table)
}

fn table(id: &str, partitioning: Value) -> Table {
    let columns = [
        ("id", "INTEGER"),
        ("day", "DATE"),
        ("ts", "TIMESTAMP"),
        ("seen", "TIMESTAMP"),
        ("kind", "STRING"),
        ("tags", "RECORD"),
    ];
    let fields: Vec<_> = columns.iter().map(|(name, kind)| json!({"name": name, "type": kind})).collect();
    let reference = json!({"projectId": "acme-1", "datasetId": "d", "tableId": id});
    let resource = json!({"tableReference": reference, "schema": {"fields": fields}, "timePartitioning": partitioning});
    serde_json::from_value(resource).unwrap()
}

/// `d.t` and the ingestion-time `d.log_1` are judged. `d.twin` has their columns, and `d.o` unknown ones.
pub fn findings(sql: &str) -> Findings {
    let mut catalog = Catalog::default();
    catalog.judge(&table("t", json!({"field": "ts"})), Case::Sensitive);
    catalog.judge(&table("log_1", json!({"type": "DAY"})), Case::Sensitive);
    let view = |id, sql: &str| (name(id), Lookup::View(sql.to_owned()));
    catalog.learn([
        (name("o"), Lookup::Absent),
        (name("secret"), Lookup::Unreadable),
        (name("twin"), Lookup::Table(table("twin", Value::Null))),
        view("plain", "SELECT id, ts AS happened FROM d.t"),
        view("nested", "SELECT * FROM d.plain"),
        view("recent", "SELECT * FROM d.t WHERE ts > '2026-01-01'"),
        view("latest", "SELECT * FROM d.t QUALIFY ROW_NUMBER() OVER (PARTITION BY id ORDER BY ts DESC) = 1"),
        view("ring", "SELECT * FROM d.ring JOIN d.ring r USING (id) JOIN d.recent USING (id)"),
    ]);
    let job = Job { sql, project: "acme-1", referenced: &[name("t")], at: "2026-06-30T12:00:00Z".parse().unwrap() };
    analyse(&[job], &catalog).remove(0)
}

fn reading(sql: &str) -> Reading {
    findings(sql).readings.remove(0).1
}

/// `None` when the query surely reads no judged table.
pub fn verdict(sql: &str, column: &str) -> Option<Verdict> {
    let findings = findings(sql);
    findings.readings.iter().map(|(_, reading)| reading.filter(column).verdict).chain(findings.doubt()).min()
}

#[track_caller]
fn check(column: &str, template: &str, cases: &[(Verdict, &str)]) {
    let got = cases.iter().map(|&(expected, sql)| (expected, verdict(&template.replace("{}", sql), column), sql));
    let wrong: Vec<_> =
        got.filter(|(expected, got, _)| Some(*expected) != *got).map(|case| format!("{case:?}")).collect();
    assert!(wrong.is_empty(), "(expected, got, SQL):\n{}", wrong.join("\n"));
}

#[test]
fn a_predicate_prunes_when_the_column_stands_against_a_constant() {
    check(
        "ts",
        "SELECT id FROM d.t WHERE {}",
        &[
            (Filtered, "ts > '2026-01-01' AND kind = 'k'"),
            (Filtered, "'2026-01-01' <= T.TS"),
            (Filtered, "ts BETWEEN @a AND ?"),
            (Filtered, "ts BETWEEN @a AND (SELECT MAX(ts) FROM d.o)"),
            (Filtered, "ts IN (@a, @b)"),
            (Filtered, "DATE(ts, 'Asia/Tokyo') IN UNNEST(@days)"),
            (Filtered, "ts > TIMESTAMP_TRUNC(CURRENT_TIMESTAMP, DAY) - INTERVAL 1 DAY"),
            (Filtered, "TIMESTAMP_TRUNC(ts, WEEK(MONDAY)) = @a"),
            (Filtered, "TIMESTAMP_DIFF(CURRENT_TIMESTAMP(), ts, DAY) < 3"),
            (Filtered, "CAST(ts AS DATE) = @a"),
            (Filtered, "EXTRACT(YEAR FROM ts) = 2026"),
            (Filtered, "EXTRACT(DATE FROM ts AT TIME ZONE 'UTC') = @a"),
            (Filtered, "FORMAT_TIMESTAMP(\"%F\", ts) = @a"),
            (Filtered, "ts IS NULL OR ts IS NOT NULL"),
            (Filtered, "(ts = @a AND id = 1) OR (ts = @b AND id = 2) OR FALSE"),
            (Filtered, "NOT (ts < @a OR kind = 'k')"),
            (Filtered, "ts > cutoff"),
            (NoPredicate, "kind = 'ts > 1' -- AND ts > @a"),
            (NoPredicate, r"kind = r'\' AND ts > @a AND kind = \''"),
            (NoPredicate, "tags.ts > @a"),
            (NoPredicate, "EXISTS (SELECT 1 FROM d.o WHERE t.ts > @a)"),
            (Or, "ts > @a OR kind = 'k'"),
            (Or, "id = 1 OR kind = 'k' AND ts > @a"),
            (Or, "NOT (ts < @a AND kind = 'k')"),
            (Function, "EXTRACT(MONTH FROM ts) = 6"),
            (Function, "FORMAT_TIMESTAMP('%H', ts) = '06'"),
            (Function, "ts + INTERVAL 1 DAY > @a"),
            (Function, "COALESCE(ts, seen) > @a"),
            (Function, "CAST(ts AS STRING) LIKE '2026%'"),
            (Function, "d.date(ts) = @a"),
            (SubqueryValue, "ts = (SELECT MAX(ts) FROM d.o)"),
            (SubqueryValue, "ts IN (SELECT ts FROM d.o)"),
            (SubqueryValue, "ts > TIMESTAMP_SUB((SELECT MAX(ts) FROM d.o), INTERVAL 1 DAY)"),
            (JoinValue, "ts > seen"),
            (JoinValue, "ts > TIMESTAMP(day)"),
            (JoinValue, "TIMESTAMP_ADD(ts, INTERVAL id DAY) > @a"),
            (JoinValue, "DATE(ts, kind) = @a"),
            (Conditional, "@a IS NULL OR ts > @a"),
            (Conditional, "ts > @a OR TRUE"),
            (Conditional, "IF(@all, TRUE, ts > @a)"),
            (UnknownValue, "ts > util.cutoff()"),
        ],
    );
}

#[test]
fn the_type_of_the_column_counts() {
    let select = "DECLARE moment DATETIME; SELECT id FROM d.t WHERE {}";
    check(
        "day",
        select,
        &[
            (Filtered, "day >= DATE_SUB(CURRENT_DATE(), INTERVAL 7 DAY)"),
            (Filtered, "DATE_TRUNC(day, DAY) = DATE_TRUNC(@a, DAY)"),
            (NoPredicate, "TIMESTAMP_TRUNC(ts, DAY) = @a"),
            (WrongType, "day >= CAST(@a AS DATETIME)"),
            (WrongType, "day >= DATETIME_SUB(CURRENT_DATETIME(), INTERVAL 7 DAY)"),
            (WrongType, "day >= moment"),
        ],
    );
    check("id", select, &[(Filtered, "id BETWEEN 1 AND 0x1F"), (Function, "id + 1 > 2"), (WrongType, "id > 1.5")]);
}

#[test]
fn a_predicate_is_followed_down_to_the_table() {
    check(
        "ts",
        "{}",
        &[
            (Filtered, "SELECT 1 FROM acme-1.d.t x WHERE x.ts > @a"),
            (Filtered, "SELECT 1 FROM `acme-1:d.t` WHERE ts > @a"),
            (Filtered, "SELECT 1 FROM t WHERE ts > @a"),
            (
                Filtered,
                "WITH a AS (SELECT DATE(ts) AS d FROM d.t), b AS (SELECT a.* FROM a) SELECT 1 FROM b WHERE d = @a",
            ),
            (Filtered, "SELECT 1 FROM (SELECT ts, COUNT(*) FROM d.t GROUP BY 1) WHERE ts > @a"),
            (Filtered, "SELECT 1 FROM (SELECT id, ts AS x FROM d.o UNION ALL SELECT id, ts FROM d.t) WHERE x > @a"),
            (Filtered, "SELECT 1 FROM (SELECT * FROM d.twin UNION ALL SELECT * FROM d.t) WHERE ts > @a"),
            (
                Filtered,
                "SELECT 1 FROM (SELECT ts, id FROM d.o FULL OUTER UNION ALL CORRESPONDING SELECT id, ts FROM d.t) WHERE ts > @a",
            ),
            (Filtered, "SELECT 1 FROM (SELECT *, SUM(id) OVER w FROM d.t WINDOW w AS (PARTITION BY ts)) WHERE ts > @a"),
            (Filtered, "SELECT 1 FROM d.t, t.tags, UNNEST(tags) x WITH OFFSET n WHERE ts > @a"),
            (Filtered, "FROM d.t |> EXTEND DATE(ts) AS d |> WHERE d = @a |> AGGREGATE COUNT(*) GROUP BY kind"),
            (NoPredicate, "WITH a AS (SELECT * FROM d.t) SELECT 1 FROM a WHERE ts > @a UNION ALL SELECT 1 FROM a"),
            (NoPredicate, "SELECT 1 FROM (SELECT seen AS ts FROM d.t) WHERE ts > @a"),
            (NoPredicate, "SELECT 1 FROM (SELECT * REPLACE (seen AS ts) FROM d.t) WHERE ts > @a"),
            (NoPredicate, "SELECT 1 FROM (SELECT * EXCEPT (ts), seen AS ts FROM d.t) WHERE ts > @a"),
            (NoPredicate, "SELECT 1 FROM (SELECT ts, seen FROM d.o UNION ALL SELECT seen, ts FROM d.t) WHERE ts > @a"),
            (NoPredicate, "SELECT (SELECT MAX(id) FROM d.t) FROM d.t WHERE ts > @a"),
            (NoPredicate, "SELECT 1 FROM d.t WHERE ts > (SELECT MAX(ts) FROM d.t)"),
            (NoPredicate, "SELECT 1 FROM d.t WHERE ts > @a ORDER BY (SELECT MAX(id) FROM d.t)"),
            (NoPredicate, "SELECT 1 FROM UNNEST(ARRAY(SELECT id FROM d.t)), d.t WHERE ts > @a"),
            (Function, "SELECT 1 FROM (SELECT MAX(ts) AS ts FROM d.t GROUP BY id) WHERE ts > @a"),
            (AfterLimit, "SELECT 1 FROM (SELECT * FROM d.t LIMIT 5) WHERE ts > @a"),
            (NoPredicate, "FROM d.t |> DROP ts |> EXTEND seen AS ts |> WHERE ts > @a"),
            (UnknownValue, "SELECT 1 FROM d.t, (SELECT AS VALUE o FROM d.o) WHERE t.ts > since"),
            (UnknownValue, "SELECT 1 FROM d.t, (SELECT marks[0].since FROM d.o) WHERE t.ts > since"),
            (UnknownValue, "WITH p AS (SELECT @a AS x) SELECT 1 FROM d.t WHERE ts > (SELECT x FROM p)"),
            (SubqueryValue, "WITH p AS (SELECT x FROM d.o) SELECT 1 FROM d.t WHERE ts > (SELECT x FROM p)"),
            (AfterLimit, "FROM d.t |> LIMIT 5 |> WHERE ts > @a"),
            (Pushdown, "SELECT 1 FROM (SELECT *, RANK() OVER (PARTITION BY id ORDER BY ts) n FROM d.t) WHERE ts > @a"),
            (Pushdown, "SELECT 1 FROM (SELECT * FROM d.o UNION ALL SELECT * FROM d.t) WHERE ts > @a"),
            (Pushdown, "SELECT ts FROM d.t GROUP BY ts HAVING ts > @a"),
            (Pushdown, "SELECT 1 FROM (SELECT ts FROM d.t GROUP BY ROLLUP (ts)) WHERE ts IS NULL"),
            (HiddenSource, "SELECT 1 FROM d.t, d.report(1) WHERE ts > @a"),
            (HiddenSource, "SELECT 1 FROM d.t, d.secret WHERE ts > @a"),
            (HiddenSource, "SELECT 1 FROM d.t, d.not_looked_up WHERE ts > @a"),
            (HiddenSource, "SELECT 1 FROM d.t, of_the_default_dataset WHERE ts > @a"),
        ],
    );
}

#[test]
fn a_join_filters_only_the_side_that_is_named() {
    check(
        "ts",
        "SELECT 1 FROM {}",
        &[
            (Filtered, "d.o LEFT JOIN d.t a USING (id) WHERE a.ts > @a"),
            (Filtered, "d.t JOIN d.o USING (ts) WHERE ts > @a"),
            (Filtered, "(d.t a JOIN d.o b ON a.id = b.id) JOIN d.twin c ON TRUE WHERE a.ts > @a"),
            (NoPredicate, "d.t a JOIN d.o b USING (id) WHERE b.ts > @a"),
            (NoPredicate, "d.t a JOIN d.t b USING (id) WHERE b.ts > @a"),
            (JoinValue, "d.t a JOIN d.o b ON a.ts = b.ts"),
            (JoinValue, "d.t a, d.o b WHERE a.ts > b.since"),
            (Inferred, "d.t a JOIN d.o b ON a.ts = b.ts WHERE b.ts > @a"),
            (Inferred, "d.o JOIN d.t USING (ts) WHERE ts > @a"),
            (Inferred, "d.t FULL JOIN d.o USING (ts) WHERE ts > @a"),
            (OnlyInOn, "d.t a LEFT JOIN d.o b ON a.id = b.id AND a.ts > @a"),
            (Pushdown, "d.o LEFT JOIN d.t a USING (id) WHERE a.ts > @a OR a.ts IS NULL"),
            (Pushdown, "d.t a RIGHT JOIN d.o USING (id) WHERE a.ts IS NULL"),
            (UnknownValue, "d.t, d.o WHERE ts > since"),
        ],
    );
}

#[test]
fn views_are_read_as_if_written_in_place() {
    check(
        "ts",
        "SELECT 1 FROM {}",
        &[
            (Filtered, "d.recent"),
            (Filtered, "d.nested WHERE happened > @a"),
            (NoPredicate, "d.nested"),
            (NoPredicate, "d.t JOIN d.plain USING (id) WHERE ts > @a"),
            (AfterLimit, "d.latest WHERE ts > @a"),
            (HiddenSource, "d.ring"),
        ],
    );
}

#[test]
fn dml_reads_its_target() {
    check(
        "ts",
        "{}",
        &[
            (Filtered, "DELETE d.t WHERE ts < @a"),
            (Filtered, "UPDATE d.t x SET kind = o.kind FROM d.o WHERE x.id = o.id AND x.ts > @a"),
            (Filtered, "INSERT d.o (id) SELECT id FROM d.t WHERE ts > @a"),
            (NoPredicate, "DELETE FROM d.t WHERE TRUE"),
            (NoPredicate, "UPDATE d.t SET ts = @a WHERE id = 1"),
            (NoPredicate, "UPDATE d.t SET id = (SELECT MAX(id) FROM d.t) WHERE ts > @a"),
            (NoPredicate, "INSERT INTO d.o VALUES ((SELECT MAX(id) FROM d.t))"),
            (NoPredicate, "MERGE d.o USING d.t ON o.id = t.id WHEN MATCHED THEN DELETE"),
            (OnlyInOn, "MERGE d.o USING d.t ON o.id = t.id AND t.ts > @a WHEN MATCHED THEN DELETE"),
        ],
    );
    check(
        "ts",
        "MERGE INTO d.t T USING (SELECT * FROM d.o) S ON {}",
        &[
            (Filtered, "T.id = S.id AND T.ts > @a WHEN MATCHED THEN DELETE WHEN NOT MATCHED THEN INSERT ROW"),
            (
                Filtered,
                "T.id = S.id WHEN MATCHED AND T.ts = @a THEN DELETE WHEN NOT MATCHED BY SOURCE AND ts = @b THEN DELETE",
            ),
            (
                Filtered,
                "FALSE WHEN NOT MATCHED BY SOURCE AND DATE(T.ts) IN UNNEST(days) THEN DELETE WHEN NOT MATCHED THEN INSERT (id) VALUES (id)",
            ),
            (NoPredicate, "T.id = S.id AND S.ts > @a WHEN MATCHED THEN UPDATE SET id = 1"),
            (NoPredicate, "T.id = S.id AND T.ts > @a WHEN NOT MATCHED BY SOURCE THEN DELETE"),
            (NoPredicate, "T.id = S.id WHEN MATCHED AND T.ts = @a THEN DELETE WHEN MATCHED THEN UPDATE SET id = 1"),
            (Pushdown, "T.id = S.id WHEN MATCHED AND T.ts = @a THEN DELETE WHEN NOT MATCHED THEN INSERT ROW"),
            (OnlyInOn, "FALSE WHEN NOT MATCHED THEN INSERT ROW"),
        ],
    );
}

#[test]
fn every_statement_of_a_script_counts() {
    check(
        "ts",
        "{}",
        &[
            (
                Filtered,
                "DECLARE since TIMESTAMP DEFAULT (SELECT MAX(ts) FROM d.o); SELECT 1 FROM d.t, d.o WHERE t.ts > since;",
            ),
            (Filtered, "BEGIN CREATE TEMP TABLE x AS SELECT * FROM d.t WHERE ts > @a; SELECT * FROM x; END"),
            (
                Filtered,
                "CREATE TABLE d.o PARTITION BY DATE(ts) OPTIONS (description = 'x') AS (SELECT * FROM d.t) |> WHERE ts > @a",
            ),
            (
                Filtered,
                "CREATE TEMP FUNCTION f(x ARRAY<INT64>) RETURNS INT64 LANGUAGE js AS '''return x;'''; SELECT f([1]) FROM d.t WHERE ts > @a",
            ),
            (NoPredicate, "DECLARE since DEFAULT (SELECT MAX(ts) FROM d.t); SELECT 1 FROM d.t WHERE ts > since"),
            (NoPredicate, "IF EXISTS (SELECT 1 FROM d.t) THEN SELECT 1; END IF"),
            (NoPredicate, "FOR r IN (SELECT 1) DO DELETE d.t WHERE id = r.id; END FOR"),
            (NoPredicate, "BEGIN SELECT 1; EXCEPTION WHEN ERROR THEN UPDATE d.t SET id = 1 WHERE TRUE; END"),
            (NoPredicate, "EXPORT DATA WITH CONNECTION c OPTIONS (uri = 'x') AS SELECT * FROM d.t"),
            (NoPredicate, "SELECT FROM WHERE; SELECT * FROM d.t"),
            (HiddenSource, "SELECT 1 FROM d.t WHERE ts > @a; EXECUTE IMMEDIATE 'SELECT * FROM d.t'"),
            (HiddenSource, "CALL d.refresh()"),
            (Unparsed, "SELECT 1 FROM d.t WHERE ts > @a; SELECT FROM WHERE"),
            (Unparsed, "SELECT 1 FROM d.t WHERE ts > @a OR"),
            (Unparsed, "SELECT 1 FROM [acme-1:d.t]"),
            (Unparsed, "SELECT 'open"),
            (Unparsed, "not SQL at all"),
            (Unparsed, ""),
        ],
    );
}

#[test]
fn what_does_not_read_the_table_has_no_verdict() {
    for sql in [
        "INSERT d.t (id) VALUES (1)",
        "TRUNCATE TABLE d.t",
        "CREATE OR REPLACE VIEW d.v AS SELECT * FROM d.t",
        "CREATE TABLE d.o CLONE d.t",
        "ALTER TABLE d.t ADD COLUMN x INT64",
        "WITH unused AS (SELECT * FROM d.t) SELECT 1",
        "WITH t AS (SELECT 1) SELECT * FROM t",
        "SELECT * FROM d.INFORMATION_SCHEMA.PARTITIONS WHERE table_name = 't'",
    ] {
        assert_eq!(verdict(sql, "ts"), None, "{sql}");
    }
}

#[test]
fn ingestion_time_is_filtered_by_either_pseudocolumn() {
    check(
        "_PARTITIONTIME",
        "SELECT 1 FROM {}",
        &[
            (Filtered, "d.log_1 WHERE _PARTITIONDATE = @a OR _partitiontime IS NULL"),
            (Filtered, "(SELECT _PARTITIONTIME AS pt, * FROM d.log_1) WHERE pt > @a"),
            (Filtered, "`d.log_*` WHERE _PARTITIONTIME > @a"),
            (NoPredicate, "d.log_* WHERE _TABLE_SUFFIX = '1'"),
            (JoinValue, "d.log_* WHERE _PARTITIONDATE = PARSE_DATE('%Y', _TABLE_SUFFIX)"),
            (NoPredicate, "d.log_1 WHERE ts > @a"),
        ],
    );
    assert_eq!(reading("SELECT _PARTITIONDATE AS d FROM d.log_1").pseudocolumns, ["_partitiondate".into()]);
}

#[test]
fn googlesql_that_sqlparser_lacks_still_parses() {
    let expressions = [
        "ARRAY<STRUCT<a INT64, b ARRAY<STRING>>>[(1, [])]",
        "STRUCT<a ARRAY<INT64>>([1]), CAST(NULL AS ARRAY<STRUCT<a INT64> >), RANGE<DATE> '[2026-01-01, NULL)'",
        "id << 1 & 0xFF >> 2, ~id, .5 + 1. + 1e-3 + 2.5E6",
        "'a' \"b\", b'\\x00', rb'''it's''', '''\n'''",
        "tags.from, tags.select[SAFE_OFFSET(0)].end, @@project_id, @limit",
        "ANY_VALUE(kind HAVING MAX ts), ARRAY_AGG(DISTINCT id IGNORE NULLS ORDER BY id LIMIT 1)",
        "kind LIKE ANY ('a%', 'b%'), SAFE.PARSE_DATE('%F', kind), JSON '{}', NUMERIC '1', f(x => 1),",
        "(SELECT AS STRUCT id, kind).*, TRIM(kind, 'x'), CAST(ts AS STRING FORMAT 'YYYY')",
    ];
    check("ts", "SELECT {} FROM d.t WHERE ts > @a", &expressions.map(|sql| (Filtered, sql)));
    let tables = [
        "d.t TABLESAMPLE SYSTEM (1 PERCENT)",
        "d.t FOR SYSTEM_TIME AS OF @then",
        "d.t AS x FOR SYSTEM_TIME AS OF @then",
        "d.t LEFT JOIN UNNEST(tags) AS tag",
    ];
    check("ts", "SELECT 1 FROM {} WHERE ts > @a GROUP BY ALL", &tables.map(|sql| (Filtered, sql)));
}

#[test]
fn the_stretch_of_time_that_a_filter_keeps_is_read_where_it_is_plain() {
    for (condition, days) in [
        ("ts >= TIMESTAMP_SUB(CURRENT_TIMESTAMP(), INTERVAL 7 DAY)", Some(7.0)),
        ("DATE(ts) > CURRENT_DATE() - 14 AND DATE(ts) < CURRENT_DATE() - 10", Some(4.0)),
        ("ts BETWEEN '2026-03-01' AND '2026-03-31 00:00:00'", Some(30.0)),
        ("DATE(ts) IN (@a, @b)", Some(2.0)),
        ("ts > @a", None),
    ] {
        assert_eq!(reading(&format!("SELECT 1 FROM d.t WHERE {condition}")).filter("ts").days, days, "{condition}");
    }
}
