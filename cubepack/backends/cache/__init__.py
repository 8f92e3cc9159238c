"""Compiling each piece of code once: once in a process, and where the disk allows, once for good."""

import hashlib
import json
import logging
import os
import re
import threading
import time
from collections.abc import Callable, Sequence
from pathlib import Path

from ...errors import CompileError
from ..base import Artifact, Unit
from ..diagnostics import short_error, warn_once
from . import machine_headers, store
from .includes import Headers, with_machines_options

_LISTED = "machine_headers"  # among a stored entry's facts
_LINE_DIRECTIVE = r'#line (?<![^\n]#line )\d+ "'  # at the start of a line; `^` would make the search ten times slower

_log = logging.getLogger("cubepack")
_artifacts: dict[str, Artifact] = {}
_locks: dict[str, threading.RLock] = {}
os.register_at_fork(after_in_child=_locks.clear)  # their holders are gone


def compiled(
    unit: Unit, target: str, toolchain: str, own_dirs: Sequence[Path], build: Callable[[], Artifact]
) -> tuple[str, Artifact]:
    """The key and the artifact. `toolchain` stands for the compiler and its headers outside `own_dirs`."""
    key, artifact = _found_or_built(unit, target, toolchain, own_dirs, build)
    facts = {**artifact.facts, **unit.facts}
    machine_headers.note(listed := facts.pop(_LISTED))
    warn_once(unit, artifact.facts.get("log", ""), own_dirs)
    return hashlib.sha256(json.dumps([key, listed]).encode()).hexdigest(), Artifact(artifact.binary, facts)


def _found_or_built(
    unit: Unit, target: str, toolchain: str, own_dirs: Sequence[Path], build: Callable[[], Artifact]
) -> tuple[str, Artifact]:
    key, headers = _key(unit, target, toolchain, own_dirs)
    with _locks.setdefault(key, threading.RLock()):
        if key in _artifacts and machine_headers.are_unchanged(_artifacts[key].facts[_LISTED]):
            return key, _artifacts[key]
        artifact = store.load(key) if headers.complete else None
        if artifact is not None and machine_headers.are_unchanged(artifact.facts[_LISTED]):
            _log.debug("loaded %s for %s from the cache: %s", unit.name, target, unit.reason)
        else:
            artifact = _built(unit, target, own_dirs, headers, build)
            # A header that changed meanwhile would file this code under the wrong key.
            if not headers.complete or key != _key(unit, target, toolchain, own_dirs)[0]:
                return hashlib.sha256(artifact.binary).hexdigest(), artifact
            store.save(key, artifact)
        _artifacts[key] = artifact
        return key, artifact


def _built(
    unit: Unit, target: str, own_dirs: Sequence[Path], covered: Headers, build: Callable[[], Artifact]
) -> Artifact:
    started = time.time_ns()
    with machine_headers.gathering() as read:
        try:
            binary, facts = build()
        except CompileError as error:
            raise short_error(unit, target, error.log or str(error), own_dirs) from None
    _log.info("compiled %s for %s in %.2f s: %s", unit.name, target, (time.time_ns() - started) / 1e9, unit.reason)
    listed = machine_headers.digests((path for path in read if not covered.has(path)), started)
    return Artifact(binary, {**facts, _LISTED: listed})


def _key(unit: Unit, target: str, toolchain: str, own_dirs: Sequence[Path]) -> tuple[str, Headers]:
    """Also gives the headers that it covers. Unless they are complete, nothing may be kept under it."""
    folders = [*map(Path, unit.include_dirs), *own_dirs]
    headers = Headers(unit.source, with_machines_options(unit.options), folders)
    # Folders are left out, so that a cache filled in one place serves a copy of the program in another.
    source = re.sub(rf"({_LINE_DIRECTIVE}).*/", r"\1", unit.source)
    # So is a cell's number, which grows each time that it is run.
    source = re.sub(rf"({_LINE_DIRECTIVE}<(?:i?python-input|stdin))-\d+", r"\1", source)
    parts = [store.FORMAT, target, toolchain, unit.options, headers.digest.hexdigest(), source]
    return hashlib.sha256(json.dumps(parts).encode()).hexdigest(), headers
