"""Django's cache framework and cache-backed sessions, on redis-py."""

import time

import django
from django.conf import settings
from django.contrib.sessions.backends.cache import SessionStore
from django.core.cache import cache
from waiting import eventually, server_url

settings.configure(
    SECRET_KEY="only for this test",
    CACHES={"default": {"BACKEND": "django.core.cache.backends.redis.RedisCache", "LOCATION": server_url()}},
)
django.setup()

cache.set("profile", {"name": "Ada", "tags": [1, 2]}, timeout=None)
assert cache.get("profile") == {"name": "Ada", "tags": [1, 2]}
assert not cache.add("profile", "other")
assert cache.add("visits", 1)
assert cache.incr("visits", 10) == 11
assert cache.decr("visits") == 10
assert cache.get_or_set("lazy", lambda: "made") == "made"

cache.set_many({"a": 1, "b": b"\x00\xff"}, timeout=600)
assert cache.get_many(["a", "b", "absent"]) == {"a": 1, "b": b"\x00\xff"}
cache.delete_many(["a", "b"])
assert not cache.has_key("a")

cache.set("renewed", "stays", timeout=2)
assert cache.touch("renewed", None)
started = time.time()
cache.set("brief", "goes", timeout=2)
eventually("the entry expires", lambda: cache.get("brief") is None)
assert time.time() - started >= 1.99
assert cache.get("renewed") == "stays"
assert not cache.touch("brief", 60)

session = SessionStore()
session["user"] = 7
session.create()
assert SessionStore(session.session_key)["user"] == 7
session.set_expiry(1)
session.save()
eventually("the session expires", lambda: not session.exists(session.session_key))

cache.clear()
assert cache.get("profile") is None
