//! Past a limit comes a clear refusal, under a cap on memory and processor time.

use std::{fs::File, os::unix::process::CommandExt};

use crate::support::{Run, World};

fn capped(w: &World, args: &str) -> Run {
    let mut command = w.command(args);
    command.env("RAYON_NUM_THREADS", "2").env("TOKIO_WORKER_THREADS", "2");
    // SAFETY: `setrlimit` is async-signal-safe.
    unsafe {
        command.pre_exec(|| {
            for (resource, most) in [(libc::RLIMIT_DATA, 2 << 30), (libc::RLIMIT_CPU, 60)] {
                libc::setrlimit(resource, &libc::rlimit { rlim_cur: most, rlim_max: most });
            }
            Ok(())
        })
    };
    Run::of(&mut command).exits(1)
}

fn refused(yaml: String) -> Run {
    let w = World::new();
    w.write("policies/main.yaml", yaml);
    capped(&w, "validate").says("main.yaml:")
}

#[test]
fn a_huge_file_is_not_read() {
    let w = World::new();
    w.policy("table: d.t, cluster_by: id");
    File::create(w.path("estate.jsonl")).unwrap().set_len(5 << 30).unwrap();
    capped(&w, "plan --snapshot estate.jsonl").says("limit of 4.00 GiB");
    capped(&w, "apply --plan estate.jsonl").says("limit of 1.00 GiB");
    capped(&w, "validate --policies estate.jsonl").says("limit of 64.00 MiB");
    capped(&w, "validate --policies /dev/zero").says("limit of 64.00 MiB");
}

#[test]
fn deep_nesting_is_refused() {
    refused(format!("policies: {}", "[".repeat(100_000))).says("32 deep");
    refused(format!("policies:\n{}a", "- ".repeat(100_000))).says("32 deep");
    let w = World::new();
    w.policy("table: d.t, cluster_by: id");
    w.write("estate.jsonl", format!("{{\"a\": {}}}", "[".repeat(100_000) + &"]".repeat(100_000)));
    capped(&w, "plan --snapshot estate.jsonl").says("estate.jsonl:1");
}

#[test]
fn an_alias_bomb_is_refused() {
    let layer = |n: usize| format!("x-{n}: &a{n} [{}]\n", vec![format!("*a{}", n - 1); 10].join(", "));
    refused(format!("x-0: &a0 lol\n{}", (1..12).map(layer).collect::<String>())).says("aliases");
    refused(format!("x-0: &a {}\nx-1: [{}]", "a".repeat(1 << 20), "*a, ".repeat(10_000))).says("aliases");
}

#[test]
fn too_many_patterns_are_refused() {
    let patterns: Vec<_> = (0..=50_000).map(|n| format!("p.d.t{n}_*")).collect();
    refused(format!("policies: [{{cluster_by: id, table: [{}]}}]", patterns.join(", "))).says("at most 50000 patterns");
}
