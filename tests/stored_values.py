"""One of each public value that pickles. fixtures/values_1.pickle is `values()` as the first release wrote it."""

import numpy as np

import cubepack as cp
from cubepack import conv
from cubepack.symbols import N, T

FILL = 'extern "C" __global__ void fill(int* out) { out[threadIdx.x] = VALUE; }'


@cp.kernel(grid=1, block=2, shared={"pair": ("T", 2)}, preamble="constexpr int one = 1;")
def swap(a: cp.Scalar[T], x: cp.InOut[T, N]):
    return "pair[UNIT_POS] = x(UNIT_POS); __syncthreads(); x(UNIT_POS) = a * pair[one - UNIT_POS];"


@cp.elementwise
def double(x: cp.In[T], out: cp.Out[T] = cp.NEW):
    return "out = 2 * x;"


def values():
    x, item = np.ones(2, cp.f32), cp.Item(cp.f32, 1)
    lowered = swap.lower(2.0, x)
    return {
        "kernels": [swap, double],
        "raw": [cp.RawKernel(FILL, "fill", ("-DVALUE=3",)), cp.RawModule(code=FILL, options=("-DVALUE=4",))],
        "lowered": [lowered, double.lower(x), cp.Compiled(lowered, b"binary", "ptx")],
        "layout launches": [
            cp.ConcreteLayoutLaunch.from_shape_strides((2, 3), (1, 2), item, layout)
            for layout in (cp.Linear(), cp.Permuted())
        ],
        "plain": [
            cp.NEW,
            cp.AddressType.U64,
            cp.Dialect.CPU,
            lowered.info,
            lowered.info.metadata,
            lowered.info.scalars[0],
            lowered.info.sized_meta,
            cp.FastDivmodArgs(7, cp.u32),
            cp.Item(cp.f16, 4),
            cp.Binding(0, item, 2, "x", exclusive=True),
            cp.Body("code", "preamble", (cp.SharedMemory("tile", item, (2, 3)),), True),
            cp.CubeDim(2, 3, 4),
            cp.Divisor(5),
            cp.TensorMeta((2, 3), (3, 1)),
            cp.In[cp.f32, N],
            cp.Const[int],
            cp.Layout[cp.Linear],
            cp.FastDivmod[cp.u32],
            conv.ConvolutionOperation.BackwardData,
            conv.RuntimeArgsLaunch(16, 3, 16, conv.ConvolutionOperation.Forward),
            *(cp.Plain, cp.Strided, cp.LayoutArgs, cp.KernelLauncher, cp.InfoBuilder, cp.Batch, cp.BoundLaunch),
            *(cp.kernel, cp.elementwise, cp.struct, conv.forward),
        ],
        "errors": [cp.CompileError("one"), cp.BackendError("two"), cp.LaunchError("three")],
    }
