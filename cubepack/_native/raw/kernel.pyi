from collections.abc import Iterable, Sequence
from typing import Any, SupportsIndex, TypeAlias, final

from typing_extensions import disjoint_base

from ..launch.bound import BoundLaunch, Prepared
from ..launch.executable import Executable
from ..launch.vectorcall import FastCallable
from .arguments import RawSignature

_Extents: TypeAlias = SupportsIndex | Sequence[SupportsIndex]

def device_number(device: object, who: str) -> int: ...

@disjoint_base
class RawDispatcher(FastCallable):
    @property
    def name(self) -> str: ...
    @property
    def enable_cooperative_groups(self) -> bool: ...
    @property
    def _signature(self) -> RawSignature | None: ...
    def _configure(self, name: str, cooperative: bool) -> None: ...
    def _executable(self, device: int) -> Executable: ...
    def bind(
        self,
        grid: _Extents,
        block: _Extents,
        args: Iterable[Any],
        shared_mem: SupportsIndex = 0,
        *,
        stream: object = None,
        device: int | str | None = None,
        cluster: _Extents | None = None,
        pdl: bool = False,
    ) -> BoundLaunch: ...

@final
class PreparedRaw(Prepared): ...
