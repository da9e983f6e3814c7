//! Subscribing and publishing.

use super::{SessionHandler, help};
use crate::command::args::pattern;
use crate::command::{Family, Keys, Outcome, Refusal, commands};
use crate::resp::Reply;
use crate::server::audience::pubsub::Topic::{self, Channel, Pattern, ShardChannel};
use crate::server::dispatch::Request;
use crate::server::replication::relay;
use crate::text::glob_matches;

pub(super) const FAMILY: Family<SessionHandler> = commands! { "pubsub":
    "subscribe", -2, [PUBSUB NOSCRIPT LOADING STALE], Keys::None,
        |request, reply| subscribe(Channel, request, reply),
        "Listens to channels.";
    "psubscribe", -2, [PUBSUB NOSCRIPT LOADING STALE], Keys::None,
        |request, reply| subscribe(Pattern, request, reply),
        "Listens to the channels that match patterns.";
    "ssubscribe", -2, [PUBSUB NOSCRIPT LOADING STALE], Keys::None,
        |request, reply| subscribe(ShardChannel, request, reply),
        "Listens to shard channels.";
    "unsubscribe", -1, [PUBSUB NOSCRIPT LOADING STALE], Keys::None,
        |request, reply| unsubscribe(Channel, request, reply),
        "Stops listening to some channels, or all.";
    "punsubscribe", -1, [PUBSUB NOSCRIPT LOADING STALE], Keys::None,
        |request, reply| unsubscribe(Pattern, request, reply),
        "Stops listening to some patterns, or all.";
    "sunsubscribe", -1, [PUBSUB NOSCRIPT LOADING STALE], Keys::None,
        |request, reply| unsubscribe(ShardChannel, request, reply),
        "Stops listening to some shard channels, or all.";
    "publish", 3, [PUBSUB LOADING STALE FAST MAY_REPLICATE], Keys::None, publish,
        "Sends a message to a channel.";
    "spublish", 3, [PUBSUB LOADING STALE FAST MAY_REPLICATE], Keys::None, spublish,
        "Sends a message to a shard channel.";
    "pubsub|channels", -2, [PUBSUB LOADING STALE], Keys::None,
        |request, reply| names(Channel, request, reply),
        "Lists the channels that have subscribers.";
    "pubsub|shardchannels", -2, [PUBSUB LOADING STALE], Keys::None,
        |request, reply| names(ShardChannel, request, reply),
        "Lists the shard channels that have subscribers.";
    "pubsub|numsub", -2, [PUBSUB LOADING STALE], Keys::None, |request, reply| counts(Channel, request, reply),
        "Counts the subscribers of channels.";
    "pubsub|shardnumsub", -2, [PUBSUB LOADING STALE], Keys::None,
        |request, reply| counts(ShardChannel, request, reply),
        "Counts the subscribers of shard channels.";
    "pubsub|numpat", 2, [PUBSUB LOADING STALE], Keys::None, numpat,
        "Counts the patterns that have subscribers.";
    "pubsub|help", 2, [LOADING STALE], Keys::None, help, "Lists the subcommands.";
};

fn confirm(topic: Topic, name: Option<&[u8]>, request: &Request, reply: &mut Reply) {
    reply.push(3);
    reply.bulk(request.command.spec.name);
    reply.bulk_or_null(name);
    reply.count(request.session.subscriptions.count_with(topic));
}

fn subscribe(topic: Topic, request: &mut Request, reply: &mut Reply) -> Outcome {
    if matches!(topic, Pattern) {
        request.args_from(1).try_for_each(|glob| pattern(glob).map(drop))?;
    }
    for name in request.args_from(1) {
        request.server().audience.pubsub.subscribe(request.session, topic, name);
        confirm(topic, Some(name), request, reply);
    }
    Ok(())
}

fn unsubscribe(topic: Topic, request: &mut Request, reply: &mut Reply) -> Outcome {
    let names: Vec<Box<[u8]>> = match &request.args[1..] {
        [] => request.session.subscriptions.of(topic).iter().cloned().collect(),
        names => names.iter().map(|&name| name.into()).collect(),
    };
    if names.is_empty() {
        confirm(topic, None, request, reply);
    }
    for name in &names {
        request.server().audience.pubsub.unsubscribe(request.session, topic, name);
        // After the confirmation, a RESP2 client would take a message for the reply to its next command.
        if request.txn.is_none() {
            request.session.client.drain_pushes(reply);
        }
        confirm(topic, Some(name), request, reply);
    }
    Ok(())
}

fn publish(request: &mut Request, reply: &mut Reply) -> Outcome {
    relay(request);
    reply.count(request.server().audience.pubsub.publish(request.args[1], request.args[2]));
    Ok(())
}

fn spublish(request: &mut Request, reply: &mut Reply) -> Outcome {
    relay(request);
    reply.count(request.server().audience.pubsub.publish_to_shard(request.args[1], request.args[2]));
    Ok(())
}

fn names(topic: Topic, request: &mut Request, reply: &mut Reply) -> Outcome {
    if request.args.len() > 3 {
        return Err(Refusal::subcommand_syntax(request.args));
    }
    let glob = request.args_from(2).next().map(pattern).transpose()?;
    let mut names = request.server().audience.pubsub.names(topic);
    names.retain(|name| glob.is_none_or(|glob| glob_matches(glob, name)));
    reply.array(names.len());
    names.iter().for_each(|name| reply.bulk(name));
    Ok(())
}

fn counts(topic: Topic, request: &mut Request, reply: &mut Reply) -> Outcome {
    reply.array(2 * request.args[2..].len());
    for name in request.args_from(2) {
        reply.bulk(name);
        reply.count(request.server().audience.pubsub.subscribers(topic, name));
    }
    Ok(())
}

fn numpat(request: &mut Request, reply: &mut Reply) -> Outcome {
    reply.count(request.server().audience.pubsub.len(Pattern));
    Ok(())
}
