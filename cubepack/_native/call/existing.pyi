from collections.abc import Sequence
from typing import Any

import numpy as np
from typing_extensions import disjoint_base

from ..launch.expression import Expression
from ..launch.tensor_maps import MapSpec
from .recipe import Variant

@disjoint_base
class ExistingVariant(Variant):
    def __init__(
        self,
        name: str,
        blank: bytes,
        starts: Sequence[int],
        scalars: Sequence[tuple[int, np.dtype[Any], int]],
        integers: Sequence[tuple[Expression, np.dtype[Any], int, str]],
        arrays: Sequence[tuple[int, int, int, int, int, str]],
        maps: Sequence[tuple[int, MapSpec, int]],
    ) -> None: ...
