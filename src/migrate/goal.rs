//! What a command wants, and how it can end.

use std::time::Duration;

use super::Strategy;
use crate::model::{Allow, Case, Hazard, HazardKind, Layout, Table, TableRef, Target};

#[derive(Clone, Debug)]
pub enum Goal {
    Run(Box<Order>),
    Rollback,
    Finish,
}

/// What a policy asks of one table.
#[derive(Clone, Debug)]
pub struct Order {
    /// The table that the policy was judged against: [`super::Sight::subject`].
    pub subject: Table,
    pub wanted: Layout,
    /// Whether the policy states the expiration, rather than leaving it to follow from the partitioning.
    pub states_expiration: bool,
    pub strategy: Option<Strategy>,
    /// Those other than `deletes-data`, which a migration measures for itself.
    pub hazards: Vec<Hazard>,
    pub allows: Vec<Allow>,
    pub case: Case,
}

impl Order {
    pub fn allows(&self, kind: HazardKind) -> bool {
        let target = Target::Table(self.subject.name.clone());
        self.allows.iter().any(|allow| allow.covers(kind, &target, self.case))
    }

    /// Whether getting from `from` to the wanted layout takes a migration. Naming a strategy asks for one
    /// even where a patch of the cluster list would do.
    pub fn needs_migration(&self, from: &Layout) -> bool {
        let (old, new) = (&from.clustering, &self.wanted.clustering);
        from.partitioning != self.wanted.partitioning
            || (old != new && (self.strategy.is_some() || !old.shares_prefix(new)))
    }
}

#[derive(Clone, Copy, Debug)]
pub struct Limits {
    /// How long the live name may stay vacant.
    pub max_downtime: Duration,
    /// The most that the command may bill.
    pub max_bytes: u64,
}

/// How a command succeeded.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Ending {
    NothingToDo,
    Rewritten,
    Rebuilt { backup: Option<TableRef> },
    RolledBack,
    Finished,
}

/// Why a command gave up.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Stop {
    /// Each reason has its way out.
    Refused(Vec<String>),
    /// These hazards lack consent.
    Held(Vec<Hazard>),
    TakenOver,
    Failed(String),
}

impl Stop {
    pub(super) fn refused(reason: impl Into<String>) -> Self {
        Self::Refused(vec![reason.into()])
    }
}
