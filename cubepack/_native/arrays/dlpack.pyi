from collections.abc import Callable, Sequence
from typing import Any

from typing_extensions import disjoint_base

from .readers import Loan, Reader

def dlpack_device(device_type: int, device_id: int, label: str) -> int: ...
def borrow_capsule(capsule: object, label: str, immutable: bool, device: int, stream: int | None) -> Loan: ...

@disjoint_base
class TorchReader(Reader):
    def __init__(
        self,
        allocate: Callable[..., Any],
        exchange_api: object,
        is_neg: Callable[[Any], bool],
        is_conj: Callable[[Any], bool],
        is_grad_enabled: Callable[[], bool],
        increment_version: Callable[[tuple[Any, ...]], None],
    ) -> None: ...
    def find_dispatch_keys(self, samples: Sequence[tuple[Any, int]], lazy_keys: int) -> bool: ...
    def find_autograd_state(self, plain: Any, tracked: Any, bump_version: int) -> None: ...
