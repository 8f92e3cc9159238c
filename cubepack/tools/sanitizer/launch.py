"""One launch under the sanitizer: refuse it or copy it to the CPU, run it, copy back, and report."""

import contextlib
import math
import threading
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from ..._native.launch.cpu import run_instrumented
from ..._native.launch.cuda import CudaExecutable
from ..._native.launch.executable import InterceptedLaunch
from ..._native.launch.tensor_maps import bytes_for_cpu
from ...errors import MissingNameError
from .addresses import holder_of, takes_addresses
from .counts import Totals
from .history import NO_FOOTPRINT, history_in
from .library import Library, instrumented
from .memory import PRIVATE, Area, Arena, Argument, Group, bytes_at, grouped
from .mirrors import DeviceMirror, HostMirror
from .report import Report
from .results import Finding
from .subjects import Subject

MAX_THREADS = 1 << 26  # csrc/sanitizer/order.cpp counts on it
MAX_ARRAY_BYTES = 256 << 20
MAX_SPAN = 1 << 36  # from the lowest byte of a strided view to the highest
MAX_SHADOW_BYTES = 4 << 30

_MOST_LIVE_BLOCKS = 132 * 32  # as in csrc/cpu_gang.cpp
_SHARED_STEP = 256 << 10
_PARAMETER_ALIGNMENT = 128
_TRY_SMALLER = "races and bad accesses show on small inputs too, so try one"


class SanitizedLaunch:
    """With `totals` it is a profile, and adds its counts to them. `past` is where the block keeps its launches."""

    def __init__(
        self,
        launch: InterceptedLaunch,
        past: threading.local,
        ptx: bool = False,
        ignore: Callable[[Finding], object] | None = None,
        totals: Totals | None = None,
    ) -> None:
        self._launch, self._ignore, self._totals = launch, ignore, totals
        executable = launch.executable
        self._name, self._on_device = executable.name, isinstance(executable, CudaExecutable)
        self._groups = grouped([Argument(**array).measured() for array in launch.arrays])
        _refuse_large(self._name, math.prod(launch.grid) * math.prod(launch.block), self._groups, self._on_device)
        self._subject, self._library, self._lines = instrumented(executable, totals is not None, ptx)
        self._history = history_in(past, (getattr(executable, "context", None), *sorted(launch.streams)))
        self._required_cluster = self._library.facts.get("cluster") or (0, 0, 0)
        sizes = self._subject.parameter_sizes
        places = bytes_at(launch.params, 8 * len(sizes)).view(np.uint64).tolist()
        self._given = [bytes_at(place, size) for place, size in zip(places, sizes, strict=True)]
        for at in self._subject.maps:
            self._given[at] = np.frombuffer(bytes_for_cpu(places[at], f"{self._name}(): args[{at}]"), np.uint8)
        self._mirror = (
            DeviceMirror(executable, launch.streams) if isinstance(executable, CudaExecutable) else HostMirror()
        )

    def run(self) -> None:
        """On copies of the arrays, unless the kernel is led to other memory by bare addresses."""
        try:
            if holder := takes_addresses(self._subject, self._given, self._groups):
                raise _BareAddressError(holder)
            areas, outcome = self._attempt(in_place=False)
        except _BareAddressError as error:
            if self._on_device:
                raise ValueError(
                    f"{self._name}(): {error} leads to device memory by a bare address, which the sanitizer cannot "
                    "copy; pass the arrays themselves"
                ) from None
            areas, outcome = self._attempt(in_place=True)
        self._history.record(self._name, outcome["footprint"], self._groups)
        level = self._library.facts.get("level")
        Report(self._launch, self._subject, level, self._lines, areas, outcome).raise_if_wrong(self._ignore)
        if self._totals is not None:
            self._lines.look_up(each["calls"] for each in outcome["traffic"])
            for traffic in outcome["traffic"]:
                self._totals.add(self._lines.stack(traffic["calls"])[0], traffic)

    def _attempt(self, in_place: bool) -> tuple[list[Area], dict[str, Any]]:
        """In place, nothing moves and any address will do. Otherwise, an error here leaves everything as it was."""
        subject, library, mirror, groups = self._subject, self._library, self._mirror, self._groups
        copied = [] if in_place else groups
        shared_bytes = self._launch.shared_bytes + subject.shared_gaps
        parameter_bytes = sum(map(_padded, [8 * len(self._given), *subject.parameter_sizes]))
        copies = [group.size for group in copied for _ in range(2 - group.is_dense)]  # and the masks of those with gaps
        arena = Arena([parameter_bytes, self._shared_stride(shared_bytes) * self._live_blocks(), *copies])
        with mirror, arena as room, _variables(subject, library, mirror) as written:
            table, dynamic_shared = next(room), next(room)
            areas = [Area("", table, parameter_bytes, PRIVATE), *library.areas(subject, dynamic_shared, shared_bytes)]
            for group in groups:
                if in_place:
                    group.shift = 0
                    areas.append(group.area())
                else:
                    areas.append(_placed(group, room, as_on_device=self._totals is not None and not self._on_device))
                    mirror.fetch(group)
            areas = [area._replace(read_only=self._is_read_only(area)) for area in areas]
            _write_parameters(table, self._given, groups)
            outcome = self._execute(table, areas, dynamic_shared, shared_bytes, any_address=in_place)
            for problem in outcome["problems"]:
                if in_place or problem["kind"] != b"out-of-bounds":
                    continue
                address = problem["address"]
                is_stray = address not in arena and not library.encloses(address, areas)
                if is_stray and (holder := holder_of(address, self._given, groups, self._on_device)):
                    raise _BareAddressError(holder)
            written.update(outcome["written"])
            for group in copied:
                if group.start + group.shift in written:
                    mirror.store(group)
        return areas, outcome

    def _is_read_only(self, area: Area) -> bool:
        guards = self._subject.guards_inputs
        return bool(area.arguments) and all(not each.writable or (guards and each.is_input) for each in area.arguments)

    def _live_blocks(self) -> int:
        """How many are alive at once, or more. The runtime refuses a launch that needs too many."""
        launch = self._launch
        counts = (
            math.prod(launch.grid) * launch.cooperative,
            math.prod(launch.cluster),
            math.prod(self._required_cluster),
        )
        return min(max(1, *counts), _MOST_LIVE_BLOCKS)

    def _shared_stride(self, shared_bytes: int) -> int:
        """From one live block's shared memory to the next one's, with a wide gap between."""
        return (self._library.room_for_shared(shared_bytes) // _SHARED_STEP + 2) * _SHARED_STEP

    def _execute(
        self, table: int, areas: Sequence[Area], dynamic_shared: int, shared_bytes: int, any_address: bool
    ) -> dict[str, Any]:
        request = {
            "extents": [area._asdict() for area in areas],
            "hooks": self._library.hooks,
            "thread_index": self._library.thread_index(),
            "thread_origin": self._library.thread_origin(),
            "dynamic_shared": dynamic_shared,
            "shared_stride": self._shared_stride(shared_bytes),
            "shadow_limit": MAX_SHADOW_BYTES,
            "any_address": any_address,
            "any_exit": not (self._library.marks_returns and self._subject.marks_returns),
            "profiles": self._totals is not None,
            "previous": self._history.footprint(self._groups) if self._launch.pdl else NO_FOOTPRINT,
        }
        outcome = run_instrumented(
            request,
            entry=self._library.entry(self._subject),
            params=table,
            grid=self._launch.grid,
            block=self._launch.block,
            shared_bytes=shared_bytes,
            per_thread=self._subject.per_thread,
            gangs={
                "cluster": self._launch.cluster,
                "required_cluster": self._required_cluster,
                "cooperative": self._launch.cooperative,
            },
        )
        if outcome["too_large"]:
            raise ValueError(
                f"{self._name}(): the sanitizer's record of accesses ran out of memory or passed its limit of "
                f"{MAX_SHADOW_BYTES >> 30} GiB; {_TRY_SMALLER}"
            )
        return outcome


class _BareAddressError(Exception):
    """The kernel follows an address that is no array argument's. The text says what held it."""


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
