// BullMQ on ioredis: results, priorities, delays, retries, flows, schedules, deduplication and stalled jobs.
const assert = require("node:assert/strict");
const { FlowProducer, Queue, QueueEvents, Worker } = require("bullmq");
const { Redis } = require("ioredis");
const { PATIENCE_MS, eventually, server } = require("./waiting");

const connection = new Redis({ ...server, maxRetriesPerRequest: null });
const order = [];
let ticks = 0;

const handlers = {
  add: (job) => job.data.a + job.data.b,
  clock: () => Date.now(),
  record: (job) => order.push(job.data.label),
  tick: () => ++ticks,
  sum: async (job) => Object.values(await job.getChildrenValues()).reduce((a, b) => a + b),
  flaky: (job) => {
    assert.ok(job.attemptsMade >= 2, "not yet");
    return job.attemptsMade + 1;
  },
  broken: () => assert.fail("as intended"),
};
const handle = async (job) => handlers[job.name](job);

async function ordinaryWork() {
  const queue = new Queue("work", { connection });
  const events = new QueueEvents("work", { connection, lastEventId: "0" });
  const flows = new FlowProducer({ connection });
  const outcome = async (added) => (await added).waitUntilFinished(events, PATIENCE_MS);

  await queue.add("record", { label: "low" }, { priority: 9 });
  await queue.add("record", { label: "high" }, { priority: 1 });
  const worker = new Worker("work", handle, { connection });
  await eventually("both have run", () => order.length === 2);
  assert.deepEqual(order, ["high", "low"]);
  await eventually("the worker is listed", async () => (await queue.getWorkersCount()) === 1);

  assert.equal(await outcome(queue.add("add", { a: 2, b: 3 })), 5);
  const sent = Date.now();
  assert.ok((await outcome(queue.add("clock", {}, { delay: 500 }))) >= sent + 500);
  assert.equal(await outcome(queue.add("flaky", {}, { attempts: 3, backoff: { type: "exponential", delay: 50 } })), 3);
  await assert.rejects(outcome(queue.add("broken", {}, { attempts: 2 })), /as intended/);

  const children = [1, 2, 3].map((n) => ({ name: "add", queueName: "work", data: { a: n, b: n } }));
  assert.equal(await outcome((await flows.add({ name: "sum", queueName: "work", children })).job), 12);

  const once = () => queue.add("add", { a: 0, b: 0 }, { deduplication: { id: "once", ttl: 1500 } });
  const [first, duplicate] = await Promise.all([once(), once()]);
  assert.equal(duplicate.id, first.id);
  await eventually("deduplication expires", async () => (await once()).id !== first.id);

  await queue.upsertJobScheduler("ticker", { every: 100, limit: 3 }, { name: "tick" });
  await eventually("the schedule has run", () => ticks === 3);

  const bulk = await queue.addBulk(Array.from({ length: 100 }, (_, a) => ({ name: "add", data: { a, b: 1 } })));
  assert.equal(await outcome(bulk.at(-1)), 100);
  assert.deepEqual(await queue.getJobCounts("failed", "active"), { failed: 1, active: 0 });

  await Promise.all([worker.close(), events.close(), flows.close()]);
  await queue.obliterate();
  assert.deepEqual(await connection.keys("bull:work:[0-9]*"), []);
}

// A worker takes a job and vanishes. The job's lock expires, and another worker finishes it.
async function stalledWork() {
  const queue = new Queue("stalls", { connection });
  const job = await queue.add("add", { a: 20, b: 22 });
  const vanishing = new Worker("stalls", null, { connection, lockDuration: 200 });
  assert.equal((await vanishing.getNextJob("token")).id, job.id);
  await vanishing.close(true);

  const rescuer = new Worker("stalls", handle, { connection, stalledInterval: 100 });
  await eventually("the job is rescued", () => job.isCompleted());
  assert.equal((await queue.getJob(job.id)).returnvalue, 42);
  await rescuer.close();
}

ordinaryWork()
  .then(stalledWork)
  .then(() => connection.quit());
