"""With `pdl=True`, an access that comes before the wait for the launch ahead."""

import numpy as np
import pytest

import cubepack
from cubepack import In, InOut, Kernel, Out, RawKernel, SanitizerError, elementwise, f32, kernel, reduction

WAIT = "cudaGridDependencySynchronize();"
ROUTES = [False, pytest.param(True, id="ptx")]


@elementwise
def double(x: In[f32], out: Out[f32]):
    return "out = 2 * x;"


def follower(body, **options):
    """Of `double(read, written)`."""
    params = dict.fromkeys(("read", "written", "other"), InOut[f32])
    return Kernel("follower", params, f"const Index t = UNIT_POS;\n{body}", grid=1, block=64, pdl=True, **options)


def arrays():
    return [np.ones(64, f32) for _ in range(3)]


def findings(launch, ptx=False, given=None):
    if ptx:
        pytest.importorskip("cuda.bindings")
    read, written, other = given or arrays()
    try:
        with cubepack.sanitize(ptx=ptx):
            double(read, written)
            launch(read, written, other)
    except SanitizerError as error:
        return error.findings
    return ()


@pytest.mark.cpu
@pytest.mark.parametrize("ptx", ROUTES)
def test_each_early_access_that_meets_the_launch_ahead_is_a_race_on_its_line(ptx):
    body = f"""other[t] = read[t];
    other[t] += written[t];
    read[t] = 0;
    atomicAdd(&written[t], 1.0f);
    {WAIT}
    written[t] += read[t];"""
    found = findings(follower(body), ptx)
    assert [(each.kind, each.locations[0].line) for each in found] == [("race", 3), ("race", 4), ("race", 5)]
    assert "race on global memory, written[0]" in found[0].message
    assert "double() may still be writing it: call cudaGridDependencySynchronize() first" in found[0].message
    assert "may still be reading it" in found[1].message
    assert not findings(follower(body).using(pdl=False), ptx)


@pytest.mark.cpu
@pytest.mark.parametrize("ptx", ROUTES)
def test_one_threads_wait_serves_the_others_only_through_a_barrier(ptx):
    assert not findings(follower(f"if (t == 40) {WAIT} __syncthreads(); other[t] = written[t];"), ptx)
    (finding,) = findings(follower(f"if (t == 0) {WAIT} __syncwarp(); other[t] = written[t];"), ptx)
    assert "thread (32, 0, 0)" in finding.message


@pytest.mark.cpu
def test_only_the_bytes_that_it_touched_count():
    whole = np.ones(128, f32)
    copy = follower("other[t] = written[t];")
    given = [np.ones(64, f32), whole[::2], np.ones(64, f32)]
    assert not findings(lambda read, _, other: copy(read, whole[1::2], other), given=given)
    assert findings(lambda read, _, other: copy(read, whole[63:127], other), given=given)


@pytest.mark.cpu
def test_only_the_launch_just_ahead_in_the_same_block_counts():
    copy, (read, written, other) = follower("other[t] = written[t];"), arrays()
    with cubepack.sanitize():
        double(read, written)
        double(read, np.empty(64, f32))
        copy(read, written, other)
        double(read, written)
    with cubepack.sanitize():
        copy(read, written, other)


@pytest.mark.cpu
def test_memory_that_was_freed_and_filled_again_is_another_array():
    room = bytearray(256)

    def fresh():
        return np.ctypeslib.as_array((np.ctypeslib.as_ctypes_type(f32) * 64).from_address(address))

    address = np.frombuffer(room).ctypes.data
    copy, (read, _, other) = follower("other[t] = written[t];"), arrays()
    with cubepack.sanitize():
        double(read, fresh())
        copy(read, fresh(), other)


@pytest.mark.parametrize("ptx", ROUTES)
def test_the_other_walks_wait_by_themselves(backend, ptx):
    @kernel(over="out", pdl=True)
    def copy(x: In[f32], out: Out[f32]):
        return "out[i] = x[i];"

    @reduction(combine="a + b", identity="0", pdl=True)
    def total(x: In[f32], out: Out[f32]):
        return "x"

    def chain(a, b, c, out):
        with cubepack.sanitize(ptx=ptx):
            double(a, b)
            copy(b, a)
            double.using(pdl=True)(a, b)
            double.using(pdl=True).foreach([b, c], [a, c])
            total(a, out)

    if ptx:
        pytest.importorskip("cuda.bindings")
    backend.run(chain, *(np.ones(600, f32) for _ in range(3)), out := np.zeros((), f32))
    assert out == 8 * 600


def test_a_raw_launch_is_checked_on_every_back_end(backend):
    raw = RawKernel("__global__ void early(float* x, float* y, float* z) { z[threadIdx.x] = y[threadIdx.x]; }", "early")
    given = [backend.array(each) for each in arrays()]
    assert len(findings(lambda *args: raw(1, 64, args, pdl=True), given=given)) == 1
    assert not findings(lambda *args: raw(1, 64, args), given=given)
