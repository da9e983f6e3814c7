//! `math.random` and `math.randomseed`, with a generator for each run so that a seed does not outlast its
//! script.
//!
//! The generator is POSIX's `lrand48`, which gives a seeded script the same numbers as on Valkey.

use super::{Arguments, Library};
use crate::raw::lua::{Error, Result, Stack};
use crate::server::script::run::RUN;

pub(super) fn install(stack: &mut Stack) -> Result<()> {
    let mut library = Library::open(stack, "math")?;
    library.define("random", |stack| stack.push(random(stack)?))?;
    library.define("randomseed", |stack| {
        let seed = u64::from(stack.integer(1)? as u32);
        RUN.with(|run| run.random = Some(seed << 16 | 0x330E));
        Ok(())
    })
}

/// At least zero and less than one.
fn next_fraction() -> f64 {
    let state = RUN.with(|run| {
        let previous = run.random.unwrap_or_else(|| fastrand::u64(..));
        *run.random.insert(previous.wrapping_mul(0x5_DEEC_E66D).wrapping_add(0xB) & ((1 << 48) - 1))
    });
    ((state >> 17) % i32::MAX as u64) as f64 / f64::from(i32::MAX)
}

fn random(stack: &Stack) -> Result<f64> {
    let (low, high) = match stack.arguments() {
        0 => return Ok(next_fraction()),
        1 => (1.0, stack.number(1)?.trunc()),
        2 => (stack.number(1)?.trunc(), stack.number(2)?.trunc()),
        _ => return Err(Error::located("wrong number of arguments")),
    };
    if low > high {
        return Err(stack.bad(stack.arguments(), "interval is empty"));
    }
    Ok((next_fraction() * (high - low + 1.0)).floor() + low)
}
