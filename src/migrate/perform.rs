//! Performs one step. Nothing here decides what comes next.

use serde_json::{Map, Value};

use super::{Backend, Names, Ran, Seen, Sight, Statement, Step, known::Answer, names::short_hash, obstacles, resource};
use crate::{
    model::{Change, Expiration, TableRef, Target, Via, Write},
    warehouse::{Error, ErrorKind, Result, if_exists},
};

/// Why a step did not succeed.
#[derive(Debug)]
pub(super) enum Mishap {
    Error(Error),
    /// It ran, and showed that the migration is unsafe.
    Refusal(String),
}

impl From<Error> for Mishap {
    fn from(error: Error) -> Self {
        Self::Error(error)
    }
}

/// The ID of one attempt's n-th writing job. Any later run can work it out, and so wait for it or forestall it.
pub(super) fn job_id(names: &Names, migration: &str, attempt: u32, n: u32) -> String {
    // Labels can be copied to another table, and its jobs must not be taken for these.
    format!("bqpolicy_{migration}_{}_{attempt}_{n}", short_hash(names.live.as_str(), 4))
}

pub(super) async fn look(backend: &dyn Backend, names: &Names) -> Result<Sight> {
    let (live, copy, backup) =
        futures::try_join!(get(backend, &names.live), get(backend, &names.copy), get(backend, &names.backup))?;
    Ok(Sight { names: names.clone(), now: backend.now(), live, copy, backup })
}

async fn get(backend: &dyn Backend, name: &TableRef) -> Result<Option<Seen>> {
    let mut seen = backend.table(name).await?.map(Seen::new).transpose()?;
    // In a dataset that ignores case, the reply may spell the name otherwise.
    seen.iter_mut().for_each(|seen| seen.table.name = name.clone());
    Ok(seen)
}

/// `job` is the ID for the step's job, or the stem of the IDs if it has several.
pub(super) async fn perform(
    backend: &dyn Backend,
    step: &Step,
    sight: &Sight,
    job: &str,
) -> std::result::Result<Answer, Mishap> {
    match step {
        Step::Inspect { table, thorough } => {
            let (dataset, attachments) = futures::try_join!(backend.dataset(), backend.attachments(table, *thorough))?;
            return Ok(Answer::Inspection(dataset, attachments));
        }
        Step::TryRename { resource } => {
            return Ok(Answer::Harms(try_rename(backend, &sight.names, resource, job).await?));
        }
        Step::Sweep => sweep(backend, &sight.names, job).await?,
        Step::Measure { table } => return Ok(Answer::Partitions(backend.partitions(table).await?)),
        Step::Fence => fence(backend, sight).await?,
        Step::Create { resource, .. } => drop(backend.create(resource).await?),
        Step::Grant { from, to } => grant(backend, from, to).await?,
        Step::Patch { table, changes, fields, .. } => {
            let seen = sight.find(table).expect("a patch is decided for a table in sight");
            return Ok(Answer::Patched(Box::new(patch(backend, seen, changes, fields).await?)));
        }
        Step::Query(statement) => {
            let Ran { census, filtered, masked } = backend.run(statement, job).await?;
            // An UPDATE under row-level security either sees every row or fails.
            if filtered && !matches!(statement, Statement::Rewrite { .. }) {
                return Err(Mishap::Refusal(obstacles::ROW_POLICIES.to_owned()));
            }
            return if masked {
                Err(Mishap::Refusal(obstacles::MASKED.to_owned()))
            } else {
                Ok(Answer::Census(census))
            };
        }
        Step::Rename { from, to, .. } => {
            drop(backend.run(&Statement::Rename { from: from.clone(), to: to.clone() }, job).await?)
        }
        Step::Drop { table } => drop(backend.run(&Statement::Drop { table: table.clone() }, job).await?),
    }
    Ok(Answer::Done)
}

async fn patch(backend: &dyn Backend, seen: &Seen, changes: &[Change], fields: &Map<String, Value>) -> Result<Seen> {
    let (name, partitioning) = (&seen.table.name, seen.table.layout.partitioning.clone());
    let write = Write { target: Target::Table(name.clone()), via: Via::Api, changes: changes.to_vec(), partitioning };
    let mut body = write.patch_body();
    for (key, value) in fields {
        body[key] = value.clone();
    }
    Seen::new(backend.patch(name, &body, seen.table.etag()).await?)
}

async fn grant(backend: &dyn Backend, from: &TableRef, to: &TableRef) -> Result<()> {
    let (wanted, present) = futures::try_join!(backend.grants(from), backend.grants(to))?;
    let Some(policy) = resource::regrant(&wanted, &present) else { return Ok(()) };
    match resource::regrant(&wanted, &backend.set_grants(to, &policy).await?) {
        None => Ok(()),
        Some(_) => Err(Error::new(ErrorKind::Rejected, format!("a write did not stick: the grants of {to} differ"))),
    }
}

/// Settles every job of the attempts before this one.
async fn fence(backend: &dyn Backend, sight: &Sight) -> Result<()> {
    let Some(record) = sight.record() else { return Ok(()) };
    let settle = |attempt| async move {
        let mut n = 0;
        while backend.fence(&job_id(&sight.names, &record.id, attempt, n)).await? {
            n += 1;
        }
        Ok(())
    };
    futures::future::try_join_all((0..record.token.attempt).map(settle)).await.map(drop)
}

/// Drops the probes that an interrupted run left. They never hold a row, so one that does is not ours.
async fn sweep(backend: &dyn Backend, names: &Names, job: &str) -> Result<()> {
    for (n, name) in names.probes.iter().enumerate() {
        if get(backend, name).await?.is_some_and(|probe| probe.size().rows == 0 && !probe.table.is_streaming()) {
            if_exists(backend.run(&Statement::Drop { table: name.clone() }, &format!("{job}_{n}")).await)?;
        }
    }
    Ok(())
}

/// A probe comes before the claim, so a job of a killed run can still rename or drop it. Then it is tried again.
async fn try_rename(backend: &dyn Backend, names: &Names, resource: &Value, job: &str) -> Result<Vec<String>> {
    let mut tries = 0;
    loop {
        tries += 1;
        match probe(backend, names, resource, &format!("{job}_try{tries}")).await {
            Err(error) if tries < 3 && matches!(error.kind, ErrorKind::NotFound | ErrorKind::Duplicate) => {}
            result => return result,
        }
    }
}

async fn probe(backend: &dyn Backend, names: &Names, resource: &Value, job: &str) -> Result<Vec<String>> {
    sweep(backend, names, &format!("{job}_before")).await?;
    let [from, to] = names.probes.clone();
    let tried = async {
        let mut before = Seen::new(backend.create(resource).await?)?;
        if before.table.layout.expiration != Expiration::Never {
            let clear = Change::Expiration { from: before.table.layout.expiration, to: Expiration::Never };
            before = patch(backend, &before, &[clear], &Map::new()).await?;
        }
        if before.table.layout.expiration != Expiration::Never {
            let message = format!("a write did not stick: {from} keeps the dataset's default partition expiration");
            return Err(Error::new(ErrorKind::Rejected, message));
        }
        backend.run(&Statement::Rename { from, to: to.clone() }, job).await?;
        let vanished = || Error::new(ErrorKind::NotFound, "it vanished; check the dataset's default expirations");
        Ok(obstacles::rename_harms(&before, &get(backend, &to).await?.ok_or_else(vanished)?))
    };
    let harms = tried.await;
    let swept = sweep(backend, names, &format!("{job}_after")).await;
    harms.and_then(|harms| swept.map(|()| harms))
}
