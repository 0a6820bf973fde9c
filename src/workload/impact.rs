//! Whom a change breaks: the `breaks-queries` and `breaks-writer` hazards of one table.

use std::collections::{BTreeMap, BTreeSet};

use super::{
    Class, History, PARTITION_DATE, Subject, Verdict,
    record::{TableHistory, Usage},
    remedy,
    writer::{Reaction, writers},
};
use crate::{
    model::{Granularity, Hazard, HazardKind, Partitioning},
    text::{count, number},
};

/// How many jobs, and with `--show-queries` texts, a hazard gives as examples.
const EXAMPLES: usize = 5;

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Assessment {
    /// At most one of a kind.
    pub hazards: Vec<Hazard>,
    pub notes: Vec<String>,
}

pub fn assess(subject: &Subject<'_>, history: &History) -> Assessment {
    let mut assessment = Assessment::default();
    let history = history.of(&subject.table.name);
    if let Some(history) = history {
        assess_queries(subject, history, &mut assessment);
    }
    assess_writers(subject, history, &mut assessment);
    assessment
}

fn assess_queries(subject: &Subject<'_>, history: &TableHistory, assessment: &mut Assessment) {
    let (mut sentences, mut examples) = (Vec::new(), Vec::new());
    let (lost, kept): (Vec<&Usage>, Vec<&Usage>) = (history.queries.iter().map(AsRef::as_ref))
        .filter(|usage| usage.reads.is_some())
        .partition(|usage| names_a_lost_pseudocolumn(usage, subject));
    if !lost.is_empty() {
        sentences.push(format!("{} would fail without _PARTITIONTIME or _PARTITIONDATE", tally(&lost)));
        examples.extend(lost);
    }
    if let Some(column) = subject.newly_required_column() {
        let judged: Vec<_> = kept.into_iter().filter_map(|usage| Some((usage.verdict(column)?, usage))).collect();
        for class in [Class::Unfiltered, Class::Uncertain] {
            let (verdicts, usages): (Vec<_>, Vec<_>) =
                judged.iter().filter(|(v, _)| v.class() == class).copied().unzip();
            if usages.is_empty() {
                continue;
            }
            let (tally, causes) = (tally(&usages), causes(&verdicts));
            sentences.push(match class {
                Class::Unfiltered => format!("a required filter on {column} would refuse {tally}: {causes}"),
                _ => format!("it is uncertain whether a required filter on {column} would refuse {tally}: {causes}"),
            });
            examples.extend(usages);
        }
        if sentences.is_empty() {
            assessment.notes.push(nothing_refused(judged.len(), column, history));
        }
    }
    if !sentences.is_empty() {
        let message = format!("in {} of job history, {}", count(history.days, "day"), sentences.join("; "));
        assessment.hazards.push(with_examples(Hazard::new(HazardKind::BreaksQueries, message), &examples));
    }
}

fn nothing_refused(queries: usize, column: &str, history: &TableHistory) -> String {
    let days = count(history.days, "day");
    let found = match queries {
        0 => format!("no query read this table in {days} of job history"),
        n => format!("every query in {days} of job history filters on {column} ({})", count(n, "query")),
    };
    if history.partial { format!("{found}, but that history is incomplete, so others may break") } else { found }
}

fn names_a_lost_pseudocolumn(usage: &Usage, subject: &Subject<'_>) -> bool {
    let survives = |name: &str| match subject.wanted.partitioning {
        Partitioning::Ingestion { granularity } => name != PARTITION_DATE || granularity == Granularity::Day,
        _ => false,
    };
    subject.repartitions() && usage.reads.iter().flat_map(|reading| &reading.pseudocolumns).any(|name| !survives(name))
}

/// `3 queries (41 jobs)`.
fn tally(usages: &[&Usage]) -> String {
    let jobs = usages.iter().fold(0_u64, |sum, usage| sum.saturating_add(usage.jobs));
    format!("{} ({})", count(usages.len(), "query"), count(jobs, "job"))
}

fn causes(verdicts: &[Verdict]) -> String {
    let mut counts = BTreeMap::<Verdict, u64>::new();
    for &verdict in verdicts {
        *counts.entry(verdict).or_default() += 1;
    }
    let spell = |(verdict, &n): (&Verdict, &u64)| match counts.len() {
        1 => verdict.cause().to_owned(),
        _ => format!("{} ({})", verdict.cause(), number(n)),
    };
    counts.iter().map(spell).collect::<Vec<_>>().join(", ")
}

fn with_examples(mut hazard: Hazard, usages: &[&Usage]) -> Hazard {
    let examples = usages.iter().take(EXAMPLES);
    hazard.job_ids = examples.clone().map(|usage| usage.job_id.clone()).collect();
    hazard.queries = examples.filter_map(|usage| usage.text.as_deref().map(str::to_owned)).collect();
    let principals: BTreeSet<_> = usages.iter().flat_map(|usage| &usage.principals).collect();
    hazard.principals = principals.into_iter().cloned().collect();
    hazard
}

fn assess_writers(subject: &Subject<'_>, history: Option<&TableHistory>, assessment: &mut Assessment) {
    let (mut sentences, mut examples, mut config) = (Vec::new(), Vec::new(), None);
    let usages = history.into_iter().flat_map(|history| &history.queries).map(AsRef::as_ref);
    for writer in writers(subject.table, usages) {
        let mut breaks = Vec::new();
        for reaction in writer.reactions(subject) {
            match reaction {
                Reaction::Breaks(what) => breaks.push(what),
                Reaction::Notable(what) => assessment.notes.push(format!("{} {what}", writer.describe())),
            }
        }
        if !breaks.is_empty() {
            sentences.push(format!("{} {}", writer.describe(), breaks.join(", and ")));
            config = config.or_else(|| remedy::config(writer.tool?, subject));
            examples.extend(writer.jobs);
        }
    }
    if !sentences.is_empty() {
        let hazard = Hazard { remedy: config, ..Hazard::new(HazardKind::BreaksWriter, sentences.join("; ")) };
        assessment.hazards.push(with_examples(hazard, &examples));
    }
}
