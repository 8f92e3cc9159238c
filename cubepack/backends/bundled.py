"""Code from the bundles that were loaded. It is found by what the user wrote, so it outlives a release."""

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

from ..codegen.text import option_folders
from ..errors import BackendError, CompileError
from .base import Artifact, Part, Unit, Written
from .cache.includes import headers_digest
from .processor import processor
from .revisions import LAUNCH_ABI, REVISION, fault_in

# The oldest level that NumPy's own wheels are built for.
CPU_TARGET = {"x86_64": "x86-64-v2", "aarch64": "armv8-a"}.get(platform.machine(), platform.machine())

Compile = Callable[[Unit], tuple[str, Artifact]]


class Entry(NamedTuple):
    key: str
    part: Part
    target: str
    name: str  # the kernel's, for messages
    revision: int
    artifact: Callable[[], Artifact]


class Bundle(NamedTuple):
    format: int
    release: str
    entries: Sequence[Entry]


Exported = dict[tuple[str, Part, str], Entry]

_log = logging.getLogger("cubepack")
_entries: dict[str, dict[Part, dict[str, Entry]]] = {}  # by key, part and target
_bundles: dict[str, Bundle] = {}  # by path

# While it is set, what the CPU back end compiles is portable, and is put in here.
exported_for_cpu: ContextVar[Exported | None] = ContextVar("exported_for_cpu", default=None)


def add(path: str, bundle: Bundle) -> None:
    """Only the release that wrote format 1 can compute its keys, so of such a bundle just the names are used."""
    for entry in bundle.entries if bundle.format > 1 else ():
        by_target = _entries.setdefault(entry.key, {}).setdefault(entry.part, {})
        known = by_target.get(entry.target, entry)
        by_target[entry.target] = max(entry, known, key=lambda each: (each.revision <= REVISION, each.revision))
    _bundles[path] = bundle


def parts_of(written: Callable[[], Written] | None) -> Mapping[Part, Mapping[str, Entry]]:
    """All the code that was made from this text, by part and target."""
    return dict(_entries.get(key_of(written())[0], {})) if _entries and written else {}


def key_of(written: Written) -> tuple[str, bool]:
    """The same wherever the program is installed. Also says whether it covers every header."""
    headers, complete = headers_digest(written.code, written.options, written.include_dirs, skip=_is_toolkit)
    options = list(written.options)
    for folder in option_folders(options):
        options = [re.sub(rf"^(-I|-[\w-]+[= ]?|){re.escape(folder)}$", r"\1", each.strip()) for each in options]
    text = json.dumps([LAUNCH_ABI, written.code, options, headers, written.about], sort_keys=True)
    return hashlib.sha256(text.encode()).hexdigest(), complete


def _is_toolkit(folder: str) -> bool:
    """CUDA's headers go with the compiler, even where CPATH or an option names them."""
    return os.path.isfile(os.path.join(folder, "cuda_runtime_api.h"))


def bundled_or_compiled(
    unit: Unit, device: str, fitting: Callable[[Sequence[str]], Sequence[str]], compile: Compile
) -> tuple[str, Artifact, str | None]:
    """A key for the loaded module, the code, and the bundle's target if it came from one.

    Given a bundle's targets, `fitting` lists first the one whose machine code runs on the device, or "" if none does,
    and then any that serves only for want of a compiler.
    """
    found = parts_of(unit.written).get(unit.part, {})
    best, *others = fitting(list(found))
    if best and found[best].revision == REVISION:
        return _taken(found[best], unit)
    try:
        return *compile(unit), None
    except (BackendError, CompileError) as error:  # the second where a compiler lacks its headers, or this device
        target = next(filter(None, (best, *others)), None)
        objection = target and _objection(found[target], unit)
        if target and not objection:
            return _taken(found[target], unit)
        if isinstance(error, CompileError):
            raise
        if objection:
            raise BackendError(f"{unit.name}() {objection}. It cannot be compiled here: {error}") from None
        raise _lacking(error, unit, device, found) from None


def _objection(entry: Entry, unit: Unit) -> str | None:
    assert unit.written
    if entry.revision > REVISION:
        return "is in a bundle from a later release of cubepack; upgrade cubepack"
    fault = fault_in(entry.revision, entry.target == CPU_TARGET, unit.written(), entry.part, entry.artifact().facts)
    return fault and f"is in a bundle from an earlier release of cubepack, in which {fault}. Export it again"


def _taken(entry: Entry, unit: Unit) -> tuple[str, Artifact, str]:
    _log.debug("loaded %s for %s from a bundle: %s", unit.name, entry.target, unit.reason)
    artifact = entry.artifact()
    # The kernels of one file that were compiled together must get one module again.
    text = os.fsencode(unit.raw.code if unit.raw else entry.key)
    return hashlib.sha256(text + artifact.binary).hexdigest(), artifact, entry.target


def _lacking(error: BackendError, unit: Unit, device: str, found: Mapping[str, Entry]) -> BackendError:
    """For code that could not be compiled. Where bundles are in use, it says what to export."""
    if not _bundles:
        return error
    bundles = dict(_bundles)
    namesakes = [(path, each) for path in bundles for each in bundles[path].entries if each.name == unit.name]
    named = {entry.target for _, entry in namesakes}
    if old := next((path for path, _ in namesakes if bundles[path].format == 1), None):
        return BackendError(
            f"{unit.name}() is in {old}, which is in format 1. Convert it with cubepack's `scripts/migrate-bundle "
            f"OLD NEW PROGRAM.py`, or export it again. It cannot be compiled here: {error}"
        )
    if device == "cpu" and CPU_TARGET in found:
        return BackendError(f"{unit.name}() is bundled for {CPU_TARGET}, past this processor: {error}")
    if found or (named and all(each.startswith("sm_") == (device == "cpu") for each in named)):
        cause = f"It was exported only for {', '.join(sorted(found or named))}; add {device!r} to the targets"
    elif named:
        cause = (
            "The code there for this name is of other variants, or else the source, the options or a header "
            "differs from the one exported. Export again, with this call in the warm-up"
        )
    else:
        cause = "Export again, with this call in the warm-up"
    listed = ", ".join(f"{path} (by cubepack {bundle.release})" for path, bundle in bundles.items())
    variant = f" with {unit.variant}" if unit.variant else ""
    return BackendError(
        f"{unit.name}(){variant} is not in {listed} for {device}. {cause}. It cannot be compiled here: {error}"
    )


def record(entries: Exported, unit: Unit, target: str, build: Callable[[], Artifact]) -> tuple[str, Artifact]:
    assert unit.written
    key, complete = key_of(unit.written())
    if not complete:
        raise ValueError(
            f"{unit.name}() cannot be exported: it includes a header by a macro that could not be followed, "
            "so a change to that header could go unnoticed; spell the name out"
        )
    artifact = build()
    if key != key_of(unit.written())[0]:
        raise RuntimeError(f"{unit.name}() cannot be exported: one of its headers changed while it was compiled")
    target = artifact.facts.get("target", target)  # the code may have needed a narrower one
    entries[key, unit.part, target] = Entry(key, unit.part, target, unit.name, REVISION, lambda: artifact)
    return f"{key} {unit.part} {target}", artifact


def on_cpu(compile: Compile) -> Compile:
    """Makes one of the CPU back end's ways to compile look in the bundles first, and serve an export."""

    def fitting(targets: Sequence[str]) -> list[str]:
        return [CPU_TARGET if CPU_TARGET in targets and _processor_has_level() else ""]

    @functools.wraps(compile)
    def wrapped(unit: Unit) -> tuple[str, Artifact]:
        if (entries := exported_for_cpu.get()) is not None and unit.written:
            portable = unit._replace(options=(*unit.options, f"-march={CPU_TARGET}", "-mtune=generic"))
            return record(entries, unit, CPU_TARGET, lambda: compile(portable)[1])
        return bundled_or_compiled(unit, "cpu", fitting, compile)[:2]

    return wrapped


def _processor_has_level() -> bool:
    flags = re.search(r"(?m)^flags\s*:(.*)", processor())
    return not flags or {"cx16", "lahf_lm", "popcnt", "sse4_1", "sse4_2", "ssse3"} <= set(flags[1].split())
