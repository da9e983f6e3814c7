//! What this process or a server costs. A server's figures come from Linux's `/proc`, not its own accounting.

use std::fs;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result};
use rustix::time::{ClockId, clock_gettime};

/// The CPU time that the calling thread has used.
pub fn thread_cpu() -> Duration {
    clock_gettime(ClockId::ThreadCPUTime).try_into().unwrap_or_default()
}

/// The CPU time that this process has used.
pub(super) fn own_process_cpu() -> Duration {
    clock_gettime(ClockId::ProcessCPUTime).try_into().unwrap_or_default()
}

/// A process on this machine.
#[derive(Clone, Copy, Debug)]
pub struct Process(pub u32);

impl Process {
    /// The CPU time that it has used so far, in the kernel too.
    pub fn cpu(self) -> Result<Duration> {
        // The scheduler counts nanoseconds but forgets threads that have ended; `stat` is whole but coarse.
        let of_threads = self.of_each_thread("schedstat")?.iter().map(|text| numbers(text).next()).sum();
        let stat = self.read("stat")?;
        let after_name = stat.rsplit(')').next().unwrap_or_default();
        let ticks: u64 = after_name.split_whitespace().skip(11).take(4).flat_map(numbers).sum();
        let whole = ticks * (1_000_000_000 / rustix::param::clock_ticks_per_second());
        Ok(Duration::from_nanos(whole.max(Option::unwrap_or(of_threads, 0))))
    }

    /// Its resident memory.
    pub fn resident_bytes(self) -> Result<u64> {
        self.bytes("status", "VmRSS:")
    }

    /// The most resident memory that it has had.
    pub fn peak_resident_bytes(self) -> Result<u64> {
        self.bytes("status", "VmHWM:")
    }

    /// The memory of the process and of those that it has forked, counting a page that they share once.
    pub fn family_bytes(self) -> Result<u64> {
        let own = self.bytes("smaps_rollup", "Rss:")?;
        let lists = self.of_each_thread("children")?;
        let children = lists.iter().flat_map(|list| numbers(list)).map(|id| Self(id as u32));
        // A child may end between being listed and being read.
        Ok(own + children.flat_map(|child| child.bytes("smaps_rollup", "Private_Dirty:")).sum::<u64>())
    }

    fn path(self, name: &str) -> PathBuf {
        format!("/proc/{}/{name}", self.0).into()
    }

    fn read(self, name: &str) -> Result<String> {
        fs::read_to_string(self.path(name))
            .with_context(|| format!("cannot read {}", self.path(name).display()))
    }

    fn of_each_thread(self, name: &str) -> Result<Vec<String>> {
        let threads = fs::read_dir(self.path("task")).with_context(|| format!("no process {}", self.0))?;
        Ok(threads.flatten().flat_map(|thread| fs::read_to_string(thread.path().join(name))).collect())
    }

    fn bytes(self, file: &str, label: &str) -> Result<u64> {
        let kilobytes = self.read(file)?.lines().find_map(|line| numbers(line.strip_prefix(label)?).next());
        Ok(kilobytes.with_context(|| format!("process {} shows no {label}", self.0))? * 1024)
    }
}

fn numbers(text: &str) -> impl Iterator<Item = u64> {
    text.split_whitespace().flat_map(str::parse)
}
