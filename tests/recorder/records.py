"""What the driver has counted and logged. Each log keeps its latest 4,096 entries."""

import json
from dataclasses import astuple, dataclass, fields
from typing import Any, Literal

from .library import loaded_library


@dataclass(frozen=True)
class Counters:
    launches: int = 0  # of kernels, counting captured ones but not those replayed or refused
    graph_launches: int = 0
    graph_instantiations: int = 0
    graph_node_updates: int = 0
    allocations: int = 0  # only those that CuPy's pools could not serve
    copies: int = 0
    synchronizations: int = 0  # counting copies that block the host
    module_loads: int = 0
    frees: int = 0  # by the driver's own call, which waits for the device
    map_encodings: int = 0
    map_moves: int = 0  # to another address

    def __sub__(self, earlier: "Counters") -> "Counters":
        return Counters(*(now - then for now, then in zip(astuple(self), astuple(earlier), strict=True)))


@dataclass(frozen=True)
class Launch:
    name: str
    grid: tuple[int, int, int]
    block: tuple[int, int, int]
    cluster: tuple[int, int, int] | None
    cooperative: bool
    programmatic: bool  # it may start before the kernel ahead of it ends, by its attribute or its edge in a graph
    shared_bytes: int  # of dynamic shared memory
    static_shared_bytes: int
    stream: int
    device: int
    context: int  # whose share of the device it runs on
    args: tuple[bytes, ...]  # as many, and as long, as the cubin says
    offsets: tuple[int, ...]
    origin: Literal["direct", "captured", "replayed"]
    depends_on: tuple[int, ...]  # for a node added to a graph by hand, the positions of those it waits for


@dataclass(frozen=True)
class Memset:
    start: int
    size: int  # in bytes
    value: int
    depends_on: tuple[int, ...]  # as a launch's


@dataclass(frozen=True)
class StreamEvent:
    kind: Literal["record", "wait", "launch"]
    stream: int
    event: int | None = None
    name: str | None = None  # of the kernel


def counters() -> Counters:
    return Counters(*map(loaded_library().recorder_counter, range(len(fields(Counters)))))


def last_launch() -> Launch:
    entry = json.loads(loaded_library().recorder_last_launch())
    if entry is None:
        raise LookupError("no launch has been recorded")
    return _launch(entry)


def take_launches() -> list[Launch]:
    """The launches since the last call, oldest first."""
    return [_launch(entry) for entry in json.loads(loaded_library().recorder_take_launches())]


def take_last_replay() -> list[Launch | Memset]:
    """The nodes of the graph that was launched last, in order; none if no graph has been since the last call."""
    entries = json.loads(loaded_library().recorder_take_last_replay())
    return [_launch(entry) if "args" in entry else Memset(**_frozen(entry)) for entry in entries]


def take_stream_events() -> list[StreamEvent]:
    """The event records, stream waits and launches since the last call, oldest first."""
    return [StreamEvent(**entry) for entry in json.loads(loaded_library().recorder_take_stream_events())]


def _launch(entry: dict[str, Any]) -> Launch:
    entry["args"] = [bytes.fromhex(arg) for arg in entry["args"]]
    return Launch(**_frozen(entry))


def _frozen(entry: dict[str, Any]) -> dict[str, Any]:
    return {key: tuple(value) if isinstance(value, list) else value for key, value in entry.items()}
