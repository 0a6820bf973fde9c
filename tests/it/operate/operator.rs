//! A running `watch`, as Prometheus and a webhook's receiver see it.

use std::{
    io::{Read, Write},
    net::TcpStream,
    process::Command,
};

use serde_json::Value;

use crate::{
    fake::Reply,
    support::{Run, Running, World, eventually},
};

pub const SECRET: &str = "/hooks/s3cr3t";

pub struct Operator {
    pub process: Running,
    address: String,
}

impl Operator {
    /// Quick rounds and no forecast, so that every query is the loop's own.
    pub fn start(w: &World, args: &str) -> Self {
        Self::of(&mut w.command(&format!("watch --interval 30ms --listen 0 --forecast-interval 0s {args}")))
    }

    /// Returns once a round has ended.
    pub fn of(command: &mut Command) -> Self {
        let (mut process, mut address) = (Running::of(command), None);
        eventually(|| {
            assert!(!process.has_ended());
            let log = process.stderr();
            address =
                log.split_once("at http://").and_then(|(_, rest)| Some(rest.split_once("/metrics")?.0.to_owned()));
            address.is_some()
        });
        let operator = Self { process, address: address.unwrap() };
        eventually(|| operator.rounds() > 0.0);
        operator
    }

    pub fn address(&self) -> &str {
        &self.address
    }

    /// The status and the body.
    pub fn get(&self, path: &str) -> (u16, String) {
        let (mut stream, mut reply) = (TcpStream::connect(&self.address).unwrap(), String::new());
        stream.write_all(format!("GET {path} HTTP/1.0\r\n\r\n").as_bytes()).unwrap();
        stream.read_to_string(&mut reply).unwrap();
        (reply[9..12].parse().unwrap(), reply.split_once("\r\n\r\n").unwrap().1.to_owned())
    }

    /// The values of the series that start with `bqpolicy_` and then `prefix`.
    pub fn series(&self, prefix: &str) -> Vec<f64> {
        let (page, prefix) = (self.get("/metrics").1, format!("bqpolicy_{prefix}"));
        let lines = page.lines().filter(|line| line.starts_with(&prefix));
        lines.map(|line| line.rsplit_once(' ').unwrap().1.parse().unwrap()).collect()
    }

    pub fn metric(&self, prefix: &str) -> f64 {
        self.series(prefix).iter().sum()
    }

    pub fn tables(&self, state: &str) -> usize {
        self.metric(&format!("tables{{state=\"{state}\"}}")) as usize
    }

    pub fn rounds(&self) -> f64 {
        self.metric("rounds_total")
    }

    /// Waits for this many rounds that begin after now.
    pub fn wait(&self, rounds: u32) {
        let goal = self.rounds() + f64::from(rounds) + 1.0;
        eventually(|| self.rounds() >= goal);
    }

    pub fn stop(self) -> Run {
        self.process.stop(libc::SIGTERM).exits(0)
    }
}

/// Makes the fake take webhook messages too, and returns the flag that sends them there.
pub fn webhook(w: &World) -> String {
    w.fake.before(|call, _| (call.path == SECRET).then(|| Reply::ok("ok".into())));
    format!("--webhook {}{SECRET}", w.fake.url())
}

/// The messages that the webhook has taken.
pub fn messages(w: &World) -> Vec<Value> {
    w.fake.calls().into_iter().filter(|call| call.path == SECRET && call.status == 200).map(|call| call.body).collect()
}
