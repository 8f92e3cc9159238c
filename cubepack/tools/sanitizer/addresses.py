"""Telling a kernel that is led to other memory by a bare address from one that only runs out of bounds."""

import ctypes
import mmap
from collections.abc import Sequence

import numpy as np

from .memory import Group, bytes_at
from .subjects import Subject

_REACH = 1 << 32  # of an access, from the address that it was made from
_MOST_TRIED = 1 << 12  # words of one array
_LOWEST_ON_DEVICE = 1 << 32

_mincore = ctypes.CDLL(None).mincore
_mincore.argtypes = ctypes.c_void_p, ctypes.c_size_t, ctypes.c_char_p


def takes_addresses(subject: Subject, given: Sequence[np.ndarray], groups: Sequence[Group]) -> str | None:
    """Names a raw kernel's pointer that is no array's, or that points to pointers, if it has one."""
    known = _pointers(groups)
    for position, parameter in subject.pointers:
        if int(given[position].view(np.uint64)[0]) not in known or parameter.spelling.count("*") > 1:
            return f"args[{position}] ({parameter.spelling})"
    return None


def holder_of(address: int, given: Sequence[np.ndarray], groups: Sequence[Group], on_device: bool) -> str | None:
    """Names the parameter or the array that holds an address near this stray one, if any does.

    No type shows a pointer in a struct, or one that travels as an integer, so they are known by being followed.
    """
    if not _is_memory(address, on_device):
        return None
    holders = [(f"args[{position}]", value) for position, value in enumerate(given)]
    for group in groups:
        if group.is_dense:
            holders.append(
                (group.arguments[0].name, bytes_at(group.start + group.shift, group.size)[-group.start % 8 :])
            )
    for name, held in holders:
        words = held[: held.size // 8 * 8].view(np.int64)
        near = set(words[(words > address - _REACH) & (words < address + _REACH)][:_MOST_TRIED].tolist())
        if any(held is value for value in given):
            near -= _pointers(groups)  # these have moved with their arrays
        if any(_is_memory(word, on_device) for word in near):
            return name
    return None


def _pointers(groups: Sequence[Group]) -> set[int]:
    return {0, *(argument.pointer for group in groups for argument in group.arguments)}


def _is_memory(address: int, on_device: bool) -> bool:
    if on_device:
        return _LOWEST_ON_DEVICE <= address < 1 << 57
    return 0 < address < 1 << 57 and _mincore(address - address % mmap.PAGESIZE, 1, ctypes.create_string_buffer(1)) == 0
