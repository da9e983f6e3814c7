//! Scripts of the kinds that applications run, and transactions. Each counts as one request.

use anyhow::Result;

use crate::catalogue::{Command, Family, command};
use crate::figure::Figure;
use crate::server::Rig;
use crate::timed::Row;

const ONE_GET: &str = "return redis.call('GET', KEYS[1])";

const RATE_LIMITER: &str = "
    local used = redis.call('INCR', KEYS[1])
    if used == 1 then redis.call('PEXPIRE', KEYS[1], ARGV[1]) end
    return used <= tonumber(ARGV[2]) and 1 or 0";

const TOKEN_BUCKET: &str = "
    local capacity, per_second = tonumber(ARGV[1]), tonumber(ARGV[2])
    local clock = redis.call('TIME')
    local now = clock[1] + clock[2] / 1e6
    local state = redis.call('HMGET', KEYS[1], 'tokens', 'at')
    local earned = (now - (tonumber(state[2]) or now)) * per_second
    local tokens = math.min(capacity, (tonumber(state[1]) or capacity) + earned)
    if tokens < 1 then return 0 end
    redis.call('HSET', KEYS[1], 'tokens', tokens - 1, 'at', now)
    redis.call('EXPIRE', KEYS[1], 3600)
    return 1";

const LOCK_RELEASE: &str = "
    if redis.call('GET', KEYS[1]) == ARGV[1] then return redis.call('DEL', KEYS[1]) end
    return 0";

const JOB_UPDATE: &str = "
    local job = cjson.decode(redis.call('HGET', KEYS[1], 'job'))
    job.attempts, job.worker = job.attempts + 1, ARGV[1]
    redis.call('HSET', KEYS[1], 'job', cjson.encode(job))
    redis.call('HINCRBY', KEYS[2], job.queue, 1)
    redis.call('EXPIRE', KEYS[1], 3600)
    return job.attempts";
const NEW_JOB: &str =
    r#"HSET job$k job {"queue":"mail","attempts":0,"arguments":["ada",42,true],"worker":"none"}"#;

/// Each with what follows its digest in EVALSHA.
const SCRIPTS: &[(&str, Command)] = &[
    (ONE_GET, command("script: one GET", "1 $k")),
    (RATE_LIMITER, command("script: rate limiter", "1 rate$k 3600000 1000000").once("SET rate$k 1 EX 3600")),
    (
        TOKEN_BUCKET,
        command("script: token bucket", "1 bucket$k 1000000 10").once("HSET bucket$k tokens 99999.5"),
    ),
    (LOCK_RELEASE, command("script: lock release", "1 $k $v").after("SET $k $v EX 3600")),
    (JOB_UPDATE, command("script: four calls and cjson", "2 job$k attempts worker-1").once(NEW_JOB)),
];

const TRANSACTIONS: &[Command] = &[
    command("MULTI: GET and SET", "MULTI; GET $k; SET $o $v EX 3600; EXEC"),
    command("MULTI: INCR and EXPIRE", "MULTI; INCR n$k; EXPIRE n$k 3600; EXEC").once("SET n$k 1 EX 3600"),
    command("MULTI: WATCH, GET and SET", "WATCH $k; GET $k; MULTI; SET $k $v EX 3600; EXEC"),
];

pub fn scripts_and_transactions(rig: &Rig) -> Result<Vec<Figure>> {
    // Most rows bring keys of their own.
    let mut shape = rig.strings();
    shape.keys /= 4;
    let call = |(source, command): &(&str, Command)| {
        format!("EVALSHA {} {}", sha1_smol::Sha1::from(source).digest(), command.timed)
    };
    let calls: Vec<_> = SCRIPTS.iter().map(call).collect();
    let scripts = SCRIPTS.iter().zip(&calls).map(|((_, command), timed)| Command { timed, ..*command });
    let commands = scripts.chain(TRANSACTIONS.iter().copied());
    let start = || {
        let server = rig.start_holding(Family::named("string"), shape)?;
        for (source, _) in SCRIPTS {
            server.connect()?.call(&["SCRIPT", "LOAD", source])?;
        }
        Ok(server)
    };
    rig.rates(start, commands.map(|command| Row::floor(command.name.into(), rig.run(command).on(shape))))
}
