"""A delayed-job worker on the expiry feed, which is killed in the middle of a job and resumes.

ebbtide serve --expired-feed due --expired-feed-match 'job:*'
python examples/delayed_jobs.py [PORT]
"""

import multiprocessing
import os
import signal
import sys
from collections.abc import Iterator
from typing import Any

import redis

FEED, GROUP, WORKER = "due", "workers", "first"
JOBS = 5


def join_group(client: redis.Redis) -> None:
    """Starts from 0, so that jobs which fell due before the group existed are not missed."""
    try:
        client.xgroup_create(FEED, GROUP, id="0", mkstream=True)
    except redis.ResponseError as error:
        if "BUSYGROUP" not in str(error):
            raise


def due_jobs(client: redis.Redis) -> Iterator[tuple[str, dict[str, str]]]:
    """Gives what this worker left unacknowledged, then new jobs until none has come for a second."""
    for cursor in ("0", ">"):
        while True:
            reply: Any = client.xreadgroup(GROUP, WORKER, {FEED: cursor}, count=10, block=1000)
            if not reply or not reply[0][1]:
                break
            yield from reply[0][1]


def work(port: int, fatal_job: str | None) -> None:
    client = redis.Redis(port=port, decode_responses=True)
    join_group(client)
    for entry_id, job in due_jobs(client):
        if job["key"] == fatal_job:
            print(f"killed during {job['key']}", flush=True)
            os.kill(os.getpid(), signal.SIGKILL)
        print(f"done {job['key']}: {job['value']}", flush=True)
        # Only now, so that a job which is cut short is delivered again.
        client.xack(FEED, GROUP, entry_id)


def main() -> None:
    port = int(sys.argv[1]) if len(sys.argv) > 1 else 6379
    client = redis.Redis(port=port, decode_responses=True)
    if client.config_get("expired-feed") != {"expired-feed": FEED}:
        sys.exit(f"start the server with --expired-feed {FEED}")
    for number in range(1, JOBS + 1):
        client.set(f"job:{number}", f"send reminder {number}", px=100 * number)
    for fatal_job in ("job:3", None):
        worker = multiprocessing.Process(target=work, args=(port, fatal_job))
        worker.start()
        worker.join()
    print(f"{client.xlen(FEED)} left in the feed")


if __name__ == "__main__":
    main()
