//! The output of `report`: one page that loads nothing else.
//!
//! `rows` joins the stages' results by table, `charts` sums them up, and `templates/` lays them out. The template
//! escapes every value, and the script puts the rows on the page as text only.

mod charts;
mod rows;

use std::{
    collections::{HashMap, HashSet},
    io::{self, Write},
};

use askama::Template;

use super::{backup, findings, forecast, provenance};
use crate::{
    model::{Dataset, Size, Table, TableRef},
    plan::{Action, Plan},
    policy::Entries,
    standards::{Audit, WaiverStatus, WaiverUse},
    text,
};
use charts::{Chart, Timeline};
use rows::{Drift, Row};

pub struct Facts<'a> {
    /// Sorted by name.
    pub tables: &'a [(&'a Table, &'a Dataset)],
    pub policies: &'a Entries,
    pub plan: &'a Plan,
    pub audit: &'a Audit,
    pub forecasts: &'a [crate::forecast::Row],
    pub sizes: &'a HashMap<TableRef, Size>,
    pub bytes_billed: u64,
}

#[derive(Template)]
#[template(path = "report.html")]
struct Page<'a> {
    as_of: String,
    provenance: String,
    billed: String,
    datasets: Vec<&'a str>,
    figures: Vec<Figure>,
    unknown: Vec<String>,
    warnings: Vec<String>,
    charts: Vec<Chart>,
    timeline: Timeline,
    waivers: Vec<(&'a WaiverUse, &'static str, &'static str)>,
    /// JSON that cannot end its `<script>`.
    rows: String,
}

/// A headline number.
struct Figure {
    value: String,
    label: &'static str,
    detail: String,
    tone: &'static str,
}

pub fn write(out: &mut dyn Write, facts: &Facts<'_>) -> io::Result<()> {
    let (audit, rows) = (facts.audit, rows::rows(facts));
    let unread: HashSet<_> =
        audit.unknown.iter().filter(|it| it.standard.is_none()).flat_map(|it| &it.tables).collect();
    let unplanned = facts.plan.rows.iter().filter(|row| row.action == Action::Unknown && !unread.contains(&row.name));
    let unplanned = unplanned
        .flat_map(|row| row.reasons.iter().map(|reason| format!("{} could not be read: {}", row.name, reason.message)));
    let unknown = audit.unknown.iter().map(|unknown| findings::unknown(unknown, 3));
    let backups = audit.backups.iter().map(|work| backup(audit.as_of, work));
    let page = Page {
        as_of: audit.as_of.strftime("%Y-%m-%d %H:%M UTC").to_string(),
        provenance: provenance(&audit.source, &audit.datasets_seen),
        billed: text::bytes(facts.bytes_billed),
        datasets: audit.datasets_seen.iter().map(|name| name.as_str()).collect(),
        figures: figures(facts, &rows),
        unknown: unknown.chain(unplanned).chain(forecast::unknowns(facts.forecasts, 3)).collect(),
        warnings: facts.plan.warnings.iter().chain(&audit.warnings).cloned().chain(backups).collect(),
        charts: vec![
            charts::coverage(&rows),
            charts::drift(&rows),
            charts::findings(audit),
            charts::headroom(facts.forecasts),
        ],
        timeline: charts::retention(&rows, audit.as_of),
        waivers: audit.waivers.iter().map(waiver).collect(),
        rows: serde_json::to_string(&rows)?.replace('<', "\\u003c"),
    };
    page.write_into(&mut { out })
}

fn waiver(waiver: &WaiverUse) -> (&WaiverUse, &'static str, &'static str) {
    let (word, tone) = match waiver.status {
        WaiverStatus::Used => ("in use", "good"),
        WaiverStatus::Unused => ("unused", "warn"),
        WaiverStatus::Expired => ("expired", "bad"),
        WaiverStatus::Misplaced => ("wrong folder", "bad"),
        WaiverStatus::NotChecked => ("not checked", "plain"),
    };
    (waiver, word, tone)
}

fn figures(facts: &Facts<'_>, rows: &[Row<'_>]) -> Vec<Figure> {
    let number = |n: usize| text::number(n as u64);
    let tone = |bad: usize, warn: usize| {
        if bad > 0 {
            "bad"
        } else if warn > 0 {
            "warn"
        } else {
            "good"
        }
    };
    let tables = rows.iter().filter(|row| row.table.is_some()).count();
    let governed = rows.iter().filter(|row| row.table.is_some() && row.drift != Drift::NoPolicy).count();
    let count = |drifts: &[Drift]| rows.iter().filter(|row| drifts.contains(&row.drift)).count();
    let (differing, stuck) = (
        count(&[Drift::Update, Drift::Audit, Drift::Migrate, Drift::Missing]),
        count(&[Drift::Blocked, Drift::Unknown]),
    );
    let summary = facts.audit.summary;
    let near = rows.iter().filter(|row| row.days_left.is_some_and(|days| days <= 365)).count();
    let unmeasured = facts.forecasts.iter().filter(|row| row.forecast.is_err()).count();
    let first = forecast::by_urgency(facts.forecasts).first().and_then(|(_, forecast)| forecast.limit_reached_on);
    vec![
        Figure {
            value: format!("{}%", governed * 100 / tables.max(1)),
            label: "under policy",
            detail: format!("{} of {}", number(governed), text::count(tables, "table")),
            tone: "plain",
        },
        Figure {
            value: number(differing + stuck),
            label: "off policy",
            detail: format!("{} blocked or unknown", number(stuck)),
            tone: tone(stuck, differing),
        },
        Figure {
            value: number(summary.errors + summary.warnings),
            label: "findings",
            detail: format!(
                "{}, {} waived, {} unknown",
                text::count(summary.errors, "error"),
                number(summary.waived),
                number(summary.unknown)
            ),
            tone: tone(summary.errors + summary.unknown, summary.warnings),
        },
        Figure {
            value: number(near),
            label: "at the partition limit within a year",
            detail: match first {
                _ if unmeasured > 0 => format!("{} could not be measured", number(unmeasured)),
                Some(date) => format!("the first meets it on {date}"),
                None => "none is heading there".to_owned(),
            },
            tone: tone(near, unmeasured),
        },
    ]
}
