"""A tensor map reaches its kernel, for the array of each launch, whichever way the launch is made."""

import copy
import ctypes
import pickle
import sys
import threading
from dataclasses import replace
from typing import Annotated, Literal

import numpy as np
import pytest

import cubepack
from cubepack import (
    NEW,
    AddressType,
    BackendError,
    Batch,
    Binding,
    Body,
    ComputeKernel,
    Const,
    CubeDim,
    Dialect,
    In,
    InOut,
    Item,
    KernelLauncher,
    Out,
    RawKernel,
    TensorMap,
    Vector,
    f16,
    f32,
    kernel,
    sanitize,
    u8,
    u64,
)
from cubepack.symbols import K, M, N, T

from . import recorder as recording
from .backends import CpuBackend
from .tensor_maps import (
    COPY_MAP,
    RAW_SOURCE,
    Seen,
    address_of,
    aligned_zeros,
    raw_show,
    seen_by_cpu,
    seen_by_recorder,
    show,
    shown,
)
from .test_bundles import fresh, path, remove_compilers, target_of  # noqa: F401

SPEC = TensorMap((8, 16), swizzle=64)


class Bench:
    """Arrays on one back end, and the map that the latest launch there was given."""

    def __init__(self, backend):
        self.backend, self.on_cpu = backend, backend.name == "cpu"
        self.words = backend.array(np.zeros(16, u64))

    def matrix(self, rows=24, columns=48, dtype=f32):
        return self.backend.array(aligned_zeros((rows, columns), dtype))

    def seen(self, position=-1):
        return seen_by_cpu(self.words) if self.on_cpu else seen_by_recorder(recording.last_launch().args[position])


@pytest.fixture
def bench(backend):
    if backend.name == "cuda":
        pytest.skip("a real driver's maps are opaque; test_tensor_copies.py follows them")
    return Bench(backend)


def test_each_call_has_the_map_of_its_own_array(bench):
    a, b, halves = bench.matrix(), bench.matrix(), bench.matrix(dtype=f16)
    # From one to the next, as little as possible changes: the address, an extent, a stride, the dtype.
    for array in (a, a, b, b[:5], b[:10:2], b[:5, :7], b[1:, 4:], halves, halves.view(f32), a):
        show(array, bench.words)
        assert bench.seen() == shown(array)
        raw_show((1,), (16,), (SPEC.of(array), bench.words))
        assert bench.seen(0) == shown(array)
    show(a, bench.words, ROWS=3)
    assert bench.seen() == shown(a, rows=3)
    raw_show((1,), (16,), (replace(SPEC, box=(3, 16)).of(a), bench.words))
    assert bench.seen(0) == shown(a, rows=3)


def test_an_array_like_the_last_is_still_refused_for_its_address(bench):
    a = bench.matrix()
    show(a[:, :8], bench.words)
    with pytest.raises(ValueError, match=r"show\(\): a starts 4 bytes past a multiple of 16"):
        show(a[:, 1:9], bench.words)
    show(a[:, 4:12], bench.words)
    assert bench.seen() == shown(a[:, 4:12])


def test_an_empty_array_needs_no_map_if_nothing_is_launched(bench):
    show(bench.matrix(0), bench.words)
    with pytest.raises(ValueError, match=r"show\(\): a has 0 elements along axis 0"):
        show.using(grid=1)(bench.matrix(0), bench.words)


@cubepack.struct
class Operands:
    b: Annotated[In[Vector[f32, Literal[4]], M, N], TensorMap((2, 8))]


@kernel(grid=1, block=64)
def several(
    first: Annotated[InOut[f32, M, N], "C", TensorMap((1, 4))],
    more: Operands,
    words: Out[u64, K],
    maybe: Annotated[In[f32, M, N], TensorMap(("2 * ROWS", 12), steps=("ROWS", 1))] | None = None,
    out: Annotated[Out[f32, M, N], TensorMap((4, 16))] = NEW,
    ROWS: Const[int] = 3,
) -> str:
    return """
    const CUtensorMap* maps[] = {first.map(), more.b.map(), maybe.map(), out.map()};
    const u64* map = reinterpret_cast<const u64*>(maps[UNIT_POS / 16]);
    words(UNIT_POS) = map ? map[UNIT_POS % 16] : 0;
    if (!UNIT_POS) out(1, 2) = first(1, 2) + more.b(1, 2) + first.shape(1) + (reinterpret_cast<u64>(map) % 64);
    """


@pytest.mark.parametrize("present", [True, False])
def test_fields_optional_arrays_and_new_outputs_have_maps_and_stay_tensors(bench, present):
    first, b, maybe = bench.matrix(), bench.matrix(), bench.matrix() if present else None
    words = bench.backend.array(np.zeros(64, u64))
    out = several(first, Operands(b), words, maybe)
    if bench.on_cpu:
        assert out[1, 2] == 48
        seen = [seen_by_cpu(row) for row in words.reshape(4, 16) if row.any()]
    else:
        seen = [seen_by_recorder(each) for each in recording.last_launch().args[-3 - present :]]
    rows = (first, (1, 4), 1), (b, (2, 8), 1), *[(maybe, (6, 12), 3)] * present, (out, (4, 16), 1)
    assert seen == [Seen(address_of(x), (24, 48), (192,), box, (step, 1), "f32") for x, box, step in rows]


def test_infos_bytes_are_those_of_the_kernel_without_its_map(recorder):
    import cupy

    @kernel(grid=1, block=16)
    def plain(a: In[T, M, N], words: Out[u64, K]) -> str:
        return ""

    a, words = cupy.empty((24, 48), f32)[::2], cupy.empty(16, u64)
    show(a, words)
    launch = recorder.last_launch()
    assert launch.args[2] == show.pack(a, words) == plain.pack(a, words)
    assert [len(each) for each in launch.args] == [8, 8, len(launch.args[2]), 128]


def test_the_driver_encodes_once_for_a_layout_and_in_its_devices_context(recorder):
    import cupy

    with cupy.cuda.Device(1):
        a, b, words = cupy.empty((9, 16), f32), cupy.empty((9, 16), f32), cupy.empty(16, u64)
    for call, position in (lambda x: show(x, words), -1), (lambda x: raw_show(1, 16, (SPEC.of(x), words)), 0):
        before = recorder.counters()
        for array in (a, a, a[:], b, b):
            (thread := threading.Thread(target=call, args=(array,))).start()  # which has no context
            thread.join()
            encoded = recorder.decoded_map(recorder.last_launch().args[position])
            assert (encoded.address, encoded.device) == (array.data.ptr, 1)
        made = recorder.counters() - before
        assert (made.map_encodings, made.map_moves) == (1, 1)


def test_bound_launches_and_batches_keep_their_own_maps_through_updates(bench):
    a, b, c = bench.matrix(), bench.matrix(8), bench.matrix(16)
    bound, raw = show.bind(a, bench.words), raw_show.bind(1, 16, (SPEC.of(a), bench.words))
    show(b, bench.words)
    raw_show(1, 16, (SPEC.of(b), bench.words))
    for launch, position, change in (bound, -1, lambda x: {"a": x}), (raw, 0, lambda x: {0: SPEC.of(x)}):
        batch = Batch([launch])
        for array in (a, b, c):
            if array is not a:
                launch.update(change(array))
            with pytest.raises(ValueError, match="starts 4 bytes past"):
                launch.update(change(array[:, 1:]))
            for run in (launch, batch):
                bench.words.fill(0)
                run()
                assert bench.seen(position) == shown(array)


def test_a_capture_keeps_the_maps_that_it_was_given(recorder):
    import cupy

    a, b, words = cupy.empty((8, 16), f32), cupy.empty((4, 16), f32), cupy.empty(16, u64)
    show(b, words)
    with cupy.cuda.Stream(non_blocking=True) as stream:
        stream.begin_capture()
        show(a, words)
        show(b, words)
        graph = stream.end_capture()
        show(a[1:], words)
        graph.launch()
    assert [seen_by_recorder(node.args[-1]) for node in recorder.take_last_replay()] == [shown(a), shown(b)]


def test_threads_do_not_see_each_others_maps():
    wrong = []

    def work(rows):
        a, words = aligned_zeros((rows, 16), f32), np.zeros(16, u64)
        for _ in range(500):
            show(a, words)
            wrong.extend([rows] * (seen_by_cpu(words) != shown(a)))

    threads = [threading.Thread(target=work, args=(rows,)) for rows in (3, 4, 5)]
    for step in (threading.Thread.start, threading.Thread.join):
        for thread in threads:
            step(thread)
    assert wrong == []


def test_nothing_keeps_the_array_alive():
    a, words = aligned_zeros((8, 16), f32), np.zeros(16, u64)
    before = sys.getrefcount(a)
    show(a, words)
    raw_show(1, 16, (SPEC.of(a), words))
    bytes(SPEC.of(a))
    assert sys.getrefcount(a) == before


@pytest.mark.parametrize(("swizzle", "alignment"), [(0, 128), (32, 256), (64, 512), (128, 1024)])
def test_shared_arrays_are_aligned_as_the_maps_need(backend, swizzle, alignment):
    def places(a, out: Out[u64, K]) -> str:
        return """
        __shared__ char ahead[3];
        ahead[UNIT_POS] = 1;
        out(0) = u64(flags), out(1) = u64(tile), out(2) = ahead[2 - UNIT_POS];
        """

    places.__annotations__["a"] = Annotated[In[f32, M, N], TensorMap((8, 8), swizzle)]
    places = kernel(grid=1, block=1, shared={"flags": (u8, 3), "tile": (f32, 8, 8)})(places)
    a, out = backend.array(aligned_zeros((8, 8), f32)), backend.array(np.ones(3, u64))
    places(a, out)
    assert places.lower(a, out).shared_memory_size() == alignment + 256
    if backend.executes:
        assert (backend.numpy(out)[:2] % alignment).tolist() == [0, 0]
    else:
        assert recording.last_launch().shared_bytes == alignment + 256


def test_it_survives_pickling(bench):
    a = bench.matrix()
    assert pickle.loads(pickle.dumps(SPEC)) == copy.deepcopy(SPEC) == SPEC
    assert b"TensorMap" not in pickle.dumps(show)  # a kernel's state names no class of ours
    fresh(show)(a, bench.words, ROWS=2)
    assert bench.seen() == shown(a, rows=2)
    lowered = show.lower(a, bench.words)
    assert pickle.loads(pickle.dumps(lowered)) == lowered


def test_a_bundle_serves_a_kernel_only_with_the_same_spec(bench, path, remove_compilers):  # noqa: F811
    def define(spec):
        def bundled(a, words: Out[u64, K]) -> str:
            return COPY_MAP

        bundled.__annotations__["a"] = Annotated[In[T, M, N], spec]
        return kernel(grid=1, block=16)(bundled)

    with cubepack.export(path, targets=[target_of(bench.backend)]):
        define(SPEC)(aligned_zeros((8, 16), f32), np.zeros(16, u64))
        RawKernel(RAW_SOURCE, "show")(1, 16, (SPEC.of(aligned_zeros((8, 16), f32)), np.zeros(16, u64)))
        launch_by_hand(Bench(CpuBackend()), SPEC)
    cubepack.load(path)
    remove_compilers()
    a = bench.matrix()[::2]
    define(SPEC)(a, bench.words)
    assert bench.seen() == shown(a)
    RawKernel(RAW_SOURCE, "show")(1, 16, (SPEC.of(a), bench.words))
    assert bench.seen(0) == shown(a)
    with pytest.raises(BackendError, match="Export again"):
        define(replace(SPEC, swizzle=128))(a, bench.words)
    if bench.on_cpu:
        launch_by_hand(bench, SPEC)
        with pytest.raises(BackendError, match="Export again"):
            launch_by_hand(bench, replace(SPEC, swizzle=128))


def launch_by_hand(bench, spec, expected=None):
    launcher, a = KernelLauncher(AddressType.U32), bench.matrix()
    launcher.register_tensor_map(a, spec) if spec else launcher.register_tensor(a)
    launcher.register_tensor(bench.words)
    compute_kernel = ComputeKernel(
        inputs=[Binding(0, Item(f32), 2, "a", tensor_map=expected or spec)],
        outputs=[Binding(1, Item(u64), 1, "words")],
        body=Body(COPY_MAP),
        cube_dim=CubeDim(16),
        dialect=Dialect.CPU if bench.on_cpu else Dialect.CUDA,
        info=launcher.info,
    )
    launcher.launch(compute_kernel, 1)
    return launcher, a


def test_a_launcher_registers_a_map(bench):
    launcher, a = launch_by_hand(bench, SPEC)
    assert bench.seen() == shown(a)
    bench.words.fill(0)
    copy.copy(launcher).launch(show.lower(a, bench.words), 1)
    assert bench.seen() == shown(a)
    assert launcher.pack() == show.pack(a, bench.words)
    assert launcher.cupy_args()[-1].tobytes() == bytes(SPEC.of(a, read_only=True))


def test_a_launcher_refuses_a_map_that_does_not_fit_its_array_or_its_binding(bench):
    for given in (None, TensorMap((4, 16))):
        with pytest.raises(
            TypeError, match=r"kernel\(\): a must be registered with TensorMap\(box=\(8, 16\), swizzle=64"
        ):
            launch_by_hand(bench, given, expected=SPEC)
    launcher = KernelLauncher(AddressType.U32)
    with pytest.raises(ValueError, match=r"register_tensor_map\(\): array has a stride of 20 bytes along axis 0"):
        launcher.register_tensor_map(bench.matrix(4, 5), SPEC)
    assert launcher == KernelLauncher(AddressType.U32)


def test_a_raw_kernel_takes_the_map_of_cuda_bindings(recorder):
    import cupy
    from cuda.bindings import driver

    a, words = cupy.empty((8, 16), f32), cupy.empty(16, u64)
    encoded = driver.CUtensorMap()  # which may not be aligned as its own cuTensorMapEncodeTiled needs
    ctypes.memmove(encoded.getPtr(), bytes(SPEC.of(a)), 128)
    with pytest.raises(TypeError, match=r"args\[0\] .* is a CUtensorMap, which only a GPU can read"):
        raw_show(1, 16, (encoded, np.zeros(16, u64)))
    with sanitize(), pytest.raises(ValueError, match=r"args\[0\] is a CUtensorMap, which only a GPU can read"):
        raw_show(1, 16, (encoded, words))
    bound = raw_show.bind(1, 16, (encoded, words))
    raw_show(1, 16, (encoded, words))
    ctypes.memset(encoded.getPtr(), 0, 128)
    bound.update(grid=2)
    bound()
    assert [seen_by_recorder(launch.args[0]) for launch in recorder.take_launches()] == [shown(a)] * 2


def test_a_map_may_be_a_raw_kernels_only_array_and_of_its_own_type(backend):
    source = """
    struct alignas(64) Map { unsigned long long words[16]; };
    extern "C" __global__ void alone(char first, const __grid_constant__ Map map) {}"""
    a = backend.array(aligned_zeros((8, 16), f32))
    alone = RawKernel(source, "alone")
    alone(1, 1, (7, SPEC.of(a)))
    with pytest.raises(ValueError, match=r"device is .* but the arrays are on"):
        alone(1, 1, (7, SPEC.of(a)), device=0 if backend.name == "cpu" else "cpu")
    if not backend.executes:
        assert seen_by_recorder(recording.last_launch().args[1]) == shown(a)


def test_a_raw_parameter_that_cannot_hold_a_map_says_how_to_declare_it():
    source = """
    struct Loose { unsigned long long words[16]; };
    extern "C" __global__ void wrong(Loose loose, const Loose* pointer) {}"""
    wrong, given = RawKernel(source, "wrong"), SPEC.of(aligned_zeros((8, 16), f32))
    with pytest.raises(TypeError, match=r"args\[0\] .* is aligned to 8 bytes, .* __grid_constant__ CUtensorMap"):
        wrong(1, 1, (given, None))
    with pytest.raises(TypeError, match=r"args\[1\] .* cannot take a tensor map, .* __grid_constant__ CUtensorMap"):
        wrong(1, 1, (np.zeros(16, u64), given))


def test_the_cpus_map_says_whether_its_array_may_be_written():
    a, words = aligned_zeros((8, 16), f32), np.zeros(16, u64)
    frozen = np.broadcast_to(a, a.shape)
    flags = []
    for given in (SPEC.of(a), SPEC.of(a, read_only=True), SPEC.of(a), SPEC.of(frozen)):
        raw_show(1, 16, (given, words))
        flags.append(words.view(u8)[116])
    show(a, words)
    assert [*flags, words.view(u8)[116]] == [0, 1, 0, 1, 1]


# It follows the CPU's map by hand, and so shows which memory the map leads to.
FOLLOW = "float* data = reinterpret_cast<float* const*>(MAP)[1]; data[1] += 1;"


@kernel(grid=1, block=1, options=["-DMAP=a.map()"])
def bump(a: Annotated[InOut[f32, M, N], TensorMap(("ROWS", 16))], ROWS: Const[int] = 8) -> str:
    return FOLLOW


def test_under_the_sanitizer_a_map_leads_to_the_copy_of_its_array(backend):
    source = f'#include <cuda.h>\nextern "C" __global__ void k(const __grid_constant__ CUtensorMap m) {{ {FOLLOW} }}'
    raw, a = RawKernel(source, "k", options=("-DMAP=&m",)), backend.array(aligned_zeros((8, 16), f32))
    bound = bump.bind(a)
    with sanitize():
        bump(a)
        bound()
        raw(1, 1, (SPEC.of(a),))
        assert backend.numpy(a)[0, :3].tolist() == [0, 3, 0]
        with pytest.raises(cubepack.SanitizerError, match="race"):
            raw(1, 2, (SPEC.of(a),))


def test_the_tuners_trials_have_maps_of_its_copies_and_skip_a_box_too_large(bench, tmp_path, monkeypatch):
    monkeypatch.setenv("CUBEPACK_CACHE_DIR", str(tmp_path))  # with no earlier choice in it
    a = bench.matrix()
    recording.take_launches()
    bump.autotune({"ROWS": (4, 300, 8)})(a)
    if bench.on_cpu:
        assert a[0, 1] == 1
    else:
        launches = [each for each in recording.take_launches() if each.name == "bump"]
        pairs = {(int.from_bytes(each.args[0], "little"), seen_by_recorder(each.args[-1]).address) for each in launches}
        assert len(pairs) > 1 and all(pointer == address for pointer, address in pairs)
