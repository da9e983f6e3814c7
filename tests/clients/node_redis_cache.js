// node-redis's client-side cache: it serves repeated reads, and a write or an expiry invalidates it.
const assert = require("node:assert/strict");
const { BasicClientSideCache, createClient } = require("redis");
const { eventually, server } = require("./waiting");

async function main() {
  const cache = new BasicClientSideCache();
  const writer = await createClient({ socket: server }).connect();
  const reader = await createClient({ socket: server, RESP: 3, clientSideCache: cache }).connect();

  await writer.set("colour", "red");
  for (let read = 0; read < 21; read++) {
    assert.equal(await reader.get("colour"), "red");
  }
  assert.equal(cache.stats().hitCount, 20);

  await writer.set("colour", "blue");
  await eventually("the write invalidates", async () => (await reader.get("colour")) === "blue");

  // Nothing reads the key on the server meanwhile, so only the sweeper can raise the invalidation.
  await writer.set("token", "valid", { expiration: { type: "PX", value: 2000 } });
  assert.equal(await reader.get("token"), "valid");
  await eventually("the expiry invalidates", async () => (await reader.get("token")) === null);

  await Promise.all([reader.close(), writer.close()]);
}

main();
