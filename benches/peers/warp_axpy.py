"""Warp on its own arrays, launched afresh and as a recorded launch."""

import warp as wp

from ..operands import SHAPE
from ..timing import Case


@wp.kernel
def axpy(a: float, x: wp.array2d(dtype=float), y: wp.array2d(dtype=float), out: wp.array2d(dtype=float)):
    r, c = wp.tid()
    out[r, c] = a * x[r, c] + y[r, c]


def _cases(device_name: str, shape: tuple[int, int], suffix: str) -> list[Case]:
    device = wp.get_device(device_name)
    x, y, out = (wp.zeros(each, dtype=float, device=device) for each in (shape, shape[::-1], shape))
    inputs = [2.0, x, y.transpose(), out]
    recorded = wp.launch(axpy, shape, inputs, device=device, record_cmd=True)
    names = {"launch": wp.launch, "axpy": axpy, "shape": shape, "inputs": inputs, "device": device}
    return [
        Case(f"Warp{suffix}", "launch(axpy, shape, inputs, device=device)", names),
        Case(f"Warp, recorded{suffix}", "replay()", {"replay": recorded.launch, "inputs": inputs}),
    ]


def cases() -> list[Case]:
    return _cases("cuda", SHAPE, "")


def host_cases() -> list[Case]:
    return _cases("cpu", (2, 2), ", 2 x 2")
