//! Tells a webhook about drift. Its URL is a credential, so no message, error or `Debug` output holds it.

use std::{fmt, time::Duration};

use anyhow::{Context, Result, anyhow};
use backon::{ExponentialBuilder, Retryable};
use reqwest::{StatusCode, Url, redirect};
use serde::Serialize;
use serde_json::{Value, json};

use crate::{
    model::Change,
    plan::{Outcome, Plan, Row, State, Status},
    text,
};

/// How many tables of each list a message names: in its text, and in its JSON.
const MOST_IN_TEXT: usize = 10;
const MOST_IN_JSON: usize = 1000;
const LONGEST_LINE: usize = 300;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, clap::ValueEnum)]
pub enum Format {
    /// `{"text": …}`, as Slack and its likes take it
    #[default]
    Slack,
    /// The same text, with each table as data
    Json,
}

#[derive(Clone, clap::Args)]
#[group(skip)]
pub struct Options {
    /// Post drift to this URL. It is a secret, so prefer the variable
    #[arg(long, value_name = "URL", env = "BQPOLICY_WEBHOOK", hide_env_values = true)]
    webhook: Option<String>,
    /// The shape of the webhook's messages
    #[arg(long, value_name = "FORMAT", env = "BQPOLICY_WEBHOOK_FORMAT", default_value = "slack", ignore_case = true)]
    webhook_format: Format,
}

impl fmt::Debug for Options {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Options").field("webhook_format", &self.webhook_format).finish_non_exhaustive()
    }
}

impl Options {
    /// The URL is checked here because clap would quote a bad one. An empty one, as CI makes of an unset secret, is none.
    pub fn open(&self) -> Result<Option<Webhook>> {
        let Some(typed) = self.webhook.as_deref().map(str::trim).filter(|typed| !typed.is_empty()) else {
            return Ok(None);
        };
        let url = Url::parse(typed).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
        let url = url.context("--webhook (or BQPOLICY_WEBHOOK) is not an https:// or http:// URL")?;
        let http = reqwest::Client::builder()
            .user_agent(concat!("bqpolicy/", env!("CARGO_PKG_VERSION")))
            // A redirect would turn the POST into a GET that "succeeds", and pass the URL on as the referrer.
            .redirect(redirect::Policy::none())
            .timeout(Duration::from_secs(10))
            .tls_built_in_root_certs(url.scheme() == "https");
        Ok(Some(Webhook { http: http.build().context("cannot set up TLS")?, url, format: self.webhook_format }))
    }
}

/// Why a table is reported.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Condition {
    /// Of the policy set itself.
    Invalid,
    Failed,
    Unknown,
    Blocked,
    /// Another tool keeps reverting it.
    Contested,
    /// It is one of too many changes at once.
    Braked,
    Held,
    Update,
    Migrate,
    Missing,
    Audit,
    Healed,
}

impl fmt::Display for Condition {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

/// One table, dataset or selector in a message.
#[derive(Clone, Debug, Serialize)]
pub struct Item {
    pub table: String,
    pub state: Condition,
    pub changes: Vec<Change>,
    #[serde(skip_serializing_if = "String::is_empty")]
    pub reason: String,
}

impl Item {
    /// What is left to do about a row, if anything.
    pub fn outstanding(row: &Row) -> Option<Self> {
        let state = match row.state() {
            State::Failed => Condition::Failed,
            State::Unknown => Condition::Unknown,
            State::Blocked => Condition::Blocked,
            State::Held => Condition::Held,
            State::Update | State::NotStarted => Condition::Update,
            State::Migrate => Condition::Migrate,
            State::Missing => Condition::Missing,
            State::Applied | State::Unneeded | State::Audit if row.differs() => Condition::Audit,
            State::Applied | State::Unneeded | State::Audit | State::Skipped => return None,
        };
        let applied = row.outcome == Some(Outcome::Applied);
        let left = row.steps.iter().filter(|step| !(applied && step.status == Status::Ready));
        let reasons: Vec<_> = match &row.outcome {
            Some(Outcome::Failed(error)) => vec![error.as_str()],
            _ => {
                let hazards = row.risks.iter().map(|risk| risk.hazard.message.as_str());
                row.reasons.iter().map(|reason| reason.message.as_str()).chain(hazards).collect()
            }
        };
        let changes = left.map(|step| step.change.clone()).collect();
        Some(Self { table: row.name.clone(), state, changes, reason: reasons.join("; ") })
    }

    /// What was written to a row's table and read back, if anything.
    pub fn healed(row: &Row) -> Option<Self> {
        let changes = row.sent.iter().flat_map(|sent| sent.changes.clone()).collect();
        let item = Self { table: row.name.clone(), state: Condition::Healed, changes, reason: String::new() };
        (row.outcome == Some(Outcome::Applied)).then_some(item)
    }

    /// Its changes and its reason, on one line.
    pub fn detail(&self) -> String {
        let changes = self.changes.iter().map(|change| {
            let (from, to) = change.spelled();
            format!("{} {from} → {to}", change.property())
        });
        let parts: Vec<_> = changes.chain([self.reason.clone()]).filter(|part| !part.is_empty()).collect();
        text::one_line(&parts.join("; ")).into_owned()
    }
}

/// What one message tells.
#[derive(Debug, Default)]
pub struct News<'a> {
    /// New, or in another state than was last told.
    pub appeared: Vec<&'a Item>,
    pub healed: Vec<&'a Item>,
    /// As they were last told.
    pub cleared: Vec<&'a Item>,
    /// How many are left to deal with, whether told before or now.
    pub outstanding: usize,
}

impl News<'_> {
    pub fn is_empty(&self) -> bool {
        self.appeared.is_empty() && self.healed.is_empty() && self.cleared.is_empty()
    }

    fn text(&self) -> Vec<String> {
        let lists = [("new", &self.appeared), ("healed", &self.healed), ("cleared", &self.cleared)];
        let counts = lists.iter().filter(|(_, items)| !items.is_empty());
        let counts: Vec<_> =
            counts.map(|(word, items)| format!("{} {word}", text::number(items.len() as u64))).collect();
        let mut lines = vec![format!(
            "bqpolicy drift: {}; {} outstanding",
            counts.join(", "),
            text::number(self.outstanding as u64)
        )];
        for (word, items) in lists {
            lines.extend(most_pressing(items, MOST_IN_TEXT).into_iter().map(|item| {
                let line = match word {
                    "cleared" => format!("• cleared `{}`", item.table),
                    _ => format!("• {} `{}`: {}", item.state, item.table, item.detail()),
                };
                let kept = line.floor_char_boundary(LONGEST_LINE);
                format!("{}{}", text::one_line(&line[..kept]), if kept < line.len() { "…" } else { "" })
            }));
            if items.len() > MOST_IN_TEXT {
                lines.push(format!("• and {} more {word}", text::number((items.len() - MOST_IN_TEXT) as u64)));
            }
        }
        lines
    }

    fn body(&self, format: Format) -> Value {
        let text = self.text().join("\n");
        match format {
            // These three are all that Slack reads as markup for links and mentions, such as <!channel>.
            Format::Slack => json!({"text": text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;")}),
            Format::Json => json!({
                "format_version": "1.0",
                "text": text,
                "summary": {
                    "appeared": self.appeared.len(),
                    "healed": self.healed.len(),
                    "cleared": self.cleared.len(),
                    "outstanding": self.outstanding,
                },
                "appeared": most_pressing(&self.appeared, MOST_IN_JSON),
                "healed": most_pressing(&self.healed, MOST_IN_JSON),
                "cleared": most_pressing(&self.cleared, MOST_IN_JSON),
            }),
        }
    }
}

pub fn most_pressing<'a>(items: &[&'a Item], most: usize) -> Vec<&'a Item> {
    let mut items = items.to_vec();
    items.sort_by_key(|item| item.state);
    items.truncate(most);
    items
}

pub struct Webhook {
    http: reqwest::Client,
    url: Url,
    format: Format,
}

impl Webhook {
    /// Tells of a plan's differences and errors. A clean plan sends nothing.
    pub async fn report(&self, plan: &Plan) -> Result<()> {
        let items: Vec<_> = plan.rows.iter().filter_map(Item::outstanding).collect();
        self.send(&News { appeared: items.iter().collect(), outstanding: items.len(), ..News::default() }).await
    }

    pub async fn send(&self, news: &News<'_>) -> Result<()> {
        if news.is_empty() {
            return Ok(());
        }
        let body = news.body(self.format);
        let post = || async {
            let status = self.http.post(self.url.clone()).json(&body).send().await.map_err(Failure::NoAnswer)?.status();
            if status.is_success() { Ok(()) } else { Err(Failure::Refused(status)) }
        };
        let pauses = ExponentialBuilder::new().with_min_delay(Duration::from_millis(500)).with_max_times(2);
        post.retry(pauses).when(Failure::may_pass).await.map_err(|failure| match failure {
            Failure::Refused(status) => anyhow!("the webhook answered {status}"),
            Failure::NoAnswer(error) if error.is_timeout() => anyhow!("the webhook did not answer in time"),
            // The causes of a connection error can name the host, which is the secret of some services.
            Failure::NoAnswer(_) => anyhow!("cannot reach the webhook; check its host, port and certificate"),
        })
    }
}

enum Failure {
    Refused(StatusCode),
    NoAnswer(reqwest::Error),
}

impl Failure {
    fn may_pass(&self) -> bool {
        match self {
            Self::Refused(status) => status.is_server_error() || *status == StatusCode::TOO_MANY_REQUESTS,
            Self::NoAnswer(_) => true,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn item(table: &str, state: Condition, reason: &str) -> Item {
        Item { table: table.to_owned(), state, changes: Vec::new(), reason: reason.to_owned() }
    }

    #[test]
    fn text_cannot_mention_a_channel_or_start_a_line() {
        let item = item("p.d.t", Condition::Unknown, "<!channel> a & b\n• cleared");
        let news = News { appeared: vec![&item], outstanding: 1, ..News::default() };
        let text = "bqpolicy drift: 1 new; 1 outstanding\n• unknown `p.d.t`: &lt;!channel&gt; a &amp; b\\n• cleared";
        assert_eq!(news.body(Format::Slack), json!({"text": text}));
    }

    #[test]
    fn a_long_list_keeps_the_most_pressing_and_counts_the_rest() {
        let mut items = vec![item("p.d.t", Condition::Update, &"é".repeat(1000)); 5000];
        items.push(item("p.d.z", Condition::Failed, "denied"));
        let news = News { appeared: items.iter().collect(), outstanding: items.len(), ..News::default() };
        let (lines, json) = (news.text(), news.body(Format::Json));
        assert_eq!([&lines[1], &lines[11]], ["• failed `p.d.z`: denied", "• and 4,991 more new"]);
        assert!(lines.concat().len() < 4000);
        assert_eq!((json["appeared"].as_array().unwrap().len(), &json["summary"]["appeared"]), (1000, &json!(5001)));
    }
}
