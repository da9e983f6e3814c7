//! A session store: each request renews its session, and an idle one is cleaned up on time.
//!
//! `cargo run --example session_store`

use std::sync::mpsc;
use std::time::Duration;

use ebbtide::{Db, Keyspace, Value};

const IDLE_LIMIT: Duration = Duration::from_millis(300);

struct Sessions(Db);

impl Sessions {
    fn log_in(&self, token: &str, user: &str) -> ebbtide::Result<()> {
        self.0.set_with_ttl(token, user, IDLE_LIMIT)
    }

    /// The session's user, if it is still open. Renewing a deadline touches no index, so it is cheap.
    fn user(&self, token: &str) -> ebbtide::Result<Option<Value>> {
        if self.0.expire(token, IDLE_LIMIT)? { self.0.get(token) } else { Ok(None) }
    }
}

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let (sender, timed_out) = mpsc::channel();
    let keyspace = Keyspace::builder().on_expiry(move |session| drop(sender.send(session))).build()?;
    let sessions = Sessions(keyspace.db(0)?);
    sessions.log_in("token-1", "busy")?;
    sessions.log_in("token-2", "idle")?;

    for _ in 0..4 {
        std::thread::sleep(IDLE_LIMIT / 3);
        println!("request with token-1: {:?}", sessions.user("token-1")?);
    }
    println!("request with token-2: {:?}", sessions.user("token-2")?);

    for session in timed_out.iter().take(2) {
        println!("cleaning up after {}", session.value().unwrap_or_default().escape_ascii());
    }
    Ok(())
}
