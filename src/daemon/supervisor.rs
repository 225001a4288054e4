//! Watches the decoding thread, and keeps systemd informed.

use std::{sync::atomic::Ordering::Relaxed, thread::JoinHandle, time::Duration};

use anyhow::{Result, anyhow};
use sd_notify::NotifyState;

use super::{events::POLL_INTERVAL, lock, operator::Operator};

/// Three seconds, counted in polls so that time for which the whole process was frozen does not count.
const HUNG_AFTER_POLLS: u32 = 60;
const WATCHDOG_POLLS: u32 = 5;
/// How long `/healthz` reports a failure before the process ends.
const LAST_WORDS: Duration = Duration::from_secs(2);

/// Returns only when decoding has failed.
pub async fn watch(operator: &Operator, decoding: &JoinHandle<()>) -> anyhow::Error {
    notify(NotifyState::Ready);
    let failure = loop {
        if let Err(failure) = await_pulse(operator, decoding).await {
            break failure;
        }
        notify(NotifyState::Watchdog);
    };
    operator.healthy.store(false, Relaxed);
    tracing::error!("{failure}");
    tokio::time::sleep(LAST_WORDS).await;
    failure
}

async fn await_pulse(operator: &Operator, decoding: &JoinHandle<()>) -> Result<()> {
    let pulse = operator.vitals.pulse.load(Relaxed);
    for poll in 1..=HUNG_AFTER_POLLS {
        tokio::time::sleep(POLL_INTERVAL).await;
        lock(&operator.monitor).catch_up();
        if decoding.is_finished() {
            return Err(anyhow!("the decoding thread died"));
        }
        if poll >= WATCHDOG_POLLS && operator.vitals.pulse.load(Relaxed) != pulse {
            return Ok(());
        }
    }
    Err(anyhow!("the decoding thread hangs"))
}

/// Does nothing outside systemd.
pub fn notify(state: NotifyState) {
    let _ = sd_notify::notify(&[state]);
}
