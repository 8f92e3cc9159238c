from collections.abc import Mapping
from typing import Any, Never

from typing_extensions import disjoint_base

from .vectorcall import FastCallable

@disjoint_base
class Prepared:
    @property
    def parameters(self) -> tuple[str, ...]: ...

@disjoint_base
class BoundLaunch(FastCallable):
    def __init__(self, *args: Never, **kwargs: Never) -> None: ...
    def update(self, by_position: Mapping[int, Any] | None = None, /, **changes: Any) -> None: ...
