"""Choosing a reader for each type of array. No library is imported here unless its arrays have shown up."""

import functools
import sys
from typing import Any

import numpy as np

from .._native.arrays.allocators import NumpyAllocator
from .._native.arrays.dynamo import untraced
from .._native.arrays.group import set_reader_chooser
from .._native.arrays.readers import Loan, NumpyReader, Reader
from ..lazy_imports import importing


class _Refusal(Reader):
    def __init__(self, cause: str) -> None:
        super().__init__(None, True)
        self.cause = cause

    def describe(self, array: Any, label: str) -> Loan:
        raise TypeError(f"{label} {self.cause}")


class _StandIns(Reader):
    """A Loan stands for an array that does not exist yet, as while JAX traces. Such a call is never submitted."""

    def describe(self, array: Loan, label: str) -> Loan:
        return array


_STAND_INS = _StandIns(None, True)
_NUMPY = NumpyReader(NumpyAllocator())
_MASKED = _Refusal("is a masked array, whose mask a kernel would ignore; pass its .filled() or its .data")


def _derives_from(cls: type, module: str, name: str) -> bool:
    return module in sys.modules and issubclass(cls, getattr(sys.modules[module], name, ()))


@functools.cache
def _foreign_reader() -> Reader:
    with importing:
        from .foreign_arrays import ForeignReader

    return ForeignReader()


@untraced
def _choose_reader(cls: type) -> Reader | None:
    if issubclass(cls, np.ndarray):
        return _MASKED if _derives_from(cls, "numpy.ma", "MaskedArray") else _NUMPY
    if issubclass(cls, int | float | complex | np.generic):
        return None
    if cls is Loan:
        return _STAND_INS
    if _derives_from(cls, "cupy", "ndarray"):
        with importing:
            from .cupy_arrays import cupy_reader

        return cupy_reader()
    if _derives_from(cls, "torch", "Tensor"):
        with importing:
            from .torch_tensors import torch_reader

        return torch_reader()
    return _foreign_reader()


set_reader_chooser(_choose_reader)
