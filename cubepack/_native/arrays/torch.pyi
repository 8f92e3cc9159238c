from collections.abc import Callable, Sequence
from typing import Any

from typing_extensions import disjoint_base

from .allocators import Allocator
from .readers import Reader

@disjoint_base
class TorchReader(Reader):
    def __init__(
        self,
        allocator: Allocator,
        exchange_api: object,
        is_neg: Callable[[Any], bool],
        is_conj: Callable[[Any], bool],
        is_grad_enabled: Callable[[], bool],
        increment_version: Callable[[tuple[Any, ...]], None],
    ) -> None: ...
    def find_dispatch_keys(self, samples: Sequence[tuple[Any, int]], lazy_keys: int) -> bool: ...
    def find_description(self, sample: Any, describe: int) -> None: ...
    def find_autograd_state(self, plain: Any, tracked: Any, bump_version: int) -> None: ...
