"""Heat spreading through a plate with one hot edge, by Jacobi's method.

The plate is small and the steps are many, so that much of the time goes to launching them.
"""

import time
from collections.abc import Callable
from typing import Any

import numpy as np
from device import best_device
from numpy.typing import NDArray

from cubepack import Batch, In, Out, f32, kernel
from cubepack.symbols import H, M, N, W

SHAPE = (34, 34)
ROUNDS = 200  # of two steps: from one buffer to the other, and back
STRETCHES = 10  # of that many rounds; the fastest is reported


@kernel(over="interior", require=("H == M + 2", "W == N + 2"))
def jacobi(plate: In[f32, H, W], interior: Out[f32, M, N]) -> str:
    return r"""
    auto [r, c] = pos;
    interior(r, c) = (plate(r, c + 1) + plate(r + 2, c + 1) + plate(r + 1, c) + plate(r + 1, c + 2)) / 4;
    """


def plain_calls(a: Any, b: Any) -> Callable[[int], None]:
    """Every call checks and packs its arguments."""
    inside_a, inside_b = a[1:-1, 1:-1], b[1:-1, 1:-1]

    def solve(rounds: int) -> None:
        for _ in range(rounds):
            jacobi(a, inside_b)
            jacobi(b, inside_a)

    return solve


def bound_launches(a: Any, b: Any) -> Callable[[int], None]:
    """The arguments are checked and packed once."""
    there, back = jacobi.bind(a, b[1:-1, 1:-1]), jacobi.bind(b, a[1:-1, 1:-1])

    def solve(rounds: int) -> None:
        for _ in range(rounds):
            there()
            back()

    return solve


def one_batch(a: Any, b: Any) -> Callable[[int], None]:
    """The loop leaves Python too."""
    batch = Batch([jacobi.bind(a, b[1:-1, 1:-1]), jacobi.bind(b, a[1:-1, 1:-1])])
    return lambda rounds: batch(repeat=rounds)


def with_numpy(plate: NDArray[f32], steps: int) -> NDArray[f32]:
    u = plate.copy()
    for _ in range(steps):
        u[1:-1, 1:-1] = (u[:-2, 1:-1] + u[2:, 1:-1] + u[1:-1, :-2] + u[1:-1, 2:]) / 4
    return u


def main() -> None:
    device = best_device()
    plate = np.zeros(SHAPE, f32)
    plate[0] = 100
    steps = 2 * ROUNDS * STRETCHES
    expected = with_numpy(plate, steps)

    print(jacobi.explain(device.put(plate), device.put(plate)[1:-1, 1:-1]))
    print(f"\n{steps} launches on a {SHAPE[0]} x {SHAPE[1]} plate, on {device.name}:")
    for method in plain_calls, bound_launches, one_batch:
        a, b = device.put(plate), device.put(plate)
        solve, seconds = method(a, b), []
        for _ in range(STRETCHES):
            start = time.perf_counter()
            solve(ROUNDS)
            device.wait()
            seconds.append(time.perf_counter() - start)
        each = min(seconds) / (2 * ROUNDS)
        np.testing.assert_allclose(device.get(a), expected, rtol=1e-6)
        label = method.__name__.replace("_", " ")
        print(f"  {label:15} {each * 1e6:7.2f} us per launch, kernel included; matches NumPy")


if __name__ == "__main__":
    main()
