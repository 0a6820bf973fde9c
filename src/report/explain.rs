//! Which entry supplied each value of one table, and which lost.

use std::io::{self, Write};

use serde::Serialize;

use super::style::{FAINT, GOOD, STRONG};
use crate::{
    model::{Dataset, Property, Table, TableRef},
    policy::{Claim, Entries, Mode, Place},
    text::one_line,
    warehouse::Source,
};

#[derive(Serialize)]
pub struct Explanation<'a> {
    source: Source,
    table: &'a TableRef,
    properties: Vec<Explained<'a>>,
    /// Entries that name the table and then leave it out.
    left_out: Vec<LeftOut<'a>>,
}

#[derive(Serialize)]
struct Explained<'a> {
    property: Property,
    live: String,
    /// The winner first; empty when the property is unmanaged.
    entries: Vec<Said<'a>>,
}

#[derive(Serialize)]
struct Said<'a> {
    value: String,
    #[serde(flatten)]
    place: &'a Place,
    verdict: &'static str,
    exact: bool,
    priority: i64,
    mode: Mode,
    may_delete_older_than_days: Option<String>,
}

#[derive(Serialize)]
struct LeftOut<'a> {
    #[serde(flatten)]
    place: &'a Place,
    by: &'static str,
}

fn verdict(claim: &Claim<'_>, rivals: &[&Claim<'_>]) -> &'static str {
    let best = rivals[0];
    let mut equals = rivals.iter().filter(|rival| rival.rank() == best.rank());
    if claim.exact != best.exact {
        "loses to an exact name"
    } else if claim.rank() != best.rank() {
        "loses to a higher priority"
    } else if equals.all(|equal| equal.setting.value.agrees_with(&best.setting.value)) {
        "wins"
    } else {
        "conflicts"
    }
}

impl<'a> Explanation<'a> {
    pub fn new(source: Source, entries: &'a Entries, table: &'a Table, dataset: &Dataset) -> Self {
        let claims = entries.claims(&entries.select_table(table, dataset));
        let layout = &table.layout;
        let live = [
            layout.partitioning.to_string(),
            layout.expiration.to_string(),
            layout.require_filter.to_string(),
            layout.clustering.to_string(),
        ];
        let explain = |(property, live)| {
            let rivals: Vec<_> = claims.iter().filter(|claim| claim.setting.value.property() == property).collect();
            let said = |claim: &&Claim<'a>| Said {
                value: claim.setting.value.to_string(),
                place: &claim.setting.place,
                verdict: verdict(claim, &rivals),
                exact: claim.exact,
                priority: claim.entry.priority,
                mode: claim.entry.mode,
                may_delete_older_than_days: (claim
                    .entry
                    .may_delete_older_than
                    .filter(|_| property == Property::Expiration))
                .map(|days| days.to_string()),
            };
            Explained { property, live, entries: rivals.iter().map(said).collect() }
        };
        let named = entries
            .all()
            .iter()
            .filter(|entry| entry.scope.tables.iter().any(|name| name.value.matches(&table.name, dataset.case)));
        let left_out =
            named.filter(|entry| !entry.scope.admits(&table.name, &table.labels, dataset.case)).map(|entry| LeftOut {
                place: &entry.place,
                by: if table.labels.contains_all(&entry.scope.labels) { "except" } else { "labels" },
            });
        let properties = Property::OF_TABLE.into_iter().zip(live).map(explain).collect();
        Self { source, table: &table.name, properties, left_out: left_out.collect() }
    }

    pub fn text(&self, out: &mut dyn Write) -> io::Result<()> {
        writeln!(
            out,
            "{STRONG}{}{STRONG:#}, from {}",
            one_line(self.table.as_str()),
            one_line(&self.source.to_string())
        )?;
        for Explained { property, live, entries } in &self.properties {
            writeln!(
                out,
                "\n{STRONG}{property}{STRONG:#} is {live}{}",
                if entries.is_empty() { ", and unmanaged" } else { "" }
            )?;
            for said in entries {
                let mut terms = vec![if said.exact { "exact name" } else { "pattern" }.to_owned()];
                terms.extend((said.priority != 0).then(|| format!("priority {}", said.priority)));
                terms.extend((said.mode == Mode::Audit).then(|| "audit mode".to_owned()));
                terms.extend(said.may_delete_older_than_days.iter().map(|days| format!("may delete past {days} days")));
                let (style, place) = (if said.verdict == "wins" { GOOD } else { FAINT }, said.place.to_string());
                writeln!(
                    out,
                    "  {} from {} ({}) {style}{}{style:#}",
                    said.value,
                    one_line(&place),
                    terms.join(", "),
                    said.verdict
                )?;
            }
        }
        for (at, LeftOut { place, by }) in self.left_out.iter().enumerate() {
            let gap = if at == 0 { "\n" } else { "" };
            writeln!(out, "{gap}The entry at {} leaves this table out by its `{by}`.", one_line(&place.to_string()))?;
        }
        Ok(())
    }
}
