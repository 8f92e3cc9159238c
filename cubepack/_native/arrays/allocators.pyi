from collections.abc import Callable
from typing import Any, final

from typing_extensions import disjoint_base

@disjoint_base
class Allocator: ...

@final
class NumpyAllocator(Allocator): ...

@final
class CupyAllocator(Allocator):
    def __init__(self, cupy: Any) -> None: ...

@final
class TorchAllocator(Allocator):
    def __init__(self, empty: Callable[..., Any], dtype_named: Callable[[str], Any]) -> None: ...
