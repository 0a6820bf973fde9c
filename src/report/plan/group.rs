//! Rows that would read the same but for their names, so that 800 tables make one block.

use std::{cmp::Reverse, collections::HashMap};

use jiff::civil::Date;

use crate::{
    plan::{Plan, Row},
    policy::Place,
};

pub struct Group<'a> {
    /// The largest loss first, then by name. Never empty.
    pub rows: Vec<&'a Row>,
}

/// The most pressing first.
pub fn groups(plan: &Plan) -> Vec<Group<'_>> {
    let (mut groups, mut positions) = (Vec::<Group<'_>>::new(), HashMap::new());
    for row in &plan.rows {
        let key = (
            (row.state(), row.is_dataset(), &row.outcome),
            row.steps.iter().map(|step| (&step.change, step.status)).collect::<Vec<_>>(),
            row.risks
                .iter()
                .map(|risk| (risk.hazard.kind, &risk.consent, risk.binding, risk.hazard.loss.is_some()))
                .collect::<Vec<_>>(),
            row.reasons.iter().map(|reason| &reason.message).collect::<Vec<_>>(),
            row.migration.as_ref().map(|outline| (&outline.refusals, outline.warnings.len())),
        );
        let at = *positions.entry(key).or_insert(groups.len());
        if at == groups.len() {
            groups.push(Group { rows: Vec::new() });
        }
        groups[at].rows.push(row);
    }
    groups.sort_by_key(|group| group.first().state());
    groups.iter_mut().for_each(|group| group.rows.sort_by_key(|row| Reverse(row.loss().map(|loss| loss.rows))));
    groups
}

impl<'a> Group<'a> {
    pub fn first(&self) -> &'a Row {
        self.rows[0]
    }

    pub fn is_single(&self) -> bool {
        self.rows.len() == 1
    }

    /// The one name, or how many there are.
    pub fn title(&self) -> String {
        let noun = match self.first() {
            row if row.is_dataset() => "dataset",
            row if row.table().is_some() => "table",
            _ => "name",
        };
        match (self.is_single(), noun) {
            (true, "dataset") => format!("dataset {}", self.first().name),
            (true, _) => self.first().name.clone(),
            (false, _) => crate::text::count(self.rows.len(), noun),
        }
    }

    /// The notes that every row has.
    pub fn common_notes(&self) -> Vec<&'a String> {
        self.first().notes.iter().filter(|note| self.rows.iter().all(|row| row.notes.contains(note))).collect()
    }

    /// The row whose new expiration is the first to delete anything.
    pub fn soonest_deletion(&self) -> Option<&'a Row> {
        let expiring = self.rows.iter().copied().filter(|row| row.expiry.is_some());
        expiring.min_by_key(|row| row.first_deletion().unwrap_or(Date::MAX))
    }

    /// Whether every row comes from the same policy lines, which are then shown once.
    pub fn shares_places(&self) -> bool {
        self.rows.iter().all(|row| places(row).eq(places(self.first())))
    }
}

pub fn places(row: &Row) -> impl Iterator<Item = &Place> {
    row.reasons.iter().flat_map(|reason| &reason.places).chain(row.steps.iter().map(|step| &step.place))
}
