from collections.abc import Iterable, Sequence
from inspect import Parameter
from typing import Any

import numpy as np
from typing_extensions import disjoint_base

from ..launch.expression import Expression
from ..values.info import Info

class NewOutput: ...

NEW: Any

@disjoint_base
class StructShape:
    def __init__(self, cls: type, label: str, names: Iterable[str], fields: Iterable[StructShape | None]) -> None: ...

@disjoint_base
class Variant:
    def __init__(self, name: str, info: Info, buffers: int, axes: int) -> None: ...

@disjoint_base
class Plan:
    def __init__(
        self,
        axes: Iterable[tuple[int, int, int]],
        checks: Iterable[tuple[int, int, int, int]],
        dtypes: Iterable[np.dtype[Any] | None],
        allocations: Iterable[tuple[int, Sequence[tuple[int, int]] | None]],
        shared: Iterable[tuple[Expression, int, int]],
        lanes: int,
    ) -> None: ...

@disjoint_base
class Signature:
    def __init__(
        self,
        name: str,
        parameters: Sequence[Parameter],
        shapes: Sequence[StructShape | None],
        first_slots: Sequence[int],
        slots: Sequence[object],
        elementwise: bool,
        over: Iterable[Expression] | None,
        requirements: Iterable[Expression],
    ) -> None: ...
    @property
    def name(self) -> str: ...
    @property
    def general_calls(self) -> int: ...
