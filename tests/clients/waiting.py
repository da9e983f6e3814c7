"""What the Python drivers share. Each takes the server's port as its argument and fails by an assertion."""

import sys
import time

PATIENCE_SECONDS = 60


def server_url():
    return f"redis://127.0.0.1:{int(sys.argv[1])}/0"


def eventually(what, condition):
    give_up = time.monotonic() + PATIENCE_SECONDS
    while not condition():
        assert time.monotonic() < give_up, f"timed out waiting until {what}"
        time.sleep(0.02)
