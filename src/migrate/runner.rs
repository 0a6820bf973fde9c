//! The loop: look at the tables, ask [`next`] what to do, do it, and look again.
//!
//! It may be killed between any two calls. Whatever it leaves is a state that [`next`] goes on from.

use std::{sync::Arc, time::Duration};

use super::{
    Backend, Decision, Ending, Goal, Known, Limits, Move, Names, Order, Phase, Plan, Sight, State, Statement, Step,
    Stop,
    next::{Facts, next, overdue},
    perform::{Mishap, job_id, look, perform},
};
use crate::{
    model::TableRef,
    warehouse::{self, ErrorKind},
};

/// How many failed calls a run works around, or tries to restore the live name through.
pub(super) const MOST_FAILURES: u32 = 3;

/// How often in a row a step is tried that loses an `If-Match` race or has no effect.
const MOST_REPEATS: u32 = 8;

#[derive(Clone, Debug)]
pub struct Outcome {
    pub result: Result<Ending, Stop>,
    /// The steps that changed something, in order.
    pub steps: Vec<Step>,
    /// For how long this run kept the live name vacant.
    pub downtime: Duration,
    /// The tables as they were last seen.
    pub sight: Option<Arc<Sight>>,
    /// Why the live name could not be restored, if it was tried.
    pub restore_error: Option<String>,
}

impl Outcome {
    /// The outcome of a command that has done nothing.
    pub fn of(result: Result<Ending, Stop>) -> Self {
        Self { result, steps: Vec::new(), downtime: Duration::ZERO, sight: None, restore_error: None }
    }
}

pub struct Runner<'a> {
    backend: &'a dyn Backend,
    /// The same BigQuery, which goes on after a signal so that the live name can be restored.
    cleanup: &'a dyn Backend,
    progress: &'a (dyn Fn(&Step) + Sync),
    names: Names,
    limits: Limits,
    known: Known,
    /// The attempt whose jobs are being numbered, and how many it has had.
    numbering: ((String, u32), u32),
    other_jobs: u32,
    /// The rename that fills the live name again, while this run answers for it being vacant.
    way_back: Option<Step>,
}

impl<'a> Runner<'a> {
    /// `name` must differ from every other run's: lower-case letters and digits.
    pub fn new(backend: &'a dyn Backend, table: &TableRef, limits: Limits, name: &str) -> Self {
        Self {
            backend,
            cleanup: backend,
            progress: &|_| {},
            names: Names::of(table),
            limits,
            known: Known::new(name),
            numbering: Default::default(),
            other_jobs: 0,
            way_back: None,
        }
    }

    #[must_use]
    pub fn with_cleanup(self, cleanup: &'a dyn Backend) -> Self {
        Self { cleanup, ..self }
    }

    /// `progress` is told of each step as it begins.
    #[must_use]
    pub fn with_progress(self, progress: &'a (dyn Fn(&Step) + Sync)) -> Self {
        Self { progress, ..self }
    }

    fn backend(&self) -> &'a dyn Backend {
        if self.known.stop.is_some() { self.cleanup } else { self.backend }
    }

    /// The three tables. They are read one by one, so a rival's rename can tear the picture: one that makes no
    /// sense is read again.
    pub async fn look(&self) -> warehouse::Result<Sight> {
        let sight = look(self.backend(), &self.names).await?;
        let is_odd = matches!(sight.state(), State::Stuck(_) | State::Orphaned { .. });
        if is_odd { look(self.backend(), &self.names).await } else { Ok(sight) }
    }

    /// Reads all that a plan needs, and writes nothing. A later [`Self::drive`] does not read it again.
    pub async fn plan(&mut self, order: &Order, sight: &Sight, dollars_per_tib: f64) -> warehouse::Result<Plan> {
        let (mut refusals, mut unread) = (Vec::new(), Vec::new());
        for step in Plan::reads(order, self.facts(sight)) {
            (self.progress)(&step);
            let job = self.job_for(&step, sight);
            match perform(self.backend, &step, sight, &job).await {
                Ok(answer) => self.known.learn(&step, sight, answer),
                Err(Mishap::Refusal(refusal)) => refusals.push(refusal),
                Err(Mishap::Error(error)) if error.kind == ErrorKind::OverBudget && matches!(step, Step::Query(_)) => {
                    unread.push(format!("{}: not done, since {error}", step.summary()));
                }
                Err(Mishap::Error(error)) => return Err(error),
            }
        }
        Ok(Plan::new(order, self.facts(sight), dollars_per_tib, refusals, unread))
    }

    /// The plan for `sight` from what this run has read so far.
    pub fn review(&self, order: &Order, sight: &Sight, dollars_per_tib: f64) -> Plan {
        Plan::new(order, self.facts(sight), dollars_per_tib, Vec::new(), Vec::new())
    }

    fn facts<'s>(&'s self, sight: &'s Sight) -> Facts<'s> {
        Facts { sight, known: &self.known, limits: self.limits }
    }

    /// Takes steps until the goal is reached or cannot be.
    pub async fn drive(&mut self, goal: &Goal) -> Outcome {
        let mut outcome = Outcome::of(Ok(Ending::NothingToDo));
        outcome.result = self.pursue(goal, &mut outcome).await;
        // The expiration is the last part of the swap. If that step fails, the old table goes back too,
        // provided that no row would be discarded.
        let is_swapped =
            outcome.sight.as_ref().and_then(|sight| sight.live.as_ref()?.phase()) == Some(Phase::Rebuilding);
        if is_swapped
            && self.known.has_claimed
            && self.known.failed_step.is_some()
            && matches!(goal, Goal::Run(_))
            && matches!(outcome.result, Err(Stop::Failed(_)))
        {
            self.known = Known { has_fenced: self.known.has_fenced, ..Known::new(&self.known.runner) };
            let _ = self.pursue(&Goal::Rollback, &mut outcome).await;
        }
        outcome
    }

    async fn pursue(&mut self, goal: &Goal, outcome: &mut Outcome) -> Result<Ending, Stop> {
        let (mut last, mut repeats) = (None, 0);
        loop {
            let sight = match self.look().await {
                Ok(sight) => Arc::new(sight),
                Err(error) => return Err(self.give_up_blind(&error, outcome).await),
            };
            self.see(&sight, outcome);
            let step = loop {
                match next(goal, self.limits, &sight, &self.known) {
                    Decision::Do(step) => break *step,
                    Decision::Retreat(why) => self.known.stop = Some(why),
                    Decision::Stop(why) => return Err(why),
                    Decision::End(ending) => return Ok(ending),
                }
            };
            let summary = step.summary();
            repeats = if last.as_ref() == Some(&summary) { repeats + 1 } else { 0 };
            if repeats < MOST_REPEATS {
                self.take(&step, &sight, outcome).await;
            } else {
                self.known.failures += 1;
                let why = format!("{summary}: the write did not stick, or keeps meeting another");
                self.known.stop.get_or_insert(Stop::Failed(why));
            }
            last = Some(summary);
        }
    }

    fn see(&mut self, sight: &Arc<Sight>, outcome: &mut Outcome) {
        if let (Some(since), Some(_)) = (self.known.vacant_since, &sight.live) {
            let was_vacant = outcome.sight.as_ref().is_some_and(|last| last.live.is_none());
            let span = Duration::try_from(sight.now.duration_since(since)).unwrap_or_default();
            outcome.downtime += if was_vacant { span } else { Duration::ZERO };
        }
        self.known.see(sight);
        self.way_back = match sight.state() {
            State::Vacant { backup, copy } if self.known.holds(sight) => {
                let aside = if matches!(copy.phase(), Some(Phase::Undoing { .. })) { copy } else { backup };
                Some(Step::Rename { why: Move::PutBack, from: aside.table.name.clone(), to: self.names.live.clone() })
            }
            _ => None,
        };
        outcome.sight = Some(Arc::clone(sight));
    }

    async fn take(&mut self, step: &Step, sight: &Sight, outcome: &mut Outcome) {
        if self.known.failed_step.take().is_some() {
            // The failure was overtaken by events. It may have half happened, so decide again knowing less.
            self.known.forget_copy();
            return;
        }
        let (backend, job) = (self.backend(), self.job_for(step, sight));
        // A rename is seen through: to abandon one would leave its outcome open.
        let time_left = self.facts(sight).time_left(step).filter(|_| !matches!(step, Step::Rename { .. }));
        self.known.attempt(step, sight);
        if let Step::Rename { why: Move::SetAside, from, to } = step {
            self.way_back = Some(Step::Rename { why: Move::PutBack, from: to.clone(), to: from.clone() });
        }
        (self.progress)(step);
        let performed = perform(backend, step, sight, &job);
        let result = match time_left {
            Some(left) => tokio::time::timeout(left, performed).await,
            None => Ok(performed.await),
        };
        match result {
            Ok(Ok(answer)) => {
                self.known.learn(step, sight, answer);
                outcome.steps.extend(step.writes().then(|| step.clone()));
            }
            Ok(Err(Mishap::Refusal(why))) => self.known.stop = Some(Stop::refused(why)),
            Ok(Err(Mishap::Error(error))) => self.fail(step, &job, &error, outcome).await,
            Err(_) => {
                self.known.stop = Some(overdue(self.limits));
                if let Step::Query(_) = step {
                    // If this fails the job runs on, on the copy, and the next run waits for it.
                    let _ = self.cleanup.cancel(&job).await;
                }
            }
        }
    }

    async fn fail(&mut self, step: &Step, job: &str, error: &warehouse::Error, outcome: &mut Outcome) {
        if error.kind == ErrorKind::Conflict && matches!(step, Step::Patch { .. } | Step::Grant { .. }) {
            return;
        }
        if error.kind == ErrorKind::Unreachable && matches!(step, Step::Rename { .. }) {
            // The rename may yet land. If BigQuery stays out of reach, the next run settles it.
            let _ = self.cleanup.fence(job).await;
        }
        let message = format!("{}: {error}", step.summary());
        self.known.failures += 1;
        if self.known.stop.is_some() {
            outcome.restore_error = Some(message);
        } else if error.kind == ErrorKind::Interrupted || self.known.failures >= MOST_FAILURES {
            (self.known.stop, self.known.failures) = (Some(Stop::Failed(message)), 1);
        } else {
            self.known.failed_step = Some((step.summary(), message));
        }
    }

    /// With the tables out of sight, renaming back is still safe: it fails if the name is in use.
    async fn give_up_blind(&mut self, error: &warehouse::Error, outcome: &mut Outcome) -> Stop {
        let why = self.known.stop.get_or_insert_with(|| Stop::Failed(error.to_string())).clone();
        let is_harmful = self.known.forbids_renames();
        if let (Some(step), Some(sight), false) = (self.way_back.take(), outcome.sight.clone(), is_harmful) {
            self.known.failed_step = None;
            self.take(&step, &sight, outcome).await;
        }

        outcome.sight = self.look().await.ok().map(Arc::new);
        why
    }

    /// Jobs that write are numbered within the attempt, so that [`Step::Fence`] finds them.
    fn job_for(&mut self, step: &Step, sight: &Sight) -> String {
        let is_writing_job = matches!(
            step,
            Step::Rename { .. } | Step::Drop { .. } | Step::Query(Statement::Copy { .. } | Statement::Rewrite { .. })
        );
        match sight.record().filter(|_| is_writing_job && self.known.holds(sight)) {
            Some(record) => {
                let attempt = (record.id.clone(), record.token.attempt);
                let n = if self.numbering.0 == attempt { self.numbering.1 } else { 0 };
                self.numbering = (attempt, n + 1);
                job_id(&self.names, &record.id, record.token.attempt, n)
            }
            None => {
                self.other_jobs += 1;
                format!("bqpolicy_run_{}_{}", self.known.runner, self.other_jobs)
            }
        }
    }
}
