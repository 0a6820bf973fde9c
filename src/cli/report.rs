//! `bqpolicy report`.

use super::{Exit, Globals};

#[derive(Debug, clap::Args)]
pub struct Args {}

pub async fn run(_: &Globals, _: Args) -> anyhow::Result<Exit> {
    anyhow::bail!("not built yet")
}
