"""Which launches are sanitized, and what becomes of their arrays."""

import asyncio
import os
import pickle
import subprocess
import sys
import threading

import numpy as np
import pytest

import cubepack
from cubepack import NEW, Batch, In, InOut, Out, SanitizerError, elementwise, f32, kernel
from cubepack.symbols import N, T
from cubepack.tools.sanitizer import launch

from ..backends import Mirror
from ..programs import run_python

cpu = pytest.mark.cpu


@kernel(over="to")
def add(x: In[f32, N], to: InOut[f32, N]) -> str:
    return "to(i) += x(i);"


def racing(array=np.asarray):
    memory = array(np.ones(9, f32))
    return memory[1:], memory[:-1]


def is_sanitized():
    try:
        add(*racing())
    except SanitizerError:
        return True
    return False


def test_arrays_come_back_with_their_strides_and_aliasing(backend):
    mirror, memory = Mirror(), np.arange(12, dtype=f32)
    place = (lambda view: view) if backend.name == "cpu" else mirror.to_device
    with cubepack.sanitize():
        add(place(memory[10::-2]), place(memory[1::2]))
        add(place(memory[:2]), place(memory[:2]))
        with pytest.raises(SanitizerError, match="race on global memory"):
            add(*racing(backend.array))
    if backend.name != "cpu":
        mirror.copy_back()
    assert memory.tolist() == [0, 22, 2, 11, 4, 11, 6, 11, 8, 11, 10, 11]


def test_bound_launches_and_batches_from_before_the_block(backend):
    total = backend.array(np.zeros(4, f32))
    step, wrong = add.bind(backend.array(np.ones(4, f32)), total), add.bind(*racing(backend.array))
    steps, wrongs = Batch([step, step]), Batch([step, wrong])
    with cubepack.sanitize():
        step()
        steps(repeat=2)
        for call in wrong, wrongs:
            with pytest.raises(SanitizerError):
                call()
    assert backend.numpy(total).tolist() == [6] * 4


@elementwise
def quotient(x: In[T], y: In[T], out: Out[T] = NEW) -> str:
    return "out = x / y;"


def test_pointers_that_travel_in_the_parameters_move_with_their_arrays(backend):
    xs = [backend.array(np.arange(size, dtype=np.int32)) for size in (3, 700, 5)]
    with cubepack.sanitize():
        halves = quotient.foreach(xs, 2)
        with pytest.raises(SanitizerError, match="division by zero"):
            quotient.foreach(xs, xs)
    assert [backend.numpy(each)[-1] for each in halves] == [1, 349, 2]


@cpu
def test_a_strided_view_of_records():
    @kernel(over="pairs")
    def total(pairs: InOut[T, N]) -> str:
        return "pairs(i).sum = pairs(i).a + pairs(i).b;"

    pairs = np.ones(4, [("a", f32), ("b", f32), ("sum", f32)])
    with cubepack.sanitize():
        total(pairs[::-2])
    assert pairs["sum"].tolist() == [1, 2, 1, 2]


def test_a_raw_module_keeps_its_variables(backend):
    code = """struct Pair { int a, b; }; __device__ int total = 5;
    extern "C" __global__ void count(Pair* pairs) { pairs[threadIdx.x].b = atomicAdd(&total, pairs[threadIdx.x].a); }"""
    count = cubepack.RawModule(code=code).get_function("count")
    pairs = backend.array(np.array([[1, 0], [2, 0]], np.int32))
    with cubepack.sanitize():
        count(1, 1, (pairs,))
        count(1, 2, (pairs,))
        with pytest.raises(SanitizerError, match="out-of-bounds"):
            count(1, 3, (pairs,))
    assert backend.numpy(pairs).tolist() == [[1, 9], [2, 10]]


def test_what_cannot_be_mirrored_is_refused_by_name(cuda):
    import cupy

    x = cuda.array(np.ones(4, f32))
    with cubepack.sanitize(), cupy.cuda.Stream(non_blocking=True) as stream:
        stream.begin_capture()
        try:
            with pytest.raises(ValueError, match=r"add\(\).*cannot be captured"):
                add(x, x)
        finally:
            stream.end_capture()
    assert cuda.numpy(x).tolist() == [1] * 4


@cpu
def test_the_setting_belongs_to_a_thread():
    elsewhere = []
    with cubepack.sanitize():
        with cubepack.sanitize():
            assert is_sanitized()
        thread = threading.Thread(target=lambda: elsewhere.append(is_sanitized()))
        thread.start()
        thread.join()
        assert is_sanitized()
    assert (elsewhere, is_sanitized()) == ([False], False)


@cpu
def test_the_setting_belongs_to_a_task():
    async def inside():
        with cubepack.sanitize():
            await asyncio.sleep(0)
            return is_sanitized()

    async def outside():
        return is_sanitized()

    async def both():
        return await asyncio.gather(inside(), outside())

    assert asyncio.run(both()) == [True, False]


@cpu
def test_the_variable_turns_it_on_for_every_thread_and_ctrl_c_stops_a_spin():
    script = """if True:
        import pickle, signal, sys, threading, numpy as np, cubepack
        add, x = pickle.load(sys.stdin.buffer), np.ones(9, np.float32)
        thread = threading.Thread(target=add, args=(x[1:], x[:-1]))
        thread.start(), thread.join()
        spin = cubepack.RawKernel('__global__ void spin(int* go) { while (!atomicAdd(go, 0)); }', "spin")
        spin(1, 2, (np.ones(1, np.int32),))
        signal.signal(signal.SIGALRM, signal.default_int_handler), signal.setitimer(signal.ITIMER_REAL, 0.05)
        spin(1, 2, (np.zeros(1, np.int32),))
    """
    environment = {**os.environ, "CUBEPACK_SANITIZE": "1"}
    ran = subprocess.run(
        [sys.executable, "-c", script], input=pickle.dumps(add), env=environment, capture_output=True, timeout=120
    )
    assert b"SanitizerError: add(): race" in ran.stderr
    assert ran.stderr.endswith(b"KeyboardInterrupt\n")


@cpu
def test_the_error_pickles():
    with pytest.raises(SanitizerError) as caught, cubepack.sanitize():
        add(*racing())
    copy = pickle.loads(pickle.dumps(caught.value))
    assert isinstance(copy, SanitizerError)
    assert (str(copy), copy.findings) == (str(caught.value), caught.value.findings)


@cpu
def test_a_large_launch_is_refused_with_nothing_written(monkeypatch):
    small, large = np.ones(4096, f32), np.zeros(2**26 + 1, f32)
    with cubepack.sanitize():
        with pytest.raises(ValueError, match=r"add\(\): the launch has 268,435,460 bytes of arrays.*at most"):
            add.using(grid=1)(large, large)
        with pytest.raises(ValueError, match="268,435,456 threads"):
            add.using(grid=2**20)(small, small)
        monkeypatch.setattr(launch, "MAX_SHADOW_BYTES", 100_000)
        with pytest.raises(ValueError, match="record of accesses"):
            add(small, small)
    assert (small == 1).all()


@cpu
def test_a_sparse_view_costs_only_its_items():
    memory = np.zeros(2**28 + 1, f32)
    with cubepack.sanitize():
        add(np.broadcast_to(f32(3), 2), memory[:: 2**28])
        add(memory[:0], memory[:0])
    assert memory[:: 2**28].tolist() == [3, 3]


UNLIMITED_STACK = """
import os, resource, sys
if len(sys.argv) == 1:  # the limit shapes the address space only from the next program on
    resource.setrlimit(resource.RLIMIT_STACK, (resource.getrlimit(resource.RLIMIT_STACK)[1],) * 2)
    os.execv(sys.executable, [sys.executable, __file__, "again"])
import numpy as np, cubepack
for body in ("int own[4]; own[threadIdx.x] = 1; out(threadIdx.x) = own[threadIdx.x];", "out(0) = threadIdx.x;") * 2:
    k = cubepack.Kernel("k", {"out": cubepack.InOut[cubepack.i32]}, body, grid=1, block=4)
    try:
        print(len(k.profile(np.zeros(4, "i4")).lines))
    except cubepack.SanitizerError as error:
        print(error.findings[0].kind)
"""


@pytest.mark.cpu
def test_a_stack_with_no_limit_hides_no_memory(tmp_path):
    (tmp_path / "unlimited.py").write_text(UNLIMITED_STACK)
    assert run_python(tmp_path / "unlimited.py").split() == ["1", "race"] * 2
