from collections.abc import Callable, Iterable
from typing import Any

from typing_extensions import disjoint_base

OPERATIONS: tuple[str, ...]

@disjoint_base
class Expression:
    def __init__(self, label: str, nodes: Iterable[tuple[str, int, int]], names: Iterable[tuple[str, int]]) -> None: ...
    @property
    def label(self) -> str: ...
    def extent_from(self, value_of: Callable[[str], Any], holds: Callable[[Any], bool]) -> Any: ...
    def constant(self) -> int: ...
