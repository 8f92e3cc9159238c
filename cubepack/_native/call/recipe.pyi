from collections.abc import Iterable, Sequence
from typing import Any, TypeAlias

import numpy as np
from typing_extensions import disjoint_base

from ..launch.executable import Executable
from ..launch.expression import Expression
from ..launch.tensor_maps import MapSpec

_Extent: TypeAlias = tuple[int, int]

@disjoint_base
class Variant:
    def __init__(
        self,
        name: str,
        blank: bytes,
        wide: bool,
        buffers: Sequence[tuple[int, int, bool, int, int, int, int]],
        numbers: Iterable[tuple[str, int, np.dtype[Any], int, int]],
        maps: Sequence[tuple[int, MapSpec]] = (),
    ) -> None: ...
    @property
    def executable(self) -> Executable | None: ...
    def unload(self) -> None: ...

@disjoint_base
class Recipe:
    def __init__(
        self,
        axes: Iterable[tuple[int, int, int]],
        computed: Iterable[tuple[Expression, int]],
        checks: Iterable[tuple[_Extent, _Extent]],
        outputs: Iterable[tuple[int, np.dtype[Any], Sequence[_Extent] | None]],
        shared: Iterable[tuple[Expression, int, int]],
        lanes: int,
    ) -> None: ...
