//! The flags that every command takes: where the policies are, and where the tables are.

use std::{path::PathBuf, time::Duration};

use anyhow::{Result, bail};
use tokio_util::sync::CancellationToken;

use super::output;
use crate::{
    bigquery::{Client, Config},
    model::{Allow, Selector, TableRef, parse_project},
    plan::Selection,
    rulebook::Rulebook,
    snapshot::Snapshot,
    warehouse::Warehouse,
};

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum LogFormat {
    Text,
    Json,
}

#[derive(Clone, Debug, clap::Args)]
#[command(next_help_heading = "Where to look")]
pub struct Globals {
    /// The whole policy set: a folder of .yaml and .yml files, or one file
    #[arg(long, global = true, value_name = "PATH", default_value = "policies")]
    pub policies: PathBuf,

    /// Read tables from this file in place of BigQuery
    #[arg(long, global = true, value_name = "FILE", conflicts_with = "endpoint")]
    pub snapshot: Option<PathBuf>,

    /// The API's root, to which /bigquery/v2 is added; http:// sends no credential [env: BQPOLICY_ENDPOINT, BIGQUERY_EMULATOR_HOST]
    #[arg(long, global = true, value_name = "URL")]
    pub endpoint: Option<String>,

    /// Keep to this project, and put it on selectors that have none
    #[arg(long, global = true, value_name = "ID", value_parser = parse_project)]
    pub project: Option<String>,

    /// The project that runs and pays for jobs [default: each table's own]
    #[arg(long, global = true, value_name = "ID", value_parser = parse_project)]
    pub billing_project: Option<String>,

    /// The project whose API quota is used
    #[arg(long, global = true, value_name = "ID", value_parser = parse_project)]
    pub quota_project: Option<String>,

    /// Act as this service account
    #[arg(long, global = true, value_name = "EMAIL")]
    pub impersonate_service_account: Option<String>,

    /// The most that the command's queries may bill together [default: 10GiB; 1TiB for migrate run]
    #[arg(long, global = true, value_name = "SIZE", value_parser = parse_size)]
    pub max_bytes_billed: Option<u64>,

    /// How long to retry one call
    #[arg(long, global = true, value_name = "DURATION", default_value = "2m", value_parser = parse_duration)]
    pub retry_for: Duration,

    /// The format of logs, on stderr; json also logs every write
    #[arg(long, global = true, value_name = "FORMAT", default_value = "text", help_heading = "Logs")]
    pub log_format: LogFormat,

    /// Log every write; twice, every call
    #[arg(short, long, global = true, action = clap::ArgAction::Count, help_heading = "Logs")]
    pub verbose: u8,
}

/// `90s`, `10m`, `1h 30m`, `1d`.
pub fn parse_duration(typed: &str) -> Result<Duration, String> {
    let span: jiff::Span = typed.parse().map_err(|_| "write a number with its unit, as in 90s, 10m or 2h")?;
    let signed =
        span.to_duration(jiff::SpanRelativeTo::days_are_24_hours()).map_err(|_| "use days or a smaller unit")?;
    signed.try_into().map_err(|_| "it cannot be negative".to_owned())
}

/// BigQuery reads a limit of 0 as no limit, so that is refused.
fn parse_size(typed: &str) -> Result<u64, String> {
    let size = typed.parse::<bytesize::ByteSize>().ok().map(|size| size.as_u64()).filter(|&bytes| bytes > 0);
    size.ok_or_else(|| "write a positive number of bytes, or a size such as 500MiB or 2TB".to_owned())
}

/// Where the tables are.
pub enum Backend {
    BigQuery(Client),
    Snapshot(Box<Snapshot>),
}

impl Backend {
    pub fn warehouse(&self) -> &dyn Warehouse {
        match self {
            Self::BigQuery(client) => client,
            Self::Snapshot(snapshot) => &**snapshot,
        }
    }
}

impl Globals {
    /// Loads the policy set and prints its warnings.
    pub fn rulebook(&self) -> Result<Rulebook> {
        let rulebook = Rulebook::load(&self.policies)?;
        output::diagnostics(self, &rulebook.warnings);
        Ok(rulebook)
    }

    /// The policy set if there is one, for a command that can do without.
    pub fn rulebook_if_any(&self) -> Result<Option<Rulebook>> {
        self.policies.exists().then(|| self.rulebook()).transpose()
    }

    pub fn config(&self, stop: CancellationToken) -> Config {
        let from_environment = |name| std::env::var(name).ok().filter(|value| !value.is_empty());
        let endpoint = self
            .endpoint
            .clone()
            .or_else(|| ["BQPOLICY_ENDPOINT", "BIGQUERY_EMULATOR_HOST"].into_iter().find_map(from_environment));
        Config {
            endpoint,
            retry_for: self.retry_for,
            billing_project: self.billing_project.clone(),
            max_bytes_billed: self.max_bytes_billed.unwrap_or(Config::default().max_bytes_billed),
            impersonate: self.impersonate_service_account.clone(),
            quota_project: self.quota_project.clone(),
            stop,
        }
    }

    pub async fn open(&self) -> Result<Backend> {
        self.open_until(CancellationToken::new()).await
    }

    /// As [`Self::open`]; once `stop` is cancelled, no further call is sent.
    pub async fn open_until(&self, stop: CancellationToken) -> Result<Backend> {
        Ok(match &self.snapshot {
            Some(path) => Backend::Snapshot(Box::new(Snapshot::open(path)?)),
            None => Backend::BigQuery(Client::connect(self.config(stop)).await?),
        })
    }

    /// The policy set and the back end. A snapshot is read meanwhile, as either can take a second.
    pub async fn load(&self) -> Result<(Rulebook, Backend)> {
        let Some(path) = &self.snapshot else { return Ok((self.rulebook()?, self.open().await?)) };
        let (rulebook, snapshot) = rayon::join(|| self.rulebook(), || Snapshot::open(path));
        Ok((rulebook?, Backend::Snapshot(Box::new(snapshot?))))
    }

    /// Selectors that narrow what the policies name. One without a project matches in all of theirs.
    pub fn selection(&self, selectors: &[Selector]) -> Selection {
        let project = self.project.as_deref();
        let whole =
            project.filter(|_| selectors.is_empty()).map(|project| Selector::from(&TableRef::new(project, "*", "*")));
        Selection(selectors.iter().map(|selector| selector.clone().or_project(project)).chain(whole).collect())
    }

    /// Consents, with `--project` on patterns that have none.
    pub fn allows(&self, typed: &[Allow]) -> Vec<Allow> {
        let located = |pattern: &Selector| pattern.clone().or_project(self.project.as_deref());
        typed.iter().map(|allow| Allow { kind: allow.kind, pattern: allow.pattern.as_ref().map(located) }).collect()
    }

    /// The projects that a name without one stands for: `--project`, else those of the policies, else those of the snapshot.
    pub fn projects(&self, rulebook: Option<&Rulebook>, backend: &Backend) -> Vec<String> {
        match (&self.project, rulebook.map(|rulebook| &rulebook.policies.projects), backend) {
            (Some(project), ..) => vec![project.clone()],
            (None, Some(projects), _) if !projects.is_empty() => projects.clone(),
            (None, _, Backend::Snapshot(snapshot)) => snapshot.projects(),
            (None, _, Backend::BigQuery(_)) => Vec::new(),
        }
    }

    /// Selectors that stand on their own, each with its project, for [`crate::observe::Request::of`].
    pub fn located(
        &self,
        selectors: &[Selector],
        rulebook: Option<&Rulebook>,
        backend: &Backend,
    ) -> Result<Vec<Selector>> {
        let (projects, mut located) = (self.projects(rulebook, backend), Vec::new());
        for selector in selectors {
            match &selector.project {
                Some(_) => located.push(selector.clone()),
                None if projects.is_empty() => {
                    bail!("{selector} has no project; write PROJECT.{selector}, or pass --project")
                }
                None => located.extend(projects.iter().map(|project| selector.clone().or_project(Some(project)))),
            }
        }
        Ok(located)
    }

    /// The one table that a TABLE argument names.
    pub fn table(&self, name: &Selector, rulebook: Option<&Rulebook>, backend: &Backend) -> Result<TableRef> {
        let tables: Option<Vec<_>> =
            self.located(std::slice::from_ref(name), rulebook, backend)?.iter().map(Selector::as_table).collect();
        match tables.as_deref() {
            Some([table]) => Ok(table.clone()),
            Some(_) => bail!("{name} could be in several projects; write PROJECT.{name}, or pass --project"),
            None => bail!("{name} is a pattern, and this command takes one table"),
        }
    }
}
