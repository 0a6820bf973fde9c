//! The page's charts, as bars whose widths are worked out here, so that they show without a script.

use std::{cmp::Reverse, collections::BTreeMap};

use jiff::{SignedDuration, Timestamp};

use super::rows::{Drift, Row};
use crate::{
    forecast,
    model::{Expiration, PARTITION_LIMIT},
    policy::Severity,
    report::forecast::by_urgency,
    standards::Audit,
    text::{self, count, number},
};

const MOST_BARS: usize = 8;

pub struct Chart {
    pub id: &'static str,
    pub title: &'static str,
    pub caption: &'static str,
    pub bars: Vec<Bar>,
    /// What is left out, or why there are no bars.
    pub footnote: Option<String>,
}

pub struct Bar {
    pub label: String,
    /// What a click on it looks for in the table.
    pub search: String,
    /// Each with its tone and its width in percent.
    pub segments: Vec<(&'static str, f64)>,
    pub value: String,
}

impl Chart {
    /// Keeps the first bars. `noun` is what one stands for, and `if_none` what no bar means.
    fn of(
        id: &'static str,
        title: &'static str,
        caption: &'static str,
        mut bars: Vec<Bar>,
        [noun, if_none]: [&str; 2],
    ) -> Self {
        let footnote = match bars.len() {
            0 => Some(if_none.to_owned()),
            n => (n > MOST_BARS).then(|| format!("and {}", count(n - MOST_BARS, &format!("more {noun}")))),
        };
        bars.truncate(MOST_BARS);
        Self { id, title, caption, bars, footnote }
    }
}

fn segments(parts: &[(&'static str, usize)], whole: usize) -> Vec<(&'static str, f64)> {
    parts.iter().filter(|&&(_, n)| n > 0).map(|&(tone, n)| (tone, 100.0 * n as f64 / whole.max(n) as f64)).collect()
}

pub fn coverage(rows: &[Row<'_>]) -> Chart {
    let mut datasets: BTreeMap<_, (usize, usize)> = BTreeMap::new();
    for (table, drift) in rows.iter().filter_map(|row| Some((row.table?, row.drift))) {
        let (governed, all) = datasets.entry(table.name.dataset_ref()).or_default();
        *governed += usize::from(drift != Drift::NoPolicy);
        *all += 1;
    }
    let is_one_project =
        datasets.keys().next().map(|name| name.project()) == datasets.keys().next_back().map(|name| name.project());
    let mut datasets: Vec<_> = datasets.into_iter().collect();
    datasets.sort_by_key(|&(_, (governed, all))| Reverse((all - governed, all)));
    let bars = datasets.into_iter().map(|(name, (governed, all))| Bar {
        label: if is_one_project { name.dataset() } else { name.as_str() }.to_owned(),
        search: format!("{name}."),
        segments: segments(&[("accent", governed)], all),
        value: format!("{} of {}", number(governed as u64), number(all as u64)),
    });
    Chart::of(
        "coverage",
        "Coverage",
        "Tables under a policy, by dataset; the largest gaps first",
        bars.collect(),
        ["dataset", "No table was seen."],
    )
}

pub fn drift(rows: &[Row<'_>]) -> Chart {
    let mut states: BTreeMap<Drift, usize> = BTreeMap::new();
    rows.iter().filter(|row| row.drift != Drift::NoPolicy).for_each(|row| *states.entry(row.drift).or_default() += 1);
    let most = states.values().copied().max().unwrap_or(0);
    let bars = states.into_iter().map(|(drift, n)| Bar {
        label: <&str>::from(drift).to_owned(),
        search: format!("policy:{}", <&str>::from(drift).replace(' ', "-")),
        segments: segments(&[(drift.tone(), n)], most),
        value: number(n as u64),
    });
    Chart::of(
        "drift",
        "Drift",
        "How live tables and datasets stand with their policies",
        bars.collect(),
        ["state", "No policy selects anything here."],
    )
}

pub fn findings(audit: &Audit) -> Chart {
    let mut tallies: Vec<_> =
        audit.standards.iter().filter(|tally| tally.broken + tally.unknown + tally.waived > 0).collect();
    tallies.sort_by_key(|tally| (tally.broken == 0, tally.severity, Reverse(tally.broken)));
    let most = tallies.iter().map(|tally| tally.broken + tally.unknown + tally.waived).max().unwrap_or(0);
    let bars = tallies.into_iter().map(|tally| {
        let (tone, broken) = match tally.severity {
            Severity::Error => ("bad", count(tally.broken, "error")),
            Severity::Warning => ("warn", count(tally.broken, "warning")),
        };
        let rest = [(tally.unknown, "unknown"), (tally.waived, "waived")]
            .map(|(n, what)| (n, format!("{} {what}", number(n as u64))));
        let words = [(tally.broken, broken)].into_iter().chain(rest).filter(|&(n, _)| n > 0).map(|(_, words)| words);
        Bar {
            label: tally.name.clone(),
            search: format!("standard:{}", tally.name.replace(char::is_whitespace, "-")),
            segments: segments(&[(tone, tally.broken), ("doubt", tally.unknown), ("plain", tally.waived)], most),
            value: words.collect::<Vec<_>>().join(", "),
        }
    });
    let if_none = if audit.standards.is_empty() {
        "The policy set has no standards."
    } else {
        "No table that was read breaks a standard."
    };
    Chart::of("findings", "Findings", "By standard, errors first", bars.collect(), ["standard", if_none])
}

pub fn headroom(forecasts: &[forecast::Row]) -> Chart {
    let bars = by_urgency(forecasts).into_iter().filter_map(|(row, forecast)| {
        let partitions = forecast.partitions?;
        let tone = match forecast.days_left {
            Some(..=90) => "bad",
            Some(..=365) => "warn",
            Some(_) | None => "accent",
        };
        let when = forecast.limit_reached_on.map_or("never full".to_owned(), |date| format!("full {date}"));
        Some(Bar {
            label: format!("{}.{}", row.table.dataset(), row.table.table()),
            search: row.table.to_string(),
            segments: segments(&[(tone, partitions as usize)], PARTITION_LIMIT as usize),
            value: format!("{}, {when}", number(partitions)),
        })
    });
    let words = ["table", "No partitioned table was measured."];
    Chart::of(
        "headroom",
        "Partition headroom",
        "Partitions out of 10,000; the first to fill first",
        bars.collect(),
        words,
    )
}

/// How far back rows are kept, on a logarithmic axis that ends today.
pub struct Timeline {
    /// Each with its distance from today's end, in percent.
    pub ticks: Vec<(&'static str, f64)>,
    /// Segments run from today backwards.
    pub bars: Vec<Bar>,
    pub footnote: Option<String>,
}

/// Twenty years fill nine tenths of the axis, and only "for ever" fills it all.
fn reach(days: Option<f64>) -> f64 {
    days.map_or(100.0, |days| 90.0 * (days.ln_1p() / 7300_f64.ln_1p()).min(1.05))
}

pub fn retention(rows: &[Row<'_>], now: Timestamp) -> Timeline {
    const MOST: usize = 12;
    let mut groups: BTreeMap<(Expiration, Expiration), (usize, Option<u64>)> = BTreeMap::new();
    for (row, live) in rows.iter().filter_map(|row| Some((row, row.table?.layout.expiration))) {
        let (tables, bytes) = groups.entry((live, row.wanted_expiration.unwrap_or(live))).or_insert((0, Some(0)));
        *tables += 1;
        *bytes = bytes.zip(row.bytes).map(|(sum, own)| sum.saturating_add(own));
    }
    // A pending deletion is what a reader must not miss.
    let mut groups: Vec<_> = groups.into_iter().collect();
    groups.sort_by_key(|&((live, wanted), (tables, _))| Reverse((wanted < live, tables)));
    let rest: usize = groups.iter().skip(MOST).map(|&(_, (tables, _))| tables).sum();
    groups.truncate(MOST);
    groups.sort_by_key(|&(key, _)| Reverse(key));

    let term =
        |expiration: Expiration| expiration.millis().map_or("for ever".to_owned(), |_| format!("{expiration} days"));
    let bars = groups.into_iter().map(|((live, wanted), (tables, bytes))| {
        let kept = reach(live.min(wanted).days());
        let pending = (live != wanted)
            .then(|| (if wanted < live { "cut" } else { "gain" }, reach(live.max(wanted).days()) - kept));
        let since = live.min(wanted).millis().and_then(|ms| now.checked_sub(SignedDuration::from_millis(ms)).ok());
        let facts = [
            Some(count(tables, "table")),
            bytes.map(text::bytes),
            since.map(|at| format!("back to {}", text::date(at))),
        ];
        Bar {
            label: if live == wanted { term(live) } else { format!("{} → {}", term(live), term(wanted)) },
            search: if live == wanted { format!("retention:{live}") } else { format!("retention:{live}-to-{wanted}") },
            segments: [("accent", kept)].into_iter().chain(pending).collect(),
            value: facts.into_iter().flatten().collect::<Vec<_>>().join(", "),
        }
    });
    let ticks = [("today", 0.0), ("a week", 7.0), ("a month", 30.0), ("a year", 365.0), ("10 years", 3650.0)];
    Timeline {
        ticks: ticks.map(|(label, days)| (label, reach(Some(days)))).to_vec(),
        bars: bars.collect(),
        footnote: (rest > 0).then(|| format!("and {} with other expirations", count(rest, "table"))),
    }
}
