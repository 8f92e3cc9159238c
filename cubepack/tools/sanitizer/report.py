"""Putting the problems of a launch into words."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ..._native.launch.executable import InterceptedLaunch
from ...errors import LaunchError
from .lines import Lines
from .memory import PRIVATE, SHARED, Area, Argument
from .results import Finding, SanitizerError
from .subjects import Subject

_SHOWN = 8  # findings in the message
_REACH = 1 << 36  # of an index, from the array that it belongs to


class Report:
    """Turns the Outcome of csrc/sanitizer/sanitizer.h into findings."""

    def __init__(
        self,
        launch: InterceptedLaunch,
        subject: Subject,
        level: str | None,
        lines: Lines,
        areas: Sequence[Area],
        outcome: dict[str, Any],
    ) -> None:
        self._name, self._grid, self._block = launch.executable.name, launch.grid, launch.block
        self._subject, self._lines, self._cut_short = subject, lines, outcome["cut_short"]
        self._route_note = f"This is on the PTX route, at the {level} level." if subject.route == "ptx" else ""
        self._problems, self._failure = outcome["problems"], _text(outcome["failure"])
        self._areas = [area for area in areas if area.space != PRIVATE] + [
            Area(_text(each["name"]), each["start"], each["size"], SHARED, item_size=each["item_size"])
            for each in outcome["shared_arrays"]
        ]
        own = [area for area in self._areas if area.per_thread]
        self._areas += [area._replace(start=area.start + shift) for shift in outcome["thread_shifts"] for area in own]

    def raise_if_wrong(self, ignore: Callable[[Finding], object] | None) -> None:
        stacks = [party["calls"] for problem in self._problems for party in problem["parties"]]
        self._lines.look_up(stacks + [taken for problem in self._problems for taken in problem["returns"]])
        distinct: dict[object, Finding] = {}
        for finding in filter(None, map(self._finding, self._problems)):
            distinct.setdefault((finding.kind, frozenset(finding.locations)), finding)
        findings = tuple(each for each in distinct.values() if not (ignore and ignore(each)))
        failure = [f"{self._name}(): {self._failure}"] if self._failure else []
        if self._cut_short and not findings and not failure:
            findings, failure = tuple(distinct.values())[-1:], ["It ended the launch, so it cannot be ignored."]
        if findings:
            raise _error(findings, failure)  # with no name here, which would keep the arrays alive in a cycle
        if failure:
            raise LaunchError(*failure)

    def _finding(self, problem: dict[str, Any]) -> Finding | None:
        parties = problem["parties"]
        stacks = [self._lines.stack(party["calls"]) for party in parties]
        if problem["needs_other_lines"] and (stacks[0] == stacks[1] or not self._subject.text):
            return None  # the compiler has copied one barrier, or may have, in a file of PTX
        if any(self._lines.leaves(taken, parties[0]["calls"]) for taken in problem["returns"]):
            return None  # nobody waits for a thread that returns
        headline, remark = self._words(problem)
        rows, shown = [], None
        for party, (location, *callers) in zip(parties, stacks, strict=True):
            code = "" if location == shown else self._lines.text(location)
            rows.append(f"{_text(party['action']):6} {self._thread(party['thread'])}   {location}   {code}")
            rows += [f"         called from {caller}" for caller in callers if caller != location]
            shown = location
        message = "\n  ".join(
            [f"{self._name}(): {headline}", *map(str.rstrip, rows), *filter(None, [remark, self._route_note])]
        )
        kind: Any = _text(problem["kind"])
        return Finding(kind, message, tuple(stack[0] for stack in stacks), self._subject.route)

    def _words(self, problem: dict[str, Any]) -> tuple[str, str]:
        kind, text, address, size = _text(problem["kind"]), _text(problem["text"]), problem["address"], problem["size"]
        if not size:
            names = dict(enumerate(self._subject.tensors))  # foreach's members have no bindings of their own
            return text.replace("{}", names.get(problem["binding"], "an argument")), ""
        area = min(self._areas, key=lambda each: _distance(address, each.start, each.start + each.size), default=None)
        # An address that is nearer to null came from there. Debian's Python has its heap within reach of null.
        reach = min(_REACH, address) if kind == "out-of-bounds" else 0
        if area is None or _distance(address, area.start, area.start + area.size) > reach:
            place, extent = f"address {address:#x}", "It belongs to no argument, shared array or variable."
        else:
            place, extent = _place(area, address, size)
        if kind == "race":
            return f"race on {place}", text
        if kind == "out-of-bounds" and text:
            return f"write to {place}", text
        if kind == "uninitialized":
            return f"uninitialized read of {place}", "Nothing has written it."
        if kind == "misaligned":
            return f"misaligned access to {place}", text or f"An atomic of {size} bytes needs a multiple of that."
        return f"out-of-bounds access to {place}", extent

    def _thread(self, number: int) -> str:
        block, rank = divmod(number, math.prod(self._block))
        return f"thread {_unravelled(rank, self._block)} of block {_unravelled(block, self._grid)}"


def _error(findings: tuple[Finding, ...], failure: list[str]) -> SanitizerError:
    more = [f"{len(findings) - _SHOWN} more are in `findings`."] * (len(findings) > _SHOWN)
    error = SanitizerError("\n".join([*(each.message for each in findings[:_SHOWN]), *more, *failure]))
    error.findings = findings
    return error


def _text(given: bytes) -> str:
    return given.decode(errors="replace")


def _unravelled(number: int, extents: tuple[int, ...]) -> tuple[int, ...]:
    return tuple(map(int, np.unravel_index(number, extents, order="F")))


def _distance(address: int, start: int, stop: int) -> int:
    return max(start - address, address - stop + 1, 0)


def _place(area: Area, address: int, size: int) -> tuple[str, str]:
    """Names an item, and says how large its array is. Where no type is known, the access stands for one item."""
    space = "shared memory" if area.space == SHARED else "global memory"
    for argument in area.arguments:
        if (index := _index_in(argument, address)) is not None and argument.bounds[1] - address >= size:
            return f"{space}, {argument.name}[{', '.join(map(str, index)) or 0}]", ""
    if area.arguments:
        nearest = min(area.arguments, key=lambda each: _distance(address, *each.bounds))
        steps = tuple(stride // nearest.item_size for stride in nearest.strides)
        extent = (
            f"{nearest.name} has shape {nearest.shape} and strides {steps}, in items; the access is of {size} bytes."
        )
        return f"{space}, {nearest.name} + {(address - nearest.pointer) // nearest.item_size}", extent
    item_size = area.item_size or size
    index_text = "" if address == area.start and area.size == item_size else f"[{(address - area.start) // item_size}]"
    return f"{space}, {area.name}{index_text}", f"{area.name} has {area.size} bytes; the access is of {size}."


def _index_in(argument: Argument, address: int) -> list[int] | None:
    start, stop = argument.bounds
    if not start <= address < stop:
        return None
    index, rest = [0] * len(argument.shape), address - start
    for axis in sorted(range(len(index)), key=lambda axis: -abs(argument.strides[axis])):
        extent, stride = argument.shape[axis], argument.strides[axis]
        if stride and extent > 1:
            steps = min(rest // abs(stride), extent - 1)
            rest -= steps * abs(stride)
            index[axis] = steps if stride > 0 else extent - 1 - steps
    return index if rest < argument.item_size else None
