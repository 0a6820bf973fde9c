//! The wall time, CPU time and peak memory of one run of the binary.
//!
//! A child's peak memory starts from its parent's, and the benchmark holds a whole estate. So a fresh, small
//! copy of the benchmark stands between the two.

use std::{
    fs::File,
    os::unix::process::{CommandExt, ExitStatusExt},
    process::{Command, ExitCode},
    time::Instant,
};

use serde::{Deserialize, Serialize};

use crate::support::{BINARY, World};

pub const FLAG: &str = "--measure";

const LIMIT_SECONDS: u32 = 120;

#[derive(Serialize, Deserialize)]
pub struct Usage {
    pub wall: f64,
    pub cpu: f64,
    pub peak_mib: f64,
    pub failure: Option<String>,
}

pub fn run(w: &World, args: &str) -> Usage {
    let output = w.program(std::env::current_exe().unwrap()).arg(FLAG).args(args.split_whitespace()).output().unwrap();
    let usage: Usage = serde_json::from_slice(&output.stdout).unwrap();
    if usage.failure.is_some() {
        let said = w.read("stderr") + &w.read("stdout");
        eprintln!("{}", said.lines().take(10).collect::<Vec<_>>().join("\n"));
    }
    usage
}

/// Runs the binary with its output in files, and prints its [`Usage`].
pub fn as_parent(args: &[String]) -> ExitCode {
    let mut command = Command::new(BINARY);
    command.args(args).stdout(File::create("stdout").unwrap()).stderr(File::create("stderr").unwrap());
    let set_alarm = || {
        // SAFETY: `alarm` touches no memory. It outlasts the exec, and ends a run that takes too long.
        unsafe { libc::alarm(LIMIT_SECONDS) };
        Ok(())
    };
    // SAFETY: the closure makes one async-signal-safe call.
    unsafe { command.pre_exec(set_alarm) };
    let started = Instant::now();
    let status = command.status().unwrap();
    let wall = started.elapsed().as_secs_f64();

    // SAFETY: `rusage` is plain numbers, and `getrusage` gets a valid pointer to it.
    let usage = unsafe {
        let mut usage = std::mem::zeroed::<libc::rusage>();
        assert_eq!(libc::getrusage(libc::RUSAGE_CHILDREN, &raw mut usage), 0);
        usage
    };
    let cpu = [usage.ru_utime, usage.ru_stime].iter().map(|time| time.tv_sec as f64 + time.tv_usec as f64 / 1e6).sum();
    let per_mib = if cfg!(target_os = "macos") { 1 << 20 } else { 1 << 10 };
    let failure = match (status.code(), status.signal()) {
        (Some(0 | 2), _) => None,
        (_, Some(libc::SIGALRM)) => Some("timed out".to_owned()),
        _ => Some(format!("failed, {status}")),
    };
    let usage = Usage { wall, cpu, peak_mib: usage.ru_maxrss as f64 / f64::from(per_mib), failure };
    println!("{}", serde_json::json!(usage));
    ExitCode::SUCCESS
}
