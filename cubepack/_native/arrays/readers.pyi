from collections.abc import Iterable
from typing import Any

import numpy as np
from typing_extensions import disjoint_base

from .allocators import Allocator
from .cupy_stream import CupyStream

@disjoint_base
class Loan:
    unordered: bool
    def __init__(
        self,
        pointer: int,
        shape: Iterable[int],
        strides: Iterable[int] | None,
        dtype: np.dtype[Any],
        device: int,
        writable: bool,
        stream: int | None = None,
        keepalive: object = None,
    ) -> None: ...
    @property
    def stream(self) -> int | None: ...
    @property
    def keepalive(self) -> object: ...

@disjoint_base
class Reader:
    def __init__(self, allocator: Allocator | None, stable: bool) -> None: ...

class NumpyReader(Reader):
    def __init__(self, allocator: Allocator) -> None: ...

@disjoint_base
class CupyReader(Reader):
    def __init__(self, allocator: Allocator, streams: CupyStream) -> None: ...
    @staticmethod
    def matches(array: object) -> bool: ...
