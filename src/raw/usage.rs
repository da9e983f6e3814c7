//! The processor time that this process has used.

use std::time::Duration;

/// In its own code, and in the kernel.
pub(crate) fn cpu_times() -> (Duration, Duration) {
    // SAFETY: the record is plain numbers, for which zeros are valid, and the call writes nothing else.
    let usage = unsafe {
        let mut usage: libc::rusage = std::mem::zeroed();
        libc::getrusage(libc::RUSAGE_SELF, &mut usage);
        usage
    };
    let duration = |time: libc::timeval| Duration::new(time.tv_sec as u64, time.tv_usec as u32 * 1000);
    (duration(usage.ru_utime), duration(usage.ru_stime))
}
