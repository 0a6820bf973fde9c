//! Comparing the two tables partition by partition, and repairing the copy.

use std::{collections::BTreeSet, ops::ControlFlow::Continue};

use super::{Facts, Gate, need, stop, take};
use crate::{
    migrate::{Census, Seen, Side, Slice, Statement, Step, Stop, known::Print, outline},
    model::Layout,
    text,
};

/// How often the old table is fingerprinted under one name before a difference counts as permanent.
const MOST_ROUNDS: u32 = 3;

pub(super) fn fingerprint(side: &Side, slice: Slice) -> Step {
    Step::Query(Statement::Count { side: side.clone(), slice, fingerprint: true })
}

/// The fingerprints of a table that nothing should be writing, taken again if its metadata has moved.
pub(super) fn current<'k>(print: Option<&'k Print>, table: &Seen, side: &Side) -> Gate<&'k Census> {
    Continue(&need(print.filter(|print| print.is_current(table)), || fingerprint(side, Slice::All))?.census)
}

impl<'a> Facts<'a> {
    /// Goes on, with the old table's fingerprints, once the copy has the same.
    ///
    /// While the old table is live it is enough that the copy has caught up once: writers would outrun any
    /// number of rounds, and the comparison that decides is the one after the rename.
    pub(super) fn verify(&self, old: &Seen, copy: &Seen, layout: &Layout) -> Gate<&'a Census> {
        let (known, is_live) = (self.known, self.sight.live.is_some());
        let (from, to) = self.sides(old, copy, layout);
        let old_print = need(known.old_print.as_ref(), || fingerprint(&from, Slice::All))?;
        let mut theirs = known.new_print.as_ref().map(|print| &print.census);
        if known.rechecked == known.repaired.len() {
            theirs = Some(current(known.new_print.as_ref(), copy, &to)?);
        }
        let (ours, theirs) = (&old_print.census, need(theirs, || fingerprint(&to, Slice::All))?);

        let ids: BTreeSet<_> = ours.keys().chain(theirs.keys()).copied().collect();
        let differs = |id| ours.get(&id) != theirs.get(&id);
        let due = |id| differs(id) && !known.repaired.iter().any(|done| done.contains(id));
        let most = outline::batch_limit(&old.table, layout, ids.len());
        if let Some(slice) = Slice::batches(&ids, due, most).into_iter().next() {
            return take(Step::Query(Statement::Copy { from, to, slice }));
        }
        if let Some(slice) = known.repaired.get(known.rechecked) {
            return take(fingerprint(&to, slice.clone()));
        }

        let (differing, is_current) = (ids.iter().filter(|&&id| differs(id)).count(), old_print.is_current(old));
        let is_settled =
            if is_live { differing == 0 || !is_current || known.has_seen_writes } else { differing == 0 && is_current };
        if is_settled {
            Continue(ours)
        } else if known.rounds < MOST_ROUNDS {
            take(fingerprint(&from, Slice::All))
        } else if differing == 0 || !is_current {
            stop(Stop::Failed(format!("{} is still being written, though not by name; pause its writers", from.table)))
        } else {
            stop(Stop::Failed(format!(
                "the copy still differs from {} in {} after it was repaired, so it cannot be verified",
                from.table,
                text::count(differing, "partition"),
            )))
        }
    }
}
