//! Running in production: the operator, the webhook, and what `deploy/` ships.

mod action;
mod fake_itself;
mod operator;
mod roles;
mod watch;
mod webhook;
