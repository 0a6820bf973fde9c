//! `import`.

use serde_json::json;

use crate::support::World;

#[test]
fn it_is_exact_and_readable() {
    let w = World::new();
    w.dataset("d").default_expiration(60);
    w.table("d.events_1").expires(1.125).filtered().cluster(&["kind", "id"]);
    w.table("d.events_2").expires(1.125).filtered().cluster(&["kind", "id"]);
    w.table("d.odd").set(json!({"timePartitioning": {"expirationMs": "604800005"}}));
    w.table("d.ranged").by_range("id", -10, 100, 10);
    w.table("d.with space ").by_ingestion("HOUR").expires(0.5);
    w.table("d.words").unpartitioned().column("none", "STRING").cluster(&["none"]);
    w.table("d.view").view();
    w.table("d.__bqpolicy_new_words");
    w.run("import acme-prod.*.* --out policies").exits(0).says("6 tables into 1 file").says("Passed over 2");
    insta::assert_snapshot!(w.read("policies/acme-prod/d.yaml"));
    assert_eq!(w.plan("--detailed-exitcode").exits(0).json()["summary"]["in_sync"], 6);
}

#[test]
fn it_overwrites_nothing_unasked() {
    let w = World::new();
    w.table("a.t");
    w.table("b.t");
    w.write("policies/acme-prod/b.yaml", "# mine");
    w.run("import *.* --project acme-prod --out policies").exits(1).says("b.yaml").says("--force");
    assert!(!w.path("policies/acme-prod/a.yaml").exists() && w.read("policies/acme-prod/b.yaml") == "# mine");
    w.run("import *.* --project acme-prod --out policies --force").exits(0);
    w.run("import *.* --out policies").exits(0);
    w.converged();
}

#[test]
fn datasets_that_differ_only_in_case_get_a_file_each() {
    let w = World::new();
    w.table("Logs.t");
    w.table("logs.t");
    w.run("import acme-prod.*.* --out policies").exits(0);
    assert!(w.read("policies/acme-prod/logs-2.yaml").contains("logs.t"));
}

#[test]
fn it_writes_nothing_unless_it_saw_everything() {
    let w = World::new();
    w.table("a.t");
    w.dataset("secret").denied();
    w.run("import acme-prod.a.* acme-prod.secret.* --out policies").exits(1).says("secret");
    w.run("import a.* --out policies").exits(1).says("--project");
    assert!(!w.path("policies").exists());
}
