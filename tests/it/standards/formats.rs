//! Markdown, SARIF, annotations and the HTML page. `tests/browser` has the schema and the browser.

use serde_json::json;

use super::*;

fn ledger() -> World {
    let w = World::new();
    w.table("d.asked").expires(30);
    w.table("d.drifted").expires(30);
    w.document(
        "standards: [{name: ledger, table: 'd.*', rule: min-retention, with: {days: 2555}}]
policies:
  - {table: d.asked, partition_expiration_days: 30}
  - {table: d.drifted, partition_expiration_days: never}",
    );
    w
}

#[test]
fn a_finding_points_at_the_policy_only_where_the_policy_is_at_fault() {
    let w = ledger();
    let log = w.run("check --format sarif").exits(2).json();
    let line =
        |at: usize| log["runs"][0]["results"][at]["locations"][0]["physicalLocation"]["region"]["startLine"].clone();
    assert_eq!([line(0), line(1)], [json!(5), json!(3)]);
    Run::of(w.command("check").env("GITHUB_ACTIONS", "true")).says("::error file=policies/main.yaml,line=5,");
}

#[test]
fn text_gives_the_fix_and_the_remedy() {
    let w = ledger();
    w.run("check d.asked").exits(2).says(
        "error ledger (policies/main.yaml:3)
  acme-prod.d.asked: deletes rows after 30 days, and rows must be kept for 2555 days
    asked for at policies/main.yaml:5
    fix: partition_expiration_days: 2555
  Rows that must be kept will be deleted.
",
    );
}

#[test]
fn markdown_fits_a_comment_keeps_text_as_text_and_says_what_it_left_out() {
    let w = World::new();
    (0..1500).for_each(|n| drop(w.table(&format!("d.table_number_{n}"))));
    w.document(
        "standards:
  - {name: many, table: '*.*', rule: expiration-required}
  - {name: '<b>few', table: d.table_number_7, assert: 'false', message: '<img> | @all', severity: warning}",
    );
    let run =
        w.run("check --format markdown").exits(2).says("1,500 errors, 1 warning").says("left out to fit a comment");
    let run = run.says("&lt;img&gt; \\| @<!---->all").never_says("<img>").never_says("<b>");
    assert!(run.stdout.len() < 65_000, "{}", run.stdout.len());
    w.run("check").says("and 1,480 more; --all lists them");
    w.run("check --all").says("table_number_999:");
}

#[test]
fn a_report_only_reads_and_covers_tables_without_a_policy() {
    let w = ledger();
    w.table("e.free");
    w.run("report --out r.html").exits(0).says("Wrote r.html");
    assert!(w.read("r.html").contains("2 of 3 tables"));
    w.run("report e.* --out r.html").exits(0);
    assert!(w.read("r.html").contains("0 of 1 table") && !w.read("r.html").contains("d.asked"));
    w.run("report --out missing/r.html").exits(1).says("cannot write missing/r.html");
    w.untouched();
}
