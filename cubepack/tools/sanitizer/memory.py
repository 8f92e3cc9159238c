"""The memory of a sanitized launch.

An address does not say which array it was made from. So arrays that overlap are copied together, and the copies
are set so far apart that an index that runs off one lands in nothing.
"""

import ctypes
import mmap
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

PRIVATE, GLOBAL, SHARED = range(3)  # as in csrc/sanitizer/sanitizer.h

_MOAT = 1 << 37  # that no 32-bit index crosses, with items of 16 bytes
_ALL_MOATS = 1 << 43
_NO_RESERVE = 0x4000  # Linux's MAP_NORESERVE
_DEVICE_ALIGNMENT = 256

_mprotect = ctypes.CDLL(None).mprotect
_mprotect.argtypes = ctypes.c_void_p, ctypes.c_size_t, ctypes.c_int
_mmap = ctypes.CDLL(None).mmap
_mmap.argtypes = ctypes.c_void_p, ctypes.c_size_t, ctypes.c_int, ctypes.c_int, ctypes.c_int, ctypes.c_long
_mmap.restype = ctypes.c_ssize_t
_munmap = ctypes.CDLL(None).munmap
_munmap.argtypes = ctypes.c_void_p, ctypes.c_size_t


class Argument(NamedTuple):
    name: str
    source: Any
    pointer: int
    shape: tuple[int, ...]
    strides: tuple[int, ...]  # in bytes
    item_size: int
    writable: bool  # the array allows it
    is_input: bool  # the kernel says that it only reads it
    unwritten: bool

    def measured(self) -> "Argument":
        """A raw launch reads only the address of records, and of CuPy's bare memory."""
        source = self.source
        if self.shape or self.item_size > 1:
            return self
        if hasattr(source, "mem") and hasattr(source, "ptr"):
            return self._replace(shape=(max(source.mem.ptr + source.mem.size - source.ptr, 0),), strides=(1,))
        if hasattr(source, "strides") and hasattr(source, "itemsize"):
            return self._replace(shape=tuple(source.shape), strides=tuple(source.strides), item_size=source.itemsize)
        return self

    @property
    def bounds(self) -> tuple[int, int]:
        if 0 in self.shape:
            return self.pointer, self.pointer
        reaches = [(extent - 1) * stride for extent, stride in zip(self.shape, self.strides, strict=True)]
        low = sum(reach for reach in reaches if reach < 0)
        return self.pointer + low, self.pointer + sum(reaches) - low + self.item_size

    def items(self, shift: int = 0) -> np.ndarray:
        """An array over its items, without broadcast axes, as they lie `shift` bytes further on."""
        kept = [(n, stride) for n, stride in zip(self.shape, self.strides, strict=True) if n != 1 and (stride or not n)]
        start, stop = self.bounds
        shape, strides = [n for n, _ in kept], [stride for _, stride in kept]
        kind = f"u{self.item_size}" if self.item_size in (1, 2, 4, 8) else f"V{self.item_size}"
        return np.ndarray(shape, kind, bytes_at(start + shift, stop - start), self.pointer - start, strides)


class Area(NamedTuple):
    """Memory that a kernel may touch."""

    name: str
    start: int
    size: int
    space: int
    unwritten: bool = False
    mask: int = 0
    item_size: int = 0  # if it is known
    arguments: tuple[Argument, ...] = ()  # where the kernel finds them
    per_thread: bool = False  # it is thread-local, so each live block has its own
    read_only: bool = False


class Group:
    """Arguments whose bounds overlap, and where their copy is."""

    def __init__(self, first: Argument) -> None:
        self.arguments = [first]
        self.start, self.stop = first.bounds
        self.shift = 0  # from the arrays to the copy

    @property
    def size(self) -> int:
        return self.stop - self.start

    @property
    def is_dense(self) -> bool:
        return any(
            each.items().nbytes == self.size and each.bounds == (self.start, self.stop) for each in self.arguments
        )

    def copied_bytes(self) -> int:
        return min(self.size, sum(each.items().nbytes for each in self.arguments))

    def host_misalignment(self) -> int:
        """How much further its allocation is from a device's boundary than it would be on a device."""
        owner = self.arguments[0].source
        while isinstance(getattr(owner, "base", None), np.ndarray):
            owner = owner.base
        start: int = owner.ctypes.data if isinstance(owner, np.ndarray) else 0
        return 0 if start % 16 else start % _DEVICE_ALIGNMENT

    def area(self, mask: int = 0) -> Area:
        moved = tuple(each._replace(pointer=each.pointer + self.shift) for each in self.arguments)
        unwritten = all(each.unwritten for each in moved)
        return Area(moved[0].name, self.start + self.shift, self.size, GLOBAL, unwritten, mask, arguments=moved)


def grouped(arguments: Sequence[Argument]) -> list[Group]:
    """Puts arguments that overlap together. Those with no items come last."""
    groups: list[Group] = []
    for argument in sorted(arguments, key=lambda each: (0 in each.shape, each.bounds)):
        start, stop = argument.bounds
        if groups and start < groups[-1].stop and start != stop:
            groups[-1].arguments.append(argument)
            groups[-1].stop = max(groups[-1].stop, stop)
        else:
            groups.append(Group(argument))
    return groups


def bytes_at(address: int, size: int) -> np.ndarray:
    return np.asarray((ctypes.c_uint8 * size).from_address(address)) if size else np.empty(0, np.uint8)


class Arena:
    """Zeroed stretches of memory with wide moats between them. A page costs nothing until it is touched."""

    def __init__(self, sizes: Sequence[int]) -> None:
        self._sizes = [(size // mmap.PAGESIZE + 2) * mmap.PAGESIZE for size in sizes]
        self._moat = min(_MOAT, _ALL_MOATS >> len(sizes).bit_length())

    def __enter__(self) -> Iterator[int]:
        """Gives the start of each stretch in turn."""
        while True:
            self._length = sum(self._sizes) + (len(self._sizes) + 1) * self._moat
            self._start = _mmap(None, self._length, 0, mmap.MAP_PRIVATE | mmap.MAP_ANONYMOUS | _NO_RESERVE, -1, 0)
            if self._start != -1:
                return self._stretches()
            if self._moat <= mmap.PAGESIZE << 4:
                raise MemoryError("the sanitizer has no address space for its copies of the arrays")
            self._moat >>= 4  # the address space is limited

    def __exit__(self, *exception: object) -> None:
        _munmap(self._start, self._length)

    def __contains__(self, address: int) -> bool:
        return bool(0 <= address - self._start < self._length)

    def _stretches(self) -> Iterator[int]:
        start = self._start + self._moat
        for size in self._sizes:
            if _mprotect(start, size, mmap.PROT_READ | mmap.PROT_WRITE):
                raise MemoryError("the sanitizer has no memory for its copies of the arrays")
            yield start
            start += size + self._moat
