//! A fixed-window rate limiter shared by several threads. Windows that have ended free their own memory.
//!
//! `cargo run --example rate_limiter`

use std::thread;
use std::time::Duration;

use ebbtide::{Db, Keyspace, Ttl};

const WINDOW: Duration = Duration::from_secs(1);
const REQUESTS_PER_WINDOW: i64 = 100;

fn allow(counters: &Db, client: &str) -> ebbtide::Result<bool> {
    Ok(counters.increment_with_ttl(client, 1, WINDOW)? <= REQUESTS_PER_WINDOW)
}

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let counters = Keyspace::builder().build()?.db(0)?;
    let burst =
        || (0..100).map(|_| allow(&counters, "client-1").map(usize::from)).sum::<ebbtide::Result<usize>>();
    let allowed = thread::scope(|scope| {
        let threads = [(); 4].map(|()| scope.spawn(burst));
        threads
            .into_iter()
            .map(|thread| thread.join().expect("no burst panics"))
            .sum::<ebbtide::Result<usize>>()
    })?;
    println!("{allowed} of 400 requests allowed");

    if let Ttl::Remaining(wait) = counters.ttl("client-1")? {
        println!("retry after {wait:?}");
        thread::sleep(wait + Duration::from_millis(20));
    }
    println!("{} counters left; allowed again: {}", counters.len()?, allow(&counters, "client-1")?);
    Ok(())
}
