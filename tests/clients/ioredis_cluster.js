// ioredis's cluster client: discovery, READONLY, transactions, CROSSSLOT and shard channels.
const assert = require("node:assert/strict");
const { once } = require("node:events");
const { Cluster } = require("ioredis");
const { server } = require("./waiting");

async function main() {
  const cluster = new Cluster([server], { scaleReads: "all", shardedSubscribers: true });
  await once(cluster, "ready");
  assert.equal(cluster.nodes("master").length, 1);

  const keys = Array.from({ length: 100 }, (_, n) => `key:${n}`);
  await Promise.all(keys.map((key) => cluster.set(key, key, "EX", 600)));
  assert.deepEqual(await Promise.all(keys.map((key) => cluster.get(key))), keys);
  await assert.rejects(cluster.mget("key:1", "key:2"), /CROSSSLOT/);
  assert.deepEqual(await cluster.multi().set("{t}a", 1).incr("{t}b").exec(), [
    [null, "OK"],
    [null, 1],
  ]);

  await cluster.ssubscribe("news");
  const heard = once(cluster, "smessage");
  await cluster.spublish("news", "hello");
  assert.deepEqual((await heard).slice(0, 2), ["news", "hello"]);
  cluster.disconnect();
}

main();
