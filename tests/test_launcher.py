import copy
import pickle
from dataclasses import replace

import numpy as np
import pytest

from cubepack import (
    AddressType,
    Binding,
    Body,
    ComputeKernel,
    CubeDim,
    Dialect,
    In,
    Info,
    Item,
    KernelLauncher,
    Metadata,
    Out,
    Scalar,
    ScalarKernelArg,
    SharedMemory,
    f32,
    f64,
    kernel,
    u8,
    u32,
)
from cubepack.symbols import M, N, T

U32 = AddressType.U32

BY_HAND = ComputeKernel(
    inputs=[Binding(1, Item(f32), rank=2, name="x")],
    outputs=[Binding(0, Item(f32))],
    named=[("workspace", Binding(2, Item(u32)))],
    cube_dim=CubeDim(6),
    body=Body(
        """
        tile[UNIT_POS] = x[UNIT_POS] * info.scalars_f32[0];
        __syncthreads();
        output_0[UNIT_POS] = tile[5 - UNIT_POS];
        workspace[0] = output_0.len();
        """,
        shared=[SharedMemory("flags", Item(u8), (3,)), SharedMemory("tile", Item(f32), (6,))],
    ),
    kernel_name="by_hand",
    info=Info([ScalarKernelArg(f32, 1)], Metadata(3, 1), U32),
)


def launcher_of(out, x, workspace, scale=2.0, ty=f32, address_type=U32):
    launcher = KernelLauncher(address_type)
    launcher.register_array(out)
    launcher.register_scalar(scale, ty)
    launcher.register_tensor(x)
    launcher.register_array(workspace)
    return launcher


def launch_by_hand(out, *rest, **keywords):
    dialect = Dialect.CPU if isinstance(out, np.ndarray) else Dialect.CUDA
    launcher_of(out, *rest, **keywords).launch(replace(BY_HAND, dialect=dialect), 1)


def arrays():
    return np.zeros(6, f32), np.arange(6, dtype=f32).reshape(3, 2).T, np.zeros(1, u32)


def test_a_kernel_built_by_hand_runs(backend):
    out, x, workspace = arrays()
    backend.run(launch_by_hand, out, x, workspace)
    assert (out.tolist(), workspace[0]) == ([10, 6, 2, 8, 4, 0], 6)
    assert BY_HAND.shared_memory_size() == 4 + 24


def test_a_plain_cupy_kernel_runs_the_same_source(cuda):
    import cupy

    out, x, workspace = map(cuda.array, arrays())
    launcher = launcher_of(out, x, workspace)
    plain = cupy.RawKernel(str(BY_HAND), BY_HAND.kernel_name, options=("-std=c++17",))
    plain((1,), tuple(BY_HAND.cube_dim), launcher.cupy_args(), shared_mem=BY_HAND.shared_memory_size())
    if cuda.executes:
        assert cuda.numpy(out).tolist() == [10, 6, 2, 8, 4, 0]
    else:
        from . import recorder

        through_cupy = recorder.last_launch().args
        launcher.launch(BY_HAND, 1)
        assert recorder.last_launch().args == through_cupy
        assert through_cupy[-1] == launcher.pack()


def test_a_lowered_kernel_launches_with_the_same_bytes(backend):
    @kernel(over="out")
    def scale(a: Scalar[T], x: In[T, M, N], out: Out[T, M, N]):
        return "out(pos) = a * x(pos);"

    def launch(x, out):
        launcher = KernelLauncher(U32)
        launcher.register_scalar(3, f32)
        launcher.register_tensor(x)
        launcher.register_tensor(out)
        assert (launcher.pack(), launcher.info) == (scale.pack(3, x, out), scale.lower(3, x, out).info)
        launcher.launch(scale.lower(3, x, out), (2, 1, 1))

    x, out = np.arange(900, dtype=f32).reshape(30, 30).T, np.zeros((30, 30), f32)
    backend.run(launch, x, out)
    np.testing.assert_array_equal(out, 3 * x)


@pytest.mark.parametrize(
    ("changes", "error", "message"),
    [
        ({"ty": f64}, TypeError, "but the launcher holds"),
        ({"address_type": AddressType.U64}, TypeError, "but the launcher holds"),
        ({"x": np.zeros((2, 3))}, TypeError, "x must be a tensor of f32 with rank 2, not a tensor of f64"),
        ({"x": np.zeros(6, f32)}, ValueError, "rank 2, not a tensor of f32 with rank 1"),
        ({"workspace": np.zeros(4, u32)[::2]}, ValueError, "not contiguous"),
        ({"workspace": np.broadcast_to(u32(0), 1)}, ValueError, "workspace is an output, but the array is read-only"),
        ({"x": np.broadcast_to(f32(0), (2**16, 2**16))}, OverflowError, "U32"),
    ],
)
def test_arguments_that_do_not_match_are_refused(backend, changes, error, message):
    out, x, workspace = arrays()
    arguments = {"x": x, "workspace": workspace, **changes}
    with pytest.raises(error, match=message):
        backend.run(launch_by_hand, out, arguments.pop("x"), arguments.pop("workspace"), **arguments)
    assert not out.any()


def test_the_count_and_the_dialect_must_match():
    with pytest.raises(TypeError, match="takes 3 buffers, but 0 are registered"):
        KernelLauncher(U32).launch(BY_HAND, 1)
    with pytest.raises(ValueError, match="CUDA dialect, but its arrays are on the CPU"):
        launcher_of(*arrays()).launch(BY_HAND, 1)
    with pytest.raises(TypeError, match="takes a ComputeKernel"):
        KernelLauncher(U32).launch("source", 1)


def test_an_inconsistent_compute_kernel_is_refused():
    with pytest.raises(ValueError, match="positions must count from 0"):
        replace(BY_HAND, inputs=())
    with pytest.raises(ValueError, match=r"need Metadata\(3, 1\)"):
        replace(BY_HAND, info=Info())
    with pytest.raises(ValueError, match="must be sorted"):
        replace(BY_HAND, info=Info([ScalarKernelArg(u8, 1), ScalarKernelArg(f32, 1)], Metadata(3, 1)))


def test_kernels_and_launchers_are_values_even_after_a_launch():
    on_cpu, launcher = replace(BY_HAND, dialect=Dialect.CPU), launcher_of(*arrays())
    launcher.launch(on_cpu, 1)
    assert pickle.loads(pickle.dumps(on_cpu)) == copy.deepcopy(on_cpu) == on_cpu != BY_HAND
    twin = copy.copy(launcher)
    assert twin == launcher
    twin.register_scalar(1, u8)
    assert twin != launcher
