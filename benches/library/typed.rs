//! The typed methods that do what rows of the catalogue do. Each takes the words of the row's command.

use std::hint::black_box;
use std::str::FromStr;

use ebbtide::{Condition, Db, Expiry, Result, Ttl};

use crate::TTL;

/// Says whether it found something, as a reply that is not blank does.
pub type Method = fn(&Db, &[&[u8]]) -> Result<bool>;

fn number<T: FromStr>(word: &[u8]) -> T {
    str::from_utf8(word).ok().and_then(|word| word.parse().ok()).expect("the template has a number here")
}

fn done<T>(result: Result<T>) -> Result<bool> {
    result.map(|value| drop(black_box(value))).map(|()| true)
}

fn some<T>(result: Result<Option<T>>) -> Result<bool> {
    result.map(|value| black_box(value).is_some())
}

fn any<T>(result: Result<Vec<T>>) -> Result<bool> {
    result.map(|items| !black_box(items).is_empty())
}

pub fn method(row: &str) -> Option<Method> {
    on_strings(row).or(on_hashes(row)).or(on_lists(row)).or(on_sets(row)).or(on_sorted_sets(row))
}

fn on_strings(row: &str) -> Option<Method> {
    Some(match row {
        "GET" | "GET missing" => |db, words| some(db.get(words[1])),
        "MGET of 4" => {
            |db, words| Ok(db.read_many(&words[1..], |_, value| _ = black_box(value)).found()? > 0)
        }
        "STRLEN" => |db, words| some(db.read(words[1], <[u8]>::len)),
        "SET" => |db, words| done(db.set(words[1], words[2])),
        "SET EX" => |db, words| done(db.set_with_ttl(words[1], words[2], TTL)),
        "SETNX new" => |db, words| db.set_if(words[1], words[2], Expiry::Never, Condition::Missing),
        "MSET of 4" => {
            |db, words| done(db.set_many(words[1..].chunks(2).map(|pair| (pair[0], pair[1])), Expiry::Never))
        }
        "INCR" | "INCR new" => |db, words| done(db.increment(words[1], 1)),
        "EXISTS" => |db, words| db.contains(words[1]),
        "TTL" => |db, words| Ok(db.ttl(words[1])? != Ttl::Missing),
        "EXPIRE" => |db, words| db.expire(words[1], 2 * TTL),
        "PERSIST" => |db, words| db.persist(words[1]),
        "DEL" => |db, words| db.remove(words[1]),
        _ => return None,
    })
}

fn on_hashes(row: &str) -> Option<Method> {
    Some(match row {
        "HGET" => |db, words| some(db.hash(words[1]).get(words[2])),
        "HMGET of 10" => |db, words| any(db.hash(words[1]).get_many(&words[2..])),
        "HEXISTS" => |db, words| db.hash(words[1]).contains(words[2]),
        "HGETALL" => |db, words| any(db.hash(words[1]).to_vec()),
        "HSET" | "HSET new" => |db, words| db.hash(words[1]).set(words[2], words[3]),
        "HDEL" => |db, words| db.hash(words[1]).remove(words[2]),
        "HINCRBY" => |db, words| done(db.hash(words[1]).increment(words[2], 1)),
        "HEXPIRE" => |db, words| db.hash(words[1]).expire(words[5], TTL),
        _ => return None,
    })
}

fn on_lists(row: &str) -> Option<Method> {
    Some(match row {
        "LLEN" => |db, words| Ok(db.list(words[1]).len()? > 0),
        "LINDEX near the head" | "LINDEX in the middle" => {
            |db, words| some(db.list(words[1]).get(number(words[2])))
        }
        "LRANGE of 10" => |db, words| any(db.list(words[1]).range(..10)),
        "LPUSH" => |db, words| done(db.list(words[1]).push_front(words[2])),
        "RPUSH" => |db, words| done(db.list(words[1]).push_back(words[2])),
        "LPOP" => |db, words| some(db.list(words[1]).pop_front()),
        "RPOP" => |db, words| some(db.list(words[1]).pop_back()),
        _ => return None,
    })
}

fn on_sets(row: &str) -> Option<Method> {
    Some(match row {
        "SISMEMBER" => |db, words| db.unordered_set(words[1]).contains(words[2]),
        "SRANDMEMBER" => |db, words| some(db.unordered_set(words[1]).random()),
        "SMEMBERS" => |db, words| any(db.unordered_set(words[1]).to_vec()),
        "SADD new" => |db, words| db.unordered_set(words[1]).insert(words[2]),
        "SREM" => |db, words| db.unordered_set(words[1]).remove(words[2]),
        "SPOP" => |db, words| some(db.unordered_set(words[1]).pop()),
        _ => return None,
    })
}

fn on_sorted_sets(row: &str) -> Option<Method> {
    Some(match row {
        "ZSCORE" => |db, words| some(db.sorted_set(words[1]).score(words[2])),
        "ZRANK" => |db, words| some(db.sorted_set(words[1]).rank(words[2])),
        "ZCOUNT" => |db, words| Ok(db.sorted_set(words[1]).count_by_score(number::<f64>(words[2])..)? > 0),
        "ZREVRANGE of 10 with scores" => |db, words| any(db.sorted_set(words[1]).range_from_highest(..10)),
        "ZRANGEBYSCORE of 10" => {
            |db, words| any(db.sorted_set(words[1]).range_by_score(number::<f64>(words[2]).., 10))
        }
        "ZADD new" => |db, words| db.sorted_set(words[1]).insert(words[3], number(words[2])),
        "ZINCRBY" => |db, words| done(db.sorted_set(words[1]).increment(words[3], 3.0)),
        "ZREM" => |db, words| db.sorted_set(words[1]).remove(words[2]),
        "ZPOPMIN" => |db, words| some(db.sorted_set(words[1]).pop_lowest()),
        _ => return None,
    })
}
