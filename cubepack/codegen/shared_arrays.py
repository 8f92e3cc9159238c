"""Declaring the arrays of `shared=` in dynamic shared memory, and poisoning it in checked mode."""

from collections.abc import Iterator

from .dialect import Spellings
from .parts import Body, SharedMemory


def shared_array_lines(body: Body, spellings: Spellings) -> Iterator[str]:
    arrays = body.shared
    if body.checked and not (body._scaffold and body._scaffold.loop):  # a loop's body cannot wait
        yield "::cubepack::poison_shared();"
    if arrays:
        yield spellings.dynamic_shared.format(alignment=max(16, *(array.alignment for array in arrays)))
    end = "0"
    for k, array in enumerate(arrays):
        start, inner = f"cubepack_shared_{k}", "".join(f"[{extent}]" for extent in array.shape[1:])
        yield f"const int {start} = ({end} + {array.alignment - 1}) & -{array.alignment};"
        if array._rows or not array.shape[0]:
            cast = f"reinterpret_cast<::{array.item} (*){inner}>" if inner else f"reinterpret_cast<::{array.item}*>"
            pointer = "auto* const&" if body.checked else "auto* const"  # a type that a variable hiding it won't have
            yield f"[[maybe_unused]] {pointer} {array.name} = {cast}(cubepack_shared + {start});"
        else:
            cast = f"*reinterpret_cast<::{array.item} (*)[{array.shape[0]}]{inner}>"
            yield f"[[maybe_unused]] auto& {array.name} = {cast}(cubepack_shared + {start});"
        end = f"{start} + int({first_extent(array)}) * {array.row_bytes}"
        if body.checked:
            yield f"using cubepack_type_{array.name} [[maybe_unused]] = decltype({array.name});"
        if body.checked and array._rows:
            yield f"[[maybe_unused]] const ::i64 {rows_of(array)} = {array._rows};"


def first_extent(array: SharedMemory) -> str:
    """C++ for the array's first extent, which may vary by launch."""
    return array._rows or str(array.shape[0])


def rows_of(array: SharedMemory) -> str:
    """C++ for its first extent, in a checked body."""
    return f"cubepack_rows_{array.name}" if array._rows else str(array.shape[0])
