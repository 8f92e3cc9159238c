"""One launch under the sanitizer: refuse it or copy it to the CPU, run it, copy back, and report."""

import contextlib
import math
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from ..._native.launch.cpu import run_instrumented
from ..._native.launch.cuda import CudaExecutable
from ..._native.launch.executable import Executable
from ...errors import MissingNameError
from .counts import Totals
from .library import Library, instrumented
from .memory import PRIVATE, SHARED, Area, Arena, Argument, Group, bytes_at, grouped
from .mirrors import DeviceMirror, HostMirror
from .report import Report
from .subjects import Subject

MAX_THREADS = 1 << 26  # csrc/sanitizer/order.cpp counts on it
MAX_ARRAY_BYTES = 256 << 20
MAX_SPAN = 1 << 36  # from the lowest byte of a strided view to the highest
MAX_SHADOW_BYTES = 4 << 30

_PARAMETER_ALIGNMENT = 128
_TRY_SMALLER = "races and bad accesses show on small inputs too, so try one"


def run(
    executable: Executable,
    params: int,
    grid: tuple[int, ...],
    block: tuple[int, ...],
    shared_bytes: int,
    special: bool,
    views: Sequence[tuple[Any, ...]],
    streams: set[int],
    totals: Totals | None = None,
) -> None:
    name, on_device = executable.name, isinstance(executable, CudaExecutable)
    groups = grouped([Argument(*view).measured() for view in views])
    if special:
        raise ValueError(f"{name}(): a cooperative or cluster launch cannot be sanitized, since blocks run one by one")
    _refuse_large(name, math.prod(grid) * math.prod(block), groups, on_device)
    subject, library, lines = instrumented(executable, profiles=totals is not None)
    places = bytes_at(params, 8 * len(subject.parameter_sizes)).view(np.uint64).tolist()
    given = [bytes_at(place, size) for place, size in zip(places, subject.parameter_sizes, strict=True)]
    in_place = _takes_addresses(name, subject, given, groups, on_device)
    mirror = DeviceMirror(executable, streams) if isinstance(executable, CudaExecutable) else HostMirror()
    copied = [] if in_place else groups
    shared_bytes += subject.shared_gaps
    parameter_bytes = sum(map(_padded, [8 * len(given), *subject.parameter_sizes]))
    sizes = [parameter_bytes, shared_bytes, *(group.size for group in copied for _ in range(2 - group.is_dense))]

    with mirror, Arena(sizes) as room, _variables(subject, library, mirror) as written:
        table, dynamic_shared = next(room), next(room)
        areas = [Area("", table, parameter_bytes, PRIVATE), *library.areas(shared_bytes)]
        if subject.variable and not library.has_extern_shared:  # the arrays of `shared=` announce themselves
            areas.append(Area("dynamic shared memory", dynamic_shared, shared_bytes, SHARED, unwritten=True))
        areas += [group.area() for group in groups if in_place]
        for group in copied:
            areas.append(_placed(group, room, as_on_device=totals is not None and not on_device))
            mirror.fetch(group)
        _write_parameters(table, given, groups)
        request = {
            "extents": [area._asdict() for area in areas],
            "hooks": library.hooks,
            "thread_index": library.thread_index(),
            "dynamic_shared": dynamic_shared,
            "shadow_limit": MAX_SHADOW_BYTES,
            "any_address": in_place,
            "any_exit": subject.any_exit,
            "profiles": totals is not None,
        }
        outcome = run_instrumented(library.address(subject.entry), table, grid, block, subject.per_thread, request)
        if outcome["too_large"]:
            limit = f"its limit of {MAX_SHADOW_BYTES >> 30} GiB"
            raise ValueError(
                f"{name}(): the sanitizer's record of accesses ran out of memory or passed {limit}; {_TRY_SMALLER}"
            )
        written.update(outcome["written"])
        for group in copied:
            if group.start + group.shift in written:
                mirror.store(group)

    Report(name, subject, lines, areas, grid, block, outcome).raise_if_wrong()
    if totals is not None:
        lines.look_up(each["calls"] for each in outcome["traffic"])
        for traffic in outcome["traffic"]:
            totals.add(lines.stack(traffic["calls"])[0], traffic)


def _refuse_large(name: str, threads: int, groups: Sequence[Group], on_device: bool) -> None:
    array_bytes = sum(group.size if on_device else group.copied_bytes() for group in groups)
    for count, limit, what in (
        (threads, MAX_THREADS, "threads"),
        (array_bytes, MAX_ARRAY_BYTES, "bytes of arrays"),
        (sum(group.size for group in groups), MAX_SPAN, "bytes between the ends of its arrays"),
    ):
        if count > limit:
            raise ValueError(
                f"{name}(): the launch has {count:,} {what}, but the sanitizer, which records every access, "
                f"takes at most {limit:,}; {_TRY_SMALLER}"
            )


def _takes_addresses(
    name: str, subject: Subject, given: Sequence[np.ndarray], groups: Sequence[Group], on_device: bool
) -> bool:
    """Whether a raw kernel is led to memory that is no argument's. Then nothing may move, and any address will do."""
    known = {0, *(argument.pointer for group in groups for argument in group.arguments)}
    for position, parameter in subject.pointers:
        if int(given[position].view(np.uint64)[0]) not in known or parameter.spelling.count("*") > 1:
            if on_device:
                raise ValueError(
                    f"{name}(): args[{position}] ({parameter.spelling}) leads to device memory by a bare address, "
                    "which the sanitizer cannot copy; pass the arrays themselves"
                )
            return True
    return False


def _placed(group: Group, room: Iterator[int], as_on_device: bool) -> Area:
    """The copy is aligned as the arrays are, or for a profile, as they would be on a GPU."""
    offset = (group.start - (group.host_misalignment() if as_on_device else 0)) % 256
    group.shift = next(room) + offset - group.start
    if group.is_dense:
        return group.area()
    mask = next(room) + offset
    for argument in group.arguments:
        items = argument.items(mask - group.start)
        items[...] = np.full(argument.item_size, 0xFF, np.uint8).view(items.dtype)[0]
    return group.area(mask)


def _padded(size: int) -> int:
    return size + -size % _PARAMETER_ALIGNMENT


def _write_parameters(table: int, given: Sequence[np.ndarray], groups: Sequence[Group]) -> None:
    """A pointer to each, and then their bytes. Any word that is an argument's address moves with the argument."""
    shifts = {argument.pointer: group.shift for group in reversed(groups) for argument in group.arguments}
    shifts.pop(0, None)  # an empty array may have no address
    pointers = bytes_at(table, 8 * len(given)).view(np.uint64)
    place = table + _padded(pointers.nbytes)
    for position, value in enumerate(given):
        pointers[position] = place
        bytes_at(place, value.size)[...] = value
        words = bytes_at(place, value.size // 8 * 8).view(np.int64)
        words += np.array([shifts.get(word, 0) for word in words.tolist()], np.int64)
        place += _padded(value.size)


@contextlib.contextmanager
def _variables(subject: Subject, library: Library, mirror: HostMirror) -> Iterator[set[int]]:
    """Lends the library a raw program's variables. Those whose starts are added to the set are copied back."""
    pairs = []
    for symbol, area in library.variables.items():
        with contextlib.suppress(MissingNameError):  # the optimizer has found that nothing needs it
            if subject.variable:
                pairs.append((area, mirror.address_of(subject.variable(symbol))))
    written: set[int] = set()
    with library.lock if library.variables else contextlib.nullcontext():
        for area, address in pairs:
            mirror.copy(area.start, address, area.size, to_device=False)
        yield written
        for area, address in pairs:
            if area.start in written:
                mirror.copy(address, area.start, area.size, to_device=True)
