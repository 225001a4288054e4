//! Who gets the processor, which is the decoding thread first, and how memory is held.

use std::io;

use rustix::{mm::MlockAllFlags, thread::CpuSet};

use super::config::Realtime;

/// For threads that answer the operator or write the recording.
pub const SERVING: i32 = 5;
/// For threads that compute a calibration.
pub const COMPUTING: i32 = 10;

/// Lowers the calling thread's priority, which the threads that it starts inherit.
pub fn step_back(niceness: i32) {
    // Neither needs a privilege, and decoding works without them. A batch thread does not preempt on waking.
    let _ = set_policy(libc::SCHED_BATCH, 0);
    let _ = rustix::process::nice(niceness);
}

/// Left to itself, glibc keeps a calibration's tens of megabytes for each thread that has ever computed one.
pub fn return_freed_memory() {
    #[cfg(target_env = "gnu")]
    // SAFETY: the call takes no pointers. Setting a threshold also stops glibc from raising it.
    unsafe {
        libc::mallopt(libc::M_MMAP_THRESHOLD, 256 << 10);
        libc::mallopt(libc::M_TRIM_THRESHOLD, 1 << 20);
    }
}

fn set_policy(policy: i32, sched_priority: i32) -> io::Result<()> {
    // SAFETY: a zeroed `sched_param` is valid, and the call only reads it.
    let status = unsafe {
        let mut parameters: libc::sched_param = std::mem::zeroed();
        parameters.sched_priority = sched_priority;
        libc::pthread_setschedparam(libc::pthread_self(), policy, &raw const parameters)
    };
    if status == 0 { Ok(()) } else { Err(io::Error::from_raw_os_error(status)) }
}

/// Applies the options to the calling thread, and says which of them the system refused.
pub fn step_forward(options: &Realtime) -> Vec<String> {
    let mut refusals = Vec::new();
    let mut note = |option: &str, remedy: &str, outcome: io::Result<()>| {
        refusals
            .extend(outcome.err().map(|cause| format!("realtime.{option} was refused: {cause}; {remedy}")));
    };
    if let Some(cpu) = options.cpu {
        let mut cpus = CpuSet::new();
        cpus.set(cpu);
        let pinned = rustix::thread::sched_setaffinity(None, &cpus);
        note("cpu", "name a processor that the daemon may use", pinned.map_err(Into::into));
    }
    if let Some(priority) = options.fifo_priority {
        note("fifo_priority", "raise the rtprio limit", set_policy(libc::SCHED_FIFO, priority));
    }
    if options.lock_memory {
        // Under a finite limit, locking future pages would make an allocation fail in mid-session.
        let limit = rustix::process::getrlimit(rustix::process::Resource::Memlock).current;
        let flags = MlockAllFlags::CURRENT | MlockAllFlags::FUTURE | MlockAllFlags::ONFAULT;
        let locked = match limit {
            None => rustix::mm::mlockall(flags).map_err(Into::into),
            Some(bytes) => Err(io::Error::other(format!("at most {bytes} bytes may be locked"))),
        };
        note("lock_memory", "set the memlock limit to unlimited", locked);
    }
    refusals
}
