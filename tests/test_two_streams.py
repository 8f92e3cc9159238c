"""Order between two streams. A GPU shows a missing wait in the values, and the recording driver in its log."""

import numpy as np
import pytest

from cubepack import i32

from . import recorder
from .producers import InterfaceArray
from .slow_kernels import ROUNDS, each_way_to_launch, quick_copy, slow_copy
from .test_foreign_arrays import ordering

cupy = pytest.importorskip("cupy")


def filled(*values):
    arrays = [cupy.asarray(np.full(4, value, i32)) for value in values]
    cupy.cuda.runtime.deviceSynchronize()
    return arrays


@pytest.fixture
def streams(cuda):
    """The producer's, and the one that is current at the launch. Neither waits for the default stream."""
    return cupy.cuda.Stream(non_blocking=True), cupy.cuda.Stream(non_blocking=True)


def check(cuda, out, value, steps):
    cupy.cuda.runtime.deviceSynchronize()
    if cuda.executes:
        assert out.get().tolist() == [value] * 4
    else:
        assert ordering(recorder)[-len(steps) :] == steps


@each_way_to_launch
def test_a_launch_waits_for_the_stream_that_is_writing_its_input(cuda, streams, prepared):
    theirs, ours = streams
    x, out = filled(0, 0)
    launch = prepared(quick_copy, InterfaceArray(x, stream=theirs.ptr), out)
    for value in ROUNDS:
        (source,) = filled(value)
        with theirs:
            slow_copy(source, x)
        with ours:
            launch()
        steps = [("launch", theirs.ptr), (ours.ptr, theirs.ptr), ("launch", ours.ptr), (theirs.ptr, ours.ptr)]
        check(cuda, out, value, steps)


@each_way_to_launch
def test_the_inputs_stream_waits_for_the_launch_before_it_writes_again(cuda, streams, prepared):
    theirs, ours = streams
    x, out, rubbish = filled(0, 0, -1)
    launch = prepared(slow_copy, InterfaceArray(x, stream=theirs.ptr), out)
    for value in ROUNDS:
        quick_copy(*filled(value), x)
        cupy.cuda.runtime.deviceSynchronize()
        with ours:
            launch()
        with theirs:
            quick_copy(rubbish, x)
        check(cuda, out, value, [("launch", ours.ptr), (theirs.ptr, ours.ptr), ("launch", theirs.ptr)])


@each_way_to_launch
def test_the_current_stream_waits_for_a_launch_on_its_outputs_stream(cuda, streams, prepared):
    theirs, ours = streams
    x, middle, out = filled(0, 0, 0)
    launch = prepared(slow_copy, x, InterfaceArray(middle, stream=theirs.ptr))
    for value in ROUNDS:
        (source,) = filled(value)
        with ours:
            quick_copy(source, x)
            launch()
            quick_copy(middle, out)
        steps = [(theirs.ptr, ours.ptr), ("launch", theirs.ptr), (ours.ptr, theirs.ptr), ("launch", ours.ptr)]
        check(cuda, out, value, steps)
