//! Holding a turn's replies until the log has what they show.

use std::sync::Arc;
use std::task::{Wake, Waker};

use crate::persistence::{Durability, Receipt};
use crate::resp::{Reply, Response};
use crate::server::session::Session;
use crate::server::session::client::Client;
use crate::server::state::Server;

impl Wake for Client {
    fn wake(self: Arc<Self>) {
        Client::wake(&self);
    }
}

pub(super) fn waker(session: &Session) -> Waker {
    Arc::clone(&session.client).into()
}

/// Whether the replies may go out. If not, the client is woken when it is worth asking again.
///
/// If the log fails they become one error. Unless they were one reply, the connection then ends, since the
/// client could not tell which of its requests took effect.
pub(in crate::server) fn may_send(
    server: &Server,
    session: &mut Session,
    receipt: Receipt,
    reply: &mut Reply,
) -> bool {
    match server.persistence.appender.check(receipt, || waker(session)) {
        Durability::Reached => true,
        Durability::Pending => false,
        Durability::Failed(cause) => {
            let mut bytes = reply.bytes();
            if !bytes.is_empty() {
                session.closing |= Response::decode(&mut bytes).is_none() || !bytes.is_empty();
                reply.clear();
                reply.error(format!("MISCONF Errors writing to the AOF file: {cause}"));
            }
            true
        }
    }
}
