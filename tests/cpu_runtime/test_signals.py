"""Hardware faults and Ctrl-C inside a CPU kernel. Each test has a process of its own, with its own handlers."""

import os
import platform
import signal
import subprocess
import sys
import textwrap

import numpy as np
import pytest

from ..programs import ROOT, run_python
from .harness import launch_on_cpu

pytestmark = pytest.mark.cpu

FAULTS = r"""
__device__ int descend(int* above) {
    int frame[100];
    frame[0] = *above;
    asm volatile("" : : "r"(frame) : "memory");
    return frame[0] < 0 ? 0 : descend(frame) + frame[0];
}
template <bool waits> __global__ void k(int* out, int fault, int zero, char* address) {
    if (waits) __syncthreads();
    if (threadIdx.x != 1) return;
    atomicAdd(out, 1);
    while (atomicAdd(out, 0) < gridDim.x) {}  // so the second block is on a pool thread
    if (blockIdx.x != gridDim.x - 1) return;
    if (fault == 1) out[1] = 7 / zero;
    if (fault == 2) out[1] = (-2147483647 - 1 + out[1]) / (zero - 1);
    if (fault == 3) *address = 1;
    if (fault == 4) out[1] = descend(out);
    if (fault == 5) __builtin_trap();
    if (fault == 6) printf("%s", address);
    if (fault == 7) printf("printed ");
    if (fault == 8) for (out[1] = 1; atomicAdd(out + 1, 0) == 1;) {}
}"""

SETUP = """
import faulthandler, mmap, os, signal, tempfile, threading, time
import numpy as np, pytest
import cubepack
from cubepack import LaunchError
from tests.cpu_runtime.test_signals import FAULTS, SLOW

kernels = [cubepack.RawKernel(FAULTS, f"k<{waits}>") for waits in ("false", "true")]

def launch(fault, waits=0, blocks=1, address=1 << 16, out=None):
    out = np.zeros(2, np.int32) if out is None else out
    kernels[waits]((blocks,), (2,), (out, fault, 0, address))
    assert out[0] == blocks

def fails(message, *args, **kwargs):
    with pytest.raises(LaunchError, match=message):
        launch(*args, **kwargs)
"""

x86_only = pytest.mark.skipif(platform.machine() != "x86_64", reason="other processors divide by zero in silence")


def run(code):
    return run_python("-c", SETUP + textwrap.dedent(code), CUBEPACK_NUM_THREADS=2)


@x86_only
def test_a_fault_on_any_thread_is_a_launch_error():
    code = """
    file = tempfile.TemporaryFile()
    file.truncate(4096)
    past_the_end = np.frombuffer(mmap.mmap(file.fileno(), 4096), np.uint8)
    file.truncate(0)

    def everything():
        for waits in (0, 1):
            for blocks in (1, 2):
                place = rf", in block \\({blocks - 1}, 0, 0\\), thread \\(1, 0, 0\\)$" if waits else "$"
                fails("divided an integer by zero.*" + place, 1, waits, blocks)
                fails("by -1", 2, waits, blocks)
                fails("bad address, 0x10000" + place, 3, waits, blocks)
                fails("bad or misaligned address", 3, waits, blocks, 1 << 62)
                fails(f"bad address, {past_the_end.ctypes.data:#x}", 3, waits, blocks, past_the_end.ctypes.data)
                fails("overflowed its stack", 4, waits, blocks)
                fails("illegal instruction", 5, waits, blocks)
                fails("bad address", 6, waits, blocks)
                launch(7, waits, 3 - blocks)

    everything()
    thread = threading.Thread(target=everything)
    thread.start()
    thread.join()
    """
    assert run(code) == "printed " * 8


@x86_only
def test_decorated_kernels_fail_in_the_same_way():
    code = """
    from cubepack import In, InOut, Out, i32

    @cubepack.elementwise
    def divide(x: In[i32], y: In[i32], out: Out[i32]):
        return "out = x / y;"

    wild = cubepack.Kernel("wild", {"x": InOut[i32]}, "x(i * 100000000) = 1;", over="x", checked=False)
    file = tempfile.TemporaryFile()
    file.truncate(1 << 31)
    x = np.frombuffer(mmap.mmap(file.fileno(), 0), i32, 4)
    file.truncate(4096)  # so that nothing else can be where the kernel writes
    with pytest.raises(LaunchError, match=r"wild\\(\\): the kernel used a bad address"):
        wild(x)
    for pair in ((7, 0), (-(2**31), -1)):
        with pytest.raises(LaunchError, match=r"divide\\(\\): the kernel divided"):
            divide(*np.array(pair, i32)[:, None], x)
    divide(*np.array((7, 2), i32)[:, None], x)
    print(*x)
    """
    assert run(code) == "3 3 3 3\n"


@x86_only
@pytest.mark.parametrize("when", ["before", "after", "between loads"])
def test_faulthandler_does_not_take_a_kernels_fault(when):
    code = f"""
    log = tempfile.TemporaryFile()
    if {when == "before"}: faulthandler.enable(log)
    launch(0)
    if {when != "before"}: faulthandler.enable(log)
    if {when == "between loads"}: launch(0, waits=1)
    for _ in range(2):
        fails("overflowed its stack", 4, blocks=2)
        fails("by zero", 1)
        fails("bad address", 3)
        launch(0)
    log.seek(0)
    print(log.read().count(b"Fatal"))
    """
    assert run(code) == ("1\n" if when == "after" else "0\n")


@pytest.mark.skipif("asan" in os.environ.get("LD_PRELOAD", ""), reason="AddressSanitizer would report the crash")
@pytest.mark.parametrize(
    ("steps", "reports"),
    [
        ("launch(0)", 0),
        ("faulthandler.enable(); launch(0)", 1),
        ("launch(0); faulthandler.enable()", 1),
        ("launch(0); faulthandler.enable(); launch(0, waits=1); fails('address', 3)", 1),
    ],
)
def test_a_crash_elsewhere_still_ends_the_process(steps, reports):
    crash = "import ctypes, resource; resource.setrlimit(resource.RLIMIT_CORE, (0, 0)); ctypes.string_at(8)"
    command = [sys.executable, "-c", f"{SETUP}\n{steps}\n{crash}"]
    result = subprocess.run(command, cwd=ROOT, capture_output=True, text=True, timeout=600)
    assert result.returncode == -signal.SIGSEGV, result.stderr
    assert result.stderr.count("Fatal Python error: Segmentation fault") == reports


def test_a_signal_sent_during_a_kernel_goes_to_the_earlier_handler():
    code = """
    signal.signal(signal.SIGFPE, lambda *_: print("handled"))
    launch(0)
    out = np.zeros(2, np.int32)

    def send():
        while not out[1]: time.sleep(0.001)
        signal.pthread_kill(threading.main_thread().ident, signal.SIGFPE)
        time.sleep(0.05)
        out[1] = 2

    threading.Thread(target=send).start()
    launch(8, out=out)
    """
    assert run(code) == "handled\n"


SLOW = """
extern "C" __global__ void endless(volatile int* state, int how, int from) {
    __shared__ int kept;
    kept = how;
    if (threadIdx.x == 0) atomicAdd((int*)state, 1);
    while (state[0] < gridDim.x) {}
    while (blockIdx.x >= from && !state[1]) {
        if (how == 0) __syncthreads();
        if (how == 1) __syncwarp();
        if (how == 2) __activemask();
    }
    state[2] = kept + blockDim.x;
}"""


def test_ctrl_c_stops_endless_barriers_and_slow_late_blocks():
    code = """
    endless = cubepack.RawKernel(SLOW, "endless")
    late = "if (AT >= 1000000) for (volatile int k = 0; k < 2000000; ++k) {}"
    blocks = cubepack.Kernel("blocks", {"x": cubepack.In[cubepack.i32]}, late.replace("AT", "CUBE_POS"), block=1)
    elements = cubepack.Kernel("elements", {"x": cubepack.In[cubepack.i32]}, late.replace("AT", "i"), over="x", block=1)
    state = lambda: np.zeros(3, np.int32)
    endless((1,), (1,), (state(), 0, 1)), blocks.using(grid=1)(state()), elements(state())

    def interrupted(function, *args):
        with pytest.raises(KeyboardInterrupt):
            signal.setitimer(signal.ITIMER_REAL, 0.1)
            function(*args)

    signal.signal(signal.SIGALRM, signal.default_int_handler)
    for how in range(3):
        interrupted(endless, (1,), (32,), (state(), how, 0))
    for first_endless_block in (0, 1):  # with 1, the calling thread is left waiting for the pool
        interrupted(endless, (2,), (32,), (state(), 0, first_endless_block))
    interrupted(blocks.using(grid=10**8), state())
    interrupted(elements, np.broadcast_to(np.int32(0), 10**8))

    outer, inner = state(), state()

    def launch_and_release(*_):
        endless((1,), (64,), (inner, 100, 1))
        outer[1] = 1

    signal.signal(signal.SIGALRM, launch_and_release)
    signal.setitimer(signal.ITIMER_REAL, 0.05)
    endless((1,), (1,), (outer, 1, 0))
    print(outer[2], inner[2])
    """
    assert run(code) == "2 164\n"


def test_a_false_assumption_changes_nothing():
    source = """
    extern "C" __global__ void k(int* out) {
        for (int t = threadIdx.x; t < 8; t += blockDim.x) {
            __builtin_assume(t > 0);
            out[t] = t > 0 ? t : -1;
        }
    }"""
    out = np.zeros(8, np.int32)
    launch_on_cpu(source, "k", (1,), (4,), (out,))
    assert out.tolist() == [-1, *range(1, 8)]
