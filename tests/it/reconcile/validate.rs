//! `validate` and `schema`.

use crate::support::World;

#[test]
fn every_problem_is_reported_at_once_with_its_source() {
    let w = World::new();
    w.write(
        "policies/a.yaml",
        "version: 1
project: acme-prod
policies:
  - table: d.a
    partition_expiraton_days: 30
  - table: d.b
    partition_expiration_days:
    cluster_by: [a, b, c, d, e]
  - table: d.c
    partition_expiration_days: 300
    partition_expiration_days: 3
    partition_by: {field: day, granularity: week}
  - table: d.d
    partition_by: {field: id, range: {start: 0, end: 10001, interval: 1}}
    mode: audti
  - table: d.e
    partition_by: none
    require_partition_filter: true
  - table: d.f
",
    );
    w.write("policies/sub/b.YML", "policies:\n  - table: *.*\n");
    w.write("policies/sub/c.yml", "policies: [{table: d.t, cluster_by: id}]\n---\nversion: 2\n");
    insta::assert_snapshot!(w.run("validate").exits(1).stderr);
    assert_eq!(w.run("validate --format json").exits(1).json()["diagnostics"][0]["place"]["line"], 5);
    w.apply("").exits(1);
    assert!(w.fake.calls().is_empty());
}

#[test]
fn a_policy_set_that_is_absent_or_empty_is_an_error() {
    let w = World::new();
    w.run("drift").exits(1).says("--policies");
    w.write("policies/empty.yaml", "# nothing yet\n");
    w.write("policies/notes.txt", "policies: [{table: p.d.t, cluster_by: id}]");
    w.run("drift").exits(1).says("holds no policy");
}

#[test]
fn a_file_that_cannot_be_read_stops_the_run() {
    let w = World::new();
    w.policy("table: d.t, cluster_by: id");
    std::os::unix::fs::symlink("nowhere", w.path("policies/protects.yaml")).unwrap();
    w.run("validate").exits(1).says("protects.yaml");
}

#[test]
fn the_schema_lists_the_keys_that_the_reader_takes() {
    let w = World::new();
    let schema = w.run("schema").exits(0).json();
    let keys = schema["properties"]["policies"]["items"]["properties"].as_object().unwrap();
    w.policy("zzz: 1");
    w.run("validate")
        .exits(1)
        .says(&format!("the keys here are {}", keys.keys().cloned().collect::<Vec<_>>().join(", ")));
    assert!(keys.values().all(|key| key["description"].as_str().is_some_and(|text| text.len() > 10)));
}
