from collections.abc import Callable
from contextlib import AbstractContextManager

from typing_extensions import disjoint_base

@disjoint_base
class Executable:
    shared_ready: int
    watch: Callable[[int], AbstractContextManager[None]] | None
    @property
    def name(self) -> str: ...
