"""What an executable was built from, as source for the CPU that tells the sanitizer a little more."""

import re
from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple

from ...backends.base import RawProgram, Unit
from ...backends.cpu.raw import unit_for
from ...codegen.compute_kernel import ComputeKernel
from ...codegen.dialect import Dialect
from ...codegen.parts import Body, Item, SharedMemory
from ...codegen.raw_parameters import Parameter
from ...codegen.raw_source import RawSource
from ...codegen.text import COMMENT, LITERAL, Origin, line_directive, split_capital_macros
from ...elements import u8
from ...errors import BackendError

SHARED_GAP = 4096  # bytes between the arrays of `shared=`; it leaves each in its banks

_BARE_RETURN = rf"(?s){COMMENT}|{LITERAL}|(\breturn\s*;)"
_OWN_INCLUDE = r'(?m)^\s*#\s*include\s*"'


class Subject(NamedTuple):
    unit: Unit
    entry: str
    per_thread: bool  # else it loops over elements
    parameter_sizes: list[int]
    start: Origin  # where to blame what is on no line of the user's
    any_exit: bool  # some `return` may be in a header, where it is not marked
    tensors: tuple[str, ...] = ()  # by binding
    shared_gaps: int = 0
    pointers: tuple[tuple[int, Parameter], ...] = ()  # a raw kernel's, with their positions
    variable: Callable[[str], Any] | None = None  # finds a raw program's own copy of one


def subject_of(name: str, origin: Any) -> Subject:
    if isinstance(origin, ComputeKernel):
        return _generated(name, origin)
    if origin is None:
        raise BackendError(f"{name}() cannot be sanitized, since its source is not known")
    return _raw(name, *origin)


def _generated(name: str, kernel: ComputeKernel) -> Subject:
    body, scaffold = kernel.body, kernel.body._scaffold
    start = scaffold.code_origin if scaffold else Origin(f"<body of {kernel.kernel_name}>", 1)
    watched = replace(body, code=_marked(body.code), preamble=_marked(body.preamble), checked=True)
    source = str(replace(kernel, dialect=Dialect.CPU, body=_with_shared_apart(watched, start)))
    return Subject(
        Unit(name, source, split_capital_macros(kernel.options)[1], kernel.include_dirs),
        "cubepack_entry",
        not (scaffold and scaffold.loop),
        kernel._parameter_sizes(),
        start,
        bool(re.search(_OWN_INCLUDE, f"{body.preamble}\n{body.code}")),
        tensors=tuple(buffer.name for buffer in kernel._buffers()),
        shared_gaps=SHARED_GAP * len(body.shared[1:]),
    )


def _raw(name: str, program: RawProgram, source: RawSource, parameters: tuple[Parameter, ...]) -> Subject:
    if source.path is not None:
        raise BackendError(f"{name}() cannot be sanitized, since {source.path} is code for a GPU; pass code= instead")
    return Subject(
        unit_for(source._replace(code=_marked(source.code)), name),
        "cubepack_entry_0",
        True,
        [each.size for each in parameters],
        Origin("kernel.cu", 1),
        bool(re.search(_OWN_INCLUDE, source.code)),
        pointers=tuple((position, each) for position, each in enumerate(parameters) if each.is_pointer),
        variable=program.variable,
    )


def _marked(code: str) -> str:
    """A barrier does not wait for a thread that returns, but one that only goes around it is a mistake."""
    return re.sub(_BARE_RETURN, lambda at: f"{{ ::cubepack_leave_early(); {at[1]} }}" if at[1] else at[0], code)


def _with_shared_apart(body: Body, start: Origin) -> Body:
    """So that a pointer that runs off one array does not land in the next."""
    arrays: list[SharedMemory] = []
    declared = ""
    for array in body.shared:
        if arrays:
            arrays.append(SharedMemory(f"sanitizer_gap_{len(arrays)}", Item(u8), (SHARED_GAP,)))
        size = f"size_t({array._rows or array.shape[0]}) * {array.row_bytes}"
        place = f"cubepack_shared + cubepack_shared_{len(arrays)}"
        declared += f'::cubepack_declare_shared("{array.name}", {place}, {size}, {array.item.size});'
        arrays.append(array)
    return replace(body, shared=tuple(arrays), code=f"{declared}\n{line_directive(start)}\n{body.code}")
