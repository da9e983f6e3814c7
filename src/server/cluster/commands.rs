//! CLUSTER, and the other commands that cluster clients send.

use super::slot_keys;
use crate::command::{Family, Keys, Outcome, Refusal, commands};
use crate::keyspace::{HASH_SLOTS, hash_slot};
use crate::resp::Reply;
use crate::server::commands::{SessionHandler, help};
use crate::server::dispatch::Request;
use crate::server::net::stream::Address;

/// Makes a handler refuse outside cluster mode.
macro_rules! in_cluster {
    ($handler:path) => {
        |request, reply| require_cluster(request).and_then(|()| $handler(request, reply))
    };
}

pub(in crate::server) const FAMILY: Family<SessionHandler> = commands! { "cluster":
    "cluster|info", 2, [LOADING STALE], Keys::None, in_cluster!(info), "Gives the cluster's state.";
    "cluster|myid", 2, [LOADING STALE], Keys::None, in_cluster!(id), "Gives this node's id.";
    "cluster|myshardid", 2, [LOADING STALE], Keys::None, in_cluster!(id),
        "Gives the id of this node's shard.";
    "cluster|slots", 2, [LOADING STALE], Keys::None, in_cluster!(slots), "Maps all slots to this node.";
    "cluster|shards", 2, [LOADING STALE], Keys::None, in_cluster!(shards), "Describes the one shard.";
    "cluster|nodes", 2, [LOADING STALE], Keys::None, in_cluster!(nodes), "Describes the one node.";
    "cluster|replicas", 3, [ADMIN STALE], Keys::None, in_cluster!(replicas),
        "Lists a node's replicas in the cluster: none.";
    "cluster|slaves", 3, [ADMIN STALE], Keys::None, in_cluster!(replicas), "The same as CLUSTER REPLICAS.";
    "cluster|keyslot", 3, [LOADING STALE], Keys::None, in_cluster!(keyslot), "Gives a key's slot.";
    "cluster|countkeysinslot", 3, [STALE], Keys::None, in_cluster!(slot_keys::count),
        "Counts the keys of a slot.";
    "cluster|getkeysinslot", 4, [STALE], Keys::None, in_cluster!(slot_keys::list), "Lists keys of a slot.";
    "cluster|meet", -4, [ADMIN STALE], Keys::None, in_cluster!(refuse_change),
        "Is refused: the cluster is always this one node.";
    "cluster|forget", 3, [ADMIN STALE], Keys::None, in_cluster!(refuse_change),
        "Is refused: the cluster is always this one node.";
    "cluster|replicate", -3, [ADMIN STALE], Keys::None, in_cluster!(refuse_change),
        "Is refused: the cluster is always this one node.";
    "cluster|failover", -2, [ADMIN STALE], Keys::None, in_cluster!(refuse_change),
        "Is refused: the cluster is always this one node.";
    "cluster|reset", -2, [ADMIN NOSCRIPT STALE], Keys::None, in_cluster!(refuse_change),
        "Is refused: the cluster is always this one node.";
    "cluster|setslot", -4, [ADMIN STALE], Keys::None, in_cluster!(refuse_change),
        "Is refused: the cluster is always this one node.";
    "cluster|addslots", -3, [ADMIN STALE], Keys::None, in_cluster!(refuse_change),
        "Is refused: the cluster is always this one node.";
    "cluster|addslotsrange", -4, [ADMIN STALE], Keys::None, in_cluster!(refuse_change),
        "Is refused: the cluster is always this one node.";
    "cluster|delslots", -3, [ADMIN STALE], Keys::None, in_cluster!(refuse_change),
        "Is refused: the cluster is always this one node.";
    "cluster|delslotsrange", -4, [ADMIN STALE], Keys::None, in_cluster!(refuse_change),
        "Is refused: the cluster is always this one node.";
    "cluster|flushslots", 2, [ADMIN STALE], Keys::None, in_cluster!(refuse_change),
        "Is refused: the cluster is always this one node.";
    "cluster|help", 2, [LOADING STALE], Keys::None, in_cluster!(help), "Lists the subcommands.";
    "readonly", 1, [LOADING STALE FAST], Keys::None, acknowledge,
        "Allows reads from a cluster's replicas; it changes nothing here.";
    "readwrite", 1, [LOADING STALE FAST], Keys::None, acknowledge, "Undoes READONLY.";
    "asking", 1, [FAST], Keys::None, in_cluster!(acknowledge),
        "Follows a redirection; it changes nothing here.";
};

const LAST_SLOT: usize = HASH_SLOTS as usize - 1;

fn require_cluster(request: &Request) -> Outcome {
    const DISABLED: Refusal = Refusal::new("ERR This instance has cluster support disabled");
    if request.config().cluster_enabled { Ok(()) } else { Err(DISABLED) }
}

fn node_id<'e>(request: &Request<'_, 'e>) -> &'e str {
    &request.server().observed.run_id
}

/// Unless another is announced, the address by which this client reached the server.
fn endpoint(request: &Request) -> (String, u16) {
    let config = request.config();
    let host = config.cluster_announce_ip.clone().unwrap_or_else(|| match request.session.client.local {
        Address::Tcp(address) => address.ip().to_canonical().to_string(),
        Address::Unix(_) => String::new(),
    });
    (host, if config.cluster_announce_port == 0 { config.port } else { config.cluster_announce_port })
}

fn info(_: &mut Request, reply: &mut Reply) -> Outcome {
    reply.verbatim(format!(
        "cluster_state:ok\r\ncluster_slots_assigned:{HASH_SLOTS}\r\ncluster_slots_ok:{HASH_SLOTS}\r\n\
         cluster_slots_pfail:0\r\ncluster_slots_fail:0\r\ncluster_known_nodes:1\r\ncluster_size:1\r\n\
         cluster_current_epoch:0\r\ncluster_my_epoch:0\r\n\
         cluster_stats_messages_sent:0\r\ncluster_stats_messages_received:0\r\n"
    ));
    Ok(())
}

fn id(request: &mut Request, reply: &mut Reply) -> Outcome {
    reply.bulk(node_id(request));
    Ok(())
}

fn slots(request: &mut Request, reply: &mut Reply) -> Outcome {
    let (host, port) = endpoint(request);
    reply.array(1);
    reply.array(3);
    reply.count(0);
    reply.count(LAST_SLOT);
    reply.array(4);
    reply.bulk(host);
    reply.count(port.into());
    reply.bulk(node_id(request));
    reply.map(0);
    Ok(())
}

fn shards(request: &mut Request, reply: &mut Reply) -> Outcome {
    let (host, port) = endpoint(request);
    reply.array(1);
    reply.map(2);
    reply.bulk("slots");
    reply.array(2);
    reply.count(0);
    reply.count(LAST_SLOT);
    reply.bulk("nodes");
    reply.array(1);
    reply.map(7);
    ["id", node_id(request), "port"].iter().for_each(|word| reply.bulk(word));
    reply.count(port.into());
    ["ip", &host, "endpoint", &host, "role", "master", "replication-offset"]
        .iter()
        .for_each(|word| reply.bulk(word));
    reply.count(0);
    ["health", "online"].iter().for_each(|word| reply.bulk(word));
    Ok(())
}

/// The port for other nodes is given as zero, since there is none.
fn nodes(request: &mut Request, reply: &mut Reply) -> Outcome {
    let (id, (host, port)) = (node_id(request), endpoint(request));
    reply.verbatim(format!("{id} {host}:{port}@0 myself,master - 0 0 0 connected 0-{LAST_SLOT}\n"));
    Ok(())
}

fn replicas(request: &mut Request, reply: &mut Reply) -> Outcome {
    if request.args[2] != node_id(request).as_bytes() {
        return Err(Refusal::err(format_args!("Unknown node {}", Refusal::echo(request.args[2]))));
    }
    reply.array(0);
    Ok(())
}

fn keyslot(request: &mut Request, reply: &mut Reply) -> Outcome {
    reply.count(hash_slot(request.args[2]).into());
    Ok(())
}

fn refuse_change(_: &mut Request, _: &mut Reply) -> Outcome {
    Err(Refusal::new(
        "ERR Ebbtide is a cluster of one node that owns every slot: it cannot meet other nodes or move \
         slots. To spread keys over servers, use a proxy such as twemproxy.",
    ))
}

fn acknowledge(_: &mut Request, reply: &mut Reply) -> Outcome {
    reply.ok();
    Ok(())
}
