use super::is_confined;

#[test]
fn limiters_and_locks_are_confined() {
    for source in [
        "return 1",
        "return redis.call('GET', KEYS[1])",
        "if server.call(\"get\", KEYS[1]) == ARGV[1] then return redis.pcall('del', KEYS[1]) else return 0 end",
        "local n = redis.call('incr', KEYS[1]) if n == 1 then redis.call('pexpire', KEYS[1], ARGV[1]) end return n",
        "local key, other = KEYS[1], KEYS[#KEYS] -- for each
         local now = redis.call('time')[1] * 1e+3 --[==[ while ]] ]==]
         local state = redis.call('hmget', key, 'tokens', \"it's \\\" for\")
         if not state[1] or #KEYS > 1 then state = {tokens = .5, [1] = -2; [[while]]} end
         redis.call('hset', other, 'tokens', math.min(0x10, tonumber(state[1])));
         key = 'later' return {key, cjson.encode(state)}",
        "redis.call('mset', KEYS[1], ARGV[1] .. 'x', KEYS[2], 2) redis.call('publish', ARGV[1], 1) return",
    ] {
        assert!(is_confined(source.as_bytes()), "{source}");
    }
}

#[test]
fn any_doubt_about_a_key_or_about_ending_is_enough() {
    let doubts = [
        "k = 'other'",
        "k = k .. 'x'",
        "k = ARGV[1] or k",
        "k = -k",
        "k = #KEYS[1]",
        "k = k.x",
        "k = KEYS[1].x",
        "k = tostring(1)",
        "local k",
        "local a, k = KEYS[1]",
        "local a, k = KEYS[1], 1",
        "local a = 1 a, k = k, a",
        "k = 1 do local k = KEYS[1] end",
        "if ARGV[1] then k = 1 else k = KEYS[1] end",
        "do local _VERSION = KEYS[1] end k = _VERSION",
        "KEYS[1] = 'x'",
        "k, KEYS[2] = KEYS[1], 'x'",
        "(KEYS)[1] = 'x'",
        "KEYS.x = 'x'",
        "local t = {KEYS}",
        "local KEYS = ARGV",
        "_G.KEYS[1] = 'x'",
        "rawset(ARGV, 1, 'x')",
        "local tonumber = redis.call",
        "local math = redis",
        "local server = {}",
        "local call = redis.call call('get', 'x')",
        "local t = {f = redis.call} t.f('get', 'x')",
        "redis['call']('get', 'x')",
        "(redis.call)('get', 'x')",
        "assert(redis.call)('get', 'x')",
        "redis.call 'flushall'",
        "redis.call('get', 'x')",
        "redis.call(ARGV[1], k)",
        "redis.call('g\\101t', 'x')",
        "redis.call('get' .. 'set', k, 1)",
        "redis.call('del', k, unpack(ARGV))",
        "redis.call('mset', k, unpack(ARGV))",
        "redis.call('mset', k, ...)",
        "redis.call('rename', k, 'x')",
        "redis.call('zunionstore', k, 1, 'x')",
        "redis.call('sort', k, 'by', ARGV[1])",
        "redis.call('object', 'encoding', 'x')",
        "redis.call('keys', '*')",
        "redis.call('select', 1)",
        "local t = {[redis.call('get', 'x')] = 1}",
        "-- a comment\r k = 1",
        "--[=[ ]] ]=] k = 1",
        "--[ not long\n k = 1 --]]",
        "local s = '\\\\' k = 1 s = ''",
        "k:find('a*b')",
        "string.find(k, 'a*b')",
        "loadstring('')()",
        "while true do end",
        "repeat until false",
        "for i = 1, 2 do end",
        "local function f() end",
        "local f = function() end",
    ];
    let around = |doubt: &str| format!("local k = KEYS[1];\n{doubt}\nreturn redis.call('get', k)");
    assert!(is_confined(around("").as_bytes()));
    for doubt in doubts {
        assert!(!is_confined(around(doubt).as_bytes()), "{doubt}");
    }
}
