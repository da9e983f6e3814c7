//! Prefetching and byte comparison, with portable forms for other processors.

/// Starts loading the cache line that holds `target`.
#[inline(always)]
pub(crate) fn prefetch<T>(target: &T) {
    prefetch_address(std::ptr::from_ref(target).addr());
}

/// Starts loading every line of `target`.
#[inline(always)]
pub(crate) fn prefetch_whole<T>(target: &T) -> &T {
    let start = std::ptr::from_ref(target).addr();
    (0..size_of::<T>()).step_by(64).chain([size_of::<T>() - 1]).for_each(|at| prefetch_address(start + at));
    target
}

/// Prefetches the lines that hold the start of `bytes`.
#[inline]
pub(crate) fn prefetch_bytes(bytes: &[u8]) {
    prefetch_run(bytes.as_ptr().addr(), bytes.len());
}

#[inline(always)]
fn prefetch_run(start: usize, bytes: usize) {
    const LINE_BYTES: usize = 64;
    /// Beyond this the processor follows a read by itself.
    const MOST_BYTES: usize = 1024;
    let mut line = start & !(LINE_BYTES - 1);
    while line < start + bytes.min(MOST_BYTES) {
        prefetch_address(line);
        line += LINE_BYTES;
    }
}

/// Runs of memory to prefetch later, when the lock that they were found under is gone.
#[derive(Default)]
pub(crate) struct Lines(smallvec::SmallVec<[(usize, usize); 128]>);

impl Lines {
    #[inline(always)]
    pub(crate) fn add<T>(&mut self, start: *const T, bytes: usize) {
        self.0.push((start.addr(), bytes));
    }

    /// Leaves it empty.
    pub(crate) fn prefetch(&mut self) {
        self.0.iter().for_each(|&(start, bytes)| prefetch_run(start, bytes));
        self.0.clear();
    }
}

/// Any address will do, mapped or not.
#[inline(always)]
pub(crate) fn prefetch_address(address: usize) {
    let address = std::ptr::without_provenance::<i8>(address);
    #[cfg(target_arch = "x86_64")]
    // SAFETY: SSE is part of x86-64, and a prefetch never faults and changes nothing that a program can see.
    unsafe {
        std::arch::x86_64::_mm_prefetch::<{ std::arch::x86_64::_MM_HINT_T0 }>(address);
    }
    #[cfg(target_arch = "aarch64")]
    // SAFETY: PRFM is part of the base instruction set, never faults and writes nothing.
    unsafe {
        std::arch::asm!("prfm pldl1keep, [{}]", in(reg) address, options(nostack, readonly, preserves_flags));
    }
    let _ = address;
}

/// Runs `work` compiled for the widest vectors that are usual, if the processor has them. It must be inlined
/// whole to gain from that.
#[inline(always)]
pub(crate) fn with_wide_vectors<R>(work: impl FnOnce() -> R) -> R {
    #[cfg(target_arch = "x86_64")]
    if is_x86_feature_detected!("avx512vpopcntdq") && is_x86_feature_detected!("avx512bw") {
        #[target_feature(enable = "avx512vpopcntdq,avx512bw")]
        fn most_widely<R>(work: impl FnOnce() -> R) -> R {
            work()
        }
        // SAFETY: the processor has just been found to have both features.
        return unsafe { most_widely(work) };
    }
    #[cfg(target_arch = "x86_64")]
    if is_x86_feature_detected!("avx2") && is_x86_feature_detected!("popcnt") {
        #[target_feature(enable = "avx2,popcnt")]
        fn widely<R>(work: impl FnOnce() -> R) -> R {
            work()
        }
        // SAFETY: the processor has just been found to have both features.
        return unsafe { widely(work) };
    }
    work()
}

/// Equality without a call to `memcmp` for the lengths that most keys have.
#[inline(always)]
pub(crate) fn same_bytes(a: &[u8], b: &[u8]) -> bool {
    fn same_ends<const N: usize>(a: &[u8], b: &[u8]) -> bool {
        a.first_chunk::<N>() == b.first_chunk::<N>() && a.last_chunk::<N>() == b.last_chunk::<N>()
    }
    a.len() == b.len()
        && match a.len() {
            4..8 => same_ends::<4>(a, b),
            8..=16 => same_ends::<8>(a, b),
            17..=32 => same_ends::<16>(a, b),
            _ => a == b,
        }
}

/// A mask with bit `i` set where `bytes[i] == wanted`.
#[inline(always)]
pub(crate) fn matching_bytes(bytes: [u8; 16], wanted: u8) -> u32 {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: SSE2 is part of x86-64, and these instructions work on values, not on memory.
    unsafe {
        use std::arch::x86_64::{_mm_cmpeq_epi8, _mm_movemask_epi8, _mm_set1_epi8};
        _mm_movemask_epi8(_mm_cmpeq_epi8(bytemuck::cast(bytes), _mm_set1_epi8(wanted as i8))) as u32
    }
    #[cfg(not(target_arch = "x86_64"))]
    matching_bytes_portable(bytes, wanted)
}

#[cfg(any(test, not(target_arch = "x86_64")))]
#[inline(always)]
fn matching_bytes_portable(bytes: [u8; 16], wanted: u8) -> u32 {
    bytes.iter().enumerate().fold(0, |mask, (i, &byte)| mask | u32::from(byte == wanted) << i)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn vector_and_portable_matching_agree() {
        let mut rng = fastrand::Rng::with_seed(1);
        for _ in 0..1000 {
            let bytes = std::array::from_fn(|_| rng.u8(126..130));
            let wanted = rng.u8(126..130);
            prefetch(&bytes);
            assert_eq!(matching_bytes(bytes, wanted), matching_bytes_portable(bytes, wanted));
        }
    }
}
