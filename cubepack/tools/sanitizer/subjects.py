"""What an executable was built from, as source for either route that tells the sanitizer a little more."""

import functools
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, NamedTuple, TypeVar

from ...backends.base import Artifact, RawProgram, Unit
from ...backends.cpu.instrumented import compile_instrumented
from ...backends.cpu.raw import unit_for
from ...backends.cpu.routes import by_either_route
from ...codegen.compute_kernel import ComputeKernel, outline_of
from ...codegen.dialect import Dialect
from ...codegen.parts import Body, Item, SharedMemory
from ...codegen.raw_parameters import Parameter
from ...codegen.raw_source import RawSource
from ...codegen.shared_arrays import first_extent
from ...codegen.tensor_map import MAP_BYTES
from ...codegen.text import Origin, line_directive, split_capital_macros
from ...elements import u8
from ...errors import BackendError
from ...lazy_imports import importing
from .results import Route

SHARED_GAP = 4096  # bytes between the arrays of `shared=`; it leaves each in its banks

_Result = TypeVar("_Result")


class Subject(NamedTuple):
    route: Route
    compile: Callable[[], tuple[str, Artifact]]  # with instrumentation; it gives the cache's key too
    text: str  # that is compiled, with its `#line`s; none for a PTX file
    per_thread: bool  # else it loops over elements
    parameter_sizes: list[int]
    start: Origin  # where to blame what is on no line of the user's
    entry: str = ""  # its symbol on the source route
    tensors: tuple[str, ...] = ()  # their names, in the order of their bindings
    shared_gaps: int = 0  # the bytes that setting the arrays of `shared=` apart has added
    pointers: tuple[tuple[int, Parameter], ...] = ()  # a raw kernel's, with their positions
    variable: Callable[[str], Any] | None = None  # finds a raw program's own copy of one
    marks_returns: bool = True
    guards_inputs: bool = False  # no `const` keeps it from writing them
    maps: Sequence[int] = ()  # the positions of the parameters that may be tensor maps


def on_its_route(name: str, origin: Any, route: Route | None, build: Callable[[Route], _Result]) -> _Result:
    """The route of code that was compiled for a GPU is not known yet, and is found as the CPU would."""
    if origin is None:
        raise BackendError(f"{name}() cannot be sanitized, since its source is not known")
    if route:
        return build(route)
    routes = functools.partial(build, "source"), functools.partial(build, "ptx")
    if isinstance(origin, ComputeKernel):
        return by_either_route(origin.body.preamble + origin.body.code, *routes)
    source: RawSource = origin[1]
    if source.path is not None:
        return build("ptx")
    return by_either_route(source.code, *routes, has_host_code=source.backend == "nvcc")


def subject_of(name: str, origin: Any, route: Route, profiles: bool) -> Subject:
    if isinstance(origin, ComputeKernel):
        return _generated(name, origin, route, profiles)
    program, source, parameters = origin
    return _raw(name, program, source, parameters, route, profiles)


def _generated(name: str, kernel: ComputeKernel, route: Route, profiles: bool) -> Subject:
    outline = outline_of(kernel)
    watched = replace(kernel, body=_with_shared_apart(replace(kernel.body, checked=True), outline.origin))
    if route == "ptx":
        with importing:
            from ...backends.cpu.ptx.generated import gpu_source

        source = gpu_source(watched)
    else:
        source = str(replace(watched, dialect=Dialect.CPU))
    unit = _with_returns_marked(Unit(name, source, split_capital_macros(kernel.options)[1], kernel.include_dirs))
    return Subject(
        route,
        functools.partial(_compile, unit, route, profiles, kernel.kernel_name),
        unit.source,
        route == "ptx" or not outline.loops,
        outline.parameter_sizes,
        outline.origin,
        "cubepack_entry",
        tensors=tuple(buffer.name for buffer in outline.buffers),
        shared_gaps=SHARED_GAP * len(kernel.body.shared[1:]),
        maps=range(len(outline.buffers) + 1, len(outline.parameter_sizes)),
    )


def _raw(
    name: str, program: RawProgram, source: RawSource, parameters: tuple[Parameter, ...], route: Route, profiles: bool
) -> Subject:
    if route == "ptx":
        with importing:
            from ...backends.cpu.ptx.compiler import compile_file
            from ...backends.cpu.ptx.raw import gpu_unit

    if source.path is None:
        unit = _with_returns_marked(gpu_unit(source, name) if route == "ptx" else unit_for(source, name))
        compile, text = functools.partial(_compile, unit, route, profiles, name, source.name_expressions), unit.source
    else:
        compile, text = functools.partial(compile_file, source.path, name), ""
    return Subject(
        route,
        compile,
        text,
        True,
        [each.size for each in parameters],
        Origin(source.path, 1) if source.path else source.origin,
        "cubepack_entry_0",
        pointers=tuple((position, each) for position, each in enumerate(parameters) if each.is_pointer),
        variable=program.variable,
        guards_inputs=bool(source.wanted),
        maps=[position for position, each in enumerate(parameters) if each.size == MAP_BYTES],
        # nvcc compiles a text of its own.
        marks_returns=source.path is None and (route, source.backend) != ("ptx", "nvcc"),
    )


def _compile(
    unit: Unit, route: Route, profiles: bool, kernel_name: str, name_expressions: tuple[str, ...] = ()
) -> tuple[str, Artifact]:
    if route == "source":
        return compile_instrumented(unit, optimized=not profiles)
    with importing:
        from ...backends.cpu.ptx.compiler import compile_ptx

    return compile_ptx(unit, kernel_name, instrumented=True, name_expressions=name_expressions)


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
