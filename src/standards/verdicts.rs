//! From tables and their facts to an [`Audit`]. Nothing here does I/O.

use std::collections::{BTreeMap, HashSet};

use jiff::Timestamp;

use super::{
    Audit, Finding, Reach, Standard, Standards, Summary, Tally, Unknown, WaiverStatus, WaiverUse,
    gather::Dossier,
    subject::{Breach, Need, Subject, Undecided, Verdict},
};
use crate::{
    migrate,
    model::{Layout, Selector, Table, TableKind},
    observe::Estate,
    policy::{Place, Setting, Severity},
    warehouse::Source,
};

pub struct Run<'a> {
    pub standards: &'a Standards,
    pub reach: Reach<'a>,
    pub now: Timestamp,
}

/// One table before its standards.
pub struct Case<'a> {
    pub dossier: Dossier<'a>,
    /// A backup is selected and waived as the table that it was.
    origin: Option<Box<Table>>,
    /// By the standard's number.
    verdicts: Vec<(usize, Verdict)>,
}

/// What one standard has gathered.
#[derive(Default)]
struct Docket {
    tables: usize,
    findings: Vec<Finding>,
    unknown: BTreeMap<String, Vec<String>>,
}

impl Run<'_> {
    /// Judges a table on what is known so far. `None` if no standard selects it.
    pub fn open<'a>(&self, dossier: Dossier<'a>) -> Option<Case<'a>> {
        let table = dossier.table;
        let origin = match table.name.is_work_table() {
            true => Some(Box::new(Table { name: migrate::work_table(table)?.origin, ..table.clone() })),
            false => None,
        };
        let mut selecting = self.standards.selecting(origin.as_deref().unwrap_or(table), dossier.dataset);
        selecting.retain(|&at| self.standards.standards[at].clauses[0].judges_work_tables() == origin.is_some());
        let mut case = Case { dossier, origin, verdicts: selecting.into_iter().map(|at| (at, Ok(None))).collect() };
        self.judge(&mut case);
        (!case.verdicts.is_empty()).then_some(case)
    }

    /// Renews the verdicts, and notes the facts that are still worth fetching.
    pub fn judge(&self, Case { dossier, verdicts, .. }: &mut Case<'_>) {
        let subject = Subject {
            facts: Some(&dossier.facts),
            policies: Some(&self.reach.policies.tables),
            ..Subject::of(dossier.table, dossier.dataset, self.now)
        };
        let mut wanted = Vec::new();
        for (at, verdict) in verdicts {
            *verdict = self.standards.standards[*at].verdict(&subject, |need| {
                let is_new = dossier.why_lacking(need).is_none();
                wanted.extend(is_new.then_some(need));
            });
        }
        dossier.wanted = wanted;
    }

    pub fn conclude(&self, cases: Vec<Case<'_>>, estate: &Estate, source: Source, bytes_billed: u64) -> Audit {
        let all = &self.standards.standards;
        let mut dockets: Vec<_> = all.iter().map(|_| Docket::default()).collect();
        let mut summary = Summary { tables: cases.len(), bytes_billed, ..Summary::default() };
        // A waiver over a table that could not be judged may be needed for all that is known.
        let mut in_doubt = HashSet::new();
        for case in &cases {
            for (at, verdict) in &case.verdicts {
                let (docket, table) = (&mut dockets[*at], case.dossier.table);
                docket.tables += 1;
                let waiver = if *verdict == Ok(None) { None } else { self.waiver(*at, case) };
                match (verdict, waiver) {
                    (Ok(None), _) => {}
                    (Ok(Some(breach)), waiver) => docket.findings.push(self.finding(&all[*at], case, breach, waiver)),
                    (Err(Undecided::Failed(why)), waiver) => docket.findings.push(Finding {
                        undecided: true,
                        message: why.clone(),
                        ..self.finding(&all[*at], case, &Breach::new(""), waiver)
                    }),
                    (Err(Undecided::Needs(_)), Some(waiver)) => drop(in_doubt.insert(waiver)),
                    (Err(Undecided::Needs(need)), None) => {
                        let why = case.dossier.why_lacking(*need).unwrap_or_default();
                        docket.unknown.entry(why.to_owned()).or_default().push(table.name.to_string());
                    }
                }
            }
        }

        let mut unknown = unread(estate);
        let (mut findings, mut tallies) = (Vec::new(), Vec::new());
        for (standard, docket) in all.iter().zip(dockets) {
            let own = standard.clauses[0].merge(docket.findings);
            let tally = standard.tally(docket.tables, &own, docket.unknown.values().map(Vec::len).sum());
            *(if standard.severity == Severity::Error { &mut summary.errors } else { &mut summary.warnings }) +=
                tally.broken;
            summary.waived += tally.waived;
            summary.unknown += tally.unknown;
            let lacking = |(reason, tables)| Unknown { standard: Some(standard.name.clone()), reason, tables };
            unknown.extend(docket.unknown.into_iter().map(lacking));
            findings.extend(own.into_iter().map(|finding| standard.worded(finding)));
            tallies.push(tally);
        }
        summary.unknown += unknown.iter().filter(|it| it.standard.is_none()).map(|it| it.tables.len()).sum::<usize>();
        findings.sort_by(|a, b| (&a.table, &a.standard).cmp(&(&b.table, &b.standard)));

        Audit {
            source,
            as_of: self.now,
            datasets_seen: estate.dataset_names(),
            summary,
            waivers: self.waiver_uses(&findings, &in_doubt, estate),
            findings,
            unknown,
            standards: tallies,
            backups: estate
                .tables()
                .filter_map(|(table, _)| migrate::work_table(table))
                .filter(|work| work.is_backup)
                .collect(),
            warnings: self.warnings(estate),
        }
    }

    fn waiver(&self, standard: usize, case: &Case<'_>) -> Option<usize> {
        let names = [case.dossier.table].into_iter().chain(case.origin.as_deref());
        names.flat_map(|table| self.standards.excusing(standard, table, case.dossier.dataset, self.reach.today)).next()
    }

    fn finding(&self, standard: &Standard, case: &Case<'_>, breach: &Breach, waiver: Option<usize>) -> Finding {
        Finding {
            standard: standard.name.clone(),
            table: case.dossier.table.name.to_string(),
            severity: standard.severity,
            waived: waiver.is_some(),
            undecided: false,
            message: breach.message.clone(),
            fix: breach.fix.clone(),
            policy: self.policy_at_fault(case, breach),
            waiver,
        }
    }

    /// The policy line that asks for the very value that the breach is down to.
    fn policy_at_fault(&self, case: &Case<'_>, breach: &Breach) -> Option<Place> {
        let (entries, table) = (&self.reach.policies.tables, case.dossier.table);
        let wishes = entries.wishes(&entries.select_table(table, case.dossier.dataset));
        let at_fault = |setting: &Setting| breach.blames.contains(&setting.property()) && holds(&table.layout, setting);
        wishes.into_iter().find(|wish| at_fault(&wish.setting)).map(|wish| wish.place)
    }

    fn waiver_uses(&self, findings: &[Finding], in_doubt: &HashSet<usize>, estate: &Estate) -> Vec<WaiverUse> {
        let mut uses = vec![0; self.standards.waivers.len()];
        findings.iter().filter_map(|finding| finding.waiver).for_each(|at| uses[at] += 1);
        let described =
            self.standards.waivers.iter().zip(uses).enumerate().map(|(at, ((waiver, standard), findings))| {
                let names = || waiver.scope.tables.iter().map(|name| &name.value);
                let status = if standard.is_none() {
                    WaiverStatus::Misplaced
                } else if waiver.until < self.reach.today {
                    WaiverStatus::Expired
                } else if findings > 0 {
                    WaiverStatus::Used
                } else if !self.reach.is_whole || in_doubt.contains(&at) || names().any(|name| estate.may_hide(name)) {
                    WaiverStatus::NotChecked
                } else {
                    WaiverStatus::Unused
                };
                WaiverUse {
                    standard: waiver.standard.value.clone(),
                    tables: names().map(Selector::to_string).collect(),
                    owner: waiver.owner.clone(),
                    reason: waiver.reason.clone(),
                    until: waiver.until,
                    place: waiver.place.clone(),
                    status,
                    findings,
                }
            });
        described.collect()
    }

    /// A misspelt name would otherwise pass for ever.
    fn warnings(&self, estate: &Estate) -> Vec<String> {
        if self.standards.standards.is_empty() {
            return vec!["the policy set has no standards, so nothing was judged".to_owned()];
        }
        if !self.reach.is_whole {
            return Vec::new();
        }
        let index = &self.standards.names;
        let hit: HashSet<_> =
            estate.tables().flat_map(|(table, dataset)| index.positions(&table.name, dataset.case)).collect();
        let idle =
            index.items().iter().enumerate().filter(|(at, (name, _))| !hit.contains(at) && !estate.may_hide(name));
        let warning = |(_, (name, standard)): (_, &(Selector, usize))| {
            let Standard { name: standard, place, .. } = &self.standards.standards[*standard];
            format!("{name} of {standard} matches no live table ({place})")
        };
        idle.map(warning).collect()
    }
}

fn holds(layout: &Layout, setting: &Setting) -> bool {
    match setting {
        Setting::Partitioning { partitioning, .. } => layout.partitioning == *partitioning,
        Setting::Expiration(expiration) => layout.expiration.matches(*expiration),
        Setting::RequireFilter(required) => layout.require_filter == *required,
        Setting::Clustering(clustering) => layout.clustering == *clustering,
        Setting::DefaultExpiration(_) => false,
    }
}

fn unread(estate: &Estate) -> Vec<Unknown> {
    let mut reasons: BTreeMap<&str, Vec<String>> = BTreeMap::new();
    for failure in &estate.failures {
        reasons.entry(&failure.error.message).or_default().push(failure.scope.to_string());
    }
    reasons.into_iter().map(|(reason, tables)| Unknown { standard: None, reason: reason.to_owned(), tables }).collect()
}

impl Standard {
    /// One broken clause decides, whatever the others lack. `on_need` hears of each fact that an open verdict awaits.
    fn verdict(&self, subject: &Subject<'_>, mut on_need: impl FnMut(Need)) -> Verdict {
        let kind = subject.table.kind;
        if self.kind.is_some() && matches!(kind, TableKind::View | TableKind::External | TableKind::Other) {
            return Err(Undecided::Failed(format!(
                "this {} stores no rows in BigQuery for the rule to judge",
                kind.noun()
            )));
        }
        let (mut broken, mut open): (Option<Breach>, _) = (None, Vec::new());
        for clause in &self.clauses {
            match (self.judge(&**clause, subject), &mut broken) {
                (Ok(Some(breach)), Some(first)) => first.blames.extend(breach.blames),
                (Ok(verdict), _) => broken = broken.or(verdict),
                (Err(undecided), _) => open.push(undecided),
            }
        }
        if broken.is_some() {
            return Ok(broken);
        }
        open.iter().for_each(|undecided| {
            if let Undecided::Needs(need) = undecided {
                on_need(*need)
            }
        });
        open.into_iter().next().map_or(Ok(None), Err)
    }

    /// With the standard's own message, which for a built-in rule is followed by the rule's facts.
    fn worded(&self, finding: Finding) -> Finding {
        let message = match &self.message {
            Some(own) if self.kind.is_some() || finding.undecided => format!("{own} ({})", finding.message),
            Some(own) => own.clone(),
            None => return finding,
        };
        Finding { message, ..finding }
    }

    fn tally(&self, tables: usize, findings: &[Finding], lacking: usize) -> Tally {
        let count = |test: fn(&Finding) -> bool| findings.iter().filter(|finding| test(finding)).count();
        let problem = self.kind.map(|kind| kind.problem.to_owned()).or_else(|| self.message.clone());
        Tally {
            name: self.name.clone(),
            rule: self.kind.map(|kind| kind.name),
            severity: self.severity,
            place: self.place.clone(),
            problem: problem.unwrap_or_else(|| "A custom assertion does not hold.".to_owned()),
            remedy: self.kind.map(|kind| kind.remedy),
            tables,
            broken: count(Finding::stands),
            waived: count(|finding| finding.waived),
            unknown: lacking + count(|finding| finding.undecided && !finding.waived),
        }
    }
}
