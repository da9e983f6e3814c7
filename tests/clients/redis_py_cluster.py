"""redis-py's cluster client: discovery, routing by its own slots, pipelines, transactions and scripts."""

from redis.cluster import RedisCluster
from waiting import server_url

for protocol in (2, 3):
    cluster = RedisCluster.from_url(server_url(), protocol=protocol, decode_responses=True)
    assert len(cluster.get_primaries()) == 1
    assert cluster.cluster_info()["cluster_state"] == "ok"
    assert [node["slots"] for node in cluster.cluster_nodes().values()] == [[["0", "16383"]]]
    assert len(cluster.cluster_shards()) == 1
    cluster.flushall()

    values = {f"key:{n}": str(n) for n in range(200)}
    cluster.mset_nonatomic(values)
    assert cluster.mget_nonatomic(list(values)) == list(values.values())
    assert set(cluster.scan_iter(match="key:*")) == set(values)
    for key in ("key:7", "{user}.name", "a{}b", "a{b}{c}", "}{", "é"):
        assert cluster.cluster_keyslot(key) == cluster.keyslot(key)

    assert cluster.pipeline().incr("key:1").incr("key:2").execute() == [2, 3]
    assert cluster.pipeline(transaction=True).set("{t}a", 1).incr("{t}b").execute() == ["OK", 1]
    assert cluster.eval("return redis.call('incr', KEYS[2])", 2, "{t}a", "{t}b") == 2
    assert cluster.cluster_countkeysinslot(cluster.keyslot("t")) == 2
    assert sorted(cluster.cluster_get_keys_in_slot(cluster.keyslot("t"), 5)) == ["{t}a", "{t}b"]
