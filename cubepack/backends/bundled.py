"""Code from the bundles that were loaded. It is found by its source, options and headers, never by the compiler."""

import functools
import hashlib
import json
import logging
import os
import platform
import re
from collections.abc import Callable, Mapping, Sequence
from contextvars import ContextVar
from typing import NamedTuple

from ..codegen.headers import INCLUDE_DIR
from ..codegen.text import option_folders
from ..errors import BackendError
from .base import Artifact, Unit
from .cache.includes import headers_digest
from .processor import processor

# The oldest level that NumPy's own wheels are built for.
CPU_TARGET = {"x86_64": "x86-64-v2", "aarch64": "armv8-a"}.get(platform.machine(), platform.machine())

_OWN_HEADERS = (INCLUDE_DIR, INCLUDE_DIR / "cpu_toolkit", INCLUDE_DIR / "cuda_toolkit")

Compile = Callable[[Unit], tuple[str, Artifact]]


class Entry(NamedTuple):
    key: str
    target: str
    name: str  # the kernel's, for messages
    artifact: Callable[[], Artifact]


_log = logging.getLogger("cubepack")
_entries: dict[str, dict[str, Entry]] = {}  # by key and target
_paths: dict[str, str] = {}  # of the bundles, each with the release that wrote it

# While it is set, what the CPU back end compiles is portable, and is put in here by key and target.
exported_for_cpu: ContextVar[dict[tuple[str, str], Entry] | None] = ContextVar("exported_for_cpu", default=None)


def add(path: str, release: str, entries: Sequence[Entry]) -> None:
    for entry in entries:
        _entries[entry.key] = {**_entries.get(entry.key, {}), entry.target: entry}
    _paths[path] = release


def find(unit: Unit, name_expressions: Sequence[str] = ()) -> Mapping[str, Entry]:
    """By target."""
    return _entries.get(key_of(unit, name_expressions)[0], {}) if _entries else {}


def taken(entry: Entry, unit: Unit) -> tuple[str, Artifact]:
    """As the cache gives it: with a key for the loaded module."""
    _log.debug("loaded %s for %s from a bundle: %s", unit.name, entry.target, unit.reason)
    return f"{entry.key} {entry.target}", entry.artifact()


def key_of(unit: Unit, name_expressions: Sequence[str]) -> tuple[str, bool]:
    """The same wherever the program is installed. Also says whether it covers every header."""
    folders = [*unit.include_dirs, *map(str, _OWN_HEADERS)]
    headers, complete = headers_digest(unit.source, unit.options, folders, skip=_is_toolkit)
    options = list(unit.options)
    for folder in option_folders(options):
        options = [re.sub(rf"^(-I|-[\w-]+[= ]?|){re.escape(folder)}$", r"\1", each.strip()) for each in options]
    if re.search(r"\b__(LINE|FILE)__\b", unit.source):
        source = re.sub(r'(?m)^(#line \d+ ").*/', r"\1", unit.source)
    else:  # where a kernel stands then changes only messages
        source = re.sub(r'(?m)^#line \d+ ".*"$', "", unit.source)
    return hashlib.sha256(json.dumps([source, options, list(name_expressions), headers]).encode()).hexdigest(), complete


def _is_toolkit(folder: str) -> bool:
    """CUDA's headers go with the compiler, even where CPATH or an option names them."""
    return not folder.startswith(str(INCLUDE_DIR)) and os.path.isfile(os.path.join(folder, "cuda_runtime_api.h"))


def record(
    entries: dict[tuple[str, str], Entry],
    unit: Unit,
    name_expressions: Sequence[str],
    target: str,
    build: Callable[[], Artifact],
) -> tuple[str, Artifact]:
    key, complete = key_of(unit, name_expressions)
    if not complete:
        raise ValueError(
            f"{unit.name}() cannot be exported: it includes a header that a macro names, "
            "so a change to that header could go unnoticed; spell the name out"
        )
    artifact = build()
    if key != key_of(unit, name_expressions)[0]:
        raise RuntimeError(f"{unit.name}() cannot be exported: one of its headers changed while it was compiled")
    entries[key, target] = Entry(key, target, unit.name, lambda: artifact)
    return f"{key} {target}", artifact


def lacking(error: BackendError, unit: Unit, target: str, found: Mapping[str, Entry]) -> BackendError:
    """For code that could not be compiled. Where bundles are in use, it says what to export."""
    if not _paths:
        return error
    named = {entry.target for each in list(_entries.values()) for entry in each.values() if entry.name == unit.name}
    if found or (named and all(each.startswith("sm_") == (target == "cpu") for each in named)):
        cause = f"It was exported only for {', '.join(sorted(found or named))}; add {target!r} to the targets"
    elif named:
        cause = (
            "The code there for this name is of other variants, or else the source, the options, a header or "
            "cubepack's release differs from the one exported. Export again, with this call in the warm-up"
        )
    else:
        cause = "Export again, with this call in the warm-up"
    bundles = ", ".join(f"{path} (by cubepack {release})" for path, release in _paths.items())
    variant = f" with {unit.variant}" if unit.variant else ""
    return BackendError(
        f"{unit.name}(){variant} is not in {bundles} for {target}. {cause}. It cannot be compiled here: {error}"
    )


def on_cpu(compile: Compile) -> Compile:
    """Makes one of the CPU back end's ways to compile look in the bundles first, and serve an export."""

    @functools.wraps(compile)
    def bundled_or_compiled(unit: Unit) -> tuple[str, Artifact]:
        if (entries := exported_for_cpu.get()) is not None:
            portable = unit._replace(options=(*unit.options, f"-march={CPU_TARGET}", "-mtune=generic"))
            return record(entries, unit, (), CPU_TARGET, lambda: compile(portable)[1])
        found = find(unit)
        if CPU_TARGET in found and _processor_has_level():
            return taken(found[CPU_TARGET], unit)
        try:
            return compile(unit)
        except BackendError as error:
            if CPU_TARGET in found:
                raise BackendError(f"{unit.name}() is bundled for {CPU_TARGET}, past this processor: {error}") from None
            raise lacking(error, unit, "cpu", found) from None

    return bundled_or_compiled


def _processor_has_level() -> bool:
    flags = re.search(r"(?m)^flags\s*:(.*)", processor())
    return not flags or {"cx16", "lahf_lm", "popcnt", "sse4_1", "sse4_2", "ssse3"} <= set(flags[1].split())
