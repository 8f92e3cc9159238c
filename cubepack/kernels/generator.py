"""From a definition and one key to a ComputeKernel."""

from ..backends.base import Backend
from ..codegen.compute_kernel import ComputeKernel
from ..codegen.dialect import Dialect
from ..codegen.guesses import guess
from ..codegen.implicit import features_in
from ..codegen.parts import INDEX, Body, CubeDim, Item, Scaffold, SharedMemory
from ..codegen.promises import CONSTANT_INPUTS, ONE_AXIS
from ..codegen.tensor_map import shared_alignment
from ..codegen.text import option_folders
from ..codegen.user_code import UserCode
from ..elements import dtype_named
from .definition import Definition
from .files import split_head
from .params.constant import Constant
from .params.lowering import Form, Lowering
from .params.planning import Planning
from .params.tensor import Tensor

_VECTOR_ALIGNMENT, _WMMA_ALIGNMENT = 16, 32  # of a shared array, for the widest loads that may read it
_MOST_RESIDENT_BLOCKS, _MOST_RESIDENT_THREADS = 32, 2048


class Generator:
    def __init__(self, definition: Definition, planning: Planning, backend: Backend) -> None:
        self.definition, self.planning, self.backend = definition, planning, backend
        source = definition.source
        folders = [*source.include_dirs, *option_folders(source.options)]
        head, self.body = split_head(source.body, source.body_origin, folders)
        self.preamble = source.preamble + head
        code, ahead = source.read(), UserCode(self.preamble, "", source.options, source.include_dirs)
        self.features = features_in(code, definition.names.by_path)
        self.preamble_constants = {  # that the preamble may name, each with whether it seems to mean the parameter
            param.path: param.path in ahead.names and not ahead.seems_to_define(param.path)
            for param in definition.params
            if isinstance(param, Constant) and (param.path in ahead.names or ahead.hides_names)
        }
        self.walked_types = [
            ty for leaf in definition.leaves if leaf.is_walked(planning) and (ty := leaf.packed_type(planning))
        ]
        self.lanes = definition.walk.lanes(self.walked_types, backend.vector_bytes)
        self.tensor_maps = definition.tensor_maps.planned(planning)
        alignment = _WMMA_ALIGNMENT if code.matching("wmma|nvcuda") or not code.is_whole else _VECTOR_ALIGNMENT
        self.shared = [
            SharedMemory(
                array.name,
                Item(dtype_named(array.type_in(planning))),
                tuple(definition.names.constant(extent, planning) for extent in array.extents),
                max(map(shared_alignment, self.tensor_maps.values()), default=alignment),
            )
            for array in definition.shared
        ]

    def generate(self, form: Form) -> tuple[ComputeKernel, Lowering]:
        """Its `cube_dim`, a bound, and the rows of shared arrays that vary are not yet those of any call."""
        definition, source = self.definition, self.definition.source
        lowering = Lowering(self.planning, form, self.lanes, self.tensor_maps)
        for leaf in definition.leaves:
            leaf.place(lowering)
        definition.walk.place(lowering)
        evaluated = (*definition.walk.formulas, *(array.extents[0] for array in definition.shared))
        if any(map(definition.names.counts_multiprocessors, evaluated)):
            lowering.add_multiprocessors()
        info = lowering.finish_info()

        statements = [
            f"[[maybe_unused]] const {INDEX} {axis} = {lowering.axis(axis)};" for axis in definition.names.axes
        ]
        for param in definition.params:
            ty, value, constant = param.declare(lowering)
            qualifier = "constexpr " if constant else "" if ty.endswith("&") else "const "
            statements.append(f"[[maybe_unused]] {qualifier}{ty} {param.path} = {value};")
            if (is_free := self.preamble_constants.get(param.path)) is not None:
                lowering.declarations[guess(param.path, is_free, statements[-1])] = None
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
            min_blocks=self._min_blocks(form),
            waits=form.pdl and not definition.walk.has_barriers,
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
        types = {*self.features - {"wmma"}, *self.planning.types.values()}
        types.update(filter(None, (leaf.element for leaf in definition.leaves if isinstance(leaf.element, str))))
        vectors = [Item(dtype_named(ty), lowering.lanes) for ty in self.walked_types if form.vectorized]
        buffers, code = lowering.buffers.values(), definition.walk.body(self.body, lowering)
        kernel = ComputeKernel(
            inputs=tuple(buffer.binding for buffer in buffers if not buffer.written),
            outputs=tuple(buffer.binding for buffer in buffers if buffer.written),
            cube_dim=CubeDim(form.threads or 1),
            body=Body(code, self.preamble, shared, form.checked, _scaffold=scaffold),
            wmma_activated="wmma" in self.features,
            items=frozenset([*(Item(dtype_named(ty)) for ty in types), *vectors]),
            kernel_name=source.name,
            dialect=self.backend.dialect,
            info=info,
            options=(*source.options, *definition.walk.macros, *self._promises(lowering)),
            include_dirs=source.include_dirs,
        )
        return kernel, lowering

    def _min_blocks(self, form: Form) -> int:
        """A bundle's general variant has no bound on the block, and checks need registers of their own."""
        if not (formula := self.definition.min_blocks) or not (threads := form.threads):
            return 0
        most = min(_MOST_RESIDENT_BLOCKS, _MOST_RESIDENT_THREADS // threads)
        if not 1 <= (blocks := self.definition.names.constant(formula, self.planning)) <= most:
            raise ValueError(
                f"{formula.label} is {blocks}, but must be from 1 to {most}: no multiprocessor holds more blocks of "
                f"{threads} threads"
            )
        return blocks if self.backend.dialect is Dialect.CUDA and not form.checked else 0

    def _promises(self, lowering: Lowering) -> list[str]:
        """An `Out` overlaps no input. An `InOut` may, and an element's output may be the very view that one is."""
        if self.backend.dialect is not Dialect.CUDA:
            return []
        accesses = {leaf.access if isinstance(leaf, Tensor) else "element" for leaf in lowering.buffers}
        outputs = sum(buffer.written << buffer.binding.position for buffer in lowering.buffers.values())
        # With `pdl` the launch ahead may still be writing, and the assembler would move read-only loads above the wait.
        constant = accesses == {"In", "Out"} and not (lowering.form.checked or lowering.form.pdl)
        return [ONE_AXIS] * lowering.form.one_axis + [f"{CONSTANT_INPUTS}{outputs:#x}"] * constant
