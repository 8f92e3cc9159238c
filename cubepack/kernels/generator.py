"""From a definition and one key to a ComputeKernel."""

from ..backends.base import Backend
from ..codegen.compute_kernel import ComputeKernel
from ..codegen.dialect import Dialect
from ..codegen.features import features_of
from ..codegen.implicit import free_values
from ..codegen.parts import INDEX, Body, CubeDim, Item, Scaffold, SharedMemory
from ..codegen.promises import CONSTANT_INPUTS, ONE_AXIS, keeps_const
from ..codegen.text import line_directive, option_folders
from ..elements import dtype_named
from .definition import Definition
from .files import split_head
from .params.constant import Constant
from .params.lowering import Form, Lowering
from .params.planning import Planning
from .params.tensor import Tensor

_WMMA_ALIGNMENT = 32


class Generator:
    def __init__(self, definition: Definition, planning: Planning, backend: Backend) -> None:
        self.definition, self.planning, self.backend = definition, planning, backend
        source = definition.source
        head, self.body = split_head(source.body, [*source.include_dirs, *option_folders(source.options)])
        self.preamble = source.preamble + f"\n{line_directive(source.body_origin)}\n{head}" * bool(head)
        constants = {param.path for param in definition.params if isinstance(param, Constant)}
        self.preamble_constants = free_values(constants, self.preamble, source.options, source.include_dirs)
        self.features = features_of(
            f"{source.preamble}\n{source.body}\n{definition.walk.code}", definition.names.by_path
        )
        self.walked_types = [
            ty for leaf in definition.leaves if leaf.is_walked(planning) and (ty := leaf.packed_type(planning))
        ]
        self.lanes = definition.walk.lanes(self.walked_types, backend.vector_bytes)
        self.shared = [
            SharedMemory(
                array.name,
                Item(dtype_named(array.type_in(planning))),
                tuple(definition.names.constant(extent, planning) for extent in array.extents),
                _WMMA_ALIGNMENT if self.features.wmma else 1,
            )
            for array in definition.shared
        ]

    def generate(self, form: Form) -> tuple[ComputeKernel, Lowering]:
        """Its `cube_dim`, a bound, and the rows of shared arrays that vary are not yet those of any call."""
        definition, source = self.definition, self.definition.source
        lowering = Lowering(self.planning, form, self.lanes)
        for leaf in definition.leaves:
            leaf.place(lowering)
        definition.walk.place(lowering)
        info = lowering.finish_info()

        statements = [
            f"[[maybe_unused]] const {INDEX} {axis} = {lowering.axis(axis)};" for axis in definition.names.axes
        ]
        for param in definition.params:
            ty, value, constant = param.declare(lowering)
            qualifier = "constexpr " if constant else "" if ty.endswith("&") else "const "
            statements.append(f"[[maybe_unused]] {qualifier}{ty} {param.path} = {value};")
            if param.path in self.preamble_constants:
                lowering.declarations[statements[-1]] = None
        aliases = [f"using {variable} = ::{ty};" for variable, ty in self.planning.types.items()]
        names = [
            *(param.path for param in definition.params),
            *definition.names.axes,
            *self.planning.types,
            *source.shared,
        ]
        scaffold = Scaffold(
            (*aliases, *lowering.declarations),
            tuple(statements),
            tuple(dict.fromkeys([*names, *lowering.macros])),
            definition.walk.loop(lowering),
            source.body_origin,
            source.preamble_origin,
            knows_block=form.threads is not None,
        )
        shared = tuple(
            memory
            if definition.names.is_constant(array.extents[0])
            else SharedMemory(
                memory.name,
                memory.item,
                memory.shape,
                memory.alignment,
                _rows=definition.names.cpp(array.extents[0], lowering),
            )
            for array, memory in zip(definition.shared, self.shared, strict=True)
        )
        types = {*self.features.types, *self.planning.types.values()}
        types.update(filter(None, (leaf.element for leaf in definition.leaves if isinstance(leaf.element, str))))
        vectors = [Item(dtype_named(ty), lowering.lanes) for ty in self.walked_types if form.vectorized]
        buffers, code = lowering.buffers.values(), definition.walk.body(self.body, lowering)
        kernel = ComputeKernel(
            inputs=tuple(buffer.binding for buffer in buffers if not buffer.written),
            outputs=tuple(buffer.binding for buffer in buffers if buffer.written),
            cube_dim=CubeDim(form.threads or 1),
            body=Body(code, self.preamble, shared, form.checked, _scaffold=scaffold),
            wmma_activated=self.features.wmma,
            items=frozenset([*(Item(dtype_named(ty)) for ty in types), *vectors]),
            kernel_name=source.name,
            dialect=self.backend.dialect,
            info=info,
            options=(*source.options, *self._promises(lowering)),
            include_dirs=source.include_dirs,
        )
        return kernel, lowering

    def _promises(self, lowering: Lowering) -> list[str]:
        """An `Out` overlaps no input. An `InOut` may, and an element's output may be the very view that one is."""
        if self.backend.dialect is not Dialect.CUDA:
            return []
        accesses = {leaf.access if isinstance(leaf, Tensor) else "element" for leaf in lowering.buffers}
        constant = accesses == {"In", "Out"} and keeps_const(self.definition.walk.words)
        return [ONE_AXIS] * lowering.form.one_axis + [CONSTANT_INPUTS] * constant
