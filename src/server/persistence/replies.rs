//! Holding a turn's replies until the log has what they show.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::task::{Wake, Waker};

use crate::keyspace::{Claim, Patience};
use crate::persistence::{Durability, Receipt};
use crate::resp::{Reply, Response};
use crate::server::session::client::Client;
use crate::server::session::{Park, Session};
use crate::server::state::Server;

impl Wake for Client {
    fn wake(self: Arc<Self>) {
        Client::wake(&self);
    }
}

pub(super) fn waker(session: &Session) -> Waker {
    Arc::clone(&session.client).into()
}

/// A message is pushed while its sender's transaction is open, so the log does not yet have the write that it
/// tells of. Moves the receipt past all such transactions. False if a script is among them.
fn include_senders(server: &Server, session: &Session, receipt: &mut Receipt) -> bool {
    let (appender, has_fresh_pushes) = (&server.persistence.appender, &session.client.has_fresh_pushes);
    if has_fresh_pushes.load(Relaxed) && appender.syncs_before_replies() {
        let Some(mut txn) = server.engine.try_lock(&Claim::exclusive(), Patience::Brief) else {
            return false;
        };
        txn.wait_out_others();
        appender.extend(receipt);
        has_fresh_pushes.store(false, Relaxed);
    }
    true
}

/// `None` if the replies may go out, or else when to ask again.
///
/// If the log fails they become one error. Unless they were one reply, the connection then ends, since the
/// client could not tell which of its requests took effect.
pub(in crate::server) fn hold_back(
    server: &Server,
    session: &mut Session,
    receipt: &mut Receipt,
    reply: &mut Reply,
) -> Option<Park> {
    if !include_senders(server, session, receipt) {
        return Some(Park::shortly());
    }
    match server.persistence.appender.check(*receipt, || waker(session)) {
        Durability::Reached => None,
        Durability::Pending => Some(Park::Wait(None)),
        Durability::Failed(cause) => {
            let mut bytes = reply.bytes();
            if !bytes.is_empty() {
                session.closing |= Response::decode(&mut bytes).is_none() || !bytes.is_empty();
                reply.clear();
                reply.error(format!("MISCONF Errors writing to the AOF file: {cause}"));
            }
            None
        }
    }
}
