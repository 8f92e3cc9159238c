from typing import final

FUNCTIONS: tuple[str, ...]
TYPE_NAMES: tuple[str, ...]

@final
class TorchAbi:
    def __new__(
        cls,
        library: int,
        offsets: dict[str, int],
        keys: dict[str, int],
        thread_keys_symbol: bytes,
        types: dict[str, int],
        to_python: int,
        old_wrap: int,
        requires_grad: int,
    ) -> TorchAbi: ...
    @property
    def allocates(self) -> bool: ...
