from collections.abc import Callable, Iterable

from typing_extensions import disjoint_base

@disjoint_base
class CupyStream:
    def __init__(self, capsule: object, takes_device: bool, find_tables: Callable[[], Iterable[list[int]]]) -> None: ...
    @property
    def reads_table(self) -> bool: ...
