//! What people and programs read.

use serde_json::json;

use crate::support::{Run, World};

/// One of everything, at a fixed time.
fn estate() -> World {
    let w = World::new();
    for n in 0..14 {
        w.table(&format!("logs.day_{n:02}")).partition("20260101", 100 + n, 1 << 30).partition("20260601", 1, 1);
    }
    w.table("logs.flat").unpartitioned();
    w.table("app.events").expires(30).partition("20260601", 10, 1000);
    w.table("app.orders").partition("20260601", 10, 1 << 40);
    w.table("app.broken");
    w.table("app.watched");
    w.table("app.fine");
    w.policies([
        "table: 'logs.*', partition_expiration_days: 90",
        "table: app.events, partition_expiration_days: 365, require_partition_filter: true, cluster_by: [kind, id]",
        "table: app.orders, partition_by: {field: day, granularity: month}",
        "table: app.broken, cluster_by: amount",
        "table: app.watched, partition_expiration_days: 400, mode: audit",
        "table: [app.fine, app.gone], cluster_by: none",
    ]);
    w.run("snapshot *.* --history --out estate.jsonl").exits(0);
    let text = w.read("estate.jsonl");
    let header = json!({"kind": "bqpolicy#snapshot", "format_version": "1.0", "taken": "2026-06-02T00:00:00Z"});
    w.write("estate.jsonl", format!("{header}\n{}", text.split_once('\n').unwrap().1));
    w
}

#[test]
fn each_format_of_a_mixed_plan() {
    let w = estate();
    let shown = |args: &str| w.run(&format!("{args} --snapshot estate.jsonl")).exits(1).stdout;
    insta::assert_snapshot!("plan_text", shown("plan"));
    insta::assert_snapshot!("plan_markdown", shown("plan --format markdown"));
    insta::assert_snapshot!("plan_sql", shown("plan --format sql app.* logs.day_00"));
    insta::assert_snapshot!("plan_json", shown("plan --format json app.events app.broken logs.day_00"));
    insta::assert_snapshot!("drift_text", shown("drift app.*"));
    assert!(shown("plan --all").contains("logs.day_00"));
    insta::assert_snapshot!("apply_text", shown("apply --auto-approve app.events app.broken logs.day_00"));
}

#[test]
fn a_script_runs_only_what_apply_would_send() {
    let script = estate().run("plan --format sql --snapshot estate.jsonl").stdout;
    let live: Vec<_> = script.lines().filter(|line| !line.is_empty() && !line.starts_with("--")).collect();
    let options = "partition_expiration_days = 365, require_partition_filter = true";
    assert_eq!(live, [format!("ALTER TABLE `acme-prod.app.events` SET OPTIONS ({options});")]);
}

#[test]
fn markdown_fits_one_comment_and_counts_what_it_leaves_out() {
    let w = World::new();
    (0..900).for_each(|n| drop(w.table(&format!("d.t{n}_{}", "x".repeat(200))).expires(1000 + n).ages([500])));
    w.policy("table: 'd.*', partition_expiration_days: 30");
    let run = w.run("plan --format markdown").says("900 deletes-data").says("900 rows").says("more blocks did not fit");
    assert!(run.stdout.len() < 64_000);
    let listed = run.stdout.matches("- **deletes-data**").count();
    run.says(&format!("**{} more hazards did not fit", 900 - listed));
}

#[test]
fn under_github_actions_problems_are_pinned_to_their_lines() {
    let w = estate();
    let annotated = |args| Run::of(w.command(args).env("GITHUB_ACTIONS", "true"));
    let run = annotated("plan --format json")
        .says("::error file=policies/main.yaml,line=7,title=bqpolicy::acme-prod.app.broken: ");
    assert!(run.says("::warning file=policies/main.yaml,line=4,").json().is_object());
    w.policy("table: d.t, \"a%\\n::stop\": 1");
    annotated("validate").says("::error file=policies/main.yaml,line=4,title=bqpolicy::unknown key `a%25%0A::stop`");
    w.run("validate").never_says("::error");
}

#[test]
fn colour_is_for_terminals_and_no_name_can_bring_its_own() {
    let w = World::new();
    w.table("d.evil\u{1b}[2J\nname");
    w.policy("table: 'd.*', partition_expiration_days: 30");
    w.write_snapshot("estate.jsonl");
    let plan = || w.command("plan --snapshot estate.jsonl");
    Run::of(plan().env_remove("NO_COLOR")).never_says("\u{1b}");
    Run::of(plan().env_remove("NO_COLOR").env("CLICOLOR_FORCE", "1"))
        .says("\u{1b}[1m")
        .never_says("\u{1b}[2J")
        .never_says("\nname");
    Run::of(plan().env("CLICOLOR_FORCE", "1")).never_says("\u{1b}");
}

#[test]
fn a_closed_pipe_changes_no_exit_code() {
    let w = estate();
    for (args, code) in
        [("drift logs.* --snapshot estate.jsonl", 2), ("schema", 0), ("completions zsh", 0), ("man", 0), ("--help", 0)]
    {
        let (reader, writer) = std::io::pipe().unwrap();
        drop(reader);
        let output = w.command(args).stdout(writer).output().unwrap();
        assert_eq!((output.status.code(), String::from_utf8_lossy(&output.stderr)), (Some(code), "".into()), "{args}");
    }
}

#[test]
fn a_usage_error_does_not_look_like_drift() {
    let w = estate();
    for args in [
        "",
        "drift --nope",
        "drift nodot",
        "apply --allow everything",
        "plan --retry-for 5",
        "plan --max-bytes-billed 0",
    ] {
        w.run(args).exits(1);
    }
}
