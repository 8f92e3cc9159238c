from collections.abc import Callable
from typing import Any, final

from .allocators import Allocator
from .torch_abi import TorchAbi

@final
class TorchAllocator(Allocator):
    def __init__(
        self, abi: TorchAbi | None, empty_strided: Callable[..., Any], dtype_named: Callable[[str], Any]
    ) -> None: ...
