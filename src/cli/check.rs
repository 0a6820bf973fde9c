//! `bqpolicy check`, and the choice of tables that `forecast` and `report` share with it.

use anyhow::{Result, ensure};
use jiff::Timestamp;

use super::{Exit, Globals, globals::Backend, output};
use crate::{
    model::Selector,
    observe::{Estate, Request, observe},
    report::{self, findings, sarif},
    rulebook::Rulebook,
    standards::Reach,
    text,
};

/// Judge live tables by the standards, those that no policy names included
#[derive(Debug, clap::Args)]
#[command(after_help = "Example:\n  bqpolicy check --format sarif > bqpolicy.sarif")]
pub struct Args {
    /// Only these tables: [project.]dataset.table, with * and ?
    #[arg(value_name = "SELECTOR")]
    selectors: Vec<Selector>,
    /// The format of the result
    #[arg(long, default_value = "text", ignore_case = true)]
    format: Format,
    /// List every finding in text output
    #[arg(long)]
    all: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
enum Format {
    Text,
    Json,
    Markdown,
    Sarif,
}

pub async fn run(globals: &Globals, args: Args) -> Result<Exit> {
    let (rulebook, backend) = globals.load().await?;
    let tables = Tables::new(globals, &args.selectors, Some(&rulebook), &backend)?;
    let (warehouse, reach) = (backend.warehouse(), tables.reach(&rulebook));
    let mut estate = observe(warehouse, &rulebook.standards.request(&reach)).await;
    rulebook.standards.prepare(warehouse, &mut estate, reach).await;
    let audit = rulebook.standards.check(warehouse, &estate, reach).await;
    output::annotate(|| findings::annotations(&audit));
    match args.format {
        Format::Text => output::print_styled(|out| findings::text(out, &audit, args.all)),
        Format::Json => output::print(|out| report::json(out, &audit)),
        Format::Markdown => output::print(|out| findings::markdown(out, &audit)),
        Format::Sarif => output::print(|out| sarif::write(out, &audit)),
    }?;
    tables.refuse_idle(&estate, "that a standard covers")?;
    Ok(Exit::of(audit.summary.unknown > 0, audit.summary.errors > 0))
}

/// The selectors of a command that looks beyond the policies. None means every table of the run's projects.
pub struct Tables<'a> {
    typed: &'a [Selector],
    /// Each has its project.
    pub located: Vec<Selector>,
    is_whole: bool,
}

impl<'a> Tables<'a> {
    pub fn new(
        globals: &Globals,
        typed: &'a [Selector],
        rulebook: Option<&Rulebook>,
        backend: &Backend,
    ) -> Result<Self> {
        let projects = globals.projects(rulebook, backend);
        ensure!(
            !typed.is_empty() || !projects.is_empty(),
            "no project is named; pass --project or a selector such as 'PROJECT.*.*', or put `project:` in a policy file"
        );
        let everything = ["*.*".parse()?];
        let located = globals.located(if typed.is_empty() { &everything } else { typed }, rulebook, backend)?;
        let mut named = rulebook.iter().flat_map(|rulebook| &rulebook.policies.projects);
        Ok(Self { typed, located, is_whole: typed.is_empty() && named.all(|project| projects.contains(project)) })
    }

    pub fn reach<'b>(&'b self, rulebook: &'b Rulebook) -> Reach<'b> {
        Reach {
            policies: &rulebook.policies,
            selectors: &self.located,
            is_whole: self.is_whole,
            today: text::date(Timestamp::now()),
        }
    }

    /// Asks for all of them. A dataset that the policy set names outright is fetched outright, as a listing may hide it.
    pub fn request(&self, rulebook: Option<&Rulebook>) -> Request<'static> {
        let mut request = Request::of(&self.located);
        for set in rulebook.iter().map(|rulebook| &rulebook.policies) {
            let scopes = set
                .tables
                .all()
                .iter()
                .map(|entry| &entry.scope)
                .chain(set.standards.iter().map(|standard| &standard.scope));
            let names = scopes.flat_map(|scope| &scope.tables).filter(|name| name.value.dataset.literal().is_some());
            let narrowed =
                names.flat_map(|name| self.located.iter().filter_map(|selector| name.value.narrow(selector)));
            narrowed.for_each(|name| request.tables(&name, &[]));
        }
        request
    }

    /// A misspelt selector must not read as a clean result.
    pub fn refuse_idle(&self, estate: &Estate, which: &str) -> Result<()> {
        for selector in self.typed {
            let is_seen = estate.matched_by(selector).next().is_some() || estate.may_hide(selector);
            ensure!(is_seen, "{selector} matches no live table {which}");
        }
        Ok(())
    }
}
