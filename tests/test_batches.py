"""Updating a batch as a whole, and batches within batches."""

import numpy as np
import pytest

from cubepack import Batch, InOut, RawKernel, Scalar, elementwise, i64


@elementwise
def add(x: InOut[i64], step: Scalar[i64]):
    return "x += step;"


@elementwise
def scale(x: InOut[i64], step: Scalar[i64], block: Scalar[i64]):
    return "x = (x * block + step) % 1000003;"


def nested(x, inner_repeat):
    inner = Batch([add.bind(x, 1), scale.bind(x, 0, 2)], repeat=inner_repeat)
    return Batch([add.bind(x, 5), Batch([inner, Batch([inner], repeat=0)], repeat=2), scale.bind(x, 0, 3)], repeat=3)


@pytest.mark.parametrize("inner_repeat", [0, 2, 150])
def test_inner_batches_keep_their_repeat_and_are_updated_too(backend, inner_repeat):
    def twice(x):
        batch = nested(x, inner_repeat)
        batch(repeat=1)
        batch.update(step=7)
        batch()

    expected = 0
    for first, inner, offset in [(5, 1, 0)] + [(7, 7, 7)] * 3:
        expected += first
        for _ in range(2 * inner_repeat):
            expected = ((expected + inner) * 2 + offset) % 1000003
        expected = (expected * 3 + offset) % 1000003
    x = np.zeros(2, i64)
    backend.run(twice, x)
    assert x.tolist() == [expected] * 2


def test_short_inner_batches_join_the_one_graph_and_long_ones_are_not_written_out(recorder):
    import cupy

    x = cupy.empty(2, i64)
    short, before = nested(x, 2), recorder.counters()
    short(repeat=1)
    short.update(block=4)
    short(repeat=1)
    used = recorder.counters() - before
    assert (used.graph_instantiations, used.graph_launches, used.graph_node_updates, used.launches) == (1, 2, 5, 0)
    assert len(nested(x, 10**12)) == 3


@pytest.mark.cpu
def test_an_update_reaches_all_that_have_the_parameter_or_none():
    x, y = np.zeros(1, i64), np.zeros(1, i64)
    raw = RawKernel('extern "C" __global__ void bump(long long* y) { atomicAdd((unsigned long long*)y, 1); }', "bump")
    first = add.bind(x, 1)
    batch = Batch([first, first, scale.bind(x, 0, 10), raw.bind((1,), (1,), (y,))])
    with pytest.raises(TypeError, match=r"scale\(\): block is the float"):
        batch.update(step=2, block=0.5)
    with pytest.raises(TypeError, match="no launch has a parameter 'stpe'"):
        batch.update(step=2, stpe=2)
    batch()
    assert x[0] == 20
    batch.update(step=2, block=100)
    batch()
    first()
    assert (x[0], y[0]) == (2404, 2)


def test_devices_cannot_be_mixed_by_nesting_or_by_updating(cuda):
    host, device = np.zeros(1, i64), cuda.array(np.zeros(1, i64))
    with pytest.raises(ValueError, match="one launch is on the CPU"):
        Batch([add.bind(host, 1), Batch([add.bind(device, 1)], repeat=1000)])

    @elementwise
    def other(y: InOut[i64]):
        return "y += 10;"

    batch = Batch([add.bind(host, 1), other.bind(host)])
    with pytest.raises(ValueError, match="one launch is on CUDA device 0"):
        batch.update(x=device)
    batch()
    assert host[0] == 11


@pytest.mark.cpu
def test_nesting_has_a_limit():
    batch = Batch([])
    for _ in range(32):
        batch = Batch([batch], repeat=2**62)
    batch()
    with pytest.raises(ValueError, match="nested past the limit of 32"):
        Batch([batch])
