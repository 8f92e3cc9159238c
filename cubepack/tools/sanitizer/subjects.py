"""What an executable was built from, as source for the CPU that tells the sanitizer a little more."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple

from ...backends.base import RawProgram, Unit
from ...backends.cpu.raw import unit_for
from ...codegen.compute_kernel import ComputeKernel, outline_of
from ...codegen.dialect import Dialect
from ...codegen.parts import Body, Item, SharedMemory
from ...codegen.raw_parameters import Parameter
from ...codegen.raw_source import RawSource
from ...codegen.shared_arrays import first_extent
from ...codegen.text import Origin, line_directive, split_capital_macros
from ...elements import u8
from ...errors import BackendError

SHARED_GAP = 4096  # bytes between the arrays of `shared=`; it leaves each in its banks


class Subject(NamedTuple):
    unit: Unit
    entry: str
    per_thread: bool  # else it loops over elements
    parameter_sizes: list[int]
    start: Origin  # where to blame what is on no line of the user's
    tensors: tuple[str, ...] = ()  # their names, in the order of their bindings
    shared_gaps: int = 0  # the bytes that setting the arrays of `shared=` apart has added
    pointers: tuple[tuple[int, Parameter], ...] = ()  # a raw kernel's, with their positions
    variable: Callable[[str], Any] | None = None  # finds a raw program's own copy of one


def subject_of(name: str, origin: Any) -> Subject:
    if isinstance(origin, ComputeKernel):
        return _generated(name, origin)
    if origin is None:
        raise BackendError(f"{name}() cannot be sanitized, since its source is not known")
    return _raw(name, *origin)


def _generated(name: str, kernel: ComputeKernel) -> Subject:
    outline = outline_of(kernel)
    body = _with_shared_apart(replace(kernel.body, checked=True), outline.origin)
    source = str(replace(kernel, dialect=Dialect.CPU, body=body))
    return Subject(
        _with_returns_marked(Unit(name, source, split_capital_macros(kernel.options)[1], kernel.include_dirs)),
        "cubepack_entry",
        not outline.loops,
        outline.parameter_sizes,
        outline.origin,
        tensors=tuple(buffer.name for buffer in outline.buffers),
        shared_gaps=SHARED_GAP * len(kernel.body.shared[1:]),
    )


def _raw(name: str, program: RawProgram, source: RawSource, parameters: tuple[Parameter, ...]) -> Subject:
    if source.path is not None:
        raise BackendError(f"{name}() cannot be sanitized, since {source.path} is code for a GPU; pass code= instead")
    return Subject(
        _with_returns_marked(unit_for(source, name)),
        "cubepack_entry_0",
        True,
        [each.size for each in parameters],
        Origin("kernel.cu", 1),
        pointers=tuple((position, each) for position, each in enumerate(parameters) if each.is_pointer),
        variable=program.variable,
    )


def _with_returns_marked(unit: Unit) -> Unit:
    """From the first `#line` on, which is where the user's code starts. Marks in our own headers would only be slow."""
    return unit._replace(source=unit.source.replace("\n#line ", '\n#include "cubepack/sanitized_returns.h"\n#line ', 1))


def _with_shared_apart(body: Body, start: Origin) -> Body:
    """Puts gaps between the arrays of `shared=`, so that a pointer that runs off one does not land in the next."""
    arrays: list[SharedMemory] = []
    declared = ""
    for array in body.shared:
        if arrays:
            arrays.append(SharedMemory(f"sanitizer_gap_{len(arrays)}", Item(u8), (SHARED_GAP,)))
        size = f"size_t({first_extent(array)}) * {array.row_bytes}"
        place = f"cubepack_shared + cubepack_shared_{len(arrays)}"
        declared += f'::cubepack_declare_shared("{array.name}", {place}, {size}, {array.item.size});'
        arrays.append(array)
    return replace(body, shared=tuple(arrays), code=f"{declared}\n{line_directive(start)}\n{body.code}")
