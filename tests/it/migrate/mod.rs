//! Migrations: on real rows in memory, and through the binary against the fake.

mod closing;
mod command;
mod memory;
mod rebuild;
mod resuming;
mod schedules;
