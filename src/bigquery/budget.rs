//! `--max-bytes-billed`, shared among the queries in flight.
//!
//! A query reserves a share, which becomes its `maximumBytesBilled`, and returns what it did not
//! bill. Shares and bills together never pass the limit.

use tokio::sync::{Mutex, watch};

use crate::{
    text,
    warehouse::{Error, ErrorKind, Result},
};

/// The least that BigQuery bills for a query that reads anything.
const MINIMUM_BILL: u64 = 10 << 20;

/// How much of the budget a query asks for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Claim {
    /// DDL bills nothing, so it reserves nothing and no query can starve it.
    Free,
    /// Enough for a metadata query, and little enough that many run at once.
    Small,
    /// Half of what no one has reserved.
    Large,
    /// All that is left, once the queries in flight have ended.
    Everything,
}

#[derive(Clone, Copy, Default)]
struct Ledger {
    /// What counts against the limit: bills, and the whole share of a query whose end is unknown.
    spent: u64,
    reserved: u64,
    /// What BigQuery reported.
    billed: u64,
}

pub(super) struct Budget {
    limit: u64,
    ledger: watch::Sender<Ledger>,
    /// First come, first served, so that small claims cannot starve [`Claim::Everything`].
    queue: Mutex<()>,
}

impl Budget {
    pub fn new(limit: u64) -> Self {
        // `maximumBytesBilled` is an int64.
        let limit = limit.min(i64::MAX.unsigned_abs());
        Self { limit, ledger: watch::Sender::default(), queue: Mutex::default() }
    }

    pub fn billed(&self) -> u64 {
        self.ledger.borrow().billed
    }

    pub fn left(&self) -> u64 {
        self.limit.saturating_sub(self.ledger.borrow().spent)
    }

    pub fn reset(&self) {
        self.ledger.send_modify(|ledger| (ledger.spent, ledger.billed) = (0, 0));
    }

    /// Waits for a share. Fails when less is left than any query bills.
    pub async fn reserve(&self, claim: Claim) -> Result<Share<'_>> {
        let free = |ledger: &Ledger| self.limit.saturating_sub(ledger.spent.saturating_add(ledger.reserved));
        let least = match claim {
            // Zero would mean "the project's default", which is no limit.
            Claim::Free => return Ok(Share::new(self, self.limit.clamp(1, MINIMUM_BILL), 0)),
            Claim::Small | Claim::Large => (self.limit / 128).max(MINIMUM_BILL),
            Claim::Everything => u64::MAX,
        };
        let _turn = self.queue.lock().await;
        let mut changes = self.ledger.subscribe();
        let ready = changes.wait_for(|ledger| ledger.reserved == 0 || free(ledger) >= least).await;
        let free = free(&ready.expect("the budget owns the sender"));
        if free < MINIMUM_BILL {
            return Err(self.exceeded(&format!("a query bills at least {}", text::bytes(MINIMUM_BILL))));
        }
        let bytes = if claim == Claim::Large { least.max(free / 2) } else { least }.min(free);
        self.ledger.send_modify(|ledger| ledger.reserved += bytes);
        Ok(Share::new(self, bytes, bytes))
    }

    pub fn exceeded(&self, why: &str) -> Error {
        let (left, limit) = (text::bytes(self.left()), text::bytes(self.limit));
        Error::new(ErrorKind::OverBudget, format!("{why}; {left} of {limit} is left: raise --max-bytes-billed"))
    }
}

/// A reservation. Dropped unsettled it counts as spent, since its job may be running still.
pub(super) struct Share<'a> {
    budget: &'a Budget,
    /// The job's `maximumBytesBilled`.
    pub cap: u64,
    reserved: u64,
    billed: Option<u64>,
}

impl<'a> Share<'a> {
    fn new(budget: &'a Budget, cap: u64, reserved: u64) -> Self {
        Self { budget, cap, reserved, billed: None }
    }

    pub fn settle(mut self, billed: u64) {
        self.billed = Some(billed);
    }
}

impl Drop for Share<'_> {
    fn drop(&mut self) {
        self.budget.ledger.send_modify(|ledger| {
            ledger.billed = ledger.billed.saturating_add(self.billed.unwrap_or(0));
            if self.reserved > 0 {
                ledger.reserved -= self.reserved;
                ledger.spent = ledger.spent.saturating_add(self.billed.unwrap_or(self.reserved));
            }
        });
    }
}

#[cfg(test)]
mod tests {
    use futures::FutureExt;

    use super::*;

    const GIB: u64 = 1 << 30;

    fn now(budget: &Budget, claim: Claim) -> Option<Share<'_>> {
        tokio::task::unconstrained(budget.reserve(claim)).now_or_never().map(Result::unwrap)
    }

    #[test]
    fn shares_in_flight_never_pass_the_limit_and_ddl_still_runs() {
        let budget = Budget::new(10 * GIB);
        let large = now(&budget, Claim::Large).unwrap();
        let small: Vec<_> = std::iter::from_fn(|| now(&budget, Claim::Small)).collect();
        assert_eq!((large.cap, small.len()), (5 * GIB, 64));
        assert_eq!(small.iter().map(|share| share.cap).sum::<u64>(), 5 * GIB);
        assert_eq!(now(&budget, Claim::Free).unwrap().cap, MINIMUM_BILL);
    }

    #[test]
    fn everything_is_what_the_others_did_not_bill() {
        let budget = Budget::new(10 * GIB);
        let first = now(&budget, Claim::Large).unwrap();
        assert!(now(&budget, Claim::Everything).is_none());
        first.settle(GIB);
        assert_eq!(now(&budget, Claim::Everything).unwrap().cap, 9 * GIB);
    }

    #[test]
    fn a_query_whose_end_is_unknown_keeps_its_share_until_a_reset() {
        let budget = Budget::new(GIB);
        drop(now(&budget, Claim::Everything));
        let refused = budget.reserve(Claim::Small).now_or_never().unwrap().err().unwrap();
        assert_eq!((refused.kind, budget.billed()), (ErrorKind::OverBudget, 0));
        budget.reset();
        assert_eq!(budget.left(), GIB);
    }
}
