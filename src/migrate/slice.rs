//! What each partition holds, and the sets of partitions that one job handles.

use std::collections::{BTreeMap, BTreeSet};

use crate::model::PartitionId;

/// One job may write 4,000 partitions. The rest is room for those that appear after they were counted.
pub(super) const BATCH: usize = 3900;

/// Past this many ranges in one condition, the partitions between them are taken too.
const MOST_SPANS: usize = 50;

/// A count of rows and the sum of their fingerprints. Unlike an XOR, a sum does not cancel equal rows.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Digest {
    pub rows: u64,
    /// Zero where rows were only counted.
    pub sum: i128,
}

impl std::iter::Sum for Digest {
    fn sum<I: Iterator<Item = Self>>(digests: I) -> Self {
        digests.fold(Self::default(), |a, b| Self { rows: a.rows + b.rows, sum: a.sum.wrapping_add(b.sum) })
    }
}

/// Every partition that holds a row.
pub type Census = BTreeMap<PartitionId, Digest>;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Slice {
    All,
    Some {
        /// Partition keys from one up to, and without, another. `None` is open.
        spans: Vec<(Option<i64>, Option<i64>)>,
        /// Takes the rows whose key is NULL or out of range.
        strays: bool,
    },
}

impl Slice {
    pub fn contains(&self, id: PartitionId) -> bool {
        match (self, id) {
            (Self::All, _) => true,
            (Self::Some { spans, .. }, PartitionId::Key(key)) => (spans.iter())
                .any(|(from, until)| from.is_none_or(|from| from <= key) && until.is_none_or(|until| key < until)),
            (Self::Some { strays, .. }, _) => *strays,
        }
    }

    /// The first key past this slice; `None` if it runs to the last.
    pub(super) fn end(&self) -> Option<i64> {
        let Self::Some { spans, .. } = self else { return None };
        spans.last()?.1
    }

    /// Slices, in order, that take in the partitions `due` and each hold at most `most` of those `known`.
    pub fn batches(known: &BTreeSet<PartitionId>, due: impl Fn(PartitionId) -> bool, most: usize) -> Vec<Self> {
        if known.len() <= most && known.iter().all(|&id| due(id)) {
            return if known.is_empty() { Vec::new() } else { vec![Self::All] };
        }
        let key = |id: &PartitionId| if let PartitionId::Key(key) = id { Some(*key) } else { None };
        let keys: Vec<_> = known.iter().filter_map(key).collect();
        let is_due = |at: &usize| due(PartitionId::Key(keys[*at]));
        let mut strays = known.iter().any(|id| key(id).is_none() && due(*id));
        let (mut batches, mut next) = (Vec::new(), 0);
        while let Some(first) = (next..keys.len()).find(is_due) {
            next = keys.len().min(first.saturating_add(most));
            let places: Vec<_> = (first..next).filter(is_due).collect();
            let mut runs: Vec<_> = places.chunk_by(|a, b| a + 1 == *b).collect();
            if runs.len() > MOST_SPANS {
                runs = vec![&places];
            }
            let span = |run: &[usize]| ((run[0] > 0).then(|| keys[run[0]]), keys.get(run[run.len() - 1] + 1).copied());
            let spans = runs.into_iter().map(span).collect();
            batches.push(Self::Some { spans, strays: std::mem::take(&mut strays) });
        }
        if strays {
            batches.push(Self::Some { spans: Vec::new(), strays });
        }
        batches
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::seeded(300))]

        #[test]
        fn batches_take_each_due_partition_once_within_the_limit(
            partitions in prop::collection::btree_map(-2..400_i64, any::<bool>(), 0..400),
            most in 1..300_usize,
        ) {
            let id = |key| match key {
                -2 => PartitionId::Null,
                -1 => PartitionId::Unpartitioned,
                key => PartitionId::Key(key),
            };
            let due: BTreeMap<_, _> = partitions.into_iter().map(|(key, due)| (id(key), due)).collect();
            let batches = Slice::batches(&due.keys().copied().collect(), |id| due[&id], most);
            for (&id, &due) in &due {
                let taken = batches.iter().filter(|batch| batch.contains(id)).count();
                prop_assert!(taken <= 1 && taken >= usize::from(due), "{id} is in {taken} batches");
            }
            for batch in &batches {
                prop_assert!(due.keys().filter(|&&id| batch.contains(id)).count() <= most + 2);
            }
        }
    }
}
