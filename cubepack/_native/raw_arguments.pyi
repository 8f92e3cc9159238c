from typing import Self, final

from ..raw.parameters import Parameter

@final
class RawSignature:
    def __new__(cls, name: str, parameters: tuple[Parameter, ...]) -> Self: ...
    @property
    def name(self) -> str: ...
    @property
    def parameters(self) -> tuple[Parameter, ...]: ...
