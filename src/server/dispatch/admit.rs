//! Whether a request may run now, must wait, or is refused.

use super::{Request, access, pause};
use crate::command::{Flags, Outcome, Refusal, Spec};
use crate::keyspace::Room;
use crate::resp::Protocol;
use crate::server::flags::{ServerFlags, SessionFlags};
use crate::server::session::Park;
use crate::server::{cluster, persistence, replication, script};

/// The checks that come before a command is queued or run, in Redis's order. One may park it.
pub(super) fn admit(request: &mut Request) -> Outcome {
    access::admit(request)?;
    admit_in_context(request)?;
    persistence::refuse_while_loading(request)?;
    if request.server().flags.get().contains(ServerFlags::CLUSTER) {
        cluster::admit(request)?;
    }
    replication::admit(request)?;
    script::busy::admit(request)?;
    if request.server().flags.get().contains(ServerFlags::PAUSED) {
        pause::hold_back(request)?;
    }
    if request.session.park.is_none() {
        make_room(request.flags(), request)?;
    }
    Ok(())
}

/// Refuses what has no place in a transaction, or among a RESP2 subscriber's messages.
fn admit_in_context(request: &Request) -> Outcome {
    let (session, Spec { name, flags, .. }) = (&request.session, request.command.spec);
    if session.flags.contains(SessionFlags::MULTI) && flags.contains(Flags::NO_MULTI) {
        return Err(Refusal::err(format_args!("Command '{name}' not allowed inside a transaction")));
    }
    if session.flags.contains(SessionFlags::SUBSCRIBED)
        && session.protocol == Protocol::Resp2
        && !name.ends_with("subscribe")
        && !["ping", "quit", "reset"].contains(&name)
    {
        return Err(Refusal::err(format_args!(
            "Can't execute '{name}': only (P|S)SUBSCRIBE / (P|S)UNSUBSCRIBE / PING / QUIT / RESET are \
             allowed in this context"
        )));
    }
    Ok(())
}

#[inline(always)]
pub(super) fn make_room(flags: Flags, request: &mut Request) -> Outcome {
    persistence::admit_write(flags, request)?;
    if flags.contains(Flags::DENYOOM) {
        match request.server().engine.make_room() {
            Room::Enough => {}
            Room::Pending => return request.park(Park::next_turn()),
            Room::Full => return Err(Refusal::OUT_OF_MEMORY),
        }
    }
    Ok(())
}
