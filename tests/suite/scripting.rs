//! Lua scripts: the cache, atomicity, the sandbox, limits, and scripts that do not end.

use crate::array;
use crate::support::{Client, Reply, Server, eventually};

fn eval(client: &mut Client, script: &str) -> Reply {
    client.call(&["EVAL", script, "0"])
}

#[track_caller]
fn eval_fails(client: &mut Client, script: &str, text: &str) {
    let reply = eval(client, script);
    assert!(matches!(&reply, Reply::Error(error) if error.contains(text)), "{script} gave {reply:?}");
}

#[test]
fn a_script_is_found_by_its_digest_until_flushed() {
    let server = Server::start();
    let mut client = server.client();
    let digest = client.run("SCRIPT LOAD 'return {KEYS[1], ARGV[1], #ARGV}'").text();
    client.check(&format!("EVALSHA {} 1 k a b", digest.to_uppercase()), array!["k", "a", 2]);
    client.check(&format!("SCRIPT EXISTS {digest} other"), [1, 0]);
    client.check(&format!("SCRIPT SHOW {digest}"), "return {KEYS[1], ARGV[1], #ARGV}");
    client.ok("SCRIPT FLUSH");
    client.fails(&format!("EVALSHA {digest} 0"), "NOSCRIPT");
}

#[test]
fn only_scripts_that_were_never_loaded_are_evicted() {
    let server = Server::start();
    let mut client = server.client();
    let loaded = client.run("SCRIPT LOAD 'return -1'").text();
    let evaluated = client.run("EVAL 'return redis.sha1hex(ARGV[1])' 0 'return 0'").text();
    client.pipeline((0..600).map(|n| format!("EVAL 'return {n}' 0")));
    client.check(&format!("SCRIPT EXISTS {loaded} {evaluated}"), [1, 0]);
    client.await_info("number_of_cached_scripts", 501);
}

#[test]
fn every_thread_shares_the_cache() {
    let server = Server::with(&["--threads", "3", "--lua-memory-limit", "1mb"]);
    let mut clients = [(); 3].map(|()| server.client());
    // Together these are far beyond the limit, so each thread must also let go of flushed code.
    for round in 0..30 {
        let source = format!("return #'{}'", "x".repeat(100_000 + round));
        let call = format!("EVALSHA {} 0", clients[0].call(&["SCRIPT", "LOAD", &source]).text());
        clients.iter_mut().for_each(|client| client.check(&call, 100_000 + round as i64));
        clients[1].ok("SCRIPT FLUSH");
        clients.iter_mut().for_each(|client| client.fails(&call, "NOSCRIPT"));
    }
}

#[test]
fn a_script_sees_one_instant() {
    let server = Server::start();
    let mut client = server.client();
    let script = "redis.call('set', 'brief', 'v', 'px', 1)
                  local start = os.clock() while os.clock() < start + 0.02 do end
                  return {redis.call('get', 'brief'), redis.call('pttl', 'brief')}";
    assert!(eval(&mut client, script).is(&array!["v", 1]));
    client.check("EXISTS brief", 0);
}

#[test]
fn scripts_run_inside_a_transaction_and_keep_their_database_to_themselves() {
    let server = Server::start();
    let mut client = server.client();
    let script = r#"EVAL 'redis.call("incr", "n") redis.call("select", 3) return redis.call("incr", "m")' 0"#;
    let replies = client.pipeline(["MULTI", "SET n 1", script, "MGET n m", "EXEC"]);
    assert!(replies[4].is(&array!["OK", 1, array!["2", Reply::Nil]]), "{replies:?}");
}

#[test]
fn read_only_forms_refuse_writes() {
    let server = Server::start();
    let mut client = server.client();
    client.fails(r#"EVAL_RO 'return redis.call("set", "k", 1)' 0"#, "ERR Write commands are not allowed");
    client.check(r#"EVAL_RO 'return redis.call("exists", "k")' 0"#, 0);
    assert!(
        client
            .call(&["EVAL_RO", "#!lua\nreturn 1", "0"])
            .is_error("ERR Can not execute a script with write flag")
    );
}

#[test]
fn one_script_cannot_change_what_the_next_sees() {
    let server = Server::start();
    let mut client = server.client();
    for script in [
        "left = 1",
        "string.left = 1",
        "rawset(redis, 'left', 1)",
        "table.insert(_G, 1)",
        "setmetatable(cjson, nil)",
        "getmetatable(_G).__index = {}",
        "getmetatable('').__index.left = 1",
        "loadstring('left = 1')()",
    ] {
        eval_fails(&mut client, script, "readonly table");
    }
    let tuning =
        "cjson.encode_number_precision(1) redis.setresp(3) math.randomseed(1) return cjson.encode(1.25)";
    assert_eq!(eval(&mut client, tuning).text(), "1");
    let seen = eval(&mut client, "return {cjson.encode(1.25), redis.call('get', 'none') == false}");
    assert!(seen.is(&array!["1.25", 1]), "{seen:?}");
}

#[test]
fn scripts_have_no_files_processes_or_bytecode() {
    let server = Server::start();
    let mut client = server.client();
    for name in
        ["io", "dofile", "loadfile", "require", "package", "debug", "getfenv", "setfenv", "newproxy", "print"]
    {
        eval_fails(&mut client, &format!("return {name}"), "nonexistent global");
    }
    assert!(eval(&mut client, "return os.execute or os.exit or os.getenv or os.remove").is_nil());
    assert!(eval(&mut client, "return (loadstring(string.dump(function() end))) ~= nil").is_nil());
    let bytecode = eval(&mut client, "return string.dump(function() return 1 end)");
    assert!(client.call(&[b"EVAL", bytecode.bytes(), b"0"]).is_error("ERR Error compiling script"));
}

#[test]
fn memory_is_bounded_and_comes_back() {
    let server = Server::with(&["--lua-memory-limit", "2mb"]);
    let mut client = server.client();
    let shared = "local t = {string.rep('x', 10000)} for i = 1, 15 do t = {t, t, t} end";
    for script in [
        "local s = 'x' while true do s = s .. s end",
        "local t = {} while true do t[#t + 1] = {} end",
        "redis.call('setrange', 'big', 3e6, 'x') return #redis.call('get', 'big')",
        "return #cjson.decode('[' .. string.rep('[],', 1e5) .. '1]')",
        "return string.rep('x', 1e5):gsub('.+', string.rep('%0', 1e5))",
        "local s = string.rep('x', 1e5) return s:gsub('.', {x = s})",
        &format!("{shared} return t"),
        &format!("{shared} return cjson.encode(t)"),
        &format!("{shared} return cmsgpack.pack(t)"),
    ] {
        eval_fails(&mut client, script, "not enough memory");
        assert_eq!(eval(&mut client, "return #string.rep('x', 200000)").int(), 200_000);
    }
    let long = format!("return '{}'", "x".repeat(600_000));
    assert!(client.call(&["SCRIPT", "LOAD", &long]).is_error("OOM the script cache is full"));
}

#[test]
fn a_decoded_array_with_holes_is_as_long_as_on_valkey() {
    let server = Server::start();
    let mut client = server.client();
    for (script, len) in [
        (r"return #cmsgpack.unpack('\147\1\192\3')", 1),
        (r"local t = cmsgpack.unpack('\147\1\2\3') t[2] = nil return #t", 1),
        ("local t = cjson.decode('[1,2,3]') t[2] = nil return #t", 1),
        ("local t = cjson.decode('[1,2,3,4]') t[2] = nil return #t", 4),
    ] {
        assert_eq!(eval(&mut client, script).int(), len, "{script}");
    }
}

#[test]
fn deep_nesting_is_an_error_and_not_a_crash() {
    let server = Server::start();
    let mut client = server.client();
    for (script, error) in [
        ("local t = {} t[1] = t return t", "stack limit"),
        ("local t = {} t.map = {t} return t", "stack limit"),
        ("return cmsgpack.unpack(string.rep('\\145', 1e5))", "nested"),
        ("cjson.decode_max_depth(1e9) return cjson.decode(string.rep('[', 1e5))", "nested"),
        ("return string.rep('a', 3e5):find(string.rep('a?', 3e5))", "pattern too complex"),
        ("return assert(loadstring('return ' .. string.rep('(', 1e5)))", "syntax levels"),
        ("return cmsgpack.unpack(string.rep('\\144', 1e4))", "stack"),
        (
            "local t = {} t.t = t
          local function g(n) if n == 0 then cjson.encode(t) end
          string.gsub('a', 'a', function() g(n - 1) end) end g(180)",
            "nesting",
        ),
    ] {
        eval_fails(&mut client, script, error);
    }
}

#[test]
fn extreme_indices_neither_crash_nor_hang() {
    let server = Server::start();
    let mut client = server.client();
    for range in ["-2^31, 2^31 - 1", "0, 2^31 - 1", "-2^31", "2^31, 1", "'0', '2147483647'", "0/0, 2^31 - 1"]
    {
        eval_fails(&mut client, &format!("return {{unpack({{1}}, {range})}}"), "too many results");
    }
    eval_fails(&mut client, "table.insert({1}, -2^31, 1)", "out of bounds");
    for call in ["table.insert(t, 1, 1)", "table.remove(t, 1)"] {
        eval_fails(&mut client, &format!("{HOLES} {call}"), "out of bounds");
    }
    eval_fails(&mut client, "return string.rep('x', 2^31 - 1)", "not enough memory");
    assert_eq!(eval(&mut client, "return #string.rep('', 2^31 - 1)").int(), 0);
}

#[test]
fn whatever_would_overfill_a_shard_is_refused() {
    let server = Server::with(&["--shards", "1", "--enable-debug-command", "yes"]);
    let mut client = server.client();
    client.ok("DEBUG SHARD-BYTES 200000");
    let fill = "for i = 1, 1e4 do redis.call('set', i, string.rep('x', 1000)) end";
    eval_fails(&mut client, fill, "OOM the key's shard is full");
    assert!((150..300).contains(&client.run("DBSIZE").int()));
    let replies = client.pipeline(["MULTI", "MOVE 1 1", "DEL 2", "EXEC"]);
    assert!(matches!(replies[3].items(), [moved, Reply::Int(1)] if moved.is_error("OOM")), "{replies:?}");
    for command in ["MOVE 1 1", "RENAME 1 new", "RENAMENX 1 new", "SMOVE from to member"] {
        assert!(client.run(command).is_error("OOM"), "{command}");
    }
    client.check("DEL 1", 1);
}

#[test]
fn a_confined_script_ends_without_making_the_server_busy() {
    let server = Server::start();
    let mut client = server.client();
    let long = format!("[{}1]", "[],".repeat(50_000));
    let is_overdue = |client: &mut Client, source| {
        assert_eq!(client.call(&["EVAL", source, "0", &long]).int(), 50_001);
        server.log().contains("busy-reply-threshold")
    };
    let confined = "return #cjson.decode(ARGV[1])";
    client.call(&["SCRIPT", "LOAD", confined]);
    client.ok("CONFIG SET busy-reply-threshold 1");
    assert!(!is_overdue(&mut client, confined));
    assert!(is_overdue(&mut client, "repeat return #cjson.decode(ARGV[1]) until true"));
}

#[test]
fn a_full_server_refuses_a_script_only_before_its_first_write() {
    let server = Server::start();
    let mut client = server.client();
    client.ok("SET k v");
    client.check("SETRANGE large 100000 x", 100_001);
    client.ok("CONFIG SET maxmemory 1");
    eval_fails(&mut client, "redis.call('set', 'new', 1)", "OOM");
    eval_fails(&mut client, "#!lua\nreturn 1", "OOM");
    assert_eq!(eval(&mut client, "#!lua flags=no-writes\nreturn redis.call('get', 'k')").text(), "v");
    assert_eq!(eval(&mut client, "#!lua flags=allow-oom\nreturn redis.call('incr', 'n')").int(), 1);
    assert_eq!(eval(&mut client, "redis.call('del', 'k') return redis.call('incr', 'n')").int(), 2);
}

#[test]
fn a_slow_script_ends_busy_by_finishing() {
    let server = Server::with(&["--threads", "1", "--busy-reply-threshold", "1"]);
    let (mut other, mut blocked) = (server.client(), server.client());
    blocked.send("BLPOP jobs 0");
    other.await_info("blocked_clients", 1);
    let script = "redis.call('rpush', 'jobs', 'first')
                  while not redis.call('info', 'errorstats'):find('BUSY') do end
                  return redis.call('lpush', 'jobs', 'last')";
    start_runaway(&server, &mut other, script).check_next(2);
    blocked.check_next(["jobs", "last"]);
    other.check("LLEN jobs", 1);
}

/// Small in memory, and hours of work to compare or to read as numbers.
const LONG_STRINGS: &str = "local t, s = {}, string.rep('0', 4e6)
    local both = {s .. 10, s .. 16} for i = 1, 1e5 do t[i] = both[i % 2 + 1] end";
/// Thirty elements, and a length of 2^29.
const HOLES: &str = "local t = {} for i = 29, 0, -1 do t[2 ^ i] = 1 end";

/// Starts a script and returns its client once another is told BUSY.
fn start_runaway(server: &Server, other: &mut Client, script: &str) -> Client {
    let mut runner = server.client();
    runner.try_send(&["EVAL", script, "0"]).unwrap();
    eventually("the server is busy", || other.run("GET k").is_error("BUSY"));
    runner
}

#[test]
fn a_runaway_script_leads_to_busy_and_yields_to_kill() {
    for threads in ["1", "3"] {
        let server = Server::with(&["--threads", threads, "--busy-reply-threshold", "20"]);
        let mut other = server.client();
        other.fails("SCRIPT KILL", "NOTBUSY");
        for script in [
            "while true do redis.call('get', 'k') end",
            "while true do local _ = string.rep('x', 1e6) end",
            "while true do pcall(function() while true do end end) end",
            "local function spin() while true do end end while true do xpcall(spin, spin) end",
            "while true do coroutine.resume(coroutine.create(function() while true do end end)) end",
            "local function f(n) for i = 1, n > 0 and 9 or 0 do coroutine.wrap(f)(n - 1) end end f(40)",
            "return string.rep('a', 99):find(string.rep('a*', 30) .. 'b')",
            "while true do pcall(string.match, string.rep('a', 99), string.rep('a?', 99) .. 'b') end",
            "for _ in string.rep('(', 1e7):gmatch('%b()') do end",
            "return string.rep('a', 99):gsub(string.rep('(.-)', 30) .. 'b', '')",
            "return string.rep('a', 1e6):gsub('[' .. string.rep('b', 1e6) .. 'a]*', {})",
            "return string.rep('a', 1e6):gsub('(b*)', string.rep('%1', 1e6))",
            &format!("{LONG_STRINGS} table.sort(t)"),
            &format!("{LONG_STRINGS} table.sort(t, math.max)"),
            &format!("{HOLES} table.foreachi(t, math.randomseed)"),
            "local t = {} for i = 1, 1e5 do t[i] = i end
             while true do table.insert(t, 1, table.remove(t, 1)) end",
            "local s = string.rep('x', 2e7) while true do s:upper() end",
            "local s = string.rep('x', 2e7) while true do table.concat({s, s}) end",
        ] {
            let mut runner = start_runaway(&server, &mut other, script);
            server.client().ok("SCRIPT KILL");
            assert!(runner.read().is_error("ERR Script killed by user"), "{script}");
            other.check("EXISTS k", 0);
        }
    }
}

#[test]
fn a_runaway_script_that_has_written_yields_only_to_shutdown() {
    let mut server = Server::with(&["--threads", "1", "--busy-reply-threshold", "20"]);
    let mut other = server.client();
    let _runner = start_runaway(&server, &mut other, "redis.call('set', 'k', 1) while true do end");
    other.fails("SCRIPT KILL", "UNKILLABLE");
    other.send("SHUTDOWN NOSAVE");
    assert!(server.await_exit().success());
}

#[test]
fn sigterm_ends_a_runaway_script_or_waits_for_it_with_the_door_open() {
    for files in [["--save", ""], ["--save", "3600 1"], ["--appendonly", "yes"]] {
        let mut server = Server::with(&[&files[..], &["--busy-reply-threshold", "20"]].concat());
        server.client().ok("SET kept 1");
        let _runner = start_runaway(&server, &mut server.client(), "while true do end");
        assert!(server.terminate().success());

        server.restart();
        let mut other = server.client();
        let _runner = start_runaway(&server, &mut other, "redis.call('set', 'k', 1) while true do end");
        server.signal(rustix::process::Signal::TERM);
        // The signal has been seen by the time that the second of these is accepted.
        (0..2).for_each(|_| server.client().fails("SCRIPT KILL", "UNKILLABLE"));
        server.client().send("SHUTDOWN NOSAVE");
        assert!(server.await_exit().success());

        server.restart();
        server.client().check("EXISTS k kept", i64::from(!files[1].is_empty()));
    }
}
