// What the Node.js drivers share. Each takes the server's port as its argument and fails by an assertion.
const assert = require("node:assert/strict");
const { setTimeout: sleep } = require("node:timers/promises");

const PATIENCE_MS = 60_000;
const server = { host: "127.0.0.1", port: Number(process.argv[2]) };

async function eventually(what, condition) {
  const giveUp = Date.now() + PATIENCE_MS;
  while (!(await condition())) {
    assert.ok(Date.now() < giveUp, `timed out waiting until ${what}`);
    await sleep(20);
  }
}

module.exports = { PATIENCE_MS, eventually, server };
