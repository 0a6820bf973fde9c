//! One method's rate limit: a token bucket that slows when BigQuery throttles it, and recovers.
//!
//! The quota is shared with the user's other tools, so the documented rate is only a ceiling.
//! `governor` cannot change its rate once built, hence a bucket of our own.

use std::{sync::Mutex, time::Duration};

use tokio::time::{Instant, sleep};

/// A burst opens connections, so it arrives later than the calls behind it do. Holding the refill
/// back this long keeps those from reaching the server's bucket before it has refilled.
const HEAD_START: Duration = Duration::from_millis(40);
/// The rate is judged anew after this long and this many answers.
const WINDOW: (Duration, u32) = (Duration::from_millis(500), 20);
/// The next rate is the accepted rate times this, so throttling that does not depend on our pace
/// slows nothing until it hits over a quarter of all calls.
const PROBE: f64 = 1.4;
/// The lowest rate, as a part of the ceiling. Below it, each call's own backoff does the slowing.
const SLOWEST: f64 = 0.25;

pub(super) struct Pace {
    /// Callers queue here, so that only the first one sleeps and a new rate applies to all the rest.
    queue: tokio::sync::Mutex<()>,
    bucket: Mutex<Bucket>,
}

impl Pace {
    pub fn new(per_second: u32) -> Self {
        Self { queue: tokio::sync::Mutex::default(), bucket: Mutex::new(Bucket::new(per_second, Instant::now())) }
    }

    /// Waits until one more call may be sent.
    pub async fn admit(&self) {
        let _turn = self.queue.lock().await;
        loop {
            let Some(wait) = self.bucket.lock().unwrap().take(Instant::now()) else { return };
            sleep(wait).await;
        }
    }

    pub fn answered(&self, throttled: bool) {
        self.bucket.lock().unwrap().answered(throttled, Instant::now());
    }
}

/// Holds one second's worth of calls.
struct Bucket {
    ceiling: f64,
    rate: f64,
    tokens: f64,
    refilled: Instant,
    window_began: Instant,
    answers: u32,
    accepted: u32,
}

impl Bucket {
    fn new(per_second: u32, now: Instant) -> Self {
        let rate = f64::from(per_second);
        Self { ceiling: rate, rate, tokens: rate, refilled: now, window_began: now, answers: 0, accepted: 0 }
    }

    /// Takes a token, or says how long until there is one.
    fn take(&mut self, now: Instant) -> Option<Duration> {
        self.tokens += now.saturating_duration_since(self.refilled).as_secs_f64() * self.rate;
        self.refilled = self.refilled.max(now);
        if self.tokens >= self.rate {
            (self.tokens, self.refilled) = (self.rate, now + HEAD_START);
        }
        if self.tokens >= 1.0 {
            self.tokens -= 1.0;
            return None;
        }
        let refill = Duration::from_secs_f64((1.0 - self.tokens) / self.rate);
        Some((self.refilled - now + refill).max(Duration::from_micros(100)))
    }

    fn answered(&mut self, throttled: bool, now: Instant) {
        self.answers += 1;
        self.accepted += u32::from(!throttled);
        if now - self.window_began < WINDOW.0 || self.answers < WINDOW.1 {
            return;
        }
        let factor = (PROBE * f64::from(self.accepted) / f64::from(self.answers)).max(0.5);
        self.rate = (self.rate * factor).clamp(SLOWEST * self.ceiling, self.ceiling);
        (self.window_began, self.answers, self.accepted) = (now, 0, 0);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Sends as fast as the bucket allows for some simulated seconds. Returns (sent, throttled).
    fn drive(
        bucket: &mut Bucket,
        now: &mut Instant,
        seconds: u64,
        mut throttles: impl FnMut(Instant) -> bool,
    ) -> (u32, u32) {
        let end = *now + Duration::from_secs(seconds);
        let (mut sent, mut throttled) = (0, 0);
        while *now < end {
            if let Some(wait) = bucket.take(*now) {
                *now += wait;
                continue;
            }
            let refused = throttles(*now);
            bucket.answered(refused, *now);
            sent += 1;
            throttled += u32::from(refused);
        }
        (sent, throttled)
    }

    #[test]
    fn a_whole_burst_goes_at_once_and_then_the_quota_holds() {
        let mut now = Instant::now();
        let mut bucket = Bucket::new(100, now);
        assert_eq!(std::iter::repeat_with(|| bucket.take(now)).take_while(Option::is_none).count(), 100);
        let (sent, _) = drive(&mut bucket, &mut now, 10, |_| false);
        assert!((990..=1000).contains(&sent), "{sent}");
    }

    #[test]
    fn it_slows_to_what_is_left_of_a_shared_quota_and_recovers() {
        let mut now = Instant::now();
        let (mut bucket, mut server) = (Bucket::new(100, now), Bucket::new(30, now));
        drive(&mut bucket, &mut now, 5, |at| server.take(at).is_some());
        let (sent, throttled) = drive(&mut bucket, &mut now, 20, |at| server.take(at).is_some());
        assert!(sent < 900 && sent - throttled > 580, "{sent} sent, {throttled} throttled");
        drive(&mut bucket, &mut now, 5, |_| false);
        assert_eq!(bucket.rate, 100.0);
    }

    #[test]
    fn random_throttling_of_a_fifth_costs_little() {
        let (mut now, mut dice) = (Instant::now(), fastrand::Rng::with_seed(1));
        let (sent, _) = drive(&mut Bucket::new(100, now), &mut now, 60, |_| dice.u8(..5) == 0);
        assert!(sent > 5800, "{sent}");
    }
}
