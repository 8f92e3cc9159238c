"""Each family of instructions against its reference, on the CPU and on a card."""

import functools
import re
from pathlib import Path

import numpy as np
import pytest

import cubepack

from .hopper import gemms, matrices, scalar, tma, waits, wgmma
from .hopper.cases import Out, TensorMap

pytestmark = pytest.mark.slow

FOLDER = Path(__file__).parent / "hopper"
BUILDERS = (
    *(scalar.scalar, matrices.mma, wgmma.wgmma, tma.tma, tma.transpose, gemms.gemm_mma, gemms.gemm_wgmma),
    *(waits.cp_async, waits.barriers, waits.cluster, waits.grid),
)
POINTED_TO = {"u8": np.uint8, "u16": np.uint16, "u64": np.uint64, "int": np.int32, "float": np.float32}
TYPE_BYTE, TYPES_WITH_NO_DTYPE = 112, {"f32_ftz": 10, "tf32": 11}  # see include/cubepack/tensor_map_abi.h

with np.errstate(all="ignore"):
    CASES = [case for build in BUILDERS for case in build()]


@functools.cache
def module_of(file, cooperative):
    code, options = (FOLDER / file).read_text(), (f"-I{FOLDER}", *["-arch=sm_90a"] * ("wgmma" in file))
    return cubepack.RawModule(code=code, options=options, enable_cooperative_groups=cooperative)


def array_of(value):
    value = value.tensor if isinstance(value, TensorMap) else value
    return value.initial.copy() if isinstance(value, Out) else value


def as_passed(case, name, array):
    """A view with the type that the kernel's parameter points to, or with the shape of the tensor."""
    if isinstance(array, int):
        return array
    if isinstance(spec := case.args[name], TensorMap):
        return np.lib.stride_tricks.as_strided(array, spec.dims[::-1], (*spec.strides[::-1], array.itemsize))
    source = (FOLDER / case.file).read_text()
    starts = [source.find(f" {each}") for each in (f"{case.kernel}(", case.kernel.partition("_")[0] + "_##")]
    pointed_to = re.search(rf"(\w+)\* {name}\b[^;{{]*{{", source[max(*starts, 0) :]) or re.search(
        rf"(\w+)\* {name}\b", source
    )
    return array.reshape(-1).view(POINTED_TO.get(pointed_to[1], np.uint32))


def map_of(spec, tensor):
    rank, on_cpu = len(spec.dims), isinstance(tensor, np.ndarray)
    options = {"steps": spec.steps[:rank][::-1], "l2_promotion": spec.l2_promotion, "nan_fill": spec.nan_fill}
    mapped = cubepack.TensorMap(spec.box[::-1], spec.swizzle, **options).of(tensor)
    if on_cpu and spec.dtype in TYPES_WITH_NO_DTYPE:
        raw = np.frombuffer(bytearray(bytes(mapped)), np.uint8)
        raw[TYPE_BYTE] = TYPES_WITH_NO_DTYPE[spec.dtype]
        return raw.view("V128")[0]
    if spec.in_memory:
        room = np.zeros(256, np.uint8)
        raw = room[-room.ctypes.data % 64 :][:128]
        raw[:] = np.frombuffer(bytes(mapped), np.uint8)
        return raw if on_cpu else pytest.importorskip("cupy").asarray(raw)
    return mapped


def check(case, run):
    def launch(*given):
        args = [
            map_of(spec, each) if isinstance(spec, TensorMap) else each
            for spec, each in zip(case.args.values(), given, strict=True)
        ]
        kernel = module_of(case.file, case.cooperative).get_function(case.kernel)
        kernel(
            case.grid, case.block, args, shared_mem=case.shared, **({"cluster": case.cluster} if case.cluster else {})
        )

    arrays = {name: array_of(value) for name, value in case.args.items()}
    run(launch, *(as_passed(case, *each) for each in arrays.items()))
    with np.errstate(all="ignore"):
        references = case.reference() if case.reference else {}
    if not references:  # only a card can say what is right, but something must have been written
        outs = {name: value.initial for name, value in case.args.items() if isinstance(value, Out)}
        assert all(arrays[name].tobytes() != initial.tobytes() for name, initial in outs.items()) and outs
    for name, reference in references.items():
        known = ~np.ma.getmaskarray(reference)
        actual, expected = arrays[name][known], np.ma.getdata(reference)[known]
        assert actual.dtype == expected.dtype and known.any()
        if actual.dtype.kind in "iu":
            np.testing.assert_array_equal(actual, expected)
        else:
            np.testing.assert_allclose(actual.astype(float), expected.astype(float), rtol=0, atol=case.tolerance)


@pytest.mark.parametrize("case", CASES, ids=lambda case: case.name)
def test_the_case_runs_and_matches_its_reference(run, case):
    check(case, run)


def is_watched(case):
    """One case of each kernel that waits, but of the many `wgmma` ones only three. The rest cost a compile each."""
    if case.file == "wgmma.cu":
        return case.name.endswith("swizzle_128") and case.kernel.endswith(("n32_ss", "ta_tb", "rs_tb"))
    # One reads an mbarrier's own bytes, and the other's map is in memory, where the sanitizer cannot move it.
    return case.file not in ("scalar.cu", "mma.cu") and case.kernel not in ("phases", "load_2d_map_in_memory")


WATCHED = {
    (case.file, case.kernel): case for case in CASES if is_watched(case) and case.reference and case.grid[0] < 100
}


@pytest.mark.cpu
@pytest.mark.parametrize("case", WATCHED.values(), ids=lambda case: case.name)
def test_the_sanitizer_finds_nothing_wrong_with_the_case(case):
    with cubepack.sanitize():
        check(case, lambda launch, *args: launch(*args))
