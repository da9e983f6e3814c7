//! Commands about the server as a whole.

use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use super::SessionHandler;
use crate::command::args::small_integer;
use crate::command::{Family, Keys, Outcome, Refusal, commands, integer, is};
use crate::config::Access;
use crate::keyspace::{Claim, skew_wall_clock, stop_wall_clock};
use crate::resp::Reply;
use crate::server::dispatch::Request;
use crate::server::persistence::commands::{reload, shutdown};
use crate::text::parse_f64;

pub(super) const FAMILY: Family<SessionHandler> = commands! { "server":
    "time", 1, [LOADING STALE FAST], Keys::None, time, "Gives the server's clock.";
    "shutdown", -1, [ADMIN NOSCRIPT LOADING STALE NO_MULTI ALLOW_BUSY], Keys::None, shutdown,
        "Puts the data on disk and stops the server.";
    "debug", -2, [ADMIN NOSCRIPT LOADING STALE EXCLUSIVE], Keys::None, debug,
        "For tests, with enable-debug-command: RELOAD, SET-ACTIVE-EXPIRE, CLOCK-SKEW, STOP-CLOCK, \
         SHARD-BYTES, SLEEP and CHECK-KEYSPACE.";
};

fn time(_: &mut Request, reply: &mut Reply) -> Outcome {
    let now = SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default();
    reply.array(2);
    reply.bulk(itoa::Buffer::new().format(now.as_secs()));
    reply.bulk(itoa::Buffer::new().format(now.subsec_micros()));
    Ok(())
}

fn debug(request: &mut Request, reply: &mut Reply) -> Outcome {
    match request.config().enable_debug_command {
        Access::Yes => {}
        Access::Local if request.session.client.peer.is_local() => {}
        Access::Local | Access::No => {
            return Err(Refusal::new(
                "ERR DEBUG command not allowed. Start the server with enable-debug-command yes, or with \
                 local to allow it on local connections.",
            ));
        }
    }
    match request.args[1..] {
        [name, ..] if is(name, "reload") => return reload(request, reply),
        [name, on] if is(name, "set-active-expire") => {
            request.server().engine.schedule.set_enabled(integer(on)? != 0)
        }
        [name] if is(name, "check-keyspace") => {
            return request.in_transaction(&Claim::exclusive(), |_, txn| {
                txn.check_invariants();
                reply.ok();
                Ok(())
            });
        }
        [name, ms] if is(name, "clock-skew") || is(name, "stop-clock") => {
            if is(name, "clock-skew") {
                skew_wall_clock(small_integer(ms)?);
            } else {
                stop_wall_clock(integer(ms)?);
            }
            // Each thread keeps its last reading until the next millisecond.
            std::thread::sleep(Duration::from_millis(1));
        }
        [name, bytes] if is(name, "shard-bytes") => {
            let bytes = small_integer(bytes)?.unsigned_abs() as usize;
            request.server().engine.memory.full_table_bytes.store(bytes, Relaxed);
        }
        [name, seconds] if is(name, "sleep") => {
            let pause =
                parse_f64(seconds).and_then(|seconds| Duration::try_from_secs_f64(seconds.max(0.0)).ok());
            let pause = pause.ok_or(Refusal::NOT_A_FLOAT)?;
            return request.in_transaction(&Claim::exclusive(), |_, _| {
                std::thread::sleep(pause);
                reply.ok();
                Ok(())
            });
        }
        _ => {
            let name = Refusal::echo(request.args[1]);
            return Err(Refusal::err(format_args!(
                "unknown subcommand or wrong number of arguments for '{name}'."
            )));
        }
    }
    reply.ok();
    Ok(())
}
