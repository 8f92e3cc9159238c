"""Headers that a compiler found by itself, as in /usr/include or through a wrapper script.

No key can cover them, so an entry lists those that went into it, and serves only while they are unchanged.
"""

import contextlib
import functools
import hashlib
import math
import os
import re
from collections.abc import Iterable, Iterator, Mapping
from contextvars import ContextVar
from pathlib import Path

_read: ContextVar[set[str] | None] = ContextVar("cubepack_headers_read", default=None)


@contextlib.contextmanager
def gathering() -> Iterator[set[str]]:
    token = _read.set(paths := set[str]())
    try:
        yield paths
    finally:
        _read.reset(token)


def note(paths: Iterable[str]) -> None:
    """They go into whatever is being built."""
    if (gathered := _read.get()) is not None:
        gathered.update(paths)


def note_rule(rule: Path) -> list[str]:
    """Gives the headers in what `-MD` wrote, but for the scratch files beside it."""
    words = re.findall(r"(?:\\[ #]|\S)+", os.fsdecode(rule.read_bytes()))
    paths = (re.sub(r"\\([ #])|\$(\$)", r"\1\2", word) for word in words)
    headers = [path for path in paths if os.path.isabs(path) and not path.startswith(f"{rule.parent}/")]
    note(path for path in headers if "/site-packages/" not in path)  # a wheel's count as part of the compiler
    return headers


def digests(paths: Iterable[str], read_at: int) -> dict[str, str | None]:
    """For one that has changed since that time, in nanoseconds, it is a text that no header will match."""
    return {path: _digest(path, read_at) for path in sorted(paths)}


def are_unchanged(listed: Mapping[str, str | None]) -> bool:
    return all(_digest(path) == digest for path, digest in listed.items())


def _digest(path: str, read_at: float = math.inf) -> str | None:
    try:
        status = os.stat(path)
        if status.st_ctime_ns > read_at:
            return f"changed at {status.st_ctime_ns}"
        return _digest_of_version(path, status.st_ino, status.st_size, status.st_ctime_ns)
    except OSError:
        return None


@functools.lru_cache(4096)
def _digest_of_version(path: str, *version: int) -> str:
    with open(path, "rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
