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
