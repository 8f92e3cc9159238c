"""The TMA and wgmma GEMM example on a Hopper card, beside torch.matmul: operations per second"""

import importlib.util
from collections.abc import Callable, Iterator
from functools import partial

from .. import example_kernels
from ..results import Figure, Note, Target
from ..session import Driver, Session

SIZES = (4096, 8192)
OURS, TORCH = "cubepack, bf16, {0} x {0} x {0}", "torch.matmul, bf16, {0} x {0} x {0}"
BURST = 10

NEEDS_GPU = True
TARGETS = [
    Target(f"{OURS.format(size)}: 80% of torch.matmul", OURS.format(size), TORCH.format(size), 0.8, is_minimum=True)
    for size in SIZES
]


def _seconds(call: Callable[[], object]) -> float:
    import torch

    start, stop = (torch.cuda.Event(enable_timing=True) for _ in range(2))
    call()  # keeps the device busy while the timed burst is queued
    start.record()
    for _ in range(BURST):
        call()
    stop.record()
    stop.synchronize()
    return start.elapsed_time(stop) / 1e3 / BURST


def run(session: Session) -> Iterator[Figure | Note]:
    torch = importlib.import_module("torch") if importlib.util.find_spec("torch") else None
    if session.driver is not Driver.REAL or not torch or not torch.cuda.is_available():
        yield Note("it needs a real GPU, and torch built for CUDA")
        return
    if torch.cuda.get_device_capability() != (9, 0):
        yield Note("wgmma needs a card of compute capability 9.0")
        return
    gemm = example_kernels.hopper_gemm
    for size in SIZES:
        a, b = torch.randn(2, size, size, dtype=torch.bfloat16, device="cuda")
        c = torch.empty_like(a)
        gemm(a, b, c)
        torch.testing.assert_close(c, a @ b.T, rtol=2**-6, atol=0.1)
        calls = {OURS: partial(gemm, a, b, c), TORCH: partial(torch.matmul, a, b.T, out=c)}
        rounds = [{name: _seconds(call) for name, call in calls.items()} for _ in range(2 if session.quick else 10)]
        for name in calls:
            yield Figure(
                name.format(size), 2 * size**3 / min(each[name] for each in rounds) / 1e12, "TFLOP/s", session.label
            )
