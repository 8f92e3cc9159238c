"""The cold half of `foreach`: a kernel whose only parameter is a table of other launches' parameters."""

import re
from dataclasses import replace
from typing import TYPE_CHECKING

from .._native.call.recipe import Variant
from .._native.launch.executable import Executable
from .._native.values.info import Info, Metadata, ScalarKernelArg
from ..backends.base import Unit
from ..backends.kernels import load_kernel, unit_of
from ..codegen.compute_kernel import ComputeKernel
from ..codegen.dialect import Dialect
from ..codegen.headers import with_headers_inlined
from ..codegen.implicit import texts_with_headers
from ..codegen.parts import Loop
from ..codegen.source import info_struct
from ..codegen.text import tokens
from ..elements import u64
from .definition import Source
from .params.element import Element
from .params.lowering import Form, Lowering

if TYPE_CHECKING:
    from .recipes import KernelRecipe, KernelVariant

_SHORT_TABLE = 4096  # bytes. A launch copies the whole table, so a few members get a small one
_LONG_TABLE = 32764  # where the driver allows it
_MEMBER = "const cubepack_member::Own& cubepack_own"
# In a shared launch these would not be what they are in a launch of one's own.
_GEOMETRY = r"(thread|block)Idx|gridDim|cooperative_groups|info|((ABSOLUTE|UNIT|CUBE)_POS|CUBE_COUNT)(_[XYZ])?"


class TableVariant(Variant):
    """Runs members of one recipe that each have a single axis, whatever their strides and alignment."""

    def __init__(self, recipe: "KernelRecipe", form: Form, size: int) -> None:
        self.recipe, self.form, self.words = recipe, form, size // 8
        super().__init__(recipe.signature.name, bytes(8 * self.words), form.wide, [], [])

    def generate(self) -> ComputeKernel:
        return _over_table(*self.recipe.generator.generate(self.form), self.words)

    def unit(self, kernel: ComputeKernel) -> Unit:
        recipe, size = self.recipe, 8 * self.words
        types = "".join(f"{name} = {ty}, " for name, ty in recipe.planning.types.items())
        threads = self.form.threads if kernel.dialect is Dialect.CUDA else None
        return unit_of(kernel, recipe.signature.name, f"foreach, with {size} bytes of members")._replace(
            variant=f"{types}under foreach", written=recipe.written, part=("table", self.form.wide, threads, size)
        )

    def build(self) -> Executable:
        self.recipe.signature.note_loading(self)
        return load_kernel(self.recipe.backend, kernel := self.generate(), self.unit(kernel))


def tables_for(variant: "KernelVariant") -> tuple[Variant, Variant] | None:
    """The short and the long table in which this variant's calls can share a launch, if they can."""
    tables = _new_tables(variant, variant.recipe.backend.parameter_limit())
    return tables and variant.recipe.tables.setdefault(tables[0].form, tables)


def exported_tables(variant: "KernelVariant") -> tuple[TableVariant, ...]:
    """Its tables for any device. On an older driver, both tables are the short one."""
    return _new_tables(variant, _LONG_TABLE) or ()


def _new_tables(variant: "KernelVariant", limit: int) -> tuple[TableVariant, TableVariant] | None:
    recipe, form = variant.recipe, Form(variant.form.wide, False, variant.form.threads)
    if (
        variant.form.rank > 1
        or variant.form.checked
        or 3 * sum(variant.kernel._parameter_sizes()) > limit
        or _sees_geometry(recipe.signature.definition.source)
    ):
        return None
    return TableVariant(recipe, form, _SHORT_TABLE), TableVariant(recipe, form, limit)


def _sees_geometry(source: Source) -> bool:
    texts = texts_with_headers(f"{source.preamble}\n{source.body}", source.options, source.include_dirs)
    return any(re.fullmatch(_GEOMETRY, word) for text in texts for word in set(tokens(text)))


def _over_table(kernel: ComputeKernel, lowering: Lowering, words: int) -> ComputeKernel:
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
