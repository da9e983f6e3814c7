use fastrand::Rng;

use crate::command::Keys;
use crate::resp::Reply;
use crate::server::commands::COMMANDS;
use crate::server::script::cache::Cache;
use crate::server::script::engine::{Engine, Invocation, Name};
use crate::server::script::lexer::tokens;
use crate::server::script::run::Host;

fn is_confined(source: &[u8]) -> bool {
    super::is_confined(&tokens(source).unwrap())
}

#[test]
fn limiters_and_locks_are_confined() {
    for source in [
        "return 1",
        "return redis.call('GET', KEYS[1])",
        "if server.call(\"get\", KEYS[1]) == ARGV[1]
         then return redis.pcall('del', KEYS[1]) else return 0 end",
        "local n = redis.call('incr', KEYS[1])
         if n == 1 then redis.call('pexpire', KEYS[1], ARGV[1]) end return n",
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
        "redis.call('publish', 'a', 1) redis.call('publish', 'a', 2)",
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

/// Answers every command with a key's name, and notes whether any named a key that was not declared.
struct Witness {
    calls: usize,
    has_strayed: bool,
}

const DECLARED: [&[u8]; 2] = [b"first", b"second"];

impl Host for Witness {
    fn call(&mut self, args: &[&[u8]], reply: &mut Reply) -> bool {
        let keys = COMMANDS.find(args).map_or(Keys::None, |command| command.spec.keys);
        self.calls += 1;
        self.has_strayed |= keys.positions(args).any(|position| !DECLARED.contains(&args[position]));
        reply.bulk("stored");
        true
    }

    fn knows(&self, _: &[&[u8]]) -> bool {
        true
    }

    fn is_killed(&mut self) -> bool {
        false
    }
}

/// Expands each capital in `text` that names a rule.
fn generate(rng: &mut Rng, text: &str, depth: usize) -> String {
    let expand = |word: &str| {
        let choices = match word {
            "N" => "a | a | b | b | KEYS | tostring",
            "E" if depth > 3 => "KEYS[1] | a",
            "E" => {
                "KEYS[1] | KEYS[2] | KEYS[#KEYS] | a | a | b | ARGV[1] | 'x' | ( E ) | E .. E | E or E | \
                    E and E | { E } | N | tostring( E ) | unpack(ARGV) | redis.pcall('get', E )"
            }
            "T" => "N | N | N | N [1] | ( N )[1] | N [1][1]",
            "S" if depth > 3 => "b = a",
            "S" => {
                "local N = E | local N , N = E , E | T = E | T , T = E , E | do S ; S end | \
                    if E then S else S end | if not E then S end | redis.pcall('get', E ) | \
                    redis.pcall('del', E , E ) | redis.pcall('mset', E , E )"
            }
            _ => return word.to_owned(),
        };
        let choice = rng.choice(choices.split(" | ").collect::<Vec<_>>()).unwrap();
        generate(rng, choice, depth + 1)
    };
    text.split(' ').map(expand).collect::<Vec<_>>().join(" ")
}

#[test]
fn no_generated_script_that_is_confined_strays_when_it_runs() {
    let seed = fastrand::u64(..);
    println!("seed {seed}");
    let (mut rng, mut engine, mut cache) = (Rng::with_seed(seed), Engine::new(), Cache::default());
    let (mut confined_calls, mut strays, memory_limit_bytes) = (0, 0, 16 << 20);
    for _ in 0..3_000 {
        let outline = "local a, b = KEYS[1], KEYS[2] ; S ; S ; redis.call('mget', a, KEYS[1])";
        let source = generate(&mut rng, outline, 0);
        let compiled =
            engine.prepare(&mut cache, Name::Source(source.as_bytes()), memory_limit_bytes).unwrap();
        let call =
            Invocation { compiled: &compiled, keys: &DECLARED, arguments: &[b"p", b"q"], memory_limit_bytes };
        let mut witness = Witness { calls: 0, has_strayed: false };
        _ = engine.run(&call, &mut witness, &mut Reply::default());
        assert!(!(compiled.script.is_confined && witness.has_strayed), "{source}");
        confined_calls += if compiled.script.is_confined { witness.calls } else { 0 };
        strays += usize::from(witness.has_strayed);
        cache.clear();
    }
    assert!(confined_calls > 100 && strays > 100, "{confined_calls} calls, {strays} strays");
}
