"""A kernel's `__device__` variables. Each variant's code has a copy, so the values follow the launches.

The variant that ran last launches as any kernel does. The others have a watch, which fetches the values first.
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
from ..codegen.variables import written_variable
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
    code = f"{preamble}\n{code_with_headers(pieces, options, source.include_dirs)}"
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


class _Copies:
    def __init__(self) -> None:
        self._latest: dict[_Variable, int] = {}  # the address of the copy that has its value
        self._members = weakref.WeakKeyDictionary[Any, tuple[dict[_Variable, int], Any]]()  # with its own watch
        self._captured = False  # a graph expects the values where they are now

    @property
    def _lock(self) -> threading.RLock:
        return _locks.setdefault(self, threading.RLock())

    def add(self, executable: Any, addresses: dict[_Variable, int]) -> None:
        with self._lock:
            self._members[executable] = addresses, executable.watch
            self._settle({**addresses, **self._latest})

    def _settle(self, latest: dict[_Variable, int]) -> None:
        self._latest = latest
        for each, (addresses, watch) in self._members.items():
            is_current = addresses.items() <= latest.items()
            each.watch = watch if is_current else functools.partial(self._fetching, weakref.ref(each))

    @contextlib.contextmanager
    def _fetching(self, member: weakref.ref[Any], stream: int) -> Iterator[None]:
        executable: Any = member()
        with self._lock:
            addresses, watch = self._members[executable]
            moves = [(own, self._latest[each], each[2]) for each, own in addresses.items() if own != self._latest[each]]
            self._captured = self._captured or executable.is_captured(stream)
            for own, latest, size in moves:
                executable.copy(own, latest, size, stream)
            if not self._captured:
                self._settle({**self._latest, **addresses})
            with watch(stream) if watch else contextlib.nullcontext():
                yield
            for own, latest, size in moves if self._captured else ():
                executable.copy(latest, own, size, stream)
