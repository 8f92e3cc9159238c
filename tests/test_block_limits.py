"""A block that the compiled function cannot have, by its registers or its __launch_bounds__."""

import numpy as np
import pytest

from cubepack import Batch, InOut, RawModule, f64, kernel
from cubepack.symbols import N

cupy = pytest.importorskip("cupy")

# It keeps 48 doubles, or 96 registers, across a loop.
HUNGRY = """
double v[48];
_Pragma("unroll") for (int k = 0; k < 48; ++k) v[k] = p[k];
for (int turn = 0; turn < p[0]; ++turn) {
    _Pragma("unroll") for (int k = 0; k < 48; ++k) v[k] = v[k] * v[(k + 1) % 48] + 1;
}
_Pragma("unroll") for (int k = 0; k < 48; ++k) if (v[k] > 0) p[k] = v[k];
"""
MODULE = RawModule(
    code=f"""
    extern "C" __global__ void hungry(double* p) {{ {HUNGRY} }}
    extern "C" __global__ void __launch_bounds__(128) bounded(double* p) {{}}
    extern "C" __global__ void __launch_bounds__(1024) squeezed(double* p) {{ {HUNGRY} }}
    """
)


@kernel(grid=1, block="N")
def varying(x: InOut[f64, N]):
    return "double* p = &x(0);" + HUNGRY


def zeros(size=48):
    return cupy.asarray(np.zeros(size))


def test_a_raw_block_is_refused_just_past_what_its_registers_fit(recorder):
    hungry, x = MODULE.get_function("hungry"), zeros()
    registers, most = hungry.num_regs, hungry.max_threads_per_block
    assert registers >= 96
    assert 65536 // 2 < most * registers <= 65536
    hungry((1,), (most,), (x,))
    for launch in (hungry, hungry.bind):
        for block in ((most + 1,), (32, 8, 4)):
            message = rf"hungry\(\): a block has {np.prod(block)} threads, but at {registers} registers .* {most} fit"
            with pytest.raises(ValueError, match=message):
                launch((1,), block, (x,))
    MODULE.get_function("squeezed")((1,), (1024,), (x,))
    assert [launch.block[0] for launch in recorder.take_launches()] == [most, 1024]


def test_a_block_past_its_launch_bounds_is_refused(cuda):
    bounded, x = MODULE.get_function("bounded"), zeros()
    bounded((1,), (128,), (x,))
    for launch in (bounded, bounded.bind):
        with pytest.raises(ValueError, match=r"bounded\(\): a block has 130 threads, .* __launch_bounds__ allow 128"):
            launch((1,), (65, 2), (x,))


def test_a_block_that_grows_past_its_registers_is_refused_on_every_route(recorder):
    small, large = zeros(64), zeros(1024)
    varying(small), varying(small)
    batch = Batch([bound := varying.bind(small)])
    batch()
    for launch in (varying, varying.bind, lambda x: bound.update(x=x), lambda x: varying[1, 1024](small)):
        with pytest.raises(ValueError, match=r"varying\(\): a block has 1024 threads, but at \d+ registers"):
            launch(large)
    bound(), batch()
    assert [launch.block[0] for launch in recorder.take_launches()] == [64] * 5


def test_the_recorder_refuses_such_blocks_too(recorder):
    for name, error in (("hungry", "LAUNCH_OUT_OF_RESOURCES"), ("bounded", "INVALID_VALUE")):
        with pytest.raises(cupy.cuda.driver.CUDADriverError, match=error):
            MODULE.get_function(name).kernel((1,), (1024,), (zeros(),))


def test_a_declared_block_bounds_the_registers_and_using_can_change_it(recorder):
    @kernel(grid=1, block=1024)
    def declared(x: InOut[f64, N]):
        return "double* p = &x(0);" + HUNGRY

    small = declared.using(block=64)
    for launch in (declared, small, small.using(block=(32, 20)), small[1, 1024]):
        launch(zeros())
    assert [np.prod(launch.block) for launch in recorder.take_launches()] == [1024, 64, 640, 1024]
    assert "__launch_bounds__(1024)" in str(declared.lower(zeros()))
    assert "__launch_bounds__(256)" in str(small.lower(zeros()))


def test_dropping_a_batch_does_not_break_a_capture(recorder):
    x = zeros(64)
    batch = Batch([varying.bind(x)])
    batch()
    with cupy.cuda.Stream() as stream:
        stream.begin_capture(cupy.cuda.runtime.streamCaptureModeGlobal)
        del batch
        varying(x)
        graph = stream.end_capture()
    recorder.take_launches()
    graph.launch()
    assert len(recorder.take_launches()) == 1
