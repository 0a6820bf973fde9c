//! The operator's memory over many rounds on 10,000 tables that keep changing. It reads `/proc`, so needs Linux.

use std::{process::ExitCode, thread::sleep, time::Duration};

use crate::{
    operator::{Operator, webhook},
    shapes::{Naming, ORDINARY, Shape},
};

/// The most that memory may grow from the first half of the run to the second.
const TOLERANCE: f64 = 1.1;

fn resident_mib(process: u32) -> f64 {
    let status = std::fs::read_to_string(format!("/proc/{process}/status")).unwrap();
    let line = status.lines().find_map(|line| line.strip_prefix("VmRSS:")).unwrap();
    line.trim().trim_end_matches(" kB").parse::<f64>().unwrap() / 1024.0
}

pub fn run(rounds: u32) -> ExitCode {
    let shape = Shape { datasets: 10, per_dataset: 1000, naming: Naming::Patterns(1), ..ORDINARY };
    let w = shape.build();
    let args = format!("watch --apply --max-changes 200 --interval 1ms --listen 0 {}", webhook(&w));
    let operator = Operator::of(&mut w.command(&args));
    let (mut samples, mut seen) = (Vec::new(), 0);
    println!("\n### soak\n\n{} Each round one table is healed, and one is held and then dropped.\n", shape.describe());
    println!("| Rounds | Median resident, MiB | Most, MiB |\n|--:|--:|--:|");
    while seen < rounds {
        if operator.rounds() as u32 == seen {
            sleep(Duration::from_millis(10));
            continue;
        }
        seen = operator.rounds() as u32;
        samples.push((seen, resident_mib(operator.process.id())));
        let held = |n: usize| format!("d1.t0_held_{n}");
        w.table(&format!("d0.t0_{}", seen % 999 + 1)).filtered().cluster(&["kind"]).expires(30);
        w.table(&held(samples.len())).ages([1000]);
        if samples.len() > 1 {
            w.live(&held(samples.len() - 1)).delete();
        }
        w.fake.take_calls();
    }
    assert!(operator.metric("healed_total") > f64::from(rounds) / 2.0, "the operator was idle");
    operator.stop();

    let spread = |samples: &[(u32, f64)]| {
        let mut sizes: Vec<_> = samples.iter().map(|&(_, size)| size).collect();
        sizes.sort_by(f64::total_cmp);
        (sizes[sizes.len() / 2], sizes[sizes.len() - 1])
    };
    for part in samples.chunks(samples.len().div_ceil(10)) {
        let (median, most) = spread(part);
        println!("| {}–{} | {median:.1} | {most:.1} |", part[0].0, part[part.len() - 1].0);
    }
    let (early, late) = samples.split_at(samples.len() / 2);
    u8::from(spread(late).0 > spread(early).0 * TOLERANCE).into()
}
