from collections.abc import Iterable

from typing_extensions import disjoint_base

OPERATIONS: tuple[str, ...]

@disjoint_base
class Expression:
    def __init__(self, label: str, nodes: Iterable[tuple[str, int, int]], names: Iterable[tuple[str, int]]) -> None: ...
    @property
    def label(self) -> str: ...
    def constant(self) -> int: ...
