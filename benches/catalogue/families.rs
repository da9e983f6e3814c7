//! Each family's commonly used commands.

use super::Reach::{Many, Whole};
use super::Replies::{Blank, Either};
use super::{Command, Family, command};

pub const FAMILIES: &[Family] = &[
    Family { name: "string", add: SET, hashed: true, commands: STRING },
    Family { name: "counter", add: "SET $k 1000", hashed: true, commands: COUNTER },
    Family { name: "key", add: SET, hashed: true, commands: KEY },
    Family { name: "hash", add: HSET, hashed: true, commands: HASH },
    Family { name: "list", add: RPUSH, hashed: false, commands: LIST },
    Family { name: "set", add: SADD, hashed: true, commands: SET_OF_NAMES },
    Family { name: "integer-set", add: "SADD $k $n", hashed: true, commands: SET_OF_INTEGERS },
    Family { name: "sorted-set", add: ZADD, hashed: true, commands: SORTED_SET },
    Family { name: "stream", add: "XADD $k $n-1 field $v", hashed: false, commands: STREAM },
    Family { name: "bitmap", add: "SETBIT $k $n 1", hashed: false, commands: BITMAP },
    Family { name: "hyperloglog", add: "PFADD $k $m", hashed: false, commands: HYPERLOGLOG },
];

pub const GET: Command = command("GET", "GET $k");
pub const SET_EX: Command = command("SET EX", SET);

const SET: &str = "SET $k $v EX 3600";
const HSET: &str = "HSET $k $m $v";
const RPUSH: &str = "RPUSH $k $v";
const SADD: &str = "SADD $k $m";
const ZADD: &str = "ZADD $k $n $m";
const NEW_GROUP: &str = "XGROUP DESTROY $k workers; XGROUP CREATE $k workers 0";

const STRING: &[Command] = &[
    GET,
    command("GET missing", "GET no$k").replies(Blank),
    command("MGET of 4", "MGET $k $o $o $o"),
    command("GETRANGE", "GETRANGE $k 0 7"),
    command("STRLEN", "STRLEN $k"),
    command("GETEX", "GETEX $k EX 3600"),
    SET_EX,
    command("SETEX", "SETEX $k 3600 $v"),
    command("SET NX PX new", "SET new$k $v NX PX 3600000").after("DEL new$k"),
    command("SETNX new", "SETNX new$k $v").after("DEL new$k"),
    command("SETRANGE", "SETRANGE $k 2 edit"),
    command("APPEND", "APPEND $k tail").after(SET),
    command("GETDEL", "GETDEL $k").after(SET),
    command("SET", "SET $k $v").once("PERSIST $k"),
    command("MSET of 4", "MSET $k $v $o $v $o $v $o $v"),
];

const COUNTER: &[Command] = &[
    command("INCR", "INCR $k"),
    command("INCR new", "INCR new$k").after("DEL new$k"),
    command("INCRBY", "INCRBY $k 25"),
    command("INCRBYFLOAT", "INCRBYFLOAT $k 0.25"),
];

const KEY: &[Command] = &[
    command("PING", "PING"),
    command("EXISTS", "EXISTS $k"),
    command("TYPE", "TYPE $k"),
    command("TTL", "TTL $k"),
    command("DUMP", "DUMP $k"),
    command("SCAN first page", "SCAN 0"),
    command("RANDOMKEY", "RANDOMKEY"),
    command("DBSIZE", "DBSIZE"),
    command("INFO", "INFO"),
    command("EXPIRE", "EXPIRE $k 7200"),
    command("PERSIST", "PERSIST $k").after("EXPIRE $k 3600"),
    command("RENAME", "RENAME $k new$k").after("RENAME new$k $k"),
    command("DEL", "DEL $k").after(SET),
    command("UNLINK", "UNLINK $k").after(SET),
];

const HASH: &[Command] = &[
    command("HGET", "HGET $k $m"),
    command("HMGET of 10", "HMGET $k $ten"),
    command("HEXISTS", "HEXISTS $k $m"),
    command("HLEN", "HLEN $k"),
    command("HGETALL", "HGETALL $k").reach(Whole),
    command("HSCAN first page", "HSCAN $k 0"),
    command("HSET", HSET).replies(Blank),
    command("HSET new", "HSET $k +$m $v").after("HDEL $k +$m"),
    command("HDEL", "HDEL $k $m").after(HSET),
    command("HINCRBY", "HINCRBY $k $m 1").before("HSET $k $m 1000").after(HSET),
    command("HEXPIRE", "HEXPIRE $k 3600 FIELDS 1 $m").after("HPERSIST $k FIELDS 1 $m"),
];

const LIST: &[Command] = &[
    command("LLEN", "LLEN $k"),
    command("LINDEX near the head", "LINDEX $k 2"),
    command("LINDEX in the middle", "LINDEX $k $half").reach(Many),
    command("LRANGE of 10", "LRANGE $k 0 9"),
    command("LSET near the head", "LSET $k 2 $v"),
    command("LPUSH", "LPUSH $k $v").after("RPOP $k"),
    command("RPUSH", RPUSH).after("LPOP $k"),
    command("LPOP", "LPOP $k").after(RPUSH),
    command("RPOP", "RPOP $k").after("LPUSH $k $v"),
    command("BLPOP without waiting", "BLPOP $k 1").after(RPUSH),
    command("LMOVE", "LMOVE $k $o LEFT RIGHT").after("RPUSH $k $v; RPOP $o"),
    command("LPUSH and LTRIM", "LPUSH $k $v; LTRIM $k 0 $last"),
];

const SET_OF_NAMES: &[Command] = &[
    command("SISMEMBER", "SISMEMBER $k $m"),
    command("SMISMEMBER of 10", "SMISMEMBER $k $ten"),
    command("SCARD", "SCARD $k"),
    command("SRANDMEMBER", "SRANDMEMBER $k"),
    command("SMEMBERS", "SMEMBERS $k").reach(Whole),
    command("SSCAN first page", "SSCAN $k 0"),
    command("SINTER with 10", "SINTER $k few").once("SADD few $ten"),
    command("SUNION of 2", "SUNION $k $o").reach(Whole),
    command("SADD new", "SADD $k +$m").after("SREM $k +$m"),
    command("SREM", "SREM $k $m").after(SADD),
    command("SPOP", "SPOP $k").after("SADD $k +$u"),
];

const SET_OF_INTEGERS: &[Command] = &[
    command("SISMEMBER", "SISMEMBER $k $n"),
    command("SADD new", "SADD $k 1$n").after("SREM $k 1$n"),
    command("SREM", "SREM $k $n").after("SADD $k $n"),
];

const SORTED_SET: &[Command] = &[
    command("ZSCORE", "ZSCORE $k $m"),
    command("ZCARD", "ZCARD $k"),
    command("ZRANK", "ZRANK $k $m"),
    command("ZCOUNT", "ZCOUNT $k $n +inf"),
    command("ZRANGE of 10", "ZRANGE $k 0 9"),
    command("ZREVRANGE of 10 with scores", "ZREVRANGE $k 0 9 WITHSCORES"),
    command("ZRANGEBYSCORE of 10", "ZRANGEBYSCORE $k $n +inf LIMIT 0 10"),
    command("ZADD new", "ZADD $k $n.5 +$m").after("ZREM $k +$m"),
    command("ZINCRBY", "ZINCRBY $k 3 $m").after(ZADD),
    command("ZREM", "ZREM $k $m").after(ZADD),
    command("ZREMRANGEBYSCORE of 1", "ZREMRANGEBYSCORE $k $n $n").after(ZADD),
    command("ZPOPMIN", "ZPOPMIN $k").after("ZADD $k 1$u +$u"),
];

const STREAM: &[Command] = &[
    command("XLEN", "XLEN $k"),
    command("XRANGE of 10", "XRANGE $k $n + COUNT 10"),
    command("XREVRANGE of 1", "XREVRANGE $k + - COUNT 1"),
    command("XREAD of 1", "XREAD COUNT 1 STREAMS $k $n-0"),
    command("XREADGROUP of 1", "XREADGROUP GROUP workers one COUNT 1 STREAMS $k >").once(NEW_GROUP).after(
        "XGROUP DELCONSUMER $k workers one; XGROUP CREATECONSUMER $k workers one; XGROUP SETID $k workers 0",
    ),
    command("XACK", "XACK $k workers $n-1")
        .once(NEW_GROUP)
        .before("XCLAIM $k workers one 0 $n-1 FORCE JUSTID"),
    command("XADD", "XADD $k * field $v").once("XGROUP DESTROY $k workers").after("XTRIM $k MAXLEN $last"),
    command("XADD MAXLEN ~", "XADD $k MAXLEN ~ $last * field $v"),
];

const BITMAP: &[Command] = &[
    command("GETBIT", "GETBIT $k $n"),
    command("BITCOUNT", "BITCOUNT $k").reach(Many),
    command("BITCOUNT of 8 bytes", "BITCOUNT $k -8 -1"),
    command("BITPOS", "BITPOS $k 1").reach(Many),
    command("SETBIT", "SETBIT $k $n 0").after("SETBIT $k $n 1"),
    command("BITFIELD", "BITFIELD $k GET u1 $n INCRBY u8 0 1"),
];

const HYPERLOGLOG: &[Command] = &[
    command("PFCOUNT", "PFCOUNT $k").once("PFCOUNT $k"),
    command("PFADD seen", "PFADD $k $m").replies(Blank),
    // The fuller a counter is, the fewer new members change it.
    command("PFADD new", "PFADD $k +$u").once("COPY $k old$k").after("COPY old$k $k REPLACE").replies(Either),
    command("PFMERGE", "PFMERGE sum $k"),
];
