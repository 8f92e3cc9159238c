"""Dropping the findings that a user has judged harmless."""

import numpy as np
import pytest

import cubepack
from cubepack import SanitizerError

pytestmark = pytest.mark.cpu

careless = cubepack.RawKernel(
    """extern "C" __global__ void careless(int* x, int shift, int last) {
        volatile __shared__ int s[64];
        const int t = threadIdx.x;
        s[t] = s[t + 32] = 1 + (t >> shift) / 99;
        for (int gap = 32; gap; gap /= 2) s[t] += s[t + gap];
        if (t == 0) x[last] = s[0];
    }""",
    "careless",
)


def run(ignore, shift=0, last=0):
    x = np.zeros(1, np.int32)
    with cubepack.sanitize(ignore=ignore):
        careless(1, 32, (x, shift, last))
    return x[0]


def is_race(finding):
    return finding.kind == "race"


def test_a_launch_whose_findings_are_all_ignored_gives_its_result():
    assert run(is_race) == 64


def test_the_others_are_still_raised():
    with pytest.raises(SanitizerError) as caught:
        run(is_race, shift=32)
    assert [(finding.kind, finding.route) for finding in caught.value.findings] == [("arithmetic", "source")]


def test_a_finding_that_ended_the_launch_stays():
    with pytest.raises(SanitizerError, match="cannot be ignored") as caught:
        run(lambda _: True, last=1)
    assert [finding.kind for finding in caught.value.findings] == ["out-of-bounds"]


def test_it_must_be_a_function():
    with pytest.raises(TypeError, match="ignore must be a function"):
        cubepack.sanitize(ignore=["race"])
