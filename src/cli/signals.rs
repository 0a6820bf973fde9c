//! Ctrl-C and SIGTERM as cancellation, for commands that must not die in the middle of a write.

use std::io;

use tokio_util::sync::CancellationToken;

/// From now on each signal cancels the next of these tokens. One more than that ends the process.
pub fn cancel_in_turn(tokens: Vec<CancellationToken>) -> io::Result<()> {
    let mut signals = Signals::listen()?;
    tokio::spawn(async move {
        for token in tokens {
            signals.next().await;
            tracing::warn!("stopping: writes in flight are seen through first");
            token.cancel();
        }
        signals.next().await;
        std::process::exit(super::Exit::Error as i32);
    });
    Ok(())
}

#[cfg(unix)]
struct Signals([tokio::signal::unix::Signal; 2]);

#[cfg(unix)]
impl Signals {
    fn listen() -> io::Result<Self> {
        use tokio::signal::unix::{SignalKind, signal};
        Ok(Self([signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?]))
    }

    async fn next(&mut self) {
        let [interrupt, terminate] = &mut self.0;
        tokio::select! {
            _ = interrupt.recv() => {}
            _ = terminate.recv() => {}
        }
    }
}

#[cfg(windows)]
struct Signals(tokio::signal::windows::CtrlC);

#[cfg(windows)]
impl Signals {
    fn listen() -> io::Result<Self> {
        tokio::signal::windows::ctrl_c().map(Self)
    }

    async fn next(&mut self) {
        self.0.recv().await;
    }
}
