//! No text crashes or hangs the analysis, and none that it gives up on passes for filtered.

use bqpolicy::workload::{Class, Verdict};
use proptest::{
    prelude::*,
    test_runner::{Config, RngSeed},
};

use super::pruning::verdict;

fn nested(open: &str, core: &str, close: &str, depth: usize) -> String {
    [open.repeat(depth), core.to_owned(), close.repeat(depth)].concat()
}

/// Queries that never filter `d.t`, of a size in proportion to `n`.
fn monsters(n: usize) -> Vec<String> {
    let select = |expr: String| format!("SELECT {expr} FROM d.t");
    let ctes: String =
        (1..=n).map(|i| format!(", c{i} AS (SELECT * FROM c{0} UNION ALL SELECT * FROM c{0})", i - 1)).collect();
    vec![
        select(nested("(", "1", ")", n)),
        select(nested("(SELECT ", "1", ")", n)),
        select(nested("[", "1", "]", n)),
        select(nested("CASE WHEN ", "TRUE", " THEN 1 END", n)),
        select(nested("CAST(", "1 +", " AS INT64)", n)),
        select(nested("CAST(", "1", ")", n)),
        select(nested("POSITION(", "1", ", 1)", n)),
        select(nested("INTERVAL ", "1", "", n)),
        select(nested("NOT ", "TRUE", "", n)),
        select(nested("- ", "1", "", n)),
        select(nested("ARRAY<", "INT64", ">", n) + "[]"),
        select(nested("", "id", " + id", n)),
        select(nested("", "tags", ".a[0]", n)),
        select(nested("", "id", " IS NULL", n)),
        format!("SELECT 1 FROM d.t WHERE {}", nested("", "id = 0", " OR id = 1", n)),
        format!("SELECT 1 FROM d.t WHERE {}", nested("id IN ((", "1", "))", n)),
        format!("SELECT 1 FROM {}", nested("(", "d.t JOIN d.o ON", ")", n)),
        format!("SELECT 1 FROM d.t{}", " JOIN d.t USING (id)".repeat(n)),
        format!("SELECT 1 FROM d.t{}{}", " JOIN d.o".repeat(n), " ON TRUE".repeat(n)),
        nested("", "SELECT * FROM d.t", " UNION ALL SELECT * FROM d.t", n),
        nested("SELECT *, * FROM (", "SELECT * FROM d.t", ")", n),
        format!(
            "SELECT 1{} FROM ({})",
            ", * EXCEPT (id)".repeat(n),
            nested("SELECT *, * FROM (", "SELECT id FROM d.t", ")", 15)
        ),
        nested("BEGIN ", "SELECT * FROM d.t;", " END;", n),
        nested("", "FROM d.t", " |> SELECT *, *", n),
        format!("WITH c0 AS (SELECT * FROM d.t){ctes} SELECT 1 FROM c{n}"),
    ]
}

#[test]
fn deep_long_and_exponential_queries_end_without_passing_for_filtered() {
    for n in [45, 95, 3000, 100_000] {
        for sql in monsters(n) {
            let class = verdict(&sql, "ts").map(Verdict::class);
            assert!(matches!(class, Some(Class::Unfiltered | Class::Uncertain)), "{class:?}: {n} of {sql:.60}");
        }
    }
}

#[test]
fn the_tallest_tree_that_is_allowed_is_walked_and_dropped() {
    let sum = |terms| format!("SELECT 1 FROM d.t WHERE ts > @a{}", " + 1".repeat(terms));
    assert_eq!(verdict(&sum(19_990), "ts"), Some(Verdict::Filtered));
    assert_eq!(verdict(&sum(20_000), "ts"), Some(Verdict::TooLarge));
}

#[test]
fn long_but_plain_queries_get_a_real_verdict() {
    let list = format!("SELECT 1 FROM d.t WHERE id IN (0{}) AND ts > @a", ", 1".repeat(50_000));
    let branch = "SELECT * FROM d.t WHERE ts > @a";
    let union = nested("", branch, &format!(" UNION ALL {branch}"), 1000);
    assert_eq!([verdict(&list, "ts"), verdict(&union, "ts")], [Some(Verdict::Filtered); 2]);
}

proptest! {
    #![proptest_config(Config { cases: 500, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

    #[test]
    fn whatever_follows_a_read_cannot_filter_it_without_naming_the_column(
        rest in r#"(( | OR | AND |WHERE |JOIN |SELECT |FROM |UNION ALL |USING|d\.t|id|\|>|/\*|--|1e|[(),.;*<>=@`'"\\é\n0])){0,14}"#
    ) {
        let got = verdict(&format!("SELECT id FROM d.t {rest}"), "ts");
        prop_assert_ne!(got, Some(Verdict::Filtered));
    }
}
