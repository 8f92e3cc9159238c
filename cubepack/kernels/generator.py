"""From a definition and one key to a ComputeKernel."""

from ..backends.base import Backend
from ..codegen.compute_kernel import ComputeKernel
from ..codegen.expressions import Formula
from ..codegen.features import features_of
from ..codegen.parts import Body, Item, Loop, Scaffold, SharedMemory
from ..elements import INTEGERS, dtype_named
from .definition import Definition
from .params.element import Element
from .params.lowering import Form, Lowering
from .params.planning import Planning

_VECTOR_BYTES = 16
_WMMA_ALIGNMENT = 32
_INDEX = "::cubepack::Index"


class Generator:
    def __init__(self, definition: Definition, planning: Planning, backend: Backend) -> None:
        self.definition, self.planning, self.backend = definition, planning, backend
        source = definition.source
        self.features = features_of(f"{source.preamble}\n{source.body}", definition.by_path)
        self.operands = [leaf for leaf in definition.leaves if isinstance(leaf, Element) and leaf.is_array(planning)]
        self.operand_types = [dtype_named(operand.packed_type(planning)) for operand in self.operands]
        self.lanes = _VECTOR_BYTES // max((ty.itemsize for ty in self.operand_types), default=_VECTOR_BYTES)
        self.shared = [
            SharedMemory(
                array.name,
                Item(dtype_named(planning.type_of(array.element))),
                tuple(map(self._constant, array.extents)),
                _WMMA_ALIGNMENT if self.features.wmma else 1,
            )
            for array in definition.shared
        ]

    def generate(self, form: Form) -> tuple[ComputeKernel, Lowering]:
        """Its `cube_dim`, and the rows of shared arrays that vary, are not yet those of any call."""
        definition, source = self.definition, self.definition.source
        lanes = self.lanes if self.backend.vector_bytes else 1
        lowering = Lowering(self.planning, form, lanes * form.vectorized)
        for leaf in definition.leaves:
            leaf.place(lowering)
        divisors = [lowering.divisor(lowering.word, f"axis {axis}") for axis in range(1, form.rank)]
        info = lowering.finish_info()

        statements = [f"[[maybe_unused]] const {_INDEX} {axis} = {lowering.axis(axis)};" for axis in definition.axes]
        for param in definition.params:
            ty, value, constant = param.declare(lowering)
            qualifier = "constexpr " if constant else "" if ty.endswith("&") else "const "
            statements.append(f"[[maybe_unused]] {qualifier}{ty} {param.path} = {value};")
        aliases = [f"using {variable} = ::{ty};" for variable, ty in self.planning.types.items()]
        names = [
            *(param.path for param in definition.params),
            *definition.axes,
            *self.planning.types,
            *source.shared,
        ]
        scaffold = Scaffold(
            (*aliases, *lowering.declarations),
            tuple(statements),
            tuple(dict.fromkeys([*names, *lowering.macros])),
            self._element_loop(lowering, divisors) if source.elementwise else self._position_loop(lowering),
            source.body_origin,
            source.preamble_origin,
        )
        shared = tuple(
            memory
            if definition.is_constant(array.extents[0])
            else SharedMemory(
                memory.name,
                memory.item,
                memory.shape,
                memory.alignment,
                _rows=self._cpp(array.extents[0], lowering),
            )
            for array, memory in zip(definition.shared, self.shared, strict=True)
        )
        types = {*self.features.types, *self.planning.types.values()}
        types.update(filter(None, (leaf.element for leaf in definition.leaves if isinstance(leaf.element, str))))
        vectors = [Item(ty, lanes) for ty in self.operand_types if form.vectorized]
        buffers = lowering.buffers.values()
        kernel = ComputeKernel(
            inputs=tuple(buffer.binding for buffer in buffers if not buffer.written),
            outputs=tuple(buffer.binding for buffer in buffers if buffer.written),
            body=Body(source.body, source.preamble, shared, form.checked, _scaffold=scaffold),
            wmma_activated=self.features.wmma,
            items=frozenset([*(Item(dtype_named(ty)) for ty in types), *vectors]),
            kernel_name=source.name,
            dialect=self.backend.dialect,
            info=info,
            options=source.options,
            include_dirs=source.include_dirs,
        )
        return kernel, lowering

    def _position_loop(self, lowering: Lowering) -> Loop | None:
        definition = self.definition
        if definition.over is None:
            return None
        if definition.over_tensor:
            extents = definition.over_tensor.extents(lowering)
        else:
            extents = [f"{_INDEX}({self._cpp(formula, lowering)})" for formula in definition.over]
        return Loop(
            f"for_each_position<{len(extents)}>",
            (_shape(extents),),
            (f"{_INDEX} cubepack_i", f"const {_INDEX} (&cubepack_pos)[{max(len(extents), 1)}]"),
            f"[[maybe_unused]] const {_INDEX} i = cubepack_i;\n[[maybe_unused]] const auto& pos = cubepack_pos;",
        )

    def _element_loop(self, lowering: Lowering, divisors: list[str]) -> Loop:
        form = lowering.form
        return Loop(
            f"for_each_element<{form.rank}, {str(form.vectorized).lower()}, {self.lanes}>",
            (
                _shape([lowering.extent(self.operands[0], axis) for axis in range(form.rank)]),
                f"{{{', '.join(['::cubepack::FastDivmod<::cubepack::Word>{}', *divisors])}}}",
                *(operand.operand(lowering) for operand in self.operands),
            ),
            (f"{_INDEX} cubepack_i", *(operand.parameter(lowering) for operand in self.operands)),
            f"[[maybe_unused]] const {_INDEX} i = cubepack_i;",
        )

    def _constant(self, formula: Formula) -> int:
        """0 if it varies by launch."""
        if not self.definition.is_constant(formula):
            return 0
        leaves = self.definition.by_path
        return formula.native(lambda name: ("literal", int(self.planning.fact(leaves[name]).value))).constant()

    def _cpp(self, formula: Formula, lowering: Lowering) -> str:
        def spell(name: str) -> str:
            kind, slot = self.definition.resolve(name)
            if kind == "axis":
                return lowering.axis(name)
            leaf = self.definition.leaves[slot]
            if kind == "size":
                return f"{lowering.places[leaf].length} * {leaf.width}" if leaf in lowering.places else "0"
            if leaf.kind == "scalar" and (ty := leaf.packed_type(self.planning)) not in INTEGERS:
                raise TypeError(f"{formula.label} uses {name}, which is {ty} here, but must be an integer")
            return leaf.declare(lowering).value + ".divisor" * (leaf.kind == "divisor")

        return formula.cpp(spell)


def _shape(extents: list[str]) -> str:
    return f"::cubepack::Shape<{len(extents)}>{{{{{', '.join(extents)}}}}}"
