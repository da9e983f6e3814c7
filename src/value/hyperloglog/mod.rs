//! HyperLogLog counters, as strings in Redis's byte format.
//!
//! A 16-byte header (`HYLL`, the encoding, three spare bytes and the cached estimate) precedes 16,384
//! registers, which are run-length coded while [`sparse`] and six bits each once [`dense`]. Clients can
//! write any bytes, so nothing here trusts them.

mod dense;
mod estimate;
mod sparse;
#[cfg(test)]
mod tests;

const INDEX_BITS: u32 = 14;
const REGISTERS: usize = 1 << INDEX_BITS;
/// The bits of a hash that are left to find a run of zeros in.
const RUN_BITS: u32 = u64::BITS - INDEX_BITS;
const HASH_SEED: u64 = 0xadc8_3b19;

const MAGIC: &[u8] = b"HYLL";
const ENCODING_AT: usize = 4;
const DENSE: u8 = 0;
const SPARSE: u8 = 1;
const CACHE_AT: usize = 8;
/// Set in the header's last byte when the cached estimate is out of date.
const STALE: u8 = 0x80;
const HEADER_BYTES: usize = 16;

/// Why a string cannot be used as a counter.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Fault {
    /// The header or the length is wrong.
    NotACounter,
    /// The runs do not add up to the registers.
    Corrupt,
}

fn is_dense(counter: &[u8]) -> Result<bool, Fault> {
    let (header, body) = counter.split_at_checked(HEADER_BYTES).ok_or(Fault::NotACounter)?;
    match (header.starts_with(MAGIC), header[ENCODING_AT]) {
        (true, DENSE) if body.len() == dense::BYTES => Ok(true),
        (true, SPARSE) => Ok(false),
        _ => Err(Fault::NotACounter),
    }
}

/// Checks the header and the length.
pub(crate) fn validate(counter: &[u8]) -> Result<(), Fault> {
    is_dense(counter).map(drop)
}

/// Makes a missing key's empty string a counter that has seen nothing.
pub(crate) fn start_if_empty(counter: &mut Vec<u8>) {
    if counter.is_empty() {
        counter.extend_from_slice(MAGIC);
        counter.resize(HEADER_BYTES, 0);
        (counter[ENCODING_AT], counter[HEADER_BYTES - 1]) = (SPARSE, STALE);
        sparse::write_run(0, REGISTERS, |code| counter.push(code));
    }
}

/// What one element contributes: a register, and the least value that it must have.
#[derive(Clone, Copy)]
pub(crate) struct Observation {
    index: usize,
    value: u8,
}

impl Observation {
    pub(crate) fn of(element: &[u8]) -> Self {
        let hash = murmur2::murmur64a(element, HASH_SEED);
        let zeros = (hash >> INDEX_BITS | 1 << RUN_BITS).trailing_zeros();
        Observation { index: hash as usize % REGISTERS, value: zeros as u8 + 1 }
    }
}

/// Starts loading the register for an element, if `counter` has the size of a dense one.
pub(super) fn prefetch_register(counter: &[u8], element: &[u8]) {
    if counter.len() == HEADER_BYTES + dense::BYTES {
        crate::raw::prefetch(
            &counter[HEADER_BYTES + Observation::of(element).index * dense::BYTES / REGISTERS],
        );
    }
}

/// An observation that would change a counter, and where, if that is sparse.
pub(crate) struct News(Observation, Option<sparse::Found>);

impl News {
    /// `None` if the register is high enough already.
    #[inline]
    pub(crate) fn of(counter: &[u8], seen: Observation) -> Result<Option<News>, Fault> {
        if is_dense(counter)? {
            return Ok(
                (dense::get(&counter[HEADER_BYTES..], seen.index) < seen.value).then_some(News(seen, None))
            );
        }
        let found = sparse::find(&counter[HEADER_BYTES..], seen.index)?;
        Ok((found.value < seen.value).then_some(News(seen, Some(found))))
    }

    /// Changes the counter that it was found in, which becomes dense when it outgrows the sparse form.
    pub(crate) fn record(self, counter: &mut Vec<u8>) -> Result<(), Fault> {
        let News(seen, found) = self;
        if found.is_some_and(|found| !sparse::raise(counter, found, seen)) {
            make_dense(counter)?;
        }
        if counter[ENCODING_AT] == DENSE {
            dense::raise(&mut counter[HEADER_BYTES..], seen);
        }
        counter[HEADER_BYTES - 1] |= STALE;
        Ok(())
    }
}

/// Raises a register if it is lower.
pub(crate) fn record(counter: &mut Vec<u8>, seen: Observation) -> Result<(), Fault> {
    News::of(counter, seen)?.map_or(Ok(()), |news| news.record(counter))
}

#[cold]
fn make_dense(counter: &mut Vec<u8>) -> Result<(), Fault> {
    let mut union = Union::default();
    union.absorb(counter)?;
    union.write_dense(counter);
    Ok(())
}

/// The estimate in the header, if nothing was added since it was stored.
pub(crate) fn cached_estimate(counter: &[u8]) -> Result<Option<u64>, Fault> {
    validate(counter)?;
    let cache = counter[CACHE_AT..].first_chunk().filter(|_| counter[HEADER_BYTES - 1] & STALE == 0);
    Ok(cache.copied().map(u64::from_le_bytes))
}

/// Works out one counter's estimate. A sparse one takes time in proportion to its bytes.
pub(crate) fn estimate(counter: &[u8]) -> Result<u64, Fault> {
    Ok(estimate::from_histogram(&match is_dense(counter)? {
        true => dense::histogram(&counter[HEADER_BYTES..]),
        false => sparse::histogram(&counter[HEADER_BYTES..])?,
    }))
}

/// Stores an estimate in a valid counter's header.
pub(crate) fn cache_estimate(counter: &mut [u8], estimate: u64) {
    counter[CACHE_AT..HEADER_BYTES].copy_from_slice(&estimate.to_le_bytes());
}

/// The registers of any number of counters taken together, laid out as in a dense one.
#[derive(Default)]
pub(crate) struct Union {
    /// Empty before the first counter.
    registers: Vec<u8>,
    any_dense: bool,
}

impl Union {
    pub(crate) fn absorb(&mut self, counter: &[u8]) -> Result<(), Fault> {
        if !is_dense(counter)? {
            self.registers.resize(dense::BYTES, 0);
            return sparse::raise_all(&counter[HEADER_BYTES..], &mut self.registers);
        }
        self.any_dense = true;
        if self.registers.is_empty() {
            self.registers.extend_from_slice(&counter[HEADER_BYTES..]);
        } else {
            dense::raise_all(&mut self.registers, &counter[HEADER_BYTES..]);
        }
        Ok(())
    }

    /// About how many distinct elements were seen. The standard error is 0.81%.
    pub(crate) fn estimate(&self) -> u64 {
        if self.registers.is_empty() {
            0
        } else {
            estimate::from_histogram(&dense::histogram(&self.registers))
        }
    }

    /// Makes `counter`, which is new or was absorbed, count everything that the union does.
    pub(crate) fn merge_into(&self, counter: &mut Vec<u8>) -> Result<(), Fault> {
        if self.any_dense {
            self.write_dense(counter);
        } else {
            // Finding a register in a sparse counter is slow, so those that would not change are left out.
            let mut own = Union::default();
            own.absorb(counter)?;
            dense::above(&self.registers, &own.registers).try_for_each(|seen| record(counter, seen))?;
        }
        counter[HEADER_BYTES - 1] |= STALE;
        Ok(())
    }

    fn write_dense(&self, counter: &mut Vec<u8>) {
        counter.truncate(HEADER_BYTES);
        counter[ENCODING_AT] = DENSE;
        counter.reserve_exact(dense::BYTES);
        counter.extend_from_slice(&self.registers);
    }
}
