//! When the operator leaves a table alone: it was measured and held, another tool keeps reverting it, or it is
//! one of too many changes. Everything here takes the time as a value.

use std::{
    collections::{HashMap, HashSet},
    hash::{BuildHasher, RandomState},
    time::{Duration, Instant},
};

use crate::{
    model::{Change, Via},
    plan::{Action, Outcome, Row, Status},
    text,
    webhook::{Condition, Item},
};

const HOUR: Duration = Duration::from_hours(1);
const DAY: Duration = Duration::from_hours(24);

/// A table that has needed the same write this often in a row is contested.
const PATIENCE: u32 = 3;

/// A write that stands this long has settled, so a table that is rebuilt each night is healed each night.
const SETTLED: Duration = Duration::from_hours(6);

/// A table that was judged and not brought into sync.
struct Wait {
    /// Of what the judgement rested on, rows aside.
    basis: u64,
    until: Instant,
    tries: u32,
    item: Item,
}

/// The same write, made several times.
struct Streak {
    changes: Vec<Change>,
    count: u32,
    last: Instant,
}

impl Streak {
    fn is_repeated_by<'a>(&self, mut changes: impl Iterator<Item = &'a Change>) -> bool {
        let goal = |change: &Change| (change.property(), change.spelled().1);
        changes.any(|change| self.changes.iter().any(|own| goal(own) == goal(change)))
    }
}

pub struct Restraint {
    interval: Duration,
    max_changes: usize,
    hasher: RandomState,
    /// These four are by name.
    waits: HashMap<String, Wait>,
    streaks: HashMap<String, Streak>,
    contested: HashMap<String, Item>,
    /// The basis and earlier tries of the rows being judged.
    judging: HashMap<String, (u64, u32)>,
}

/// Whether the row could count towards the limit on standing consent.
fn claims_consent(row: &Row) -> bool {
    row.changes().any(|change| change.shortens_to().is_some())
        && row.wishes.iter().any(|wish| wish.may_delete_older_than.is_some())
}

impl Restraint {
    pub fn new(interval: Duration, max_changes: usize) -> Self {
        let (hasher, waits, streaks, contested, judging) = Default::default();
        Self { interval, max_changes, hasher, waits, streaks, contested, judging }
    }

    /// Doubles with each try. Rows die while a longer expiration waits, so that is tried at least hourly.
    fn backoff(&self, tries: u32, row: &Row) -> Duration {
        let longest = if row.changes_with(Status::Ready).any(Change::lengthens) { HOUR } else { DAY };
        self.interval.saturating_mul(2_u32.saturating_pow(tries)).min(longest)
    }

    /// Takes out of `rows`, which are unmeasured, those to judge in this round.
    pub fn take_due(&mut self, rows: &mut Vec<Row>, policies: u64, now: Instant) -> Vec<Row> {
        // Standing consent lapses over what is missing or unreadable elsewhere.
        let gaps = rows.iter().filter(|row| matches!(row.action, Action::Missing | Action::Unknown));
        let context = self.hasher.hash_one((policies, gaps.map(|row| &row.name).collect::<Vec<_>>()));
        let writable: HashMap<_, _> =
            rows.iter().filter(|row| row.has(Status::Ready)).map(|row| (row.name.as_str(), row)).collect();
        let basis = |row: &Row| {
            let table = row.table().map(|table| (table.created, &table.labels));
            self.hasher.hash_one((context, table, row.changes().map(Change::spelled).collect::<Vec<_>>()))
        };
        let bases: HashMap<_, _> = writable.iter().map(|(&name, row)| (name, basis(row))).collect();

        self.waits.retain(|name, wait| bases.get(name.as_str()) == Some(&wait.basis));
        let settled = SETTLED.max(self.interval.saturating_mul(PATIENCE));
        self.streaks.retain(|name, streak| now - streak.last < settled || self.contested.contains_key(name));
        let contested = writable.values().filter_map(|row| Some((row.name.clone(), self.contest(row, now)?)));
        self.contested = contested.collect();

        let released = self.braked() <= self.max_changes;
        let is_due = |row: &Row| {
            let is_over = |wait: &Wait| now >= wait.until || (released && wait.item.state == Condition::Braked);
            self.waits.get(&row.name).is_none_or(is_over)
        };
        let free = || writable.values().filter(|row| !self.contested.contains_key(&row.name));
        // Judged one by one, tables that were held as too many for standing consent would each slip through.
        let together = free().any(|row| claims_consent(row) && is_due(row));
        let due = free().filter(|row| is_due(row) || (together && claims_consent(row)));
        let tries = |row: &Row| self.waits.get(&row.name).map_or(0, |wait| wait.tries);
        self.judging = due.map(|row| (row.name.clone(), (bases[row.name.as_str()], tries(row)))).collect();
        rows.extract_if(.., |row| self.judging.contains_key(&row.name)).collect()
    }

    fn contest(&self, row: &Row, now: Instant) -> Option<Item> {
        let streak = self.streaks.get(&row.name).filter(|streak| streak.count >= PATIENCE)?;
        let pause = self.backoff(streak.count - 1, row);
        if now >= streak.last + pause || !streak.is_repeated_by(row.changes_with(Status::Ready)) {
            return None;
        }
        let reason = format!(
            "another tool has reverted this {}; set it there too, or leave the property out of the policy",
            text::count(streak.count, "time")
        );
        Some(Item { state: Condition::Contested, reason, ..Item::outstanding(row)? })
    }

    fn braked(&self) -> usize {
        self.waits.values().filter(|wait| wait.item.state == Condition::Braked).count()
    }

    /// Withholds every write of the judged `rows` if they are too many, counting those braked before, and names
    /// the rows. A longer expiration is neither counted nor withheld.
    pub fn brake(&mut self, rows: &mut [Row], via: Via) -> HashSet<String> {
        self.waits.retain(|name, _| !self.judging.contains_key(name));
        let counts =
            |row: &&mut Row| row.writes.iter().flat_map(|write| &write.changes).any(|change| !change.lengthens());
        let changing: Vec<_> = rows.iter_mut().filter(counts).collect();
        if changing.len() + self.braked() <= self.max_changes {
            return HashSet::new();
        }
        let withhold = |row: &mut Row| {
            row.hold(|_| true, via);
            row.name.clone()
        };
        changing.into_iter().map(withhold).collect()
    }

    /// Notes how the judged `rows` ended.
    pub fn record(&mut self, rows: &[Row], braked: &HashSet<String>, now: Instant) {
        for row in rows {
            if let Some(Item { table, changes, .. }) = Item::healed(row) {
                let earlier = self.streaks.get(&table).filter(|streak| streak.is_repeated_by(changes.iter()));
                let count = earlier.map_or(0, |streak| streak.count) + 1;
                self.streaks.insert(table, Streak { changes, count, last: now });
            }
            let Some((mut item, &(basis, tries))) = Item::outstanding(row).zip(self.judging.get(&row.name)) else {
                continue;
            };
            if braked.contains(&row.name) && item.state == Condition::Held {
                let most = text::count(self.max_changes, "table");
                item.state = Condition::Braked;
                item.reason = format!("more than {most} would change at once; review them and run `bqpolicy apply`");
            }
            let unmeasured = row.action == Action::Update
                && !row.is_dataset()
                && row.expiry.as_ref().is_some_and(|expiry| expiry.measure.is_err());
            let may_pass =
                unmeasured || row.action == Action::Unknown || matches!(row.outcome, Some(Outcome::Failed(_)));
            let pause = match row.outcome {
                // Only part of it went out. If that is reverted, it must not wait along with the rest.
                Some(Outcome::Applied) => Duration::ZERO,
                _ if may_pass => self.backoff(tries + 1, row),
                _ => DAY,
            };
            self.waits.insert(row.name.clone(), Wait { basis, until: now + pause, tries: tries + 1, item });
        }
        self.judging.clear();
    }

    /// Why the row is being left alone, if it is.
    pub fn explain(&self, row: &Row) -> Option<Item> {
        self.contested.get(&row.name).or(self.waits.get(&row.name).map(|wait| &wait.item)).cloned()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{
        model::Expiration,
        plan::{Sent, Step},
        policy::Place,
    };

    const INTERVAL: Duration = Duration::from_mins(10);
    const FILTER: Change = Change::RequireFilter { from: false, to: true };

    fn drifted(change: Change) -> Row {
        let steps = vec![Step { change, status: Status::Ready, place: Place::at("main.yaml", 1) }];
        Row { steps, ..Row::new("p.d.t", Action::Update, Vec::new()) }
    }

    fn hold(row: &mut Row) {
        row.steps[0].status = Status::Held;
    }

    fn heal(row: &mut Row) {
        row.sent.push(Sent { via: Via::Ddl, changes: row.changes().cloned().collect(), job_id: None });
        row.outcome = Some(Outcome::Applied);
    }

    /// The numbers of the rounds that judge a table which has drifted in every `every`th round.
    fn judged(change: &Change, rounds: u32, every: u32, end: fn(&mut Row)) -> Vec<u32> {
        let (mut restraint, start) = (Restraint::new(INTERVAL, 25), Instant::now());
        let is_judged = |round: &u32| {
            let now = start + INTERVAL * *round;
            let mut rows = Vec::from_iter(round.is_multiple_of(every).then(|| drifted(change.clone())));
            let mut due = restraint.take_due(&mut rows, 0, now);
            due.iter_mut().for_each(end);
            restraint.record(&due, &HashSet::new(), now);
            !due.is_empty()
        };
        (0..rounds).filter(is_judged).collect()
    }

    #[test]
    fn a_held_table_is_judged_once_a_day() {
        assert_eq!(judged(&FILTER, 300, 1, hold), [0, 144, 288]);
    }

    #[test]
    fn a_failed_write_is_tried_less_and_less() {
        let fail = |row: &mut Row| row.outcome = Some(Outcome::Failed("denied".to_owned()));
        assert_eq!(judged(&FILTER, 40, 1, fail), [0, 2, 6, 14, 30]);
    }

    #[test]
    fn a_table_that_keeps_being_reverted_ends_up_written_once_a_day() {
        assert_eq!(judged(&FILTER, 600, 1, heal), [0, 1, 2, 6, 14, 30, 62, 126, 254, 398, 542]);
    }

    #[test]
    fn a_contested_longer_expiration_still_goes_out_hourly() {
        let longer = Change::Expiration { from: Expiration::from_days(1), to: Expiration::Never };
        assert_eq!(judged(&longer, 25, 1, heal), [0, 1, 2, 6, 12, 18, 24]);
    }

    #[test]
    fn a_table_that_is_rebuilt_each_night_is_healed_each_night() {
        assert_eq!(judged(&FILTER, 144 * 20, 144, heal).len(), 20);
    }
}
