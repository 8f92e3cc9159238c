"""The code of `foreach`: a kernel whose only parameter is a table of other launches' parameters."""

from dataclasses import replace

from .._native.values.info import Info, Metadata, ScalarKernelArg
from ..codegen.compute_kernel import ComputeKernel
from ..codegen.headers import with_headers_inlined
from ..codegen.parts import Loop
from ..codegen.source import info_struct
from ..elements import u64
from .params.element import Element
from .params.lowering import Lowering

_MEMBER = "const cubepack_member::Own& cubepack_own"


def over_table(kernel: ComputeKernel, lowering: Lowering, words: int) -> ComputeKernel:
    """The body stays as it is: the member's pointers and Info take the names that the parameters had."""
    scaffold, buffers = kernel.body._scaffold, kernel._buffers()
    assert scaffold and scaffold.loop
    declarations = (
        with_headers_inlined('#include "cubepack/foreach.h"'),
        "namespace cubepack_member {\nusing ::cubepack::Word;",
        *info_struct(kernel.info, buffers),
        f"using Own = ::cubepack::Member<{len(buffers)}, cubepack::Info>;\n}}",
    )
    as_parameters = (
        "[[maybe_unused]] const auto& cubepack_info = cubepack_own.info;",
        *(
            f"[[maybe_unused]] auto* const {buffer.pointer} = cubepack_own.buffer<{buffer.element}>({k});"
            for k, buffer in enumerate(buffers)
        ),
    )
    operands = ", ".join(leaf.operand(lowering) for leaf in lowering.buffers if isinstance(leaf, Element))
    opener = "\n".join([f"[]({_MEMBER}, auto cubepack_then) {{", *as_parameters, f"cubepack_then({operands});\n}}"])
    scaffold = scaffold._replace(
        declarations=(*declarations, *scaffold.declarations),
        parameters=(*as_parameters, *scaffold.parameters),
        loop=Loop(
            f"for_each_member<cubepack_member::Own, {lowering.lanes}>",
            ("cubepack_info.scalars_u64", opener),
            (_MEMBER, *scaffold.loop.parameters),
            scaffold.loop.builtins,
        ),
    )
    table = Info([ScalarKernelArg(u64, words)], Metadata(0, 0), kernel.info.address_type)
    return replace(kernel, inputs=(), outputs=(), info=table, body=replace(kernel.body, _scaffold=scaffold))
