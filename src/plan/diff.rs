//! What differs between one table and its wishes, and whether that can be changed in place, by migration, or at all.

use std::sync::Arc;

use jiff::civil::Date;

use super::{Action, Live, Reason, Row, Status, Step, legal};
use crate::{
    migrate,
    model::{Change, Dataset, Expiration, Layout, Partitioning, Table, TableKind},
    policy::{Mode, Setting, Wish},
    standards::{Refusal, Standards},
};

/// The standards that bind what a policy asks for, on a given day.
pub type Binding<'a> = Option<(&'a Standards, Date)>;

#[derive(Default)]
struct Findings {
    steps: Vec<Step>,
    blockers: Vec<Reason>,
    skips: Vec<Reason>,
    unfinished: bool,
}

/// Compares a table, or without one its dataset, with its wishes. `None` when there is nothing to say.
/// Columns are judged only if the table has its detail; see [`needs_detail`].
pub fn diff(table: Option<&Table>, dataset: &Arc<Dataset>, wishes: Vec<Wish>, standards: Binding<'_>) -> Option<Row> {
    let Findings { mut steps, blockers, skips, unfinished } = match table {
        _ if wishes.is_empty() => return None,
        Some(table) => diff_table(table, dataset, &wishes, standards),
        None => diff_dataset(dataset, &wishes[0], standards),
    };
    let (action, reasons) = if !blockers.is_empty() {
        steps.iter_mut().for_each(|step| step.status = Status::Blocked);
        (Action::Blocked, blockers)
    } else if unfinished {
        (Action::Migrate, vec![under_way()])
    } else if steps.iter().any(|step| needs_migration(&step.change)) {
        (Action::Migrate, skips)
    } else if !steps.is_empty() {
        (Action::Update, skips)
    } else if !skips.is_empty() {
        (Action::Skipped, skips)
    } else {
        return None;
    };
    let live = Live { dataset: Arc::clone(dataset), table: table.cloned() };
    let mut row = Row::new(live.name(), action, reasons);
    if action == Action::Blocked && steps.iter().any(|step| step.change.lengthens()) {
        row.notes
            .push("nothing is written to a blocked table, so its rows keep expiring until this is fixed".to_owned());
    }
    Some(Row { steps, live: Some(Box::new(live)), wishes, ..row })
}

pub fn under_way() -> Reason {
    Reason::new("a migration is under way; `bqpolicy migrate run` finishes it", [])
}

/// Whether a row rests on more than a listing tells: the schema, or a filter flag that seems off.
pub fn needs_detail(row: &Row, standards: Binding<'_>) -> bool {
    let Some((live, table)) = row.live.as_ref().zip(row.table()) else { return false };
    let beyond_expiration = row.changes().any(|change| !matches!(change, Change::Expiration { .. }));
    table.detail.is_none()
        && matches!(row.action, Action::Update | Action::Migrate)
        && (beyond_expiration || standards.is_some_and(|(standards, _)| standards.needs_detail(table, &live.dataset)))
}

pub fn needs_migration(change: &Change) -> bool {
    match change {
        Change::Partitioning { .. } => true,
        Change::Clustering { from, to } => !from.shares_prefix(to),
        Change::Expiration { .. } | Change::RequireFilter { .. } | Change::DefaultExpiration { .. } => false,
    }
}

impl Findings {
    /// A pattern passes over what it cannot apply to. An exact name is blocked by it.
    fn cannot_apply(&mut self, wish: &Wish, why: String) {
        let reasons = if wish.exact { &mut self.blockers } else { &mut self.skips };
        if !reasons.iter().any(|reason| reason.message == why) {
            reasons.push(Reason::new(why, [&wish.place]));
        }
    }

    fn conflicts(&mut self, wish: &Wish) -> bool {
        let Some(rival) = &wish.rival else { return false };
        let message = format!(
            "entries of equal rank disagree on {}: {} or {}; raise the `priority` of one, or name the table outright",
            wish.setting.property(),
            wish.setting,
            rival.value
        );
        self.blockers.push(Reason::new(message, [&wish.place, &rival.place]));
        true
    }

    fn refuse(&mut self, refusals: Vec<Refusal>, wishes: &[Wish]) {
        for Refusal { standard, message, place, property } in refusals {
            let wish = wishes.iter().find(|wish| wish.setting.property() == property);
            let places = wish.map(|wish| &wish.place).into_iter().chain([&place]);
            self.blockers.push(Reason::new(format!("the standard `{standard}` forbids this: {message}"), places));
        }
    }
}

fn status_of(wish: &Wish, in_place: bool) -> Status {
    match wish.mode {
        Mode::Audit => Status::Audit,
        Mode::Enforce if in_place => Status::Ready,
        Mode::Enforce => Status::Migration,
    }
}

const READ_ONLY: &str = "the dataset is read-only";

fn diff_dataset(dataset: &Dataset, wish: &Wish, standards: Binding<'_>) -> Findings {
    let mut findings = Findings::default();
    let (from, Setting::DefaultExpiration(to)) = (dataset.default_partition_expiration, wish.setting.clone()) else {
        return findings;
    };
    if dataset.read_only {
        if !wish.exact || !from.matches(to) {
            findings.cannot_apply(wish, READ_ONLY.to_owned());
        }
    } else if !findings.conflicts(wish) {
        if !from.matches(to) {
            let change = Change::DefaultExpiration { from, to };
            findings.steps.push(Step { change, status: status_of(wish, true), place: wish.place.clone() });
        }
        if let Some((standards, today)) = standards {
            findings.refuse(standards.dataset_refusals(dataset, to, today), std::slice::from_ref(wish));
        }
    }
    findings
}

/// Why no policy can change this table, if so.
fn ungovernable(table: &Table, dataset: &Dataset) -> Option<String> {
    if table.name.is_work_table() {
        Some("it is a work table of a migration".to_owned())
    } else if table.kind != TableKind::Table {
        Some(format!("it is {} {}", if table.kind == TableKind::External { "an" } else { "a" }, table.kind.noun()))
    } else {
        dataset.read_only.then(|| READ_ONLY.to_owned())
    }
}

fn set(layout: &mut Layout, setting: &Setting) {
    match setting {
        Setting::Partitioning { partitioning, .. } => {
            layout.partitioning = partitioning.clone();
            if partitioning.granularity().is_none() {
                layout.expiration = Expiration::Never;
            }
            layout.require_filter &= !partitioning.is_none();
        }
        Setting::Expiration(expiration) => layout.expiration = *expiration,
        Setting::RequireFilter(required) => layout.require_filter = *required,
        Setting::Clustering(clustering) => layout.clustering = clustering.clone(),
        Setting::DefaultExpiration(_) => {}
    }
}

/// Why a table with this partitioning cannot have the setting, if so. "Must be absent" always can.
fn misfit(setting: &Setting, partitioning: &Partitioning) -> Option<&'static str> {
    match (setting, partitioning) {
        (Setting::Expiration(Expiration::Millis(_)), Partitioning::None) => {
            Some("a partition expiration needs partitioning by time, and the table has no partitions")
        }
        (Setting::Expiration(Expiration::Millis(_)), Partitioning::Range { .. }) => {
            Some("a partition expiration needs partitioning by time, not by integer range")
        }
        (Setting::RequireFilter(true), Partitioning::None) => {
            Some("a table without partitions cannot require a partition filter")
        }
        _ => None,
    }
}

fn diff_table(table: &Table, dataset: &Dataset, wishes: &[Wish], standards: Binding<'_>) -> Findings {
    let mut findings = Findings::default();
    let mut wanted = table.layout.clone();
    if let Some(why) = ungovernable(table, dataset) {
        for wish in wishes {
            set(&mut wanted, &wish.setting);
            if !wish.exact || !table.layout.diff(&wanted).is_empty() {
                findings.cannot_apply(wish, why.clone());
            }
        }
        return findings;
    }

    // Partitioning comes first, so that the others are judged against the partitioning to come.
    let mut asked = Vec::with_capacity(wishes.len());
    for wish in wishes {
        if let Some(why) = misfit(&wish.setting, &wanted.partitioning) {
            findings.cannot_apply(wish, why.to_owned());
        } else if !findings.conflicts(wish) {
            set(&mut wanted, &wish.setting);
            asked.push(wish.setting.property());
            let problem = legal::check(table, &wish.setting, &mut wanted).err();
            findings.blockers.extend(problem.map(|message| Reason::new(message, [&wish.place])));
        }
    }
    if let Some((standards, today)) = standards {
        findings.refuse(standards.refusals(table, dataset, &asked, &wanted, today), wishes);
    }

    findings.unfinished = migrate::is_unfinished(table);
    let rebuilds = table.layout.partitioning != wanted.partitioning;
    for change in table.layout.diff(&wanted) {
        let own = wishes
            .iter()
            .find(|wish| wish.setting.property() == change.property() && asked.contains(&change.property()));
        // Rows die while a longer expiration waits, so a rebuild that is yet to start does not hold it back.
        let waits = findings.unfinished || (rebuilds && !(change.lengthens() && own.is_some()));
        // A change that no entry asks for follows from the new partitioning.
        let wish = own.unwrap_or(&wishes[0]);
        let status = status_of(wish, !waits && !needs_migration(&change));
        findings.steps.push(Step { change, status, place: wish.place.clone() });
    }
    findings
}
