"""Each family of instructions against its reference, on the CPU and on a card."""

import functools
from pathlib import Path

import numpy as np
import pytest

from cubepack import RawModule

from .hopper import matrices, scalar, waits
from .hopper.cases import Out

FOLDER = Path(__file__).parent / "hopper"

with np.errstate(all="ignore"):
    CASES = [*scalar.scalar(), *matrices.mma(), *matrices.gemm_mma(), *waits.cp_async(), *waits.barriers()]


@functools.cache
def module_of(file):
    return RawModule(code=(FOLDER / file).read_text(), options=(f"-I{FOLDER}",))


def as_passed(case, name, value):
    """Most parameters point to bare 32-bit words, whatever those hold."""
    is_typed = case.file in ("gemm_mma.cu", "barriers.cu") or name in ("rows", "sizes", "image")
    if is_typed or (name == "out" and case.kernel.startswith("stmatrix")):
        return value
    return value.reshape(-1).view(np.uint32)


@pytest.mark.parametrize("case", CASES, ids=lambda case: case.name)
def test_the_case_matches_its_reference(run, case):
    arrays = {name: value.initial.copy() if isinstance(value, Out) else value for name, value in case.args.items()}
    kernel = module_of(case.file).get_function(case.kernel)
    run(kernel, case.grid, case.block, tuple(as_passed(case, *each) for each in arrays.items()))
    with np.errstate(all="ignore"):
        references = case.reference()
    for name, reference in references.items():
        known = ~np.ma.getmaskarray(reference)
        actual, expected = arrays[name][known], np.ma.getdata(reference)[known]
        assert actual.dtype == expected.dtype and known.any()
        if actual.dtype.kind in "iu":
            np.testing.assert_array_equal(actual, expected)
        else:
            np.testing.assert_allclose(actual.astype(float), expected.astype(float), rtol=0, atol=case.tolerance)
