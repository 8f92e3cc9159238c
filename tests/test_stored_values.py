"""Whatever the first release pickled still opens, and still works."""

import dataclasses
import pickle
from pathlib import Path

import numpy as np
import pytest

from cubepack import AddressType, Dialect, KernelLauncher, f32, i32

from .stored_values import values


@pytest.fixture(scope="module")
def stored():
    return pickle.loads((Path(__file__).parent / "fixtures" / "values_1.pickle").read_bytes())


def test_plain_values_and_errors_are_what_they_were(stored):
    fresh = values()
    for kind in ("plain", "layout launches"):
        assert stored[kind] == fresh[kind]
    assert [(type(error), error.args) for error in stored["errors"]] == [
        (next(cls for cls in type(error).__mro__ if cls.__name__ == type(error).__name__), error.args)
        for error in fresh["errors"]
    ]


def test_kernels_run(backend, stored):
    (swap, double), (raw, module) = stored["kernels"], stored["raw"]
    backend.run(swap, 3, x := np.array([1, 2], f32))
    assert backend.run(double, x).tolist() == [12, 6]
    for fill, value in ((raw, 3), (module.get_function("fill"), 4)):
        backend.run(fill, (1,), (2,), (out := np.zeros(2, i32),))
        assert out.tolist() == [value] * 2


def test_lowered_kernels_run(backend, stored):
    def launch(lowered, *arguments):
        launcher = KernelLauncher(AddressType.U32)
        for argument in arguments:
            launcher.register_scalar(argument, f32) if np.isscalar(argument) else launcher.register_tensor(argument)
        dialect = Dialect.CPU if isinstance(arguments[-1], np.ndarray) else Dialect.CUDA
        launcher.launch(dataclasses.replace(lowered, dialect=dialect), 1)

    swap, double, compiled = stored["lowered"]
    assert tuple(compiled) == (swap, b"binary", "ptx")
    backend.run(launch, swap, 3.0, x := np.array([1, 2], f32))
    backend.run(launch, double, x, out := np.zeros(2, f32))
    assert out.tolist() == [12, 6]
