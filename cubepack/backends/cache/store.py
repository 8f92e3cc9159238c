"""The cache folder. It only ever saves time: whatever goes wrong with it, the code is compiled again.

An entry is FORMAT, the SHA-256 of its key and the rest, one line of JSON, and the binary.
"""

import contextlib
import hashlib
import itertools
import json
import os
import re
import stat
import tempfile
import time
import warnings
from pathlib import Path

from ..base import Artifact

FORMAT = "cubepack cache 3\n"
DEFAULT_MEGABYTES = 1024

_ENTRY = re.compile(r"[0-9a-f]{64}\.kernel")
_DRAFT = re.compile(r"[0-9a-f]{64}\.\w+\.draft")
_ABANDONED_SECONDS = 3600
# Listing a large folder costs more than a compile, so only a random few of the saves do it, by their size.
_SMALL_FOLDER, _TRIMS_PER_FILL = 200, 64


def folder() -> Path:
    if chosen := os.environ.get("CUBEPACK_CACHE_DIR"):
        return Path(os.path.expanduser(chosen))
    for home in map(os.path.expanduser, (os.environ.get("XDG_CACHE_HOME", ""), "~/.cache")):
        if os.path.isabs(home):
            return Path(home, "cubepack")
    return Path(tempfile.gettempdir(), f"cubepack-{os.geteuid()}")  # a user with no home, as in a container


def load(key: str) -> Artifact | None:
    try:
        path = folder() / f"{key}.kernel"
        if not _folder_is_private() or not path.is_file():
            return None
        with path.open("rb") as file:
            if not _is_private(os.fstat(file.fileno())):
                return None
            header = file.read(len(FORMAT) + 32)
            if not header.startswith(FORMAT.encode()):  # not ours, and of any size
                return None
            payload = file.read()
    except OSError:
        return None
    if header != _header(key, payload):
        return None
    with contextlib.suppress(OSError):
        os.utime(path)  # the least recently used go first
    facts, _, binary = payload.partition(b"\n")
    return Artifact(binary, json.loads(facts))


def save(key: str, artifact: Artifact) -> None:
    payload = json.dumps(artifact.facts).encode() + b"\n" + artifact.binary
    limit = _limit()
    with contextlib.suppress(OSError):
        folder().mkdir(mode=0o700, parents=True, exist_ok=True)
        if not _folder_is_private():
            return
        descriptor, draft = tempfile.mkstemp(".draft", f"{key}.", folder())
        try:
            with open(descriptor, "wb") as file:
                file.write(_header(key, payload) + payload)
            os.replace(draft, folder() / f"{key}.kernel")
        finally:
            Path(draft).unlink(missing_ok=True)
        if _is_small() or int(key[:8], 16) / 2**32 * limit <= len(payload) * _TRIMS_PER_FILL:
            _trim(limit)


def entries() -> list[tuple[Path, os.stat_result]]:
    """Entries and drafts, the most recently used first. Other files in the folder are not ours."""
    found = []
    for path in folder().glob("*"):
        if _ENTRY.fullmatch(path.name) or _DRAFT.fullmatch(path.name):
            with contextlib.suppress(FileNotFoundError):
                if not stat.S_ISDIR((status := path.lstat()).st_mode):
                    found.append((path, status))
    return sorted(found, key=lambda entry: -entry[1].st_mtime_ns)


def clear() -> int:
    found = entries()
    for path, _ in found:
        path.unlink(missing_ok=True)
    return len(found)


def _limit() -> float:
    given = os.environ.get("CUBEPACK_CACHE_MB") or DEFAULT_MEGABYTES
    with contextlib.suppress(ValueError):
        if float(given) >= 0:
            return float(given) * 2**20
    raise ValueError(f"CUBEPACK_CACHE_MB is {given!r}, but must be a number, 0 or more")


def _is_small() -> bool:
    with os.scandir(folder()) as listing:
        return next(itertools.islice(listing, _SMALL_FOLDER, None), None) is None


def _trim(limit: float) -> None:
    total = 0
    for path, status in entries():
        if path.suffix == ".draft":
            unwanted = time.time() - status.st_mtime > _ABANDONED_SECONDS
        elif status.st_size > limit:  # it alone goes: it must not push out all that fit
            unwanted = True
        else:
            total += status.st_size
            unwanted = total > limit
        if unwanted:
            path.unlink(missing_ok=True)


def _header(key: str, payload: bytes) -> bytes:
    return FORMAT.encode() + hashlib.sha256(key.encode() + payload).digest()


def _is_private(status: os.stat_result) -> bool:
    return status.st_uid in (0, os.geteuid()) and not status.st_mode & 0o022


def _folder_is_private() -> bool:
    if _is_private(folder().stat()):
        return True
    warnings.warn(
        f"the cache in {folder()} is not used, since its entries are executed and another user could write "
        "them; make it your own and `chmod go-w` it, or set CUBEPACK_CACHE_DIR",
        RuntimeWarning,
        stacklevel=1,
    )
    return False
