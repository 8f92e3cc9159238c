"""Writing a kernel out as one C++ translation unit."""

from collections.abc import Iterable, Iterator, Sequence, Set

from .._native.values.info import Info
from ..elements import name_of
from .buffers import Buffer, mapped, mapped_header, places_of, tensor_code
from .dialect import SPELLINGS, Dialect, Spellings
from .headers import with_headers_inlined
from .parts import Body, Item, Scaffold
from .prologue import prologue_lines
from .shared_arrays import shared_array_lines
from .shared_checks import with_shared_checks
from .text import Origin, line_directive, portable


def translation_unit(
    name: str,
    dialect: Dialect,
    threads: int,
    info: Info,
    buffers: Sequence[Buffer],
    body: Body,
    items: Set[Item],
    features: Iterable[str],
    macros: str,
) -> str:
    spellings = SPELLINGS[dialect]
    scaffold = body._scaffold or _default_scaffold(name, info, buffers)
    prologue = prologue_lines(spellings, info, body, items, [*features, *(["loops"] if scaffold.loop else [])])
    parameters = [f"{buffer.element}* {buffer.pointer}" for buffer in buffers]
    parameters += [f"const cubepack::MapBytes& {buffer.map}" for buffer in mapped(buffers)]
    generated = line_directive(Origin(f"<generated for {name}>", 1))
    lines = [
        *info_struct(info, buffers),
        *([mapped_header()] if mapped(buffers) else []),
        macros,
        *(f"#undef {macro}" for macro in scaffold.names),
        *scaffold.declarations,
        *([line_directive(scaffold.preamble_origin), body.preamble, "", generated] if body.preamble else []),
        *_body_function(parameters, info, scaffold),
        *shared_array_lines(body, spellings),
        "do {" if scaffold.loop else "{",  # so that `continue` goes on to the next element
        line_directive(scaffold.code_origin),
        with_shared_checks(body, scaffold.code_origin),
        "",
        generated,
        "} while (false);}}" if scaffold.loop else "}}}",
        *_entry(name, spellings, threads, info, buffers, scaffold),
    ]
    return with_headers_inlined("\n".join(prologue) + "\n") + portable("\n".join(lines)) + "\n"


def _default_scaffold(name: str, info: Info, buffers: Sequence[Buffer]) -> Scaffold:
    views = tuple(
        f"[[maybe_unused]] const auto {buffer.name} = {tensor_code(buffer, places)[1]};"
        for buffer, places in zip(buffers, places_of(buffers, info), strict=True)
    )
    names = tuple(buffer.name for buffer in buffers)
    return Scaffold((), views, names, None, Origin(f"<body of {name}>", 1), Origin(f"<preamble of {name}>", 1), True)


def info_struct(info: Info, buffers: Sequence[Buffer]) -> Iterator[str]:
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


def _entry(
    name: str,
    spellings: Spellings,
    threads: int,
    info: Info,
    buffers: Sequence[Buffer],
    scaffold: Scaffold,
) -> Iterator[str]:
    """In a namespace of its own and after the body, so that the kernel's name hides nothing."""
    loop = scaffold.loop
    blocks = spellings.block_range if loop else ()
    signature = [f"long long {block}" for block in blocks]
    signature += [f"{each.element}* {'' if each.written else 'CUBEPACK_INPUT '}{each.pointer}" for each in buffers]
    arguments = [*(buffer.pointer for buffer in buffers), *(buffer.map for buffer in mapped(buffers))]
    if info.has_info():
        signature.append(spellings.info_parameter)
        arguments.append("cubepack_info")
    signature += [f"const __grid_constant__ cubepack::MapBytes {buffer.map}" for buffer in mapped(buffers)]
    export = spellings.export_loop if loop else spellings.export_threads
    # The CPU exports its own entry point, and C linkage would clash with the C library there.
    linkage = "static" if export else 'extern "C"'
    figures = f"{threads}, {scaffold.min_blocks}" if scaffold.min_blocks else threads
    bound = f" __launch_bounds__({figures})" if scaffold.knows_block and not export else ""
    yield spellings.input_qualifier
    yield f"#undef {name}\nnamespace cubepack_kernel {{"
    yield f"{linkage} __global__ void{bound} {name}({', '.join(signature)}) {{"
    if scaffold.waits:
        yield "    ::cubepack::await_previous_launch();\n    ::cubepack::let_next_launch_start();"
    if loop:
        call = f"[&](auto&&... cubepack_each) {{ cubepack_body({', '.join([*arguments, 'cubepack_each...'])}); }}"
        yield f"    ::cubepack::{loop.function}("
        yield (",\n".join(f"        {part}" for part in (f"{{{', '.join(blocks)}}}", call, *loop.arguments)) + ");")
    else:
        yield f"    cubepack_body({', '.join(arguments)});"
    yield "}\n}"
    yield export.format(name=name)
