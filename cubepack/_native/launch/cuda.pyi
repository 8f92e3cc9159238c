from typing_extensions import disjoint_base

from ..arrays.readers import Reader
from .driver import Context
from .executable import Executable

@disjoint_base
class CudaExecutable(Executable):
    def __init__(
        self,
        name: str,
        context: Context,
        function: int,
        default_reader: Reader,
        python_route_sizes: tuple[int, ...] | None,
    ) -> None: ...
    @property
    def context(self) -> Context: ...
    def detached_entry(self) -> int: ...
    @staticmethod
    def is_capturing(stream: int) -> bool: ...
