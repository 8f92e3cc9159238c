from collections.abc import Callable, Iterable
from enum import Enum
from typing import Any, Self, final

from typing_extensions import disjoint_base

from ..arrays.torch_abi import TorchAbi
from ..launch.vectorcall import FastCallable

@final
class Argument:
    def __init__(
        self,
        name: str,
        label: str,
        type: str,
        *,
        default: Any,
        fallback: Any,
        place: int,
        members: dict[str, Enum],
        is_written: bool,
        is_element: bool,
    ) -> None: ...
    @property
    def name(self) -> str: ...
    @property
    def label(self) -> str: ...
    @property
    def default(self) -> Any: ...
    @property
    def is_tensor(self) -> bool: ...
    @property
    def is_written(self) -> bool: ...
    def for_kernel(self, value: Any) -> Any: ...

@final
class Torch:
    def __init__(self, torch: Any, abi: TorchAbi | None, plain_keys: Any, autograd_keys: Any) -> None: ...

@disjoint_base
class Operator:
    apply: Callable[..., Any]
    saved_outputs: tuple[int, ...] | None
    materializes: bool
    overrides: tuple[str, ...]
    def __init__(
        self,
        torch: Torch,
        kernel: Callable[..., Any],
        arguments: Iterable[Argument],
        positional: int,
        template: Iterable[Any],
        keywords: Iterable[str],
        returned: tuple[int, ...] | None,
    ) -> None: ...
    def values_of(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> tuple[Any, ...]: ...
    def implementation(self, /, *args: Any, **kwargs: Any) -> Any: ...
    def autograd(self, keys: Any, /, *args: Any, **kwargs: Any) -> Any: ...
    def forward(self, context: Any, call: tuple[Any, tuple[Any, ...]], *tensors: Any) -> Any: ...
    def pick(self, values: tuple[Any, ...], tensors: bool) -> tuple[Any, ...]: ...

@final
class Entry(FastCallable):
    target: Operator
    def __new__(cls, dispatcher: Callable[..., Any]) -> Self: ...
