from typing_extensions import disjoint_base

from .driver import Context
from .executable import Executable

@disjoint_base
class CudaExecutable(Executable):
    def __init__(self, name: str, context: Context, function: int) -> None: ...
    @property
    def context(self) -> Context: ...
    def detached_entry(self) -> int: ...
