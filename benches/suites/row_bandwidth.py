"""The RMSNorm and cross-entropy examples beside torch.compile and Triton: bytes read and written per second"""

import importlib
import importlib.util
from collections.abc import Iterator
from functools import partial
from typing import Any, NamedTuple

import cupy
import numpy as np

from cubepack import bf16, f32, f64, i32

from .. import example_kernels
from ..results import Figure, Note, Target
from ..session import Driver, Session
from .bandwidth import COPY, Work, bandwidths

OURS = "cubepack"
PEERS = {"torch.compile": "torch_rows", "Triton": "triton_rows"}
CHECKED_ROWS = [0, 1, -1]


class Problem(NamedTuple):
    kernel: str
    dtype: Any
    rows: int
    width: int

    def figure(self, author: str) -> str:
        return f"{author}, {self.kernel} of {self.width} {np.dtype(self.dtype).name}"

    def inputs(self, rows: int) -> tuple[Any, Any]:
        """The matrix, and its gain or its labels."""
        random = np.random.default_rng(0)
        matrix = random.standard_normal((rows, self.width), f32).astype(self.dtype, copy=False)
        if self.kernel == "rmsnorm":
            return matrix, random.standard_normal(self.width).astype(self.dtype)
        return matrix, random.integers(0, self.width, rows, i32)

    def check(self, result: Any, matrix: Any, other: Any) -> None:
        x = matrix[CHECKED_ROWS].astype(f64)
        if self.kernel == "rmsnorm":
            expected = x / np.sqrt(np.mean(x**2, axis=1, keepdims=True) + 1e-6) * other.astype(f64)
        else:
            is_label = np.arange(self.width) == other[CHECKED_ROWS, None]
            result, expected = result[1], np.exp(x) / np.exp(x).sum(axis=1, keepdims=True) - is_label
        got = [_on_host(result[r]) for r in CHECKED_ROWS]
        np.testing.assert_allclose(got, expected, rtol=1e-4 if self.dtype is f32 else 1e-2, atol=1e-9)


# Each is far beyond any L2 cache. An odd width leaves most rows off a 16-byte boundary.
PROBLEMS = (
    Problem("rmsnorm", bf16, 32768, 4096),
    Problem("rmsnorm", bf16, 32768, 4095),
    Problem("cross_entropy", f32, 4096, 32000),
    Problem("cross_entropy", bf16, 4096, 50257),
)

NEEDS_GPU = True
TARGETS = [
    Target(f"{problem.figure(OURS)}: {claim}", problem.figure(OURS), other, bound, is_minimum=True)
    for problem in PROBLEMS
    for claim, other, bound in (
        (f"90% of a {COPY}", COPY, 0.9),
        *((f"at most 5% behind {peer}", problem.figure(peer), 0.95) for peer in PEERS),
    )
]


def _on_host(row: Any) -> Any:
    return row.get().astype(f64) if isinstance(row, cupy.ndarray) else row.double().cpu().numpy()


def _has_torch_on_a_gpu() -> bool:
    return bool(importlib.util.find_spec("torch") and importlib.import_module("torch").cuda.is_available())


def _for_torch(array: Any) -> Any:
    import torch

    tensor = torch.from_numpy(array.view(np.int16)).view(torch.bfloat16) if array.dtype == bf16 else torch.tensor(array)
    return tensor.cuda()


def run(session: Session) -> Iterator[Figure | Note]:
    real = session.driver is Driver.REAL
    peers = PEERS if real and _has_torch_on_a_gpu() else {}
    if not peers:
        yield Note("the peers need a real GPU and a CUDA build of torch")
    source, copy = cupy.empty((2, 1 << 28 if real else 256), np.uint8)
    work: dict[str, Work] = {COPY: (partial(copy.data.copy_from_device_async, source.data, copy.size), 2 * copy.size)}
    for problem in PROBLEMS:
        if problem.dtype is bf16 and cupy.__version__.startswith("13"):
            yield Note(f"{problem.figure(OURS)} needs CuPy 14")
            continue
        inputs = problem.inputs(problem.rows if real else 3)
        moved = 2 * inputs[0].nbytes
        ours = partial(getattr(example_kernels, problem.kernel), *map(cupy.asarray, inputs))
        if session.runs_kernels:
            problem.check(ours(), *inputs)
        work[problem.figure(OURS)] = ours, moved
        tensors = [_for_torch(array) for array in inputs] if peers else []
        for peer, module in peers.items():
            try:
                kernel = getattr(importlib.import_module(f"..peers.{module}", __package__), problem.kernel)
                problem.check(kernel(*tensors), *inputs)
            except Exception as error:  # a peer that cannot run here must not cost the others their figures
                yield Note(f"{problem.figure(peer)} could not run: {error!r:.300}")
            else:
                work[problem.figure(peer)] = partial(kernel, *tensors), moved
    yield from bandwidths(session, work)
