"""RQ with a real worker process: results, dependencies, retries, delays, failures and expiry."""

import subprocess
import sys
from datetime import timedelta
from pathlib import Path

import rq_tasks
from redis import Redis
from rq import Queue, Retry, Worker
from rq.job import Job
from waiting import PATIENCE_SECONDS, eventually, server_url

connection = Redis.from_url(server_url())
queue = Queue(connection=connection)

stale = queue.enqueue(rq_tasks.add, 0, 0, ttl=1)
eventually("an unclaimed job expires", lambda: not Job.exists(stale.id, connection))

command = [sys.executable, "-m", "rq.cli", "worker", "--with-scheduler", "--url", server_url()]
worker = subprocess.Popen(command, cwd=Path(__file__).parent)
try:
    eventually("the worker registers", lambda: Worker.count(connection=connection) == 1)
    total = queue.enqueue(rq_tasks.add, 2, 3)
    doubled = queue.enqueue(rq_tasks.double_dependency, depends_on=total)
    retried = queue.enqueue(rq_tasks.succeed_on_third_attempt, retry=Retry(max=3))
    delayed = queue.enqueue_in(timedelta(seconds=2), rq_tasks.add, 20, 22)
    failed = queue.enqueue(rq_tasks.always_fail)
    forgotten = queue.enqueue(rq_tasks.add, 1, 1, result_ttl=1)

    assert total.latest_result(timeout=PATIENCE_SECONDS).return_value == 5
    for job, expected in [(doubled, 10), (retried, 3), (delayed, 42)]:
        eventually(f"{job.func_name} finishes", lambda job=job: job.is_finished)
        assert job.return_value(refresh=True) == expected
    delayed.refresh()
    assert delayed.started_at - delayed.created_at >= timedelta(seconds=1)

    eventually("the failure is recorded", lambda: failed.id in queue.failed_job_registry)
    assert "as intended" in failed.latest_result().exc_string
    eventually("a result expires", lambda: not Job.exists(forgotten.id, connection))
    assert queue.count == 0
finally:
    worker.terminate()
    try:
        eventually("the worker signs off", lambda: Worker.count(connection=connection) == 0)
    finally:
        # If UNSUBSCRIBE is answered before RQ stops its listener, RQ waits out a 60 s poll.
        worker.kill()
        worker.wait()
