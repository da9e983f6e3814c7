//! MULTI, EXEC and WATCH. EXEC locks the keys of all its commands at once, and they share its one instant.

use std::ops::Range;

use super::{Action, Command, SessionHandler};
use crate::command::{Family, Flags, Keyed, Keys, Outcome, Refusal, Spec, commands};
use crate::keyspace::{Claim, Txn};
use crate::resp::Reply;
use crate::server::audience;
use crate::server::cluster::CROSS_SLOT;
use crate::server::dispatch::{self, Request};
use crate::server::flags::SessionFlags;
use crate::server::net::worker::Worker;
use crate::server::session::Session;
use crate::server::state::Server;

pub(super) const FAMILY: Family<SessionHandler> = commands! { "transactions":
    "multi", 1, [NOSCRIPT LOADING STALE FAST NO_MULTI ALLOW_BUSY], Keys::None, multi,
        "Starts queuing commands for EXEC.";
    "exec", 1, [NOSCRIPT LOADING STALE SKIP_SLOWLOG NOT_QUEUED], Keys::None, exec,
        "Runs the queued commands as one atomic step.";
    "discard", 1, [NOSCRIPT LOADING STALE FAST ALLOW_BUSY NOT_QUEUED], Keys::None, discard,
        "Drops the queued commands.";
    "watch", -2, [NOSCRIPT LOADING STALE FAST NO_MULTI ALLOW_BUSY], Keys::ALL, watch,
        "Makes the next EXEC fail if any of these keys changes or expires.";
    "unwatch", 1, [NOSCRIPT LOADING STALE FAST ALLOW_BUSY], Keys::None, unwatch, "Forgets the watched keys.";
};

struct Queued {
    command: &'static Command,
    args: Range<usize>,
    hashes: Range<usize>,
}

/// The commands since MULTI, in a few buffers that the next transaction uses again.
#[derive(Default)]
pub(in crate::server) struct Queue {
    commands: Vec<Queued>,
    args: Vec<Range<usize>>,
    text: Vec<u8>,
    hashes: Vec<u64>,
    claim: Claim,
    /// Those of any of the commands.
    pub(in crate::server) flags: Flags,
    /// Those that any of them does not have.
    pub(in crate::server) lacking: Flags,
    /// A command was refused, so EXEC will be.
    is_doomed: bool,
}

impl Queue {
    pub(in crate::server) fn len(&self) -> usize {
        self.commands.len()
    }

    pub(in crate::server) fn bytes(&self) -> usize {
        self.text.len() + size_of_val(&*self.commands) + size_of_val(&*self.args) + size_of_val(&*self.hashes)
    }

    fn clear(&mut self) {
        const KEPT_BYTES: usize = 4 << 10;
        if self.bytes() > KEPT_BYTES {
            *self = Queue::default();
        }
        self.commands.clear();
        self.args.clear();
        self.text.clear();
        self.hashes.clear();
        (self.claim, self.is_doomed) = (Claim::default(), false);
        (self.flags, self.lacking) = (Flags::empty(), Flags::empty());
    }

    fn all_args(&self) -> Vec<&[u8]> {
        self.args.iter().map(|range| &self.text[range.clone()]).collect()
    }

    pub(in crate::server) fn any(&self, mut test: impl FnMut(Keyed) -> bool) -> bool {
        let all_args = self.all_args();
        self.commands
            .iter()
            .any(|queued| test(Keyed::unhashed(&queued.command.spec, &all_args[queued.args.clone()])))
    }

    fn run<'e>(&self, worker: &'e Worker, session: &mut Session, txn: &mut Txn<'e>, reply: &mut Reply) {
        let all_args = self.all_args();
        reply.array(self.len());
        for Queued { command, args, hashes } in &self.commands {
            // Past the limit the whole reply is lost, so only the commands that change something are left to
            // run.
            if !reply.admits_more() && command.spec.flags.contains(Flags::READONLY) {
                continue;
            }
            let (args, hashes) = (&all_args[args.clone()], &self.hashes[hashes.clone()]);
            let mut request = Request { worker, session, command, args, hashes, txn: Some(txn) };
            if let Err(refusal) = dispatch::execute(&mut request, reply) {
                dispatch::refuse(worker, &refusal, reply);
            }
        }
    }
}

/// Whether a transaction can hold this session command, after commands with the `earlier` flags, without
/// being exclusive. Two that each published twice could have their messages interleaved.
pub(in crate::server) fn runs_beside_others(spec: &Spec, earlier: Flags) -> bool {
    match spec.name {
        "publish" | "spublish" => !earlier.contains(Flags::PUBSUB),
        name => ["echo", "ping", "time"].contains(&name),
    }
}

/// Keeps an admitted request for EXEC.
pub(in crate::server) fn enqueue(request: &mut Request, reply: &mut Reply) -> Outcome {
    let (keyed, limit) = (request.keyed(), request.config().client_query_buffer_limit);
    let queue = &mut request.session.queue;
    if queue.bytes() + request.args.iter().map(|arg| arg.len()).sum::<usize>() > limit {
        return Err(Refusal::new("ERR the transaction is larger than client-query-buffer-limit"));
    }
    match request.command.action {
        Action::Data(_) => keyed.claim(&request.worker.server.engine, &mut queue.claim),
        Action::Session(_) if runs_beside_others(keyed.spec, queue.flags) => {}
        // It may be a script, or look at every shard.
        Action::Session(_) => queue.claim.make_exclusive(),
    }
    let (first_arg, first_hash) = (queue.args.len(), queue.hashes.len());
    for arg in request.args {
        queue.args.push(queue.text.len()..queue.text.len() + arg.len());
        queue.text.extend_from_slice(arg);
    }
    queue.hashes.extend_from_slice(request.hashes);
    let (args, hashes) = (first_arg..queue.args.len(), first_hash..queue.hashes.len());
    queue.commands.push(Queued { command: request.command, args, hashes });
    queue.flags |= request.command.spec.flags;
    queue.lacking |= !request.command.spec.flags;
    reply.raw(b"+QUEUED\r\n");
    Ok(())
}

/// What a refusal before queuing does to a transaction, and the error to send for it.
pub(in crate::server) fn spoil(
    server: &Server,
    session: &mut Session,
    command: Option<&Command>,
    refusal: Refusal,
) -> Refusal {
    if command.is_some_and(|command| command.spec.name == "exec") {
        end(server, session);
        if refusal == CROSS_SLOT {
            return refusal;
        }
        let reason = refusal.text().strip_prefix("ERR ").unwrap_or(refusal.text());
        return format!("EXECABORT Transaction discarded because of: {reason}").into();
    }
    session.queue.is_doomed = session.flags.contains(SessionFlags::MULTI);
    refusal
}

pub(super) fn end(server: &Server, session: &mut Session) {
    session.flags.remove(SessionFlags::MULTI);
    session.queue.clear();
    server.audience.watches.unwatch(session);
}

fn multi(request: &mut Request, reply: &mut Reply) -> Outcome {
    request.session.flags.insert(SessionFlags::MULTI);
    reply.ok();
    Ok(())
}

fn exec(request: &mut Request, reply: &mut Reply) -> Outcome {
    let (worker, server) = (request.worker, request.server());
    if !request.session.flags.contains(SessionFlags::MULTI) {
        return Err(Refusal::new("ERR EXEC without MULTI"));
    }
    if request.session.queue.is_doomed {
        end(server, request.session);
        return Err(Refusal::new("EXECABORT Transaction discarded because of previous errors."));
    }
    let mut claim = request.session.queue.claim.clone();
    request.session.watched.claim(&mut claim);
    request.anchor(&mut claim);
    request.in_transaction(&claim, |session, txn| {
        let queue = std::mem::take(&mut session.queue);
        if session.watched.is_intact(txn) {
            queue.run(worker, session, txn, reply);
        } else {
            reply.null_array();
        }
        session.queue = queue;
        end(server, session);
        Ok(())
    })
}

fn discard(request: &mut Request, reply: &mut Reply) -> Outcome {
    if !request.session.flags.contains(SessionFlags::MULTI) {
        return Err(Refusal::new("ERR DISCARD without MULTI"));
    }
    end(request.server(), request.session);
    reply.ok();
    Ok(())
}

fn watch(request: &mut Request, reply: &mut Reply) -> Outcome {
    if !audience::join(request)? {
        return Ok(());
    }
    let (server, keys, mut claim) = (request.server(), request.args_from(1), Claim::default());
    request.keyed().claim(&server.engine, &mut claim);
    request.in_transaction(&claim, |session, txn| {
        keys.for_each(|key| server.audience.watches.watch(session, txn, key));
        reply.ok();
        Ok(())
    })
}

fn unwatch(request: &mut Request, reply: &mut Reply) -> Outcome {
    request.server().audience.watches.unwatch(request.session);
    reply.ok();
    Ok(())
}
