from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import final

from typing_extensions import disjoint_base

@disjoint_base
class Replay: ...

@disjoint_base
class Executable:
    synchronizes: bool
    threads_ready: int
    shared_least: int
    shared_ready: int
    watch: Callable[[int], AbstractContextManager[None]] | None
    origin: object
    @property
    def syncs_grid(self) -> bool: ...
    @property
    def name(self) -> str: ...

@final
class Interception:
    def __init__(self, interceptor: Callable[..., object]) -> None: ...
    def __enter__(self) -> None: ...
    def __exit__(self, *exception: object) -> None: ...

def intercept_everywhere(interceptor: Callable[..., object]) -> None: ...
def launches_are_intercepted() -> bool: ...
