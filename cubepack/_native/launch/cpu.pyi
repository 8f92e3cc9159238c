from typing_extensions import disjoint_base

from .executable import Executable

def thread_count() -> int: ...

@disjoint_base
class CpuExecutable(Executable):
    def __init__(self, name: str, entry: int, uses_fibers: bool) -> None: ...
    def poison_shared(self, origin: int, spans: bytes) -> None: ...
