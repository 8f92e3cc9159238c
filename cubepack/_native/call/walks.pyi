from collections.abc import Iterable
from typing import final

from typing_extensions import disjoint_base

from ..launch.expression import Expression

@disjoint_base
class Walk:
    @property
    def covers_work(self) -> bool: ...
    @property
    def sets_geometry(self) -> bool: ...
    def general_forms(self, rank: int, lanes: int) -> list[int]: ...
    def can_refit(self, measured: int, form: int) -> bool: ...

@final
class OverWalk(Walk):
    def __init__(self, extents: Iterable[Expression]) -> None: ...
