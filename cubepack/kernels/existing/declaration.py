"""`Global`, which a kernel's function returns in place of a body."""

from dataclasses import dataclass
from pathlib import Path
from typing import SupportsIndex


@dataclass(frozen=True)
class Global:
    """An existing `__global__` function and its launch, as C++ writes that without the `<<<>>>`.

    The source is text or a Path, and is never edited. `backend="nvcc"` also takes one with host code.

        @kernel(grid="M", block=256)
        def softmax(x: In[T, M, N], out: Out[T, M, N] = NEW) -> Global:
            return Global(Path("softmax.cu"), "ops::softmax_rows<T, 256>(out, x, N)")
    """

    __module__ = "cubepack"

    source: str | Path
    call: str
    backend: str = "nvrtc"
    shared_mem: SupportsIndex | str = 0

    def __post_init__(self) -> None:
        if not isinstance(self.call, str):
            raise TypeError(f"Global(): call must be a string, not {type(self.call).__name__}")
        if self.backend not in ("nvrtc", "nvcc"):
            raise ValueError(f"Global(): backend must be 'nvrtc' or 'nvcc', not {self.backend!r}")
