from collections.abc import Iterable
from typing import Any, Final, final

from .walks import Walk

SHARES_AT: Final[int]

@final
class ReductionWalk(Walk):
    def __init__(
        self, name: str, results: Iterable[int], first_slot: int, indexed: bool, partial_words: int
    ) -> None: ...
    def reduced_shape(self, shape: list[Any], axis: object, keepdims: object) -> tuple[Any, ...]: ...
