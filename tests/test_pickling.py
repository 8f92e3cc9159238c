"""Kernels in pickles, and in processes started by spawn and by fork."""

import copy
import enum
import inspect
import pickle
import pickletools
from pathlib import Path
from typing import Annotated, Literal, TypeVar

import numpy as np
import pytest

import cubepack
from cubepack import (
    NEW,
    AddressType,
    ConcreteLayoutLaunch,
    Const,
    FastDivmod,
    In,
    InOut,
    Item,
    Layout,
    Linear,
    Out,
    Scalar,
    Vector,
    bf16,
    elementwise,
    f32,
    f64,
    i32,
    kernel,
    struct,
    u32,
)
from cubepack.symbols import H, Lead, N, T

from .programs import run_python, with_driver

# `pickle.dumps(every_kind)` as the first release wrote it. Every later release must open it as it is.
FORMAT_1 = Path(__file__).parent / "fixtures" / "format_1.pickle"

Real = TypeVar("Real", f32, f64)


class Mode(enum.Enum):
    Add = 0
    Subtract = 1


@struct
class Term:
    weights: In[T, N]
    scale: Scalar[T]
    mode: Const[Mode]


@elementwise
def axpy(a: Scalar[T], x: In[T], y: In[T], out: Out[T] = NEW):
    return "out = a * x + y;"


@kernel(over="out")
def weigh(x: In[T, N], term: Term, out: Out[T, N] = NEW):
    return "out(i) = x(i) + (term.mode == Mode::Add ? 1 : -1) * term.scale * term.weights(i);"


@kernel(
    grid="Lead",
    block="H",
    require="H <= WIDTH",
    shared={"row": (Real, "WIDTH")},
    preamble="__device__ Real twice(Real x) { return FACTOR * x; }",
    options=["-DFACTOR=2"],
    address_type=AddressType.U64,
)
def every_kind(
    x: In[Real, *Lead, H],
    /,
    pairs: Annotated[In[Vector[f32, Literal[2]], Literal[4]], "C"],
    calls: InOut[i32],
    a: Scalar[bf16],
    d: FastDivmod[u32],
    layout: Layout[Linear],
    out: Annotated[Out[Real, *Lead, H], "F"] = NEW,
    bias: In[Real, H] | None = None,
    *,
    count: int = 3,
    flag: bool = True,
    WIDTH: Const[int] = 8,
    GAIN: Const[float] = 0.5,
    REVERSE: Const[bool] = True,
):
    return """
    row[UNIT_POS] = x(CUBE_POS, UNIT_POS);
    __syncthreads();
    Real extra = float(a) + pairs[1][0] + d.div(20) + layout.to_source_pos(1) + count * flag + GAIN;
    if (bias) extra += bias(UNIT_POS);
    out(CUBE_POS, UNIT_POS) = twice(row[REVERSE ? H - 1 - UNIT_POS : UNIT_POS]) + extra;
    atomicAdd(&calls[0], 1);
    """


def check_every_kind(backend, loaded):
    x, calls = np.arange(12, dtype=f32).reshape(2, 2, 3), np.zeros(1, i32)
    layout = ConcreteLayoutLaunch.from_shape_strides((2, 2), (1, 2), Item(f32, 1), Linear())
    arguments = x, np.arange(4, dtype=f32), calls, 100.0, 5, layout
    out = backend.run(loaded, *arguments)
    np.testing.assert_array_equal(out, 2 * x[..., ::-1] + (100 + 2 + 4 + 2 + 3 + 0.5))
    assert out.flags.f_contiguous
    assert calls[0] == x.size
    assert loaded.pack(*arguments) == every_kind.pack(*arguments)
    with pytest.raises(TypeError, match="Real"):
        loaded(x.astype(i32), *arguments[1:])
    with pytest.raises(ValueError, match="H <= WIDTH"):
        loaded(*arguments, WIDTH=2)


def test_every_parameter_kind_survives(backend):
    loaded = pickle.loads(pickle.dumps(every_kind))
    check_every_kind(backend, loaded)
    kinds = [[(p.name, p.kind) for p in inspect.signature(k).parameters.values()] for k in (loaded, every_kind)]
    assert kinds[0] == kinds[1]


def test_a_pickle_of_the_first_format_still_opens(backend):
    check_every_kind(backend, pickle.loads(FORMAT_1.read_bytes()))


def test_a_struct_shares_its_variables_with_the_loaded_kernel():
    loaded, x = pickle.loads(pickle.dumps(weigh)), np.ones(2, f32)
    assert loaded(x, Term(x, 3, Mode.Subtract)).tolist() == [-2, -2]
    with pytest.raises(TypeError, match=r"term\.weights"):
        loaded(x, Term(x.astype(f64), 3, Mode.Add))
    with pytest.raises(ValueError, match="N is 2"):
        loaded(x, Term(x[:1], 3, Mode.Add))


@pytest.mark.parametrize("protocol", range(pickle.HIGHEST_PROTOCOL + 1))
def test_launch_options_survive_each_protocol(protocol):
    x = np.ones(5, f32)
    tuned = axpy.using(address_type=AddressType.U64, checked=True)[(3, 2), 64]
    assert pickle.loads(pickle.dumps(tuned, protocol)).explain(2, x, x) == tuned.explain(2, x, x)
    assert copy.deepcopy(tuned).explain(2, x, x) != axpy.explain(2, x, x)


def test_launching_adds_nothing_to_the_pickle(backend):
    fresh, x = copy.copy(axpy), np.ones(2, f32)
    before = pickle.dumps(fresh)
    assert backend.run(fresh, 2, x, x).tolist() == [3, 3]
    assert pickle.dumps(fresh) == before


def test_a_pickle_names_only_public_things():
    names = {name for op, name, _ in pickletools.genops(pickle.dumps(every_kind, 2)) if op.name == "GLOBAL"}
    assert {name for name in names if name.startswith("cubepack")} == {"cubepack Kernel", "cubepack NEW"}


def test_a_future_format_is_refused(monkeypatch):
    with monkeypatch.context() as later_release:
        later_release.setattr(cubepack.kernels.pickling, "FORMAT", 99)
        pickled = pickle.dumps(axpy)
    with pytest.raises(pickle.UnpicklingError, match=r"pickled in format 99, .* upgrade"):
        pickle.loads(pickled)


def test_what_holds_addresses_does_not_pickle():
    x = np.ones(2, f32)
    bound = axpy.bind(2, x, x)
    for holder in (bound, cubepack.Batch([bound])):
        with pytest.raises(TypeError, match="pickle"):
            pickle.dumps(holder)


WORKERS = """
import multiprocessing, sys
import numpy as np
from cubepack import NEW, In, Out, elementwise, f32

def call(kernel, library, size):
    x = np.ones(size, f32)
    if library == "cpu":
        return float(kernel(x).sum())
    if library == "recorded":
        import tests.recorder
        tests.recorder.install()
    import cupy
    out = kernel(cupy.asarray(x))
    return tests.recorder.last_launch().name if library == "recorded" else float(out.get().sum())

if __name__ == "__main__":  # so a spawned worker can know the kernel only from its pickle
    @elementwise
    def twice(x: In[f32], out: Out[f32] = NEW):
        return "out = 2 * x;"

    size = 2**20  # enough for the CPU's thread pool, which is thus in use before the fork
    assert call(twice, "cpu", size) == 2 * size
    with multiprocessing.get_context(sys.argv[1]).Pool(1) as pool:
        print(pool.apply(call, (twice, sys.argv[2], size)))
"""


@pytest.mark.parametrize("method", ["spawn", "fork"])
def test_a_launched_kernel_works_in_a_worker(backend, method, tmp_path):
    (tmp_path / "workers.py").write_text(WORKERS)
    printed = run_python(tmp_path / "workers.py", method, backend.name)
    assert printed.strip() == (str(2.0**21) if backend.executes else "twice")


def test_a_kernel_launched_on_a_device_loads_without_cupy(cuda):
    x = cuda.array(np.ones(2, f32))
    axpy(2, x, x)
    program = f"""
        import pickle, sys, numpy as np
        x = np.ones(2, "f4")
        print(pickle.loads({pickle.dumps(axpy)!r})(2, x, x), "cupy" in sys.modules)
    """
    assert run_python("-c", with_driver(program)).strip() == "[3. 3.] False"
