"""A kernel's buffers in C++, and where their metadata is in Info."""

from collections.abc import Sequence
from typing import NamedTuple

from .._native.values.info import Info
from ..elements import name_of
from .headers import with_headers_inlined
from .parts import Binding


class Buffer(NamedTuple):
    binding: Binding
    name: str
    written: bool

    @property
    def element(self) -> str:
        return ("::" if self.written else "const ::") + name_of(self.binding.item.elem)

    @property
    def pointer(self) -> str:
        return f"cubepack_buffer_{self.binding.position}"

    @property
    def map(self) -> str:
        return f"cubepack_map_{self.binding.position}"


class Places(NamedTuple):
    """C++ for where a buffer's metadata is in Info."""

    length: str
    shape: str
    strides: str


def places_of(buffers: Sequence[Buffer], info: Info) -> list[Places]:
    total = sum(buffer.binding.rank or 0 for buffer in buffers)
    places, axis = [], 0
    for buffer in buffers:
        shape, strides = (f"cubepack_info.dynamic_meta + {at}" for at in (axis, total + axis))
        length = f"cubepack_info.static_meta[{info.metadata.len_index(buffer.binding.position)}]"
        places.append(Places(length, shape, strides) if total else Places(length, "nullptr", "nullptr"))
        axis += buffer.binding.rank or 0
    return places


def tensor_code(buffer: Buffer, places: Places, lead: int = -1) -> tuple[str, str]:
    """The type of a buffer's tensor, and an expression for it."""
    binding, width = buffer.binding, buffer.binding.item.vectorization
    start = f"{buffer.pointer}, {binding.position}, {places.length}"
    if binding.rank is None:
        kind = f"::cubepack::Tensor<{buffer.element}, 1, {width}>"
        return kind, f"::cubepack::plain_array<{buffer.element}, {width}>({start})"
    # Only for bool, where it saves a read: an `Out` and an `InOut` are otherwise of one type.
    fresh = ", true, true" if binding.exclusive and binding.item.elem.kind == "b" else ""
    kind = f"::cubepack::Tensor<{buffer.element}, {binding.rank}, {width}, {lead}{fresh}>"
    tensor = f"{kind}({start}, {places.shape}, {places.strides})"
    if binding.tensor_map is None:
        return kind, tensor
    return f"::cubepack::Mapped<{kind}>", f"::cubepack::Mapped<{kind}>({tensor}, &{buffer.map})"


def mapped(buffers: Sequence[Buffer]) -> list[Buffer]:
    """Those whose tensor maps follow Info among the parameters."""
    return [buffer for buffer in buffers if buffer.binding.tensor_map is not None]


def mapped_header() -> str:
    return with_headers_inlined('#include "cubepack/mapped_tensor.h"')
