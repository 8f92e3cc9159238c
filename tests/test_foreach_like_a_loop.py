"""Members that share a plan skip most of the executor. Whatever they are, a loop of calls is the reference."""

import numpy as np
import pytest

from cubepack import In, InOut, Scalar, elementwise, f32, i32
from cubepack.symbols import T

pytestmark = pytest.mark.cpu


@elementwise
def fold(total: InOut[T], x: In[T], step: Scalar[T]):
    """Its result shows the order in which members ran, and where each element was in its member."""
    return "total = T((2 * i64(total) + i64(x) + i64(step) + i) % 10007);"


def random_members(seed, memory):
    """Mostly alike, so that they share a plan, and with a few of every difference that must end the sharing."""
    rng = np.random.default_rng(seed)
    room, odd = rng.choice([100, 400, memory.size - 100]), rng.choice([0, 0.05, 0.15])

    def stretch(length, step=1):
        start = rng.integers(room)
        return memory[start : start + length * step : step]

    def member():
        length = 2 * rng.integers(1, 20)
        total, x, step = stretch(length), stretch(length), 1
        while np.shares_memory(total, x):
            x = stretch(length)
        frozen = total.view()
        frozen.flags.writeable = False
        legal = [
            (total, total, step), (total, x[:1], step), (total, x[0, ...], step), (total, 3, step), (total, x, 2),
            (total[:0], x[:0], step), (total[::2], x[::2], step), (total, x[::-1], step), (total[:1], x[:1], step),
            (total.reshape(2, -1), x.reshape(2, -1), step), (total.reshape(2, -1), x[: length // 2], step),
            (total.reshape(-1, 2).T, x.reshape(-1, 2).T, step), (total.view(f32)[:0], x.view(f32)[:0], step),
        ]  # fmt: skip
        refused = [
            (total, np.zeros(length + 1, i32), step), (total[:1], x, step), (total, x.view(f32), step),
            (total, total[::-1], step), (frozen, x, step), (total, None, step), (1, x, step), (total, x, 0.5),
            (total.reshape(2, -1), x.reshape(-1, 1, 2), step), (total, x.astype(">i4"), step),
        ]  # fmt: skip
        choices = [(total, x, step)] if rng.random() >= odd else legal if rng.random() < 0.85 else refused
        return choices[rng.integers(len(choices))]

    return [member() for _ in range(rng.choice([12, 12, 12, 40]))]


def test_foreach_gives_what_a_loop_gives_or_its_error():
    start, refusals = np.random.default_rng(0).integers(0, 4, 5000, i32), 0
    for seed in range(400):
        looped, together, errors = start.copy(), start.copy(), []
        for place, member in enumerate(random_members(seed, looped)):
            try:
                fold(*member)
            except (TypeError, ValueError) as error:
                errors.append((type(error), f"{error} (in member {place} of foreach)"))
        lists = zip(*random_members(seed, together), strict=True)
        if errors:
            with pytest.raises((TypeError, ValueError)) as raised:
                fold.foreach(*lists)
            assert (raised.type, str(raised.value)) in errors, seed
            refusals += 1
        else:
            fold.foreach(*lists)
        np.testing.assert_array_equal(together, start if errors else looped, err_msg=f"seed {seed}")
    assert 20 < refusals < 200
