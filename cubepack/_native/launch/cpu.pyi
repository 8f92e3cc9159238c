from collections.abc import Sequence
from typing import Any

from typing_extensions import disjoint_base

from .executable import Executable

def thread_count() -> int: ...
def run_instrumented(
    asked: dict[str, Any],
    *,
    entry: int,
    params: int,
    grid: tuple[int, ...],
    block: tuple[int, ...],
    shared_bytes: int,
    per_thread: bool,
    gangs: dict[str, Any],
) -> dict[str, Any]: ...

@disjoint_base
class CpuExecutable(Executable):
    def __init__(self, name: str, entry: int, uses_fibers: bool) -> None: ...
    def require_cluster(self, cluster: Sequence[int]) -> None: ...
    def detached_entry(self) -> int: ...
    def poison_shared(self, origin: int, spans: bytes) -> None: ...
