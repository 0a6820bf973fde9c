//! `validate`, `plan`, `apply`, `drift`, `import`, `explain` and `snapshot`, through the binary.

mod changes;
mod consent;
mod damaged;
mod import;
mod limits;
mod observing;
mod ordinary_files;
mod output;
mod patterns;
mod properties;
mod saved_plans;
mod snapshots;
mod validate;
mod writing;
