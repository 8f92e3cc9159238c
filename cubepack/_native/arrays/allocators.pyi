from typing import Any, final

from typing_extensions import disjoint_base

@disjoint_base
class Allocator: ...

@final
class NumpyAllocator(Allocator): ...

@final
class CupyAllocator(Allocator):
    def __init__(self, cupy: Any) -> None: ...
