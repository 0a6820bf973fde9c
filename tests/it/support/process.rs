//! A process that runs or has run, and what it printed.

use std::{
    fmt, fs,
    process::{Child, Command},
};

use serde_json::Value;
use tempfile::NamedTempFile;

use super::eventually;
use crate::fake::PROJECT;

/// A process in the background, killed when this is dropped.
pub struct Running {
    child: Child,
    stdout: NamedTempFile,
    stderr: NamedTempFile,
}

fn text(file: &NamedTempFile) -> String {
    String::from_utf8_lossy(&fs::read(file).unwrap()).into_owned()
}

impl Running {
    pub fn of(command: &mut Command) -> Self {
        let [stdout, stderr] = [(); 2].map(|()| NamedTempFile::new().unwrap());
        let child = command.stdout(stdout.reopen().unwrap()).stderr(stderr.reopen().unwrap()).spawn().unwrap();
        Self { child, stdout, stderr }
    }

    pub fn id(&self) -> u32 {
        self.child.id()
    }

    /// What it has printed so far.
    pub fn stdout(&self) -> String {
        text(&self.stdout)
    }

    pub fn stderr(&self) -> String {
        text(&self.stderr)
    }

    pub fn has_ended(&mut self) -> bool {
        self.child.try_wait().unwrap().is_some()
    }

    /// Sends a signal, such as `libc::SIGTERM`, unless the process has ended.
    pub fn signal(&mut self, signal: i32) {
        if !self.has_ended() {
            // SAFETY: `kill` touches no memory, and a child that has not been waited for still owns its ID.
            unsafe { libc::kill(self.id().cast_signed(), signal) };
        }
    }

    /// Sends a signal and waits for the end.
    #[track_caller]
    pub fn stop(mut self, signal: i32) -> Run {
        self.signal(signal);
        self.wait()
    }

    #[track_caller]
    pub fn wait(mut self) -> Run {
        eventually(|| self.has_ended());
        let run = Run { code: self.child.wait().unwrap().code(), stdout: self.stdout(), stderr: self.stderr() };
        assert!(!run.stderr.contains("panicked at"), "{run}");
        run
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
        if std::thread::panicking() {
            eprintln!("--- the process printed\n{}{}", self.stdout(), self.stderr());
        }
    }
}

/// A finished process that did not panic.
#[derive(Clone, Debug)]
pub struct Run {
    /// `None` when a signal killed it.
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl Run {
    #[track_caller]
    pub fn of(command: &mut Command) -> Self {
        Running::of(command).wait()
    }

    #[track_caller]
    pub fn exits(self, code: i32) -> Self {
        assert_eq!(self.code, Some(code), "{self}");
        self
    }

    /// Asserts that stdout or stderr holds `text`.
    #[track_caller]
    pub fn says(self, text: &str) -> Self {
        assert!(self.stdout.contains(text) || self.stderr.contains(text), "{text:?} is absent from {self}");
        self
    }

    #[track_caller]
    pub fn never_says(self, text: &str) -> Self {
        assert!(!self.stdout.contains(text) && !self.stderr.contains(text), "{text:?} is in {self}");
        self
    }

    #[track_caller]
    pub fn json(&self) -> Value {
        match serde_json::from_str(&self.stdout) {
            Ok(json) => json,
            Err(error) => panic!("{error} in {self}"),
        }
    }

    /// The one entry of the JSON's `tables` for `[project.]dataset.table`.
    #[track_caller]
    pub fn row(&self, table: &str) -> Value {
        let (json, qualified) = (self.json(), format!("{PROJECT}.{table}"));
        let rows = json["tables"].as_array().into_iter().flatten();
        let found: Vec<_> = rows.filter(|row| row["table"] == table || row["table"] == qualified).collect();
        assert_eq!(found.len(), 1, "rows for {table} in {self}");
        found[0].clone()
    }

    /// The kinds of a [`Self::row`]'s hazards.
    #[track_caller]
    pub fn hazards(&self, table: &str) -> Vec<String> {
        let row = self.row(table);
        row["hazards"].as_array().into_iter().flatten().map(|hazard| hazard["kind"].as_str().unwrap().into()).collect()
    }
}

impl fmt::Display for Run {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "a run with exit code {:?}\n--- stdout\n{}--- stderr\n{}", self.code, self.stdout, self.stderr)
    }
}
