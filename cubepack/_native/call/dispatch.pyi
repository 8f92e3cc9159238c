from collections.abc import Sequence
from typing import Any, Self, SupportsIndex, TypeAlias

from typing_extensions import disjoint_base

from ..launch.bound import BoundLaunch
from ..launch.vectorcall import FastCallable
from ..values.info import AddressType
from .prepared import PreparedCall
from .signature import Signature
from .steering import Steering

_Extents: TypeAlias = SupportsIndex | str | Sequence[SupportsIndex | str]

@disjoint_base
class Dispatcher(FastCallable):
    @property
    def _signature(self) -> Any: ...
    @property
    def _settings(self) -> dict[str, Any]: ...
    @property
    def _geometry(self) -> tuple[Any, Any] | None: ...
    @property
    def _steering(self) -> Any: ...
    def _steer(self, steering: Steering) -> None: ...
    def _configure(
        self,
        signature: Signature,
        settings: dict[str, Any],
        grid: object,
        block: object,
        cluster: object,
        address_type: AddressType | None,
        checked: bool,
        cooperative: bool,
        pdl: bool,
        knows_block: bool,
        has_min_blocks: bool,
    ) -> None: ...
    def __getitem__(self, geometry: tuple[_Extents, _Extents], /) -> Self: ...
    def bind(self, /, *args: Any, **kwargs: Any) -> BoundLaunch: ...
    def foreach(self, /, *args: Any, **kwargs: Any) -> Any: ...
    def _prepare(self, args: tuple[Any, ...], kwargs: dict[str, Any], ahead: bool) -> PreparedCall: ...
