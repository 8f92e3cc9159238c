"""Headers that a compiler found by itself, as in /usr/include or through a wrapper script.

No key can cover them, so an entry lists those that went into it, and serves only while they are unchanged.
"""

import contextlib
import functools
import hashlib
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


def note_rule(rule: Path) -> None:
    """From what `-MD` wrote. Files beside it are scratch, and a wheel's count as part of the compiler."""
    words = re.findall(r"(?:\\[ #]|\S)+", os.fsdecode(rule.read_bytes()))
    paths = (re.sub(r"\\([ #])|\$(\$)", r"\1\2", word) for word in words)
    scratch = f"{rule.parent}/"
    note(each for each in paths if each.startswith("/") and not (each.startswith(scratch) or "/site-packages/" in each))


def digests(paths: Iterable[str]) -> dict[str, str | None]:
    return {path: _digest(path) for path in sorted(paths)}


def are_unchanged(listed: Mapping[str, str | None]) -> bool:
    return digests(listed) == listed


def _digest(path: str) -> str | None:
    try:
        status = os.stat(path)
        return _digest_of_version(path, status.st_ino, status.st_size, status.st_ctime_ns)
    except OSError:
        return None


@functools.lru_cache(4096)
def _digest_of_version(path: str, *version: int) -> str:
    with open(path, "rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
