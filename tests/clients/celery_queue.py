"""Celery with the server as broker and result store: chains, chords, retries, delays and expiry."""

import time

from celery import Celery, chain, chord
from celery.contrib.testing.worker import start_worker
from celery.exceptions import TaskRevokedError
from waiting import PATIENCE_SECONDS, eventually, server_url

app = Celery("driver", broker=server_url(), backend=server_url())


@app.task
def add(a, b):
    return a + b


@app.task
def total(numbers):
    return sum(numbers)


@app.task
def clock():
    return time.time()


@app.task(bind=True, max_retries=3)
def succeed_on_third_attempt(task):
    if task.request.retries < 2:
        raise task.retry(countdown=0.1)
    return task.request.retries + 1


@app.task
def always_fail():
    raise ValueError("as intended")


def outcome(result):
    return result.get(timeout=PATIENCE_SECONDS, propagate=False)


too_late = add.apply_async((1, 1), expires=0.001)

with start_worker(app, perform_ping_check=False, shutdown_timeout=PATIENCE_SECONDS):
    assert outcome(add.delay(2, 3)) == 5
    assert outcome(chain(add.s(1, 2), add.s(10))()) == 13
    assert outcome(chord(add.s(n, n) for n in range(10))(total.s())) == 90
    assert outcome(succeed_on_third_attempt.delay()) == 3
    assert isinstance(outcome(always_fail.delay()), ValueError)
    assert isinstance(outcome(too_late), TaskRevokedError)

    sent = time.time()
    assert outcome(clock.apply_async(countdown=1)) >= sent + 1
    eventually("the worker answers a broadcast", lambda: app.control.ping(timeout=1, limit=1))

    kept = add.delay(4, 4)
    assert outcome(kept) == 8
    key = app.backend.get_key_for_task(kept.id)
    assert app.backend.client.ttl(key) > 0
    app.backend.expire(key, 1)
    eventually("the result expires", lambda: app.AsyncResult(kept.id).state == "PENDING")
