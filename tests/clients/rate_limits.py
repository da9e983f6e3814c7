"""Every strategy of `limits`, whose storage is Lua scripts that touch undeclared keys."""

from concurrent.futures import ThreadPoolExecutor
from functools import partial

from limits import parse, storage, strategies
from waiting import eventually, server_url

store = storage.storage_from_string(server_url())
assert store.check()

for name, strategy in strategies.STRATEGIES.items():
    limiter = strategy(store)
    daily, brief = parse("20/day"), parse("2/second")

    with ThreadPoolExecutor(4) as pool:
        granted = sum(pool.map(partial(limiter.hit, daily, name), ["crowd"] * 60))
    assert granted == 20, f"{name} granted {granted}"
    assert limiter.get_window_stats(daily, name, "crowd").remaining == 0
    assert limiter.hit(daily, name, "someone else")

    limiter.clear(daily, name, "crowd")
    assert limiter.hit(daily, name, "crowd")

    hit = partial(limiter.hit, brief, name)
    eventually(f"{name} refuses", lambda hit=hit: not hit())
    eventually(f"{name} grants again", hit)

assert store.reset() > 0
assert store.get_connection().dbsize() == 0
