from collections.abc import Callable
from typing import Any

from typing_extensions import disjoint_base

from .allocators import Allocator
from .readers import Reader
from .torch_abi import TorchAbi

@disjoint_base
class TorchReader(Reader):
    def __init__(
        self,
        torch: Any,
        abi: TorchAbi | None,
        allocator: Allocator,
        increment_version: Callable[[tuple[Any, ...]], None],
    ) -> None: ...
    @property
    def abi(self) -> TorchAbi | None: ...
    @property
    def has_exchange_api(self) -> bool: ...
