//! Each side's log and replication stream, as the other understands them.

use crate::replication::effects::assert_effects_carry_over;
use crate::support::Program;

macro_rules! directions {
    ($($name:ident: $from:ident => $to:ident),*) => {$(
        #[test]
        #[ignore = "needs real peers"]
        fn $name() {
            assert_effects_carry_over(Program::$from, Program::$to);
        }
    )*};
}

directions!(
    valkey_repeats_our_writes: Ebbtide => Valkey,
    redis_repeats_our_writes: Ebbtide => Redis,
    we_repeat_the_writes_of_valkey: Valkey => Ebbtide,
    we_repeat_the_writes_of_redis: Redis => Ebbtide
);
