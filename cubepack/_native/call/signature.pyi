from collections.abc import Iterable, Sequence
from inspect import Parameter
from typing import Any, final

from typing_extensions import disjoint_base

from ..launch.expression import Expression
from .walks import Walk

@final
class NewOutput:
    def __init__(self, name: str) -> None: ...

NEW: Any
ZEROS: Any
NEW_LIKE: Any

@disjoint_base
class StructShape:
    def __init__(self, cls: type, label: str, names: Iterable[str], fields: Iterable[StructShape | None]) -> None: ...

@disjoint_base
class Signature:
    def __init__(
        self,
        name: str,
        parameters: Sequence[Parameter],
        shapes: Sequence[StructShape | None],
        first_slots: Sequence[int],
        slots: Sequence[object],
        walk: Walk,
        requirements: Iterable[Expression],
        computes_axes: bool,
    ) -> None: ...
    @property
    def name(self) -> str: ...
