"""`export` and `load`. scripts/check-wheel also runs a bundle where there truly is no compiler."""

import hashlib
import logging
import os
import pickle
import platform
import runpy
import shutil
import struct
import subprocess
import sys
import textwrap
import threading
from pathlib import Path

import numpy as np
import pytest

import cubepack
from cubepack import NEW, ZEROS, BackendError, Batch, Const, In, InOut, Kernel, Out, RawKernel, RawModule, f32, f64, i32
from cubepack.backends import bundled
from cubepack.backends.cuda import nvrtc
from cubepack.backends.cuda.targets import best_machine_code, best_ptx
from cubepack.symbols import N, T
from cubepack.tools import bundle_file

from .robustness import processes

SHIPPED = Path(__file__).parent / "fixtures" / "shipped"
FIXTURE = SHIPPED / "format_1.cubepack"


@cubepack.elementwise
def double(x: In[T], out: Out[T] = NEW) -> str:
    return "out = 2 * x;"


@cubepack.elementwise
def placed(x: In[T], y: In[T], out: Out[T] = NEW) -> str:
    return "out = x + y + 2 * i;"


@cubepack.kernel(over="x")
def bump(x: InOut[f32, N]) -> str:
    return "x(i) += 1;"


@cubepack.reduction(combine="a + b", identity="0")
def summed(x: In[T], out: Out[T] = NEW) -> str:
    return "x"


@cubepack.kernel(grid=1, block="N")
def everything(points: InOut[T, N], total: InOut[f32, *tuple[()]] = ZEROS) -> str:
    """It has records, Philox, a collective and ZEROS."""
    return """
    points(UNIT_POS).noise = Philox(7, UNIT_POS).uniform();
    const float sum = block_sum(points(UNIT_POS).x);
    if (!UNIT_POS) total() += sum;
    """


MODULE = """
__device__ int offset = 5;
template <class Value> __global__ void fill(Value* x) { x[threadIdx.x] = offset; }
extern "C" __global__ void other(float* x) { x[0] = 1; }
"""


def filler():
    return RawModule(code=MODULE, name_expressions=["fill<int>"]).get_function("fill<int>")


def fresh(kernel):
    """As another process would have it, with nothing loaded."""
    return pickle.loads(pickle.dumps(kernel))


def kinds_in(path):
    return {entry.part[0] for entry in bundle_file.read(path).entries}


def target_of(backend):
    if backend.name == "cpu":
        return "cpu"
    import cupy

    return f"sm_{cupy.cuda.Device().compute_capability}"


def launch(backend, kernel, *args):
    """On this back end alone: the recorded one's `run` also needs the CPU's code."""
    arrays = [backend.array(arg) for arg in args]
    result = kernel((1,), (2,), arrays) if isinstance(kernel, RawKernel) else kernel(*arrays)
    return backend.numpy(arrays[0] if result is None else result).tolist()


@pytest.fixture(autouse=True)
def path(tmp_path, monkeypatch):
    monkeypatch.setattr(bundled, "_entries", {})
    monkeypatch.setattr(bundled, "_bundles", {})
    return tmp_path / "kernels.cubepack"


@pytest.fixture
def remove_compilers(monkeypatch):
    def no_nvrtc():
        raise BackendError("NVRTC could not be loaded")

    def remove():
        monkeypatch.setenv("CXX", "no-such-compiler")
        monkeypatch.setattr(nvrtc, "toolkit", no_nvrtc)

    return remove


def test_what_numpy_arrays_warmed_up_runs_with_no_compiler(backend, path, remove_compilers):
    # The CPU takes rows of three as dense, and CUDA cannot move them in vectors.
    rows, x = np.arange(8, dtype=f32).reshape(2, 4), np.zeros(2, f32)
    warm, bound, fill = fresh(double), Batch([bump.bind(x)]), filler()
    warm(rows[:, :3])
    with cubepack.export(path, targets=[target_of(backend)]):
        (thread := threading.Thread(target=warm, args=(rows[:, :3],))).start()
        thread.join()
        bound()
        fill((1,), (2,), (np.zeros(2, i32),))
    assert x.tolist() == [1, 1] and os.listdir(path.parent) == [path.name]

    cubepack.load(path)
    remove_compilers()
    results = [
        launch(backend, fresh(double), rows[:, :3]),
        launch(backend, fresh(bump), np.zeros(5, f32)),
        launch(backend, filler(), np.zeros(2, i32)),
    ]
    assert results == [[[0, 2, 4], [8, 10, 12]], [1] * 5, [5, 5]] or not backend.executes
    with pytest.raises(BackendError, match=r"double\(\) with T = f64, .* is not in .*kernels.cubepack.* Export again"):
        launch(backend, fresh(double), rows.astype(f64))


def test_every_kind_of_kernel_is_served(backend, path, remove_compilers):
    def results(array, fetch, members):
        twice, total, mixed = map(fresh, (double, summed, everything))
        lists = [twice.foreach([array(np.ones(4, f32)) for _ in range(count)]) for count in members]
        sums = [total(array(np.ones(size, f32))) for size in (8, 1 << 19)]  # the second has a workspace
        points = array(np.array([(1, 0), (2, 0)], [("x", f32), ("noise", f32)]))
        arrays = [*(each[-1] for each in lists), *sums, mixed(points), points]
        return [fetch(each).tolist() for each in arrays]

    with cubepack.export(path, targets=[target_of(backend)]):
        doubled, *expected = results(np.asarray, np.asarray, members=[1])  # a lone member needs no table
    assert expected[:3] == [8, 1 << 19, 3] and all(0 < noise < 1 for _, noise in expected[3])
    cubepack.load(path)
    remove_compilers()
    served = results(backend.array, backend.numpy, members=[1, 3, 200])
    assert served == [[2] * 4, doubled, doubled, *expected] or not backend.executes


@pytest.mark.cpu
def test_only_foreach_brings_tables_and_for_every_variant(path, remove_compilers):
    twice, x = fresh(double), np.ones(4, f32)
    with cubepack.export(path, targets=["cpu"]):
        twice(x)
    assert kinds_in(path) == {"variant"}
    cubepack.load(path)
    with cubepack.export(later := path.with_name("later"), targets=["cpu"]):
        twice(x)
        twice.foreach([])
    assert kinds_in(later) == {"variant", "table"}
    remove_compilers()
    with pytest.raises(BackendError, match=r"double\(\) with T = f32, under foreach is not in"):
        fresh(double).foreach([x, x])


def test_a_warm_up_on_contiguous_arrays_serves_every_view(backend, path, remove_compilers):
    whole = np.arange(12 * 16 * 40, dtype=f32).reshape(12, 16, 40) % 251
    with cubepack.export(path, targets=[target_of(backend)]):
        fresh(placed)(whole, whole), fresh(summed)(whole), fresh(bump).using(block=64)(np.zeros(2, f32))
    cubepack.load(path)
    remove_compilers()
    place, total = fresh(placed), fresh(summed)

    def same(got, expected):
        assert not backend.executes or np.array_equal(backend.numpy(got), expected)

    tall = np.ones((1 << 14, 16), f32)  # its columns are summed in vectors, with a workspace
    views = [whole[1:, 2:-3, 1:], whole.transpose(2, 0, 1), whole[::-1, ::2].T, whole[0].T, whole[0, 0, ::3], tall]
    for view in [*views, whole[:, :0]]:
        for kernel in (place, place.using(block=(32, 32), address_type=cubepack.AddressType.U64)):
            out = backend.array(np.zeros_like(view))
            kernel(backend.array(view), backend.array(view[..., :1]), out)
            same(out, view + view[..., :1] + 2 * np.arange(view.size, dtype=f32).reshape(view.shape))
        for axis in (None, 0, -1, (0, -1))[: 3 + (view.ndim > 1)]:
            same(total(backend.array(view), axis=axis), view.sum(axis))
    assert launch(backend, fresh(bump).using(block=1024), np.zeros(2, f32)) == [1, 1] or not backend.executes
    with pytest.raises(BackendError, match="rank 4"):
        place(*[backend.array(np.zeros((4,) * 4, f32)[:3, :3, :3, :3])] * 2)


def test_constants_and_signatures_are_in_the_key(backend, path, remove_compilers):
    def make(kind=Const[float], order=InOut[f32, N], **options):
        return Kernel("k", {"x": order, "C": kind}, "x(i) = C;", **{"over": "x", **options})

    def run(kernel, constant):
        return kernel(backend.array(np.zeros(2, f32)), constant)

    with cubepack.export(path, targets=[target_of(backend)]):
        make()(np.zeros(2, f32), 0.0)
    cubepack.load(path)
    remove_compilers()
    run(make(), 0.0)
    others = [make(Const[int]), make(order=Out[f32, N]), make(over="N - 1"), make(preamble="//")]
    for kernel, constant in [(make(), -0.0), *((each, 0) for each in others)]:
        with pytest.raises(BackendError, match="is not in"):
            run(kernel, constant)


def test_a_change_to_our_own_headers_leaves_a_bundle_usable(backend, path, tmp_path):
    script = """
        import cubepack
        from cubepack.symbols import N
        from tests import conftest
        k = Kernel("k", {"x": InOut[f32, N]}, "x(UNIT_POS) = block_sum(1.0f);", grid=1, block="N",
                   preamble='#include "cubepack/philox.h"')
        x = np.zeros(2, f32)
        if sys.argv[1] == "export":
            with cubepack.export(sys.argv[2], [sys.argv[3]]):
                k(x)
        else:
            assert cubepack.__file__.startswith(sys.argv[1])
            cubepack.load(sys.argv[2])
            k(x if sys.argv[3] == "cpu" else conftest.DeviceBackend().array(x))
    """
    processes.run(script, "export", path, target_of(backend))
    shutil.copytree(Path(cubepack.__file__).parent, later := tmp_path / "cubepack")
    for header in later.rglob("*.h"):
        header.write_text(f"// a later release\n{header.read_text()}")
    moved = f"import sys; sys.path.insert(0, {str(tmp_path)!r})"
    command = [sys.executable, "-c", moved + processes._PRELUDE + textwrap.dedent(script), tmp_path, path]
    done = subprocess.run([*command, target_of(backend)], cwd=processes.ROOT, capture_output=True, text=True)
    assert (done.returncode, "compiled k" in done.stderr) == (0, False), done.stderr


def test_code_of_another_revision_yields_to_a_compiler(backend, path, remove_compilers, monkeypatch, caplog):
    def comes_from(revision):
        monkeypatch.setattr(bundled, "_entries", {})
        bundle_file.write(path, "9", [entry._replace(revision=revision) for entry in entries])
        cubepack.load(path)
        caplog.clear()
        launch(backend, fresh(bump), np.zeros(2, f32))
        return "a bundle" if "from a bundle" in caplog.text else "the compiler"

    with cubepack.export(path, targets=[target_of(backend)]):
        bump(np.zeros(2, f32))
    entries, now = bundle_file.read(path).entries, bundled.REVISION
    caplog.set_level(logging.DEBUG, "cubepack")
    assert [*map(comes_from, (now, now - 1, now + 1))] == ["a bundle", "the compiler", "the compiler"]
    remove_compilers()
    assert comes_from(now - 1) == "a bundle"
    with pytest.raises(BackendError, match="from a later release"):
        comes_from(now + 1)


def test_older_code_with_a_listed_fault_is_refused(backend, path, remove_compilers):
    flag = Kernel("flag", {"r": InOut[T, N]}, "r(i).n = r(i).b ? 1 : 0;", over="r")
    records = np.zeros(2, np.dtype([("n", i32), ("b", bool)], align=True))
    with cubepack.export(path, targets=[target_of(backend)]):
        flag(records)
    bundle_file.write(path, "0.1.0", [entry._replace(revision=0) for entry in bundle_file.read(path).entries])
    cubepack.load(path)
    remove_compilers()
    with pytest.raises(BackendError, match=r"a record's bool .* Export it again"):
        fresh(flag)(backend.array(records))


def check_shipped(backend, bundle):
    program = runpy.run_path(str(SHIPPED / "program.py"))
    cubepack.load(SHIPPED / bundle)
    program["on_host"]() if backend.name == "cpu" else program["on_cuda"](compares=backend.executes)


@pytest.mark.skipif(platform.machine() != "x86_64", reason="it holds code for x86-64")
@pytest.mark.parametrize("bundle", ["migrated.cubepack", "format_2.cubepack"])
def test_stored_machine_code_serves_with_no_compiler(backend, bundle, remove_compilers, monkeypatch):
    if target_of(backend) < "sm_90" and len(target_of(backend)) == 5:
        pytest.skip("it holds code for sm_90")
    if "gpusim" in sys.modules:  # the stand-in driver executes only PTX
        monkeypatch.setattr(nvrtc, "best_machine_code", lambda arch, targets: None)
    remove_compilers()
    check_shipped(backend, bundle)


def test_format_1_loads_and_names_the_migration(backend, remove_compilers):
    check_shipped(backend, "format_1.cubepack")
    remove_compilers()
    with pytest.raises(BackendError, match=r"axpy\(\) is in .*format_1.cubepack, .* format 1.*scripts/migrate-bundle"):
        check_shipped(backend, "format_1.cubepack")


def test_device_arrays_warm_up_for_the_cpu_too(cuda, path, remove_compilers):
    with cubepack.export(path, targets=["cpu"]):
        bump(cuda.array(np.zeros(2, f32)))
    cubepack.load(path)
    fresh(bump)(cuda.array(np.zeros(2, f32)))  # what it lacks is compiled
    remove_compilers()
    fresh(bump)(x := np.zeros(2, f32))
    assert x.tolist() == [1, 1]
    with pytest.raises(BackendError, match=rf"exported only for .*; add '{target_of(cuda)}'"):
        fresh(bump)(cuda.array(x))


def test_a_tuned_kernel_ships_its_candidates(backend, path, remove_compilers, monkeypatch):
    tuned = double.autotune({"block": (2048, 64, 512)})
    with cubepack.export(path, targets=[target_of(backend)]):
        tuned.foreach([np.zeros(2, f32)])
    cubepack.load(path)
    remove_compilers()
    monkeypatch.setenv("CUBEPACK_CACHE_DIR", str(path.parent / "empty"))
    assert launch(backend, fresh(tuned), np.ones(2, f32)) == [2, 2] or not backend.executes
    doubled = fresh(tuned).foreach([backend.array(np.ones(2, f32))] * 2)
    assert backend.numpy(doubled[1]).tolist() == [2, 2] or not backend.executes
    # Only CUDA code has launch bounds.
    bounds = {entry.part[2] for entry in bundle_file.read(path).entries if entry.part[0] == "table"}
    assert bounds == ({None} if backend.name == "cpu" else {None, 256, 512})


def test_changed_code_is_never_stale_and_moved_code_is_found(backend, path, remove_compilers):
    def scaled(folder, body="x(i) = FACTOR;", **options):
        given = {"include_dirs": [folder], "options": [f"-I{folder}", "-DSPARE=1"], **options}
        return Kernel("scaled", {"x": InOut[f32, N]}, body, over="x", preamble='#include "outer.h"', **given)

    (home := path.parent / "author").mkdir()
    (home / "outer.h").write_text('#include "inner.h"\n')
    (home / "inner.h").write_text("#define FACTOR 3\n")
    x = np.zeros(2, f32)
    with cubepack.export(path, targets=[target_of(backend)]):
        scaled(home)(x)
    cubepack.load(path)
    remove_compilers()
    moved = home.rename(path.parent / "user")
    assert launch(backend, scaled(moved), x) == [3, 3] or not backend.executes
    changed = [scaled(moved, "x(i) = FACTOR + 1;"), scaled(moved, options=[f"-I{moved}", "-DSPARE=2"])]
    for kernel in [*changed, None]:
        if kernel is None:
            (moved / "inner.h").write_text("#define FACTOR 4\n")
        with pytest.raises(BackendError, match="the source, the options or a header"):
            launch(backend, kernel or scaled(moved), x)


@pytest.mark.cpu
@pytest.mark.skipif(platform.machine() != "x86_64", reason="it asks for an extension of x86-64")
def test_cpu_code_does_not_count_on_this_processor(path):
    body = "#if defined(__AVX__) || !defined(__SSE4_2__)\nx(i) = 1;\n#else\nx(i) = 2;\n#endif"
    probe, x = Kernel("probe", {"x": InOut[f32, N]}, body, over="x", options=["-march=native"]), np.zeros(1, f32)
    with cubepack.export(path, targets=["cpu"]):
        probe.lower(x)
    cubepack.load(path)
    probe(x)
    assert x[0] == 2


@pytest.mark.cpu
@pytest.mark.parametrize(
    ("arch", "machine_code", "ptx"),
    [
        ("sm_75", None, None),
        ("sm_80", "sm_80", "sm_80"),
        ("sm_87", None, "sm_86"),
        ("sm_89", "sm_86", "sm_86"),
        ("sm_90", "sm_90a", "sm_86"),
        ("sm_103", "sm_100f", "sm_86"),
        ("sm_120", None, "sm_86"),
    ],
)
def test_which_code_a_card_takes(arch, machine_code, ptx):
    targets = ["x86-64-v2", "sm_80", "sm_86", "sm_90a", "sm_100f"]
    assert (best_machine_code(arch, targets), best_ptx(arch, targets)) == (machine_code, ptx)


@pytest.mark.gpu
def test_a_later_card_runs_the_ptx(cuda, path, remove_compilers):
    with cubepack.export(path, targets=["sm_75"]):
        bump(np.zeros(2, f32))
        filler()((1,), (2,), (np.zeros(2, i32),))
    cubepack.load(path)
    remove_compilers()
    assert launch(cuda, fresh(bump), np.zeros(2, f32)) == [1, 1]
    assert launch(cuda, filler(), np.zeros(2, i32)) == [5, 5]


@pytest.mark.cpu
def test_a_bad_file_is_refused_and_nothing_of_it_is_kept(path):
    whole = FIXTURE.read_bytes()
    sealed = b"cubepack bundle 1\n" + struct.pack("<Q32s", 3, hashlib.sha256(b"[]\n").digest()) + b"[]\n"
    cases = [
        *((whole[:size], "is truncated") for size in (1, 16, 17, 18, 40, 58, 200, len(whole) - 1)),
        (b"", "not a cubepack bundle: it is empty"),
        (b"PK\x03\x04" + whole, "not a cubepack bundle: it starts with b'PK"),
        (whole.replace(b"bundle 1", b"bundle 3", 1), "format 3, but this cubepack reads 1 to 2; upgrade"),
        (whole[:-9] + bytes([whole[-9] ^ 1]) + whole[-8:], "is damaged"),
        (whole + b"\n", "is damaged"),
        (sealed, "its index cannot be read"),
    ]
    for content, message in cases:
        path.write_bytes(content)
        with pytest.raises(ValueError, match=f"kernels.cubepack .*{message}"):
            cubepack.load(path)
    assert not bundled._entries and not bundled._bundles
    with pytest.raises(FileNotFoundError):
        cubepack.load(path.with_name("absent"))


@pytest.mark.cpu
def test_a_failed_export_leaves_the_old_file(path, monkeypatch):
    def full_disk(descriptor):
        raise OSError("no space")

    def nested():
        with cubepack.export(path, ["cpu"]):
            pass

    x = np.zeros(2, f32)
    hidden = Kernel("hidden", {"x": InOut[f32, N]}, "", over="x", preamble="#if 0\n#include UNKNOWN(h)\n#endif")
    shutil.copy(FIXTURE, path)
    monkeypatch.setattr(os, "fsync", full_disk)
    for warm_up, error, message in [
        (lambda: (bump(x), 1 / 0), ZeroDivisionError, "zero"),
        (lambda: bump(x), OSError, "no space"),
        (lambda: bump(x.astype(f64)), TypeError, r"bump\(\): x"),
        (lambda: hidden(x), ValueError, "a macro that could not be followed"),
        (lambda: None, ValueError, "used no kernel"),
        (nested, RuntimeError, "another export"),
    ]:
        with pytest.raises(error, match=message), cubepack.export(path, ["cpu"]):
            warm_up()
        assert os.listdir(path.parent) == [path.name] and path.read_bytes() == FIXTURE.read_bytes()


@pytest.mark.cpu
def test_bad_arguments_are_refused_before_the_warm_up(path):
    for where, targets, error, message in [
        (path, "cpu", TypeError, "must be a sequence"),
        (path, ["hopper"], ValueError, "not 'hopper'"),
        (path, [], ValueError, "is empty"),
        (path / "below", ["cpu"], FileNotFoundError, "does not exist"),
        (path.parent, ["cpu"], IsADirectoryError, "is a folder"),
    ]:
        with pytest.raises(error, match=message), cubepack.export(where, targets):
            pytest.fail("the block ran")
