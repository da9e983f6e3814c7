//! Seeds for random tests. `EBBTIDE_SEED` repeats a failure, and `EBBTIDE_ROUNDS` asks for more rounds.

use std::ops::Range;

use fastrand::Rng;

/// A number from the environment.
pub(crate) fn setting(name: &str, default: u64) -> u64 {
    std::env::var(name).map_or(default, |value| value.parse().expect(name))
}

/// The seeds of a test that takes `rounds` by default.
pub(crate) fn seeds(rounds: u64) -> Range<u64> {
    let first = setting("EBBTIDE_SEED", 0);
    first..first + setting("EBBTIDE_ROUNDS", rounds)
}

/// A generator with a new seed on each run, which is printed.
pub(crate) fn seeded() -> Rng {
    let seed = setting("EBBTIDE_SEED", fastrand::u64(..));
    println!("seed {seed}");
    Rng::with_seed(seed)
}
