//! Being awake, with warm caches, when the next frame arrives.

use std::{
    fs::File,
    io::{self, Read},
    ops::Range,
    os::fd::{AsRawFd, FromRawFd},
    time::Duration,
};

use tokio::io::{Interest, unix::AsyncFd};

/// Locks on to the sender's period and phase. Times are seconds since the start.
pub struct Pace {
    bin: f64,
    period: f64,
    due: f64,
    misses: u32,
    half_window: f64,
}

impl Pace {
    pub fn new(bin: Duration, spin_percent: f64) -> Self {
        let bin = bin.as_secs_f64();
        Self { bin, period: bin, due: 0.0, misses: u32::MAX, half_window: bin * spin_percent / 200.0 }
    }

    pub fn frame_arrived(&mut self, time: Duration) {
        let error = time.as_secs_f64() - self.due;
        self.misses = if error.abs() < self.bin / 4.0 { 0 } else { self.misses.saturating_add(1) };
        // One late frame barely moves the phase; two in a row mean a new one.
        let pull = if self.misses == 0 { error.clamp(-self.bin / 20.0, self.bin / 20.0) } else { 0.0 };
        self.period = (self.period + pull / 16.0).clamp(0.8 * self.bin, 1.25 * self.bin);
        self.due = self.period + if self.misses < 2 { self.due + pull / 2.0 } else { time.as_secs_f64() };
    }

    /// When to poll instead of sleeping; never for a sender that keeps no steady pace.
    pub fn window(&self) -> Option<Range<Duration>> {
        let at = |offset: f64| Duration::from_secs_f64((self.due + offset).max(0.0));
        (self.misses < 2 && self.half_window > 0.0).then(|| at(-self.half_window)..at(self.half_window))
    }
}

/// A timer good to microseconds, where the runtime's own rounds up to milliseconds.
pub struct Alarm {
    timer: AsyncFd<File>,
    set_for: Option<Duration>,
}

impl Alarm {
    pub fn new() -> io::Result<Self> {
        // SAFETY: the call takes no pointers.
        let fd =
            unsafe { libc::timerfd_create(libc::CLOCK_MONOTONIC, libc::TFD_NONBLOCK | libc::TFD_CLOEXEC) };
        if fd < 0 {
            return Err(io::Error::last_os_error());
        }
        // SAFETY: the descriptor is open and has no other owner, and the file keeps it until it is dropped.
        let timer = unsafe { AsyncFd::register_with_interest(File::from_raw_fd(fd), Interest::READABLE) }?;
        Ok(Self { timer, set_for: None })
    }

    /// Both times are on one clock of the caller's.
    pub async fn wait(&mut self, until: Duration, now: Duration) -> io::Result<()> {
        if self.set_for.replace(until) != Some(until) {
            // Zero would disarm the timer.
            let delay = until.saturating_sub(now).max(Duration::from_nanos(1));
            let it_value =
                libc::timespec { tv_sec: delay.as_secs() as _, tv_nsec: delay.subsec_nanos().into() };
            let setting =
                libc::itimerspec { it_interval: libc::timespec { tv_sec: 0, tv_nsec: 0 }, it_value };
            // SAFETY: `setting` outlives the call, and the old setting may be null.
            if unsafe {
                libc::timerfd_settime(self.timer.as_raw_fd(), 0, &raw const setting, std::ptr::null_mut())
            } < 0
            {
                return Err(io::Error::last_os_error());
            }
        }
        self.timer.async_io(Interest::READABLE, |mut timer| timer.read(&mut [0; 8])).await?;
        self.set_for = None;
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn frames_inside_the_window(arrivals: impl Iterator<Item = f64>) -> usize {
        let mut pace = Pace::new(Duration::from_millis(20), 6.0);
        let expected = |time: &Duration| {
            let inside = pace.window().is_some_and(|window| window.contains(time));
            pace.frame_arrived(*time);
            inside
        };
        arrivals.map(Duration::from_secs_f64).filter(expected).count()
    }

    #[test]
    fn follows_a_slow_clock_through_late_frames() {
        let late = |frame: i32| if frame % 50 == 49 { 0.008 } else { 0.0001 * f64::from(frame % 3) };
        assert!(
            frames_inside_the_window((0..1000).map(|frame| 1.0 + 0.0204 * f64::from(frame) + late(frame)))
                > 950
        );
    }

    #[test]
    fn does_not_spin_for_a_rig_in_lockstep() {
        assert_eq!(frames_inside_the_window((0..1000).map(|frame| 1.0 + 0.0001 * f64::from(frame))), 0);
    }
}
