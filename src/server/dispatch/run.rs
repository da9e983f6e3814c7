//! Running an admitted request: its locks, its transaction and its handler.

use super::{Request, pause};
use crate::command::{Call, Flags, Handler, Keyed, Outcome, Refusal, whole_or_nothing};
use crate::keyspace::{Modes, Patience, Txn};
use crate::resp::Reply;
use crate::server::audience::blocking;
use crate::server::commands::Action;
use crate::server::flags::SessionFlags;
use crate::server::session::{Park, Session};
use crate::server::state::Server;
use crate::server::{observe, replication};

/// Runs a command that has been admitted. After an error nothing has been written to `reply`.
#[inline(always)]
pub(in crate::server) fn execute(request: &mut Request, reply: &mut Reply) -> Outcome {
    let begun = observe::begin(request);
    let outcome = match request.command.action {
        Action::Data(handler) => execute_data(request, handler, reply),
        Action::Session(handler) => {
            let start = reply.mark();
            let outcome = observe::monitor::around(request, |request| handler(request, reply));
            whole_or_nothing(outcome, reply, start)
        }
    };
    observe::end(request, begun, outcome.is_err());
    outcome
}

#[inline(always)]
fn execute_data(request: &mut Request, handler: Handler, reply: &mut Reply) -> Outcome {
    let (keyed, may_retry) = (request.keyed(), request.txn.is_none());
    let mut own;
    let txn = match &mut request.txn {
        Some(txn) => &mut **txn,
        None if keyed.spec.flags.contains(Flags::BLOCKING) => {
            return blocking::execute(request, handler, reply);
        }
        None => {
            own = request.worker.server.engine.begin();
            let at_once = match keyed.only_shard(own.engine()) {
                Some(shard) => own.take_shard_at_once(shard, request.session.trace.tick),
                None => false,
            };
            if !at_once && !keyed.lock(&mut own, Patience::Brief) {
                return request.park(Park::shortly());
            }
            if is_held_back(&mut own, request) {
                return request.park(Park::next_turn());
            }
            begin(&mut own, request.session);
            &mut own
        }
    };
    keyed.check_room(txn)?;
    let mut call = Call::new(txn, request.session.db, keyed);
    (call.max_string_bytes, call.may_retry) = (request.worker.max_string_bytes.get(), may_retry);
    let outcome = call.run(handler, reply);
    track(&request.worker.server, request.session, keyed);
    match outcome {
        Err(refusal) if refusal == Refusal::NOT_YET => request.park(Park::next_turn()),
        outcome => outcome,
    }
}

/// Comes after a data command and before its transaction ends.
#[inline(always)]
pub(in crate::server) fn track(server: &Server, session: &Session, keyed: Keyed) {
    if session.flags.contains(SessionFlags::TRACKING) && keyed.spec.flags.contains(Flags::READONLY) {
        let keys = keyed.positions().map(|position| keyed.args[position]);
        server.audience.tracking.remember(&server.engine, session, keys);
    }
}

/// Whether a request must let go of the locks that it has just taken, and come again.
#[inline(always)]
pub(super) fn is_held_back(txn: &mut Txn, request: &Request) -> bool {
    txn.modes().intersects(Modes::PAUSED | Modes::REPLICA | Modes::OBSERVED | Modes::FEEDING)
        && must_come_again(txn, request)
}

/// It is a write that was admitted just before a pause began or the server became a replica, or blocked
/// clients or the feeding of a hash's dead fields come before it.
#[inline(never)]
fn must_come_again(txn: &mut Txn, request: &Request) -> bool {
    let modes = txn.modes();
    if modes.contains(Modes::PAUSED) {
        // No blocked client is served now, so a read must not wait for one.
        return request.flags().intersects(pause::WRITES);
    }
    modes.contains(Modes::REPLICA)
        && request.flags().contains(Flags::WRITE)
        && replication::is_read_only(request.worker, modes)
        || modes.contains(Modes::OBSERVED) && blocking::is_overtaking(txn, request)
        || matches!(request.command.action, Action::Data(_))
            && request.keyed().feed_ahead(txn, request.session.db, request.command.family)
}

/// Marks a new transaction as this session's.
#[inline(always)]
pub(super) fn begin(txn: &mut Txn, session: &Session) {
    txn.set_origin(session.client.id);
    if session.flags.contains(SessionFlags::NO_TOUCH) {
        txn.set_no_touch();
    }
    if !session.large_args.is_empty() {
        txn.offer(&session.large_args);
    }
}
