"""The functions that RQ's worker imports."""

from rq import get_current_job


def add(a, b):
    return a + b


def succeed_on_third_attempt():
    attempt = get_current_job().connection.incr("attempts")
    if attempt < 3:
        raise RuntimeError("not yet")
    return attempt


def double_dependency():
    return 2 * get_current_job().dependency.return_value()


def always_fail():
    raise ValueError("as intended")
