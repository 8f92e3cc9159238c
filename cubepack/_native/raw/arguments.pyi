from collections.abc import Callable
from typing import Self, final

from ...codegen.raw_parameters import Parameter

TYPE_NAMES: tuple[str, ...]

@final
class RawSignature:
    def __new__(cls, name: str, parameters: tuple[Parameter, ...], may_write: Callable[[int, int], bool]) -> Self: ...
    @property
    def name(self) -> str: ...
    @property
    def parameters(self) -> tuple[Parameter, ...]: ...
