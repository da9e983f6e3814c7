//! Each family's common commands, on a server that holds only that family's type.
//!
//! Every server gets the same requests in the same order, so the data that they change stays the same too.

use anyhow::{Result, ensure};
use ebbtide::measure::load::Template;

use crate::figure::{Figure, Target};
use crate::server::{Rig, Server};
use crate::traffic::{KEY, Run, bulk};

const SCRIPT: &str = "return redis.call('GET', KEYS[1])";

/// In templates, `$k` is a key, `$v` a value, `$n` a member's number, `$m` its name and `$s` the script's digest.
pub struct Family {
    pub name: &'static str,
    /// Adds one member to a collection; strings have none.
    add: Option<&'static str>,
    /// Names and templates, with those that remove data last.
    commands: &'static [(&'static str, &'static str)],
}

pub const FAMILIES: &[Family] = &[
    Family {
        name: "string",
        add: None,
        commands: &[
            ("GET", "GET $k"),
            ("MGET of 4", "MGET $k $k $k $k"),
            ("GETEX", "GETEX $k EX 3600"),
            ("SET", "SET $k $v"),
            ("MSET of 4", "MSET $k $v $k $v $k $v $k $v"),
            ("INCR", "INCR n$k"),
            ("APPEND", "APPEND $k tail"),
        ],
    },
    Family {
        name: "key",
        add: None,
        commands: &[
            ("EXISTS", "EXISTS $k"),
            ("TTL", "TTL $k"),
            ("EXPIRE", "EXPIRE $k 7200"),
            ("DEL", "DEL $k"),
        ],
    },
    Family {
        name: "hash",
        add: Some("HSET $k $m $v"),
        commands: &[
            ("HGET", "HGET $k $m"),
            ("HGETALL", "HGETALL $k"),
            ("HSET", "HSET $k $m $v"),
            ("HINCRBY", "HINCRBY $k count 1"),
            ("HEXPIRE", "HEXPIRE $k 3600 FIELDS 1 $m"),
            ("HDEL", "HDEL $k $m"),
        ],
    },
    Family {
        name: "list",
        add: Some("RPUSH $k $v"),
        commands: &[
            ("LRANGE", "LRANGE $k 0 9"),
            ("LPUSH", "LPUSH $k $v"),
            ("RPUSH", "RPUSH $k $v"),
            ("LMOVE", "LMOVE $k $k LEFT RIGHT"),
            ("LPOP", "LPOP $k"),
            ("RPOP", "RPOP $k"),
        ],
    },
    Family {
        name: "set",
        add: Some("SADD $k $m"),
        commands: &[
            ("SISMEMBER", "SISMEMBER $k $m"),
            ("SMEMBERS", "SMEMBERS $k"),
            ("SADD", "SADD $k +$m"),
            ("SREM", "SREM $k $m"),
            ("SPOP", "SPOP $k"),
        ],
    },
    Family { name: "integer-set", add: Some("SADD $k $n"), commands: &[("SISMEMBER", "SISMEMBER $k $n")] },
    Family {
        name: "sorted-set",
        add: Some("ZADD $k $n $m"),
        commands: &[
            ("ZSCORE", "ZSCORE $k $m"),
            ("ZRANK", "ZRANK $k $m"),
            ("ZRANGE", "ZRANGE $k 0 9"),
            ("ZADD", "ZADD $k $n +$m"),
            ("ZINCRBY", "ZINCRBY $k 3 $m"),
            ("ZREM", "ZREM $k $m"),
            ("ZPOPMIN", "ZPOPMIN $k"),
        ],
    },
    Family {
        name: "stream",
        add: Some("XADD $k * field $v"),
        commands: &[
            ("XRANGE", "XRANGE $k - + COUNT 10"),
            ("XLEN", "XLEN $k"),
            ("XADD", "XADD $k * field $v"),
        ],
    },
    Family {
        name: "bitmap",
        add: None,
        commands: &[("GETBIT", "GETBIT $k 77"), ("BITCOUNT", "BITCOUNT $k"), ("SETBIT", "SETBIT $k 77 1")],
    },
    Family {
        name: "hyperloglog",
        add: Some("PFADD $k $m"),
        commands: &[("PFCOUNT", "PFCOUNT $k"), ("PFADD", "PFADD $k +$m")],
    },
    Family { name: "transaction", add: None, commands: &[("MULTI of 2", "MULTI; GET $k; SET $k $v; EXEC")] },
    Family { name: "script", add: None, commands: &[("EVALSHA of one GET", "EVALSHA $s 1 $k")] },
    Family { name: "pubsub", add: None, commands: &[("PUBLISH unheard", "PUBLISH $k $v")] },
];

fn expand(rig: &Rig, template: &str) -> String {
    let number = format!("1{}", "%".repeat(rig.options.members.to_string().len()));
    let digest = sha1_smol::Sha1::from(SCRIPT).digest().to_string();
    let with_members = template.replace("$m", "member:$n").replace("$n", &number);
    with_members.replace("$k", KEY).replace("$s", &digest).replace("$v", &rig.value())
}

impl Family {
    /// Collections are fewer, so that all their members add up to the key count.
    fn keys(&self, rig: &Rig) -> u64 {
        rig.options.keys.div_ceil(if self.add.is_some() { rig.options.members } else { 1 })
    }

    pub fn load(&self, rig: &Rig, server: &Server) -> Result<()> {
        let Some(add) = self.add else { return rig.load_strings(server) };
        let (template, members) = (Template::new(&expand(rig, add)), rig.options.members);
        let all_members = 0..self.keys(rig) * members;
        bulk(server, all_members, |batch, index| template.stamp(batch, || index / members, index % members))
    }

    fn measure(&self, rig: &Rig) -> Result<Vec<Figure>> {
        let only = &rig.options.only;
        let named = |name: &str| only.iter().any(|chosen| chosen.eq_ignore_ascii_case(name));
        let wanted = |name: &str| only.is_empty() || named(self.name) || name.split(' ').take(1).any(named);
        let commands: Vec<_> = self.commands.iter().filter(|(name, _)| wanted(name)).collect();
        if commands.is_empty() {
            return Ok(Vec::new());
        }
        let server = rig.start("")?;
        self.load(rig, &server)?;
        if self.name == "script" {
            server.connect()?.call(&["SCRIPT", "LOAD", SCRIPT])?;
        }
        let figures = commands.into_iter().map(|(name, template)| {
            let template = expand(rig, template);
            // Few enough that most removals still find something to remove.
            let run = Run { keys: self.keys(rig), requests: rig.options.requests / 3, ..rig.run(&template) };
            let label = format!("{}: {name} (thousands)", self.name);
            Ok(Figure::gain(label, rig.rate(&server, &run)?, Target::Times(2.0)))
        });
        figures.collect()
    }
}

pub fn each_family(rig: &Rig) -> Result<Vec<Figure>> {
    let mut figures = Vec::new();
    for family in FAMILIES {
        figures.extend(family.measure(rig)?);
    }
    ensure!(!figures.is_empty(), "--only names no family or command");
    Ok(figures)
}
