"""Importing on first use. A child forked halfway through another thread's import would wait for it for ever, so
a fork waits for whoever holds `importing`.

Nothing imported under it may add a fork hook that acquires a lock: the waiting fork would run only its release.
"""

import logging  # noqa: F401  (it has such a hook, and the back ends import it)
import os
import threading
from importlib import import_module
from typing import Any

importing = threading.RLock()
os.register_at_fork(before=importing.acquire, after_in_parent=importing.release, after_in_child=importing.release)


def imported(name: str) -> Any:
    with importing:
        return import_module(name)
