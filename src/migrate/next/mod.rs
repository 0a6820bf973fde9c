//! The next step of a command: a pure function of the three tables and of what BigQuery has answered.
//!
//! Each verb reads top to bottom as a list of conditions. A `?` leaves at the first that does not hold yet,
//! with the step that makes it hold or the reason to stop.

mod checks;
mod finish;
mod rebuild;
mod rewrite;
mod rollback;
mod run;
mod verify;

use std::ops::ControlFlow::{self, Break, Continue};

use super::{Ending, Goal, Known, Limits, Move, Phase, Purpose, Record, Seen, Sight, State, Step, Stop, Token, record};

#[derive(Clone, Debug, PartialEq)]
pub enum Decision {
    Do(Box<Step>),
    /// Give up for this reason, but first restore the live table.
    Retreat(Stop),
    Stop(Stop),
    End(Ending),
}

/// Goes on if a condition holds, or leaves with what to do about it.
type Gate<T = ()> = ControlFlow<Decision, T>;

/// The type of a verb, which always leaves.
type Verdict = Gate<std::convert::Infallible>;

fn take<T>(step: Step) -> Gate<T> {
    Break(Decision::Do(Box::new(step)))
}

fn stop<T>(why: Stop) -> Gate<T> {
    Break(Decision::Stop(why))
}

fn refuse<T>(reason: impl Into<String>) -> Gate<T> {
    stop(Stop::refused(reason))
}

fn refuse_any(reasons: Vec<String>) -> Gate {
    if reasons.is_empty() { Continue(()) } else { stop(Stop::Refused(reasons)) }
}

fn end<T>(ending: Ending) -> Gate<T> {
    Break(Decision::End(ending))
}

/// A known value, or the step that finds it out.
fn need<T>(value: Option<T>, step: impl FnOnce() -> Step) -> Gate<T> {
    value.map_or_else(|| take(step()), Continue)
}

fn ensure(holds: bool, step: impl FnOnce() -> Step) -> Gate {
    need(holds.then_some(()), step)
}

/// Everything that a decision rests on.
#[derive(Clone, Copy)]
pub(super) struct Facts<'a> {
    pub sight: &'a Sight,
    pub known: &'a Known,
    pub limits: Limits,
}

pub fn next(goal: &Goal, limits: Limits, sight: &Sight, known: &Known) -> Decision {
    let (facts, state) = (Facts { sight, known, limits }, sight.state());
    if let State::Stuck(why) = state {
        return Decision::Stop(Stop::refused(why));
    }
    if known.has_claimed && !known.holds(sight) && !matches!(state, State::Orphaned { .. }) {
        let vanished = "the migration's labels or its new table were removed meanwhile; run it again";
        return Decision::Stop(sight.record().map_or_else(|| Stop::Failed(vanished.to_owned()), |_| Stop::TakenOver));
    }
    if let Some(why) = &known.stop {
        return facts.retreat(goal, &state).break_value().unwrap_or_else(|| Decision::Stop(why.clone()));
    }
    let Break(decision) = match goal {
        Goal::Run(order) => facts.run(order, &state),
        Goal::Rollback => facts.rollback(&state),
        Goal::Finish => facts.finish(&state),
    };
    match decision {
        Decision::Do(step) => match (&known.failed_step, facts.is_overdue(&step)) {
            (Some((failed, error)), _) if *failed == step.summary() => Decision::Retreat(Stop::Failed(error.clone())),
            (_, true) => Decision::Retreat(overdue(limits)),
            _ => Decision::Do(step),
        },
        Decision::Stop(why) => Decision::Retreat(why),
        other => other,
    }
}

pub(super) fn overdue(limits: Limits) -> Stop {
    let limit = jiff::SignedDuration::try_from(limits.max_downtime).unwrap_or(jiff::SignedDuration::MAX);
    Stop::Failed(format!("the swap took longer than --max-downtime ({limit:#}); pause the writers, or allow more time"))
}

impl Facts<'_> {
    /// How much longer the live name may stay vacant before `step`. `None` if that step is under no such limit.
    pub fn time_left(&self, step: &Step) -> Option<std::time::Duration> {
        let goes_back = self.known.stop.is_some() || matches!(step, Step::Rename { why: Move::PutBack, .. });
        let spent = self.sight.now.duration_since(self.known.vacant_since.filter(|_| !goes_back)?);
        Some(self.limits.max_downtime.saturating_sub(spent.try_into().unwrap_or_default()))
    }

    fn is_overdue(&self, step: &Step) -> bool {
        self.time_left(step).is_some_and(|left| left.is_zero())
    }

    /// Makes this run the only one that acts. The token stops an earlier run at its next look, and the fence
    /// stops the one job that it may have decided on already.
    fn claim(&self) -> Gate {
        let Some((holder, record)) = self.sight.holder().zip(self.sight.record()) else { return Continue(()) };
        ensure(self.known.holds(self.sight), || {
            let token = Token { attempt: record.token.attempt.saturating_add(1), runner: self.known.runner.clone() };
            self.label(holder, Purpose::TakeOver, &Record { token, ..record.clone() })
        })?;
        ensure(record.token.attempt == 0 || self.known.has_fenced, || Step::Fence)
    }

    /// The record of a migration that this run begins.
    fn first_record(&self, phase: Phase, target: &crate::model::Layout, origin: String) -> Record {
        Record {
            id: format!("{}{}", self.known.runner, self.known.created),
            phase,
            token: Token { attempt: 0, runner: self.known.runner.clone() },
            expiration: target.expiration,
            require_filter: target.require_filter,
            origin,
        }
    }

    /// Like [`Self::claim`], for a swapped-in table whose labels a writer may have replaced.
    fn claim_swapped<'t>(&self, live: &'t Seen, backup: &Seen) -> Gate<&'t Record> {
        let record = need(live.record.as_ref(), || {
            self.label(live, Purpose::TakeOver, &self.first_record(Phase::Done, &live.table.layout, backup.identity()))
        })?;
        self.claim()?;
        Continue(record)
    }

    fn label(&self, table: &Seen, purpose: Purpose, record: &Record) -> Step {
        Step::patch(&table.table.name, purpose, Vec::new(), record.labels())
    }

    fn unlabel(&self, live: &Seen) -> Gate {
        ensure(!record::is_labelled(&live.table), || {
            Step::patch(&live.table.name, Purpose::Unlabel, Vec::new(), record::erase())
        })
    }

    /// Drops an empty copy that an overtaken run created after the swap.
    fn clear_stray(&self) -> Gate {
        match &self.sight.copy {
            None => Continue(()),
            Some(stray) if stray.size().rows == 0 => take(Step::Drop { table: stray.table.name.clone() }),
            Some(stray) => refuse(format!("{} is in the way and holds rows; rename or drop it", stray.table.name)),
        }
    }

    /// Undoes what this command had begun on the live name. Goes on when there is nothing left to undo.
    fn retreat(&self, goal: &Goal, state: &State) -> Gate {
        let undoing = matches!(self.sight.record().map(|record| record.phase), Some(Phase::Undoing { .. }));
        let aside = match (goal, state) {
            (Goal::Run(_), State::Vacant { backup, .. }) if !undoing => backup,
            (Goal::Run(_), State::Orphaned { backup }) if self.known.has_claimed => backup,
            (Goal::Rollback, State::Vacant { copy, .. }) if undoing => copy,
            (Goal::Rollback, State::Swapped { live, .. }) => return self.resume_phase(live),
            _ => return Continue(()),
        };
        if self.known.failures > super::runner::MOST_FAILURES {
            return Continue(());
        }
        self.claim()?;
        // When calls are failing, an outage is the greater danger, so only what is known to be harmful counts.
        match self.rename_is_safe(aside) {
            Break(Decision::Do(step)) if self.known.failures == 0 => Break(Decision::Do(step)),
            Break(Decision::Stop(_)) => Continue(()),
            _ => take(self.put_back(aside)),
        }
    }

    fn put_back(&self, aside: &Seen) -> Step {
        Step::Rename { why: Move::PutBack, from: aside.table.name.clone(), to: self.sight.names.live.clone() }
    }

    /// Takes back the note that a rollback has begun.
    fn resume_phase(&self, live: &Seen) -> Gate {
        let Some(record @ Record { phase: Phase::Undoing { was_done }, .. }) = &live.record else {
            return Continue(());
        };
        if self.known.failures > super::runner::MOST_FAILURES {
            return Continue(());
        }
        self.claim()?;
        let phase = if *was_done { Phase::Done } else { Phase::Rebuilding };
        take(self.label(live, Purpose::Advance, &Record { phase, ..record.clone() }))
    }
}
