"""What importing and compiling leave behind for a forked child."""

import textwrap

import pytest

from ..programs import run_python, with_driver
from . import processes

FILL = """
import os, signal, sys, uuid
import numpy as np, cubepack
fill = cubepack.Kernel("fill", {"out": cubepack.Out[cubepack.f32]}, f"out[i] = 1;  // {uuid.uuid4()}", over="out")
x = np.zeros(2, "f4")

def in_child(work):
    if (pid := os.fork()) == 0:
        signal.alarm(100)
        work()
        os._exit(0)
    return os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])
"""


def test_a_fork_after_importing_prints_nothing():
    program = "import os, cubepack; os.dup2(1, 2); pid = os.fork(); os.waitpid(pid, 0) if pid else os._exit(0)"
    assert run_python("-c", program) == ""


def test_no_lazy_import_adds_a_hook_that_runs_before_a_fork():
    """A fork that was waiting for that import would run only the hook's other half."""
    pytest.importorskip("cuda.bindings")
    program = """
        import os, cubepack
        from cubepack.backends import HOST, backend_for
        register = os.register_at_fork
        os.register_at_fork = lambda **hooks: print(hooks) if "before" in hooks else register(**hooks)
        backend_for(HOST), backend_for("sm_90"), cubepack.bf16
        import cubepack.interop.foreign_arrays, cubepack.interop.torch_tensors, cuda.pathfinder, cuda.bindings.nvrtc
    """
    assert run_python("-c", textwrap.dedent(program)) == ""


@pytest.mark.parametrize("module", ["cuda.pathfinder._version", "cuda.bindings.utils"])
def test_a_child_forked_while_the_compiler_is_imported_can_import_it(module):
    pytest.importorskip(module)
    script = """
reached = threading.Event()
def pause(event, arguments):
    if event == "import" and arguments[0] == sys.argv[1] and not reached.is_set():
        reached.set()
        time.sleep(0.3)
sys.addaudithook(pause)
threading.Thread(target=fill.compile, args=("sm_90", x)).start()
assert reached.wait(100)
print(in_child(lambda: __import__(sys.argv[1])))
"""
    assert processes.run(FILL + script, module)[0] == "0"


def test_a_child_can_use_cuda_after_its_parent_compiled_ahead(cuda):
    script = """
def launch():
    import cupy
    fill(cupy.empty(2, "f4"))
fill.compile("sm_90", x)
print(in_child(launch))
"""
    assert run_python("-c", with_driver(FILL + script)).strip() == "0"


def test_a_child_is_told_when_its_parent_had_started_cuda(recorder):
    script = """
import cupy, pytest
y = cupy.empty(2, "f4")
def launch():
    with pytest.raises(cubepack.BackendError, match="not forked after CUDA was first used"):
        fill(y)
print(in_child(launch))
"""
    assert run_python("-c", with_driver(FILL + script)).strip() == "0"


@pytest.mark.cpu
def test_a_child_forked_while_a_launch_borrows_variables_can_borrow_them():
    program = """
import threading, time
from cubepack.kernels import variables
parameters = {"flags": cubepack.InOut[cubepack.i32], "by": cubepack.Const[int]}
body = "total += by; atomicExch(&flags[0], 1); while (atomicAdd(&flags[1], 0));"
tally = cubepack.Kernel("tally", parameters, body, preamble="__device__ int total;", grid=1, block=1)
free, held = np.zeros(2, "i4"), np.array([0, 1], "i4")
tally(free, 1), tally(free, 10)
for copies in variables._kernels.values():
    copies.keep_in_place_for(next(iter(copies._members)))
(thread := threading.Thread(target=tally, args=(held, 1))).start()
while not held[0]:
    time.sleep(0.01)
print(in_child(lambda: tally(free, 1)))
held[1] = 0"""
    assert run_python("-W", "ignore", "-c", FILL + program) == "0\n"
