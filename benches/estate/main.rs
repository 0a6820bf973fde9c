//! Times the binary on estates of several sizes and shapes, and prints Markdown tables.
//!
//! `cargo bench` runs every case. `cargo bench -- WORD…` runs those whose shape, source and command together
//! hold every word, as in `cargo bench -- ordinary-10000 plan`. `cargo bench -- soak` watches memory instead.
//!
//! The fake BigQuery follows an assumed model, not a measured one: see [`model`].
//! Its job history is empty; that of the snapshot files has one query for each table.

#[path = "../../tests/it/fake/mod.rs"]
#[allow(dead_code, unused_imports, reason = "the tests use more of it")]
mod fake;
mod measure;
#[path = "../../tests/it/operate/operator.rs"]
#[allow(dead_code, reason = "the tests use more of it")]
mod operator;
mod shapes;
mod soak;
#[path = "../../tests/it/support/mod.rs"]
#[allow(dead_code, unused_imports, reason = "the tests use more of it")]
mod support;

use std::{collections::HashMap, time::Duration};

use fake::{Call, Settings};
use shapes::{SHAPES, Shape};
use support::World;

const CALL: Duration = Duration::from_millis(100);
const JOB: Duration = Duration::from_secs(1);
/// Google's documented quota of calls a second for each method.
const QUOTA: u32 = 100;

fn model(settings: &mut Settings) {
    (settings.call_latency, settings.job_latency, settings.quota) = (CALL, JOB, Some(QUOTA));
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Source {
    Offline,
    Snapshot,
    Api,
}

impl Source {
    fn name(self) -> &'static str {
        match self {
            Self::Offline => "offline",
            Self::Snapshot => "snapshot",
            Self::Api => "api",
        }
    }
}

/// Each command with its formats. A format changes no call, so only the first is run against the API.
const COMMANDS: [(&str, &[&str]); 10] = [
    ("plan", &["text", "json", "markdown", "sql"]),
    ("drift", &["text", "json", "markdown"]),
    ("check", &["text", "json", "sarif"]),
    ("forecast", &["text", "json"]),
    ("advise", &["text", "json"]),
    ("explain d0.t0", &["text", "json"]),
    ("report --out report.html", &[]),
    ("import *.* --out imported --force", &[]),
    ("snapshot *.* --out taken.jsonl", &[]),
    // Last, since it changes the estate.
    ("apply --auto-approve", &["text"]),
];

fn cases(shape: &Shape) -> Vec<(Source, String)> {
    let mut cases = ["--help", "validate"].map(|command| (Source::Offline, command.to_owned())).to_vec();
    for source in [Source::Snapshot, Source::Api] {
        for (command, formats) in COMMANDS {
            if source == Source::Api && !shape.by_api.split(' ').any(|name| command.split(' ').next() == Some(name)) {
                continue;
            }
            let more = formats.iter().skip(1).filter(|_| source == Source::Snapshot);
            cases.push((source, command.to_owned()));
            cases.extend(more.map(|format| (source, format!("{command} --format {format}"))));
        }
    }
    cases
}

/// The least time that the quota allows for these calls: a second's worth goes at once, and the last takes its time.
fn floor(calls: &[Call]) -> Duration {
    let mut counts = HashMap::new();
    // `jobs.get` has a quota of its own, ten times as high.
    let limited = calls.iter().filter(|call| call.status != 403 && call.method != "jobs.get");
    limited.for_each(|call| *counts.entry(call.method).or_insert(0_u32) += 1);
    counts
        .into_values()
        .max()
        .map_or(Duration::ZERO, |most| CALL + Duration::from_secs(1) * most.saturating_sub(QUOTA) / QUOTA)
}

/// Prints a row, and returns whether the command worked.
fn time(w: &World, source: Source, args: &str) -> bool {
    let place = match source {
        Source::Offline => "",
        Source::Snapshot => "--snapshot estate.jsonl",
        Source::Api => "--max-bytes-billed 1TiB",
    };
    let used = measure::run(w, &format!("{args} {place}"));
    let calls = w.fake.take_calls();
    let refused = calls.iter().filter(|call| call.status == 403).count();
    let api = match source {
        Source::Api => format!("{} | {refused} | {:.2}", calls.len(), floor(&calls).as_secs_f64()),
        Source::Offline | Source::Snapshot => " | | ".to_owned(),
    };
    let failure = used.failure.as_ref().map_or(String::new(), |why| format!(" **{why}**"));
    println!(
        "| `{args}`{failure} | {} | {:.3} | {:.3} | {:.0} | {api} |",
        source.name(),
        used.wall,
        used.cpu,
        used.peak_mib
    );
    used.failure.is_none()
}

fn main() -> std::process::ExitCode {
    let args: Vec<_> = std::env::args().skip(1).collect();
    if args.first().is_some_and(|first| first == measure::FLAG) {
        return measure::as_parent(&args[1..]);
    }
    let mut words: Vec<_> = args.iter().map(String::as_str).filter(|arg| !arg.starts_with("--")).collect();
    if words.is_empty() && !args.iter().any(|arg| arg == "--bench") {
        // `cargo test --benches` only checks that this works.
        words = vec!["ordinary-10", "snapshot"];
    }
    if words.first() == Some(&"soak") {
        return soak::run(words.get(1).map_or(1000, |rounds| rounds.parse().expect("a number of rounds")));
    }

    let (mut worked, mut ran) = (true, 0);
    for shape in &SHAPES {
        let mut cases = cases(shape);
        cases.retain(|(source, args)| {
            words
                .iter()
                .all(|word| [shape.name, source.name()].contains(word) || args.split(' ').any(|arg| arg == *word))
        });
        if cases.is_empty() {
            continue;
        }
        let w = shape.build();
        w.fake.settings(model);
        println!("\n### {}\n\n{}\n", shape.name, shape.describe());
        println!("| Command | Source | Wall, s | CPU, s | Peak, MiB | Calls | Refused | Floor, s |");
        println!("|---|---|--:|--:|--:|--:|--:|--:|");
        for (source, args) in cases {
            if source == Source::Api {
                // The quota refills, so that no case pays for the one before.
                std::thread::sleep(Duration::from_secs(1));
            }
            worked &= time(&w, source, &args);
            ran += 1;
        }
    }
    assert!(ran > 0, "no case has all of {words:?}; the shapes are {:?}", SHAPES.map(|shape| shape.name));
    u8::from(!worked).into()
}
