"""A kernel's `__device__` variables. Each variant's code has a copy, so the values follow the launches.

The variant that ran last launches as any kernel does. The others have a watch, which fetches the values first.
A graph or XLA launches with no watch, so once either has the kernel, the values stay put and the others borrow them.
"""

import contextlib
import functools
import os
import threading
import weakref
from collections import Counter
from collections.abc import Hashable, Iterator, Mapping
from typing import Any

from ..backends.cache.includes import code_with_headers, with_machines_options
from ..codegen.text import tokens
from ..codegen.variables import with_declarations_expanded, written_variable
from .source import Source

_Variable = tuple[str, int, int]  # its name, its place among those of that name, and its size

_kernels: dict[Hashable, "_Copies"] = {}  # loaded code stays, and so do its values
_locks: dict["_Copies", threading.RLock] = {}
os.register_at_fork(after_in_child=_locks.clear)  # the threads that held them are not in the child


def share_variables(executable: Any, source: Source, device: str, bindings: Mapping[str, str]) -> None:
    """`bindings` has the variant's type variables and constants."""
    if not (spans := executable.variable_spans()):
        return
    options = with_machines_options(source.options)
    preamble = code_with_headers(source.preamble, options, source.include_dirs)
    pieces = "\n".join([source.body, *(text for text, _ in source.rules.values())])
    code = with_declarations_expanded(f"{preamble}\n{code_with_headers(pieces, options, source.include_dirs)}")
    addresses, words, seen = dict[_Variable, int](), set[str](), Counter[str]()
    for symbol, (address, size) in sorted(spans.items()):
        if declared := written_variable(symbol, code):
            addresses[declared.name, seen[declared.name], size] = address
            seen[declared.name] += 1
            words |= declared.words
    if addresses:
        # As in a template, `__device__ T total;` is another variable for each T. The preamble may have renamed T.
        words |= set(tokens(preamble) if words else ())
        instance = tuple(sorted(each for each in bindings.items() if each[0] in words))
        _kernels.setdefault((source.name, code, source.options, device, instance), _Copies()).add(executable, addresses)


def keep_variables_in_place(executable: Any) -> None:
    for copies in [*_kernels.values()]:
        copies.keep_in_place_for(executable)


class _Copies:
    def __init__(self) -> None:
        self._latest: dict[_Variable, int] = {}  # the address of the copy that has its value
        self._members = weakref.WeakKeyDictionary[Any, tuple[dict[_Variable, int], Any]]()  # with its own watch
        self._stay_put = False

    @property
    def _lock(self) -> threading.RLock:
        return _locks.setdefault(self, threading.RLock())

    def add(self, executable: Any, addresses: dict[_Variable, int]) -> None:
        with self._lock:
            self._members[executable] = addresses, executable.watch
            executable.writes_variables = True
            self._settle({**addresses, **self._latest})

    def keep_in_place_for(self, executable: Any) -> None:
        with self._lock:
            if executable in self._members:
                self._stay_put = True
                self._settle(self._latest)

    def _elsewhere(self, addresses: dict[_Variable, int]) -> list[tuple[int, int, int]]:
        return [(own, self._latest[each], each[2]) for each, own in addresses.items() if own != self._latest[each]]

    def _settle(self, latest: dict[_Variable, int]) -> None:
        self._latest = latest
        for each, (addresses, watch) in self._members.items():
            if self._stay_put:
                each.borrow(self._elsewhere(addresses))
            must_fetch = self._elsewhere(addresses) and not self._stay_put
            each.watch = functools.partial(self._fetching, weakref.ref(each)) if must_fetch else watch

    @contextlib.contextmanager
    def _fetching(self, member: weakref.ref[Any], stream: int) -> Iterator[None]:
        executable: Any = member()
        with self._lock:
            addresses, watch = self._members[executable]
            self._stay_put |= executable.is_captured(stream) or any(each.was_captured for each in self._members)
            for own, latest, size in () if self._stay_put else self._elsewhere(addresses):
                executable.copy(own, latest, size, stream)
            self._settle(self._latest if self._stay_put else {**self._latest, **addresses})
            with watch(stream) if watch else contextlib.nullcontext():
                yield
