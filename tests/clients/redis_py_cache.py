"""redis-py's client-side cache: it serves repeated reads, and a write or an expiry invalidates it."""

from redis import Redis
from redis.cache import CacheConfig
from waiting import eventually, server_url

writer = Redis.from_url(server_url())
reader = Redis.from_url(server_url(), protocol=3, cache_config=CacheConfig())


def server_hits():
    return writer.info("stats")["keyspace_hits"]


writer.set("colour", "red")
assert reader.get("colour") == b"red"
before = server_hits()
assert [reader.get("colour") for _ in range(20)] == [b"red"] * 20
assert server_hits() == before

writer.set("colour", "blue")
eventually("the write invalidates", lambda: reader.get("colour") == b"blue")

# Nothing reads the key on the server meanwhile, so only the sweeper can raise the invalidation.
writer.set("token", "valid", px=2000)
assert reader.get("token") == b"valid"
eventually("the expiry invalidates", lambda: reader.get("token") is None)

writer.flushall()
eventually("the flush invalidates", lambda: reader.get("colour") is None)
