//! What is built on strings: bitmaps, HyperLogLog and LCS.

use crate::array;
use crate::support::{Reply, Server};

#[test]
fn bits_are_set_counted_found_and_combined() {
    let server = Server::start();
    let mut client = server.client();
    client.check("SETBIT seen 100000 1", 0);
    client.check("SETBIT seen 100000 1", 1);
    client.check("BITPOS seen 1", 100_000);
    client.check("BITOP NOT unseen seen", 12_501);
    client.check("BITCOUNT unseen 99999 -1 BIT", 8);
    client.check("BITOP AND both seen unseen missing", 12_501);
    client.check("BITPOS both 1", -1);
}

#[test]
fn fields_overflow_as_asked() {
    let server = Server::start();
    let line =
        "BITFIELD k SET u8 #1 250 INCRBY u8 8 10 OVERFLOW SAT INCRBY i8 8 999 OVERFLOW FAIL INCRBY u8 8 999";
    server.client().check(line, array![0, 4, 127, Reply::Nil]);
}

#[test]
fn an_offset_past_the_longest_string_is_refused() {
    let server = Server::start();
    let mut client = server.client();
    client.fails("SETBIT k 4294967296 1", "ERR bit offset");
    client.fails("BITFIELD k SET i64 #9223372036854775807 1", "ERR bit offset");
    client.fails("BITFIELD k SET u1 0 1 SET i64 4294967295 1", "ERR string exceeds");
    client.check("EXISTS k", 0);
}

#[test]
fn counters_merge_and_move_as_strings() {
    let server = Server::start();
    let mut client = server.client();
    client.check("PFADD monday a b c", 1);
    client.check("PFADD monday a", 0);
    client.check("PFADD tuesday c d", 1);
    client.ok("PFMERGE week monday tuesday");
    let counter = client.run("GET week");
    client.call(&[b"SET", &b"copy"[..], counter.bytes()]);
    client.check("PFCOUNT copy", 4);
    client.run("APPEND week x");
    client.fails("PFCOUNT week", "INVALIDOBJ");
    client.ok("SET empty ''");
    client.fails("PFADD empty a", "WRONGTYPE");
}

#[test]
fn lcs_answers_within_its_memory_limit() {
    let server = Server::start();
    let mut client = server.client();
    client.ok("MSET left ebbtide right webside");
    client.check("LCS left right", "ebide");
    client.check("LCS left right IDX MINMATCHLEN 3", array!["matches", array![[[4, 6], [4, 6]]], "len", 5]);
    client.run("SETRANGE long 100000 x");
    client.check("LCS long left LEN", 0);
    client.fails("LCS long long", "ERR Insufficient memory");
}
