//! The whole policy set of a run, loaded and checked: policies, standards and waivers.

use std::path::Path;

use crate::{
    policy::{self, Diagnostic, PolicySet},
    standards::Standards,
    text,
};

pub struct Rulebook {
    pub policies: PolicySet,
    pub standards: Standards,
    pub warnings: Vec<Diagnostic>,
}

/// Every problem of a policy set that has errors, sorted by place.
#[derive(Debug, thiserror::Error)]
#[error("the policies have {}", text::count(self.0.iter().filter(|problem| problem.is_error()).count(), "error"))]
pub struct Invalid(pub Vec<Diagnostic>);

impl Rulebook {
    /// Fails with [`Invalid`] if any file has an error: a file left out may be the one that protects a table.
    pub fn load(root: &Path) -> anyhow::Result<Self> {
        let (files, mut diagnostics) = policy::read_files(root)?;
        let (policies, problems) = PolicySet::parse(files);
        let (standards, more) = Standards::compile(&policies);
        diagnostics.extend(problems.into_iter().chain(more));
        diagnostics.sort();
        diagnostics.dedup();
        if diagnostics.iter().any(Diagnostic::is_error) {
            return Err(Invalid(diagnostics).into());
        }
        anyhow::ensure!(
            !policies.is_empty(),
            "{} holds no policy or standard; write one in a .yaml file, or make them with `bqpolicy import`",
            root.display()
        );
        Ok(Self { policies, standards, warnings: diagnostics })
    }
}
