//! Where a table's migration stands, for people and for scripts.

use serde::Serialize;

use super::{Phase, Sight, State, Strategy, WorkTable, is_unfinished, work_table};
use crate::{model::TableRef, text};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Stage {
    Idle,
    Rewriting,
    Copying,
    /// No table has the live name.
    Swapping,
    /// The new table is live, without its expiration and filter.
    Swapped,
    Done,
    RollingBack,
    /// It needs a person.
    Stuck,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Status {
    pub table: TableRef,
    #[serde(rename = "state")]
    pub stage: Stage,
    pub strategy: Option<Strategy>,
    /// What is so, and what to do next.
    pub message: String,
    pub work_tables: Vec<WorkTable>,
}

impl Status {
    pub fn of(sight: &Sight) -> Self {
        const ONWARD: &str = "`bqpolicy migrate run` finishes it, and `bqpolicy migrate rollback` abandons it";
        let (names, phase) = (&sight.names, sight.record().map(|record| record.phase));
        let (stage, message) = match sight.state() {
            State::Stuck(why) => (Stage::Stuck, why),
            State::Orphaned { .. } => (
                Stage::Stuck,
                format!("the table is gone; `bqpolicy migrate rollback` puts its backup {} in its place", names.backup),
            ),
            state if matches!(phase, Some(Phase::Undoing { .. })) => {
                let name = if matches!(state, State::Vacant { .. }) { ", and no table has the name" } else { "" };
                (Stage::RollingBack, format!("a rollback is under way{name}; `bqpolicy migrate rollback` finishes it"))
            }
            State::Idle { live } if is_unfinished(&live.table) => {
                (Stage::Copying, format!("a rebuild has begun and has no copy yet; {ONWARD}"))
            }
            State::Idle { .. } => (Stage::Idle, "no migration is under way".to_owned()),
            State::Rewriting { next, .. } => {
                let done =
                    next.map_or_else(String::new, |key| format!(", with the rows before partition {key} rewritten"));
                (Stage::Rewriting, format!("a rewrite is under way{done}; {ONWARD}"))
            }
            State::Copying { live, copy } => {
                let (copied, all) = (text::number(copy.size().rows), text::count(live.size().rows, "row"));
                (Stage::Copying, format!("the old table is live, and the copy has {copied} of its {all}; {ONWARD}"))
            }
            State::Vacant { .. } => (
                Stage::Swapping,
                format!("no table has the name: the swap is half done, and every row is in {}; {ONWARD}", names.backup),
            ),
            State::Swapped { .. } if phase == Some(Phase::Rebuilding) => (
                Stage::Swapped,
                "the new table is live, without its expiration and required filter so far; `bqpolicy migrate run` \
                 sets them"
                    .to_owned(),
            ),
            State::Swapped { backup: Some(_), .. } => (
                Stage::Done,
                format!(
                    "the new table is live, and the old one is kept as {}; `bqpolicy migrate finish` drops that, and \
                     `bqpolicy migrate rollback` swaps it back",
                    names.backup.table(),
                ),
            ),
            State::Swapped { backup: None, .. } => (
                Stage::Done,
                "the new table is live, and its backup is gone; `bqpolicy migrate finish` removes the labels"
                    .to_owned(),
            ),
        };
        let strategy = match stage {
            Stage::Idle | Stage::Stuck => None,
            Stage::Rewriting => Some(Strategy::Rewrite),
            Stage::Copying | Stage::Swapping | Stage::Swapped | Stage::Done | Stage::RollingBack => {
                Some(Strategy::Rebuild)
            }
        };
        let work_tables = [&sight.backup, &sight.copy].into_iter().flatten().filter_map(|seen| work_table(&seen.table));
        Self { table: names.live.clone(), stage, strategy, message, work_tables: work_tables.collect() }
    }
}
