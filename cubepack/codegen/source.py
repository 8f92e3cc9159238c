"""Writing a kernel out as one C++ translation unit."""

from collections.abc import Iterable, Iterator, Sequence, Set
from typing import NamedTuple

from .._native.info import AddressType, Info
from ..elements import NARROW, name_of
from .dialect import SPELLINGS, Dialect, Spellings
from .headers import with_headers_inlined
from .parts import Binding, Body, Item, Scaffold, SharedMemory
from .text import Origin, line_directive, portable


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
    kind = f"::cubepack::Tensor<{buffer.element}, {binding.rank}, {width}, {lead}>"
    return kind, f"{kind}({start}, {places.shape}, {places.strides})"


def translation_unit(
    name: str,
    dialect: Dialect,
    info: Info,
    buffers: Sequence[Buffer],
    body: Body,
    items: Set[Item],
    features: Iterable[str],
    macros: str,
) -> str:
    spellings = SPELLINGS[dialect]
    scaffold = body._scaffold or _default_scaffold(name, info, buffers)
    prologue = _prologue(spellings, info, body, items, [*features, *(["loops"] if scaffold.loop else [])])
    parameters = [f"{buffer.element}* {buffer.pointer}" for buffer in buffers]
    generated = line_directive(Origin(f"<generated for {name}>", 1))
    lines = [
        *_info_struct(info, buffers),
        macros,
        *(f"#undef {macro}" for macro in scaffold.names),
        *scaffold.declarations,
        *([line_directive(scaffold.preamble_origin), body.preamble, "", generated] if body.preamble else []),
        *_body_function(parameters, info, scaffold),
        *_shared_arrays(body.shared, spellings),
        "{",
        line_directive(scaffold.code_origin),
        body.code,
        "",
        generated,
        "}}}",
        *_entry(name, spellings, parameters, info, buffers, scaffold),
    ]
    return with_headers_inlined("\n".join(prologue) + "\n") + portable("\n".join(lines)) + "\n"


def _default_scaffold(name: str, info: Info, buffers: Sequence[Buffer]) -> Scaffold:
    views = tuple(
        f"[[maybe_unused]] const auto {buffer.name} = {tensor_code(buffer, places)[1]};"
        for buffer, places in zip(buffers, places_of(buffers, info), strict=True)
    )
    names = tuple(buffer.name for buffer in buffers)
    return Scaffold((), views, names, None, Origin(f"<body of {name}>", 1), Origin(f"<preamble of {name}>", 1))


def _prologue(spellings: Spellings, info: Info, body: Body, items: Set[Item], features: list[str]) -> Iterator[str]:
    elements = {name_of(item.elem) for item in items}
    float8 = not elements.isdisjoint(("e4m3", "e5m2"))
    index = "long long" if info.address_type is AddressType.U64 else "int"
    headers = {
        "tensor": True,
        "divmod": True,
        "position": True,
        "layout": True,
        "narrow": not elements.isdisjoint(NARROW) or not {"f16", "bf16", "wmma"}.isdisjoint(features),
        "float8": float8,
        "complex": not elements.isdisjoint(("c64", "c128")),
        "fault": body.checked,
        "constants": True,
    }
    yield spellings.prologue
    yield f"namespace cubepack {{\nusing Index = {index};\nusing Word = unsigned {index};"
    yield f"constexpr bool checked = {str(body.checked).lower()};\n}}"
    for feature in ["float8"] * float8 + features:
        yield f"#include {spellings.includes[feature]}"
    yield from (f'#include "cubepack/{header}.h"' for header, needed in headers.items() if needed)
    for item in sorted(items, key=str):
        if item.vectorization > 1:
            yield f"using {item} = Vector<{name_of(item.elem)}, {item.vectorization}>;"


def _info_struct(info: Info, buffers: Sequence[Buffer]) -> Iterator[str]:
    axes = sum(buffer.binding.rank or 0 for buffer in buffers)
    yield "namespace cubepack {\nstruct alignas(8) Info {"
    for group in info.scalars:
        if group.size:
            yield f"    {name_of(group.ty)} scalars_{name_of(group.ty)}[{group.padded_size()}];"
    if info.sized_meta is not None:
        yield f"    Word static_meta[{info.sized_meta.padded_size()}];"
    if axes:
        yield f"    Word dynamic_meta[{2 * axes}];"
    yield "};\n}"


def _body_function(parameters: list[str], info: Info, scaffold: Scaffold) -> Iterator[str]:
    """Opens two scopes, so that parameters shadow built-ins."""
    loop = scaffold.loop
    given = [*parameters, *["const cubepack::Info& cubepack_info"] * info.has_info()]
    yield f"CUBEPACK_INLINE void cubepack_body({', '.join([*given, *(loop.parameters if loop else ())])}) {{"
    yield "CUBEPACK_POSITIONS"
    if info.has_info():
        yield "[[maybe_unused]] const auto& info = cubepack_info;"
    if loop:
        yield "CUBEPACK_NO_BARRIERS"
        yield loop.builtins
    yield "{"
    yield from scaffold.parameters


def _shared_arrays(arrays: Sequence[SharedMemory], spellings: Spellings) -> Iterator[str]:
    if arrays:
        yield spellings.dynamic_shared.format(alignment=max(16, *(array.alignment for array in arrays)))
    end = "0"
    for k, array in enumerate(arrays):
        start, inner = f"cubepack_shared_{k}", "".join(f"[{extent}]" for extent in array.shape[1:])
        yield f"const int {start} = ({end} + {array.alignment - 1}) & -{array.alignment};"
        if array._rows or not array.shape[0]:
            cast = f"reinterpret_cast<::{array.item} (*){inner}>" if inner else f"reinterpret_cast<::{array.item}*>"
            yield f"[[maybe_unused]] auto* const {array.name} = {cast}(cubepack_shared + {start});"
        else:
            cast = f"*reinterpret_cast<::{array.item} (*)[{array.shape[0]}]{inner}>"
            yield f"[[maybe_unused]] auto& {array.name} = {cast}(cubepack_shared + {start});"
        end = f"{start} + int({array._rows or array.shape[0]}) * {array.row_bytes}"


def _entry(
    name: str,
    spellings: Spellings,
    parameters: list[str],
    info: Info,
    buffers: Sequence[Buffer],
    scaffold: Scaffold,
) -> Iterator[str]:
    """In a namespace of its own and after the body, so that the kernel's name hides nothing."""
    loop = scaffold.loop
    blocks = spellings.block_range if loop else ()
    signature = [*(f"long long {block}" for block in blocks), *parameters]
    arguments = [buffer.pointer for buffer in buffers]
    if info.has_info():
        signature.append(spellings.info_parameter)
        arguments.append("cubepack_info")
    export = spellings.export_loop if loop else spellings.export_threads
    # The CPU exports its own entry point, and C linkage would clash with the C library there.
    linkage = "static" if export else 'extern "C"'
    yield f"#undef {name}\nnamespace cubepack_kernel {{"
    yield f"{linkage} __global__ void {name}({', '.join(signature)}) {{"
    if loop:
        call = f"[&](auto&&... cubepack_each) {{ cubepack_body({', '.join([*arguments, 'cubepack_each...'])}); }}"
        yield f"    ::cubepack::{loop.function}("
        yield (",\n".join(f"        {part}" for part in (f"{{{', '.join(blocks)}}}", call, *loop.arguments)) + ");")
    else:
        yield f"    cubepack_body({', '.join(arguments)});"
    yield "}\n}"
    yield export.format(name=name)
