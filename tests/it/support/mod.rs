//! The harness: a fake BigQuery, a scratch folder, and the real binary between them.

mod fixtures;
mod process;

use std::{
    fs,
    path::{Path, PathBuf},
    process::{Command, Stdio},
    time::{Duration, Instant},
};

pub use fixtures::{DatasetHandle, TableHandle};
pub use process::{Run, Running};
use serde_json::json;
use tempfile::TempDir;

use crate::fake::{Fake, Name, PROJECT};

pub const BINARY: &str = env!("CARGO_BIN_EXE_bqpolicy");

/// Waits for a condition, and fails the test if a minute passes first.
#[track_caller]
pub fn eventually(mut condition: impl FnMut() -> bool) {
    let deadline = Instant::now() + Duration::from_secs(60);
    while !condition() {
        assert!(Instant::now() < deadline, "the condition never held");
        std::thread::sleep(Duration::from_millis(10));
    }
}

pub struct World {
    pub fake: Fake,
    folder: TempDir,
}

impl Default for World {
    fn default() -> Self {
        Self::new()
    }
}

impl World {
    pub fn new() -> Self {
        Self { fake: Fake::start(), folder: TempDir::new().unwrap() }
    }

    /// Makes `[project.]dataset.table`, in place of any table of that name: a year old, empty, daily on `day`.
    /// Its columns are `id` INTEGER, `day` DATE, `ts` TIMESTAMP, `user_id` and `kind` STRING, and `amount` FLOAT.
    pub fn table(&self, name: &str) -> TableHandle<'_> {
        self.fake.catalog(|catalog| {
            catalog.add_table(&Name::table(name), &fixtures::ordinary_table());
        });
        self.live(name)
    }

    /// A table that exists already.
    pub fn live(&self, name: &str) -> TableHandle<'_> {
        TableHandle { fake: &self.fake, name: name.to_owned() }
    }

    /// `[project.]dataset`, made if it is new.
    pub fn dataset(&self, name: &str) -> DatasetHandle<'_> {
        DatasetHandle { fake: &self.fake, name: Name::dataset(name) }.set(json!({}))
    }

    /// The working directory and HOME of every run.
    pub fn dir(&self) -> &Path {
        self.folder.path()
    }

    pub fn path(&self, file: &str) -> PathBuf {
        self.dir().join(file)
    }

    /// Replaces a file in one step, so that a running process never reads half of it.
    pub fn write(&self, file: &str, content: impl AsRef<[u8]>) {
        let (draft, path) = (self.path(".draft"), self.path(file));
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(&draft, content).unwrap();
        fs::rename(draft, path).unwrap();
    }

    #[track_caller]
    pub fn read(&self, file: &str) -> String {
        fs::read_to_string(self.path(file)).unwrap()
    }

    /// Writes `policies/main.yaml`: the version and project on lines 1 and 2, then `sections`.
    pub fn document(&self, sections: &str) {
        self.write("policies/main.yaml", format!("version: 1\nproject: {PROJECT}\n{sections}\n"));
    }

    /// A [`Self::document`] of policies from line 4 on, each such as `"table: d.t, cluster_by: id"`.
    pub fn policies<T: AsRef<str>>(&self, entries: impl IntoIterator<Item = T>) {
        let lines: String = entries.into_iter().map(|entry| format!("\n  - {{{}}}", entry.as_ref())).collect();
        self.document(&format!("policies:{lines}"));
    }

    pub fn policy(&self, entry: &str) {
        self.policies([entry]);
    }

    /// Writes every dataset and table as a snapshot of bare REST resources.
    pub fn write_snapshot(&self, file: &str) {
        let mut lines = String::new();
        self.fake.catalog(|catalog| {
            for dataset in catalog.datasets.values_mut() {
                let tables = dataset.tables.values_mut().map(|table| table.get());
                lines.extend([dataset.resource.clone()].into_iter().chain(tables).map(|line| format!("{line}\n")));
            }
        });
        self.write(file, lines);
    }

    /// Any program, with an environment in which it can find nothing but the fake.
    pub fn program(&self, program: impl AsRef<std::ffi::OsStr>) -> Command {
        let mut command = Command::new(program);
        command.current_dir(self.dir()).stdin(Stdio::null()).env_clear();
        command.env("HOME", self.dir()).env("NO_COLOR", "1");
        command.env("BQPOLICY_ENDPOINT", self.fake.url()).env("GCE_METADATA_HOST", self.fake.address().to_string());
        // A request for Google's own hosts ends at the fake too.
        command.env("HTTPS_PROXY", self.fake.url());
        command
    }

    /// The binary with arguments split at spaces, ready for more arguments or variables.
    pub fn command(&self, args: &str) -> Command {
        let mut command = self.program(BINARY);
        command.args(args.split_whitespace());
        command
    }

    #[track_caller]
    pub fn run(&self, args: &str) -> Run {
        Run::of(&mut self.command(args))
    }

    pub fn spawn(&self, args: &str) -> Running {
        Running::of(&mut self.command(args))
    }

    /// `plan --format json`.
    #[track_caller]
    pub fn plan(&self, args: &str) -> Run {
        self.run(&format!("plan --format json {args}"))
    }

    /// `apply --auto-approve`.
    #[track_caller]
    pub fn apply(&self, args: &str) -> Run {
        self.run(&format!("apply --auto-approve {args}"))
    }

    /// Asserts that a new plan is empty.
    #[track_caller]
    pub fn converged(&self) {
        self.run("plan --detailed-exitcode").exits(0);
    }

    /// Asserts that the fake accepted no write.
    #[track_caller]
    pub fn untouched(&self) {
        let writes = self.fake.writes();
        assert!(writes.is_empty(), "{writes:#?}");
    }
}
