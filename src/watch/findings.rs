//! What is outstanding after a round, and what is news against an earlier one.

use std::collections::{BTreeMap, HashSet};

use crate::webhook::{Condition, Item, News};

#[derive(Clone, Debug, Default)]
pub struct Findings {
    /// By name.
    items: BTreeMap<String, Item>,
    /// Healed since these findings were told, by name.
    untold: BTreeMap<String, Item>,
}

fn by_name(items: impl IntoIterator<Item = Item>) -> BTreeMap<String, Item> {
    items.into_iter().map(|item| (item.table.clone(), item)).collect()
}

impl Findings {
    pub fn items(&self) -> impl Iterator<Item = &Item> {
        self.items.values()
    }

    /// The findings of a round that saw `seen`. Drift in what it could not read has not cleared, so that stays.
    pub fn updated(&self, seen: Vec<Item>, healed: &[Item]) -> Self {
        let unknown = seen.iter().filter(|item| item.state == Condition::Unknown);
        let unread: HashSet<_> = unknown.map(|item| item.table.trim_end_matches(".*")).collect();
        let healed: HashSet<_> = healed.iter().map(|item| &item.table).collect();
        let is_hidden = |item: &&Item| {
            let mut scopes = item.table.match_indices('.').map(|(at, _)| &item.table[..at]).chain([&*item.table]);
            match item.state {
                Condition::Invalid | Condition::Unknown => false,
                // A pattern has no one dataset.
                Condition::Missing => !unread.is_empty(),
                _ => !healed.contains(&item.table) && scopes.any(|scope| unread.contains(scope)),
            }
        };
        let kept: Vec<_> = self.items().filter(is_hidden).cloned().collect();
        Self { items: by_name(kept.into_iter().chain(seen)), ..Self::default() }
    }

    /// The findings of a round that could not load the policies.
    pub fn with_invalid(&self, problem: Item) -> Self {
        Self { items: by_name(self.items().cloned().chain([problem])), ..Self::default() }
    }

    /// Notes what was healed, and returns all that has been since these findings were told.
    pub fn with_untold(&mut self, healed: Vec<Item>) -> Vec<Item> {
        self.untold.extend(by_name(healed));
        self.untold.values().cloned().collect()
    }

    /// A table's reason is no news by itself, since row counts and dates in it move every day.
    pub fn news<'a>(&'a self, after: &'a Self, healed: &'a [Item]) -> News<'a> {
        let is_known = |item: &Item| {
            self.items.get(&item.table).is_some_and(|known| {
                (known.state, &known.changes) == (item.state, &item.changes)
                    && (item.state != Condition::Invalid || known.reason == item.reason)
            })
        };
        let mended: HashSet<_> = healed.iter().map(|item| &item.table).collect();
        let is_gone = |item: &&Item| !after.items.contains_key(&item.table) && !mended.contains(&item.table);
        News {
            appeared: after.items().filter(|item| !is_known(item)).collect(),
            healed: healed.iter().collect(),
            cleared: self.items().filter(is_gone).collect(),
            outstanding: after.items.len(),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn item(table: &str, state: Condition) -> Item {
        Item { table: table.to_owned(), state, changes: Vec::new(), reason: String::new() }
    }

    fn names<'a>(items: &[&'a Item]) -> Vec<&'a str> {
        items.iter().map(|item| item.table.as_str()).collect()
    }

    #[test]
    fn only_what_was_read_can_clear() {
        let drifted = ["p.d", "p.d.t", "p.d2.t", "q.d.t"].map(|name| item(name, Condition::Update));
        let before = Findings::default().updated(drifted.to_vec(), &[]);
        let after = before.updated(vec![item("p.d.*", Condition::Unknown), item("q.*.*", Condition::Unknown)], &[]);
        let news = before.news(&after, &[]);
        assert_eq!((names(&news.appeared), names(&news.cleared)), (vec!["p.d.*", "q.*.*"], vec!["p.d2.t"]));
    }

    #[test]
    fn a_new_state_is_news_and_a_new_row_count_is_not() {
        let findings = |state, reason: &str| {
            Findings::default().updated(vec![Item { reason: reason.to_owned(), ..item("p.d.t", state) }], &[])
        };
        let held = findings(Condition::Held, "10 rows");
        assert!(held.news(&findings(Condition::Held, "11 rows"), &[]).is_empty());
        assert_eq!(names(&held.news(&findings(Condition::Failed, "10 rows"), &[]).appeared), ["p.d.t"]);
    }
}
