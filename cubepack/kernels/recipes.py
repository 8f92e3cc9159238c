"""Writing the executor's tables: a Signature for a definition, a Recipe for a key, a Variant for a form."""

import contextlib
import functools
import itertools
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from .._native.arrays.dynamo import untraced
from .._native.call.recipe import Recipe, Variant
from .._native.call.signature import Signature
from .._native.launch.executable import Executable
from .._native.values.builder import InfoBuilder
from .._native.values.limits import MAX_PARAMETER_BYTES
from ..backends import backend_for
from ..backends.base import Backend, Unit, Written
from ..backends.kernels import load_kernel, unit_of
from ..codegen.compute_kernel import ComputeKernel, outline_of
from ..codegen.dialect import Dialect
from ..elements import dtype_named, name_of, scalar_group
from ..errors import BackendError, CompileError
from ..lazy_imports import imported, importing
from .definition import Definition
from .existing.family import family_of
from .existing.variant import ExistingVariant
from .foreach import over_table
from .generator import Generator
from .params.base import Leaf, planned
from .params.lowering import SM_COUNT, Form
from .params.planning import Fact, Planning
from .params.struct import shape_of
from .params.tensor import Tensor
from .pickling import encode, state_of
from .substitutes import VariantPart, substitutes
from .variables import share_variables
from .walks.elementwise import ElementWalk

_SHORT_TABLE = 4096  # bytes. A launch copies the whole table, so a few members of a foreach get a small one


class KernelSignature(Signature):
    def __init__(self, definition: Definition) -> None:
        self.definition = definition
        self.is_elementwise = definition.source.walk is ElementWalk
        self.last_built: dict[str, str] = {}
        self._loaded: set[Variant] = set()
        self._headers = ""  # the digest of those that the loaded variants saw
        self.family = family_of(definition) if definition.call else None
        params = [*definition.params, *definition.walk.leaves]
        sizes = (sum(1 for _ in param.leaves()) for param in params)
        super().__init__(
            definition.name,
            [*definition.source.parameters, *definition.walk.parameters],
            [shape_of(param) for param in params],
            list(itertools.accumulate(sizes, initial=0)),
            definition.leaves,
            definition.walk.native(),
            [each.native(definition.names.resolve) for each in definition.requirements],
            bool(definition.computed_axes),
        )

    def note_loading(self, variant: Variant) -> None:
        """A warm call cannot look at files. But once one variant has an edited header, all must have it."""
        with importing:
            from ..backends.cache.includes import headers_digest, with_machines_options

        source = self.definition.source
        code, folders = f"{source.preamble}\n{source.body}", [*map(Path, source.include_dirs)]
        if (headers := headers_digest(code, with_machines_options(source.options), folders)[0]) != self._headers:
            stale, self._loaded, self._headers = self._loaded, set(), headers
            for each in stale:
                each.unload()
        self._loaded.add(variant)

    @untraced
    def recipe(self, device: int | None, facts: Sequence[tuple[str, str, int, Any]]) -> "KernelRecipe":
        """With no device, it is for compiling ahead: the code is the same for every architecture."""
        backend = backend_for("sm_90" if device is None else device)
        planning = planned(self.definition.leaves, [Fact(*fact) for fact in facts], [*self.definition.computed_axes])
        return (ExistingRecipe if self.family else KernelRecipe)(self, backend, planning, is_ahead=device is None)


class KernelRecipe(Recipe):
    def __init__(self, signature: KernelSignature, backend: Backend, planning: Planning, is_ahead: bool) -> None:
        self.signature, self.backend, self.planning, self.is_ahead = signature, backend, planning, is_ahead
        self.tables: dict[Form, tuple[Variant, Variant]] = {}  # shared by the variants whose calls one foreach may mix
        definition = signature.definition
        self.generator = Generator(definition, planning, backend)
        sources = map(planning.axes.get, definition.names.axes)
        passed = {axis for axis, source in planning.axes.items() if planning.fact(source.leaf).state == "array"}
        super().__init__(
            [
                *((source.leaf.slot, source.first, source.folded) if source else (-1, 0, 0) for source in sources),
                (-1, backend.multiprocessors(), 0),
            ],
            [
                (formula.native(definition.names.resolve), definition.names.axes[axis] if axis in passed else -1)
                for axis, formula in definition.computed_axes.items()
            ],
            [((c.leaf.slot, c.axis), (c.other.slot if c.other else -1, c.expected)) for c in planning.checks],
            [
                (
                    leaf.slot,
                    dtype_named(planning.type_of(leaf.element)),
                    leaf.new_shape(planning) if isinstance(leaf, Tensor) else None,
                )
                for leaf in definition.leaves
                if planning.fact(leaf).state == "new"
            ],
            [
                (array.extents[0].native(definition.names.resolve), min(memory.row_bytes, 2**62), memory.alignment)
                for array, memory in zip(definition.shared, self.generator.shared, strict=True)
            ],
            self.generator.lanes,
        )

    def mismatch(self, check: int, got: int, expected: int) -> Exception:
        leaf, axis, other, other_axis, name = self.planning.checks[check]
        wanted = f"{name} is {expected} from {other.path}.shape[{other_axis}]" if other else f"must be {expected}"
        if other and self.planning.axes[name].folded > 1:
            wanted = f"{name} has {expected} there, from {other.path}.shape[{other_axis}]"
        return ValueError(f"{leaf.site.label}.shape[{axis}] is {got}, but {wanted}")

    def miscomputed(self, axis: int, got: int, expected: int) -> Exception:
        definition = self.signature.definition
        name = list(definition.names.axes)[axis]
        leaf, at, _ = self.planning.axes[name]
        wanted = f"{name} = {definition.source.axes[name]} is {expected}"
        return ValueError(f"{leaf.site.label}.shape[{at}] is {got}, but {wanted}")

    def variant(self, part: VariantPart) -> "KernelVariant":
        return KernelVariant(self, part)

    @untraced
    def choose(self, *form: Any) -> tuple[Variant, int]:
        """The variant that a call asks for. Where that cannot be compiled, a bundle's more general one serves."""
        wanted = self.variant(VariantPart(*form))
        offered = () if self.is_ahead else imported("cubepack.backends.bundled").parts_of(self.written)
        others = substitutes(wanted.part, offered, self.signature.definition.walk.native())
        for variant in itertools.chain([wanted], map(self.variant, others)) if others else ():
            with contextlib.suppress(BackendError, CompileError):  # the launch says so, if none serves
                self.backend.compile(variant.unit("to choose among a bundle's variants"))
                return variant, variant.part.walk_form
        return wanted, wanted.part.walk_form

    def load(self, variant: Variant, kernel: ComputeKernel, unit: Unit) -> Executable:
        self.signature.note_loading(variant)
        executable, definition = load_kernel(self.backend, kernel, unit), self.signature.definition
        constants = {
            leaf.path: repr(self.planning.fact(leaf).value) for leaf in definition.leaves if leaf.constant_type
        }
        share_variables(executable, definition.source, self.backend.name, {**self.planning.types, **constants})
        return executable

    def written(self) -> Written:
        """What a bundle finds this recipe's code by."""
        definition, planning = self.signature.definition, self.planning

        def argument(leaf: Leaf) -> object:
            state, _, _, value = planning.fact(leaf)
            if isinstance(leaf, Tensor) and state != "absent":
                return leaf.stored_rank(planning)
            return {"constant": value, "new": "array"}.get(state, state)

        arguments = {leaf.path: argument(leaf) for param in definition.params for leaf in param.leaves()}
        types = {variable: dtype_named(ty) for variable, ty in planning.types.items()}
        state = state_of(definition.source, {"address_type": None, "block": None})
        return Written(*imported("cubepack.codegen.written").written_variant(state, encode, types, arguments))


class ExistingRecipe(KernelRecipe):
    """Of a Global. Its code is the same for every block and address type."""

    @functools.cached_property
    def _only(self) -> ExistingVariant:
        assert self.signature.family
        backend = None if self.is_ahead else self.backend
        return ExistingVariant(self, self.signature.definition, self.planning, self.signature.family, backend)

    @untraced
    def choose(self, *form: Any) -> tuple[Variant, int]:
        return self._only, 0


class KernelVariant(Variant):
    def __init__(self, recipe: KernelRecipe, part: VariantPart) -> None:
        self.recipe, self.name = recipe, recipe.signature.name
        form = Form(part.wide, part.checked, part.threads, part.one_axis, part.pdl)
        self.form = recipe.signature.definition.walk.shaped(form, part.walk_form)
        # Only a GPU's code has launch bounds.
        self.part = part if recipe.backend.dialect is Dialect.CUDA else part._replace(threads=None)
        self.kernel, self.lowering = recipe.generator.generate(self.form)
        maps = [(leaf.slot, spec) for leaf, spec in self.lowering.tensor_maps.items()]
        super().__init__(self.name, self._blank(), part.wide, list(self._buffer_steps()), self._number_steps(), maps)

    def _blank(self) -> bytes:
        builder = InfoBuilder(self.kernel.info.address_type)
        known = {SM_COUNT: self.recipe.backend.multiprocessors()} if self.lowering.multiprocessors else {}
        for group in self.kernel.info.scalars:
            for owner in self.lowering.owners[name_of(group.ty)]:
                builder.push_scalar(known.get(owner, 0), group.ty)
        for buffer in self.lowering.buffers.values():
            zeros = (0,) * (buffer.binding.rank or 0)
            builder.register_tensor(0, 0, zeros, zeros)
        return builder.finish()

    def _buffer_steps(self) -> Iterator[tuple[int, int, bool, int, int, int, int]]:
        info = self.kernel.info
        if info.sized_meta is None:
            return
        word = info.sized_meta.ty.itemsize
        sized, shape = info.sized_meta.offset // word, info.dynamic_meta_offset // word
        axes = sum(buffer.binding.rank or 0 for buffer in self.lowering.buffers.values())
        for k, (leaf, buffer) in enumerate(self.lowering.buffers.items()):
            lengths = sized + info.metadata.buffer_len_index(k), sized + info.metadata.len_index(k)
            yield leaf.slot, leaf.width, leaf.is_element, *lengths, shape, shape + axes
            shape += buffer.binding.rank or 0

    def _number_steps(self) -> Iterator[tuple[str, int, np.dtype[Any], int, int]]:
        starts = {name_of(group.ty): group.offset for group in self.kernel.info.scalars}
        for form, source, ty, before, u32_before in self.lowering.steps:
            group = scalar_group(ty)
            at = starts[group] + before * dtype_named(group).itemsize
            yield form, source, dtype_named(ty), at, starts.get("u32", 0) + 4 * u32_before

    @functools.cached_property
    @untraced
    def tables(self) -> tuple[Variant, Variant] | None:
        """The short and the long table in which its calls under `foreach` can share a launch, if they can."""
        tables = self.new_tables(self.recipe.backend.parameter_limit())
        return tables and self.recipe.tables.setdefault(tables[0].form, tables)

    def new_tables(self, limit: int = MAX_PARAMETER_BYTES) -> "tuple[TableVariant, TableVariant] | None":
        """For parameters of up to `limit` bytes. On an older driver, both tables are the short one."""
        recipe, form = self.recipe, Form(self.form.wide, False, self.form.threads, pdl=self.form.pdl)
        if (
            self.form.rank > 1
            or self.form.checked
            or 3 * sum(outline_of(self.kernel).parameter_sizes) > limit
            or recipe.signature.definition.source.read().may_read_geometry  # which sharing a launch would change
        ):
            return None
        return TableVariant(recipe, form, _SHORT_TABLE), TableVariant(recipe, form, limit)

    @untraced
    def build(self) -> Executable:
        return self.recipe.load(self, self.kernel, self.unit(self.reason()))

    def unit(self, reason: str) -> Unit:
        unit = unit_of(self.kernel, self.name, reason)
        return unit._replace(variant=self.described(), written=self.recipe.written, part=self.part.part)

    def traits(self) -> dict[str, str]:
        """What sets this variant apart, in words."""
        planning, definition = self.recipe.planning, self.recipe.signature.definition
        traits = dict(planning.types)
        for leaf in definition.leaves:
            if trait := leaf.trait(planning):
                traits[leaf.path] = trait
        traits |= definition.walk.traits(self.form)
        traits["threads"] = f"up to {self.form.threads}" if self.form.threads else "any"
        traits["threads"] += " along x" * self.form.one_axis
        traits["address"] = self.kernel.info.address_type.name
        traits["checked"] = str(self.form.checked)
        if self.form.pdl:
            traits["pdl"] = "True"
        traits["device"] = self.recipe.backend.name
        return traits

    def reason(self) -> str:
        """Why it is being compiled: how it differs from the variant compiled before it."""
        signature, traits = self.recipe.signature, self.traits()
        before, signature.last_built = signature.last_built, traits

        def shown(those: dict[str, str], name: str) -> str:
            return those.get(name, "False" if name == "pdl" else "array")

        changes = [
            f"{name} changed from {shown(before, name)} to {shown(traits, name)}"
            for name in {**before, **traits}
            if before.get(name) != traits.get(name)
        ]
        if before and changes:
            return ", ".join(changes)
        return f"first use, with {self.described()}"

    def described(self) -> str:
        return ", ".join(f"{name} = {value}" for name, value in self.traits().items())


class TableVariant(Variant):
    """Runs those members of a `foreach` that each have a single axis, whatever their strides and alignment."""

    def __init__(self, recipe: KernelRecipe, form: Form, size: int) -> None:
        self.recipe, self.form, self.words = recipe, form, size // 8
        super().__init__(recipe.signature.name, bytes(8 * self.words), form.wide, [], [])

    def generate(self) -> ComputeKernel:
        return over_table(*self.recipe.generator.generate(self.form), self.words)

    def unit(self, kernel: ComputeKernel) -> Unit:
        recipe, size = self.recipe, 8 * self.words
        types = "".join(f"{name} = {ty}, " for name, ty in recipe.planning.types.items())
        threads = self.form.threads if kernel.dialect is Dialect.CUDA else None
        part = "table", self.form.wide, threads, size, *[True] * self.form.pdl
        return unit_of(kernel, recipe.signature.name, f"foreach, with {size} bytes of members")._replace(
            variant=f"{types}under foreach", written=recipe.written, part=part
        )

    @untraced
    def build(self) -> Executable:
        return self.recipe.load(self, kernel := self.generate(), self.unit(kernel))
