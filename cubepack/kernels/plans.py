"""The cold halves of the native Signature, Plan and Variant."""

import itertools
from collections.abc import Sequence
from typing import Any

from .._native.call.signature import Plan, Signature, Variant
from .._native.launch.executable import Executable
from ..backends import backend_for
from ..backends.base import Backend
from ..backends.kernels import load_kernel
from ..elements import dtype_named
from .definition import Definition
from .generator import Generator
from .params.lowering import Form
from .params.planning import Fact, Planning
from .params.struct import shape_of
from .params.tensor import Tensor


class KernelSignature(Signature):
    def __init__(self, definition: Definition) -> None:
        self.definition = definition
        self.last_built: dict[str, str] = {}
        sizes = (sum(1 for _ in param.leaves()) for param in definition.params)
        super().__init__(
            definition.name,
            definition.source.parameters,
            [shape_of(param) for param in definition.params],
            list(itertools.accumulate(sizes, initial=0)),
            definition.leaves,
            definition.source.elementwise,
            None if definition.over is None else [each.native(definition.resolve) for each in definition.over],
            [each.native(definition.resolve) for each in definition.requirements],
        )

    def plan(self, device: int | None, facts: Sequence[tuple[str, str, int, Any]]) -> "KernelPlan":
        """With no device, it is for compiling ahead: the code is the same for every architecture."""
        backend = backend_for("sm_90" if device is None else device)
        return KernelPlan(self, backend, Planning(self.definition.leaves, [Fact(*fact) for fact in facts]))


class KernelPlan(Plan):
    def __init__(self, signature: KernelSignature, backend: Backend, planning: Planning) -> None:
        self.signature, self.backend, self.planning = signature, backend, planning
        definition = signature.definition
        self.generator = Generator(definition, planning, backend)
        sources = map(planning.axes.get, definition.axes)
        types = (leaf.packed_type(planning) for leaf in definition.leaves)
        new = [leaf for leaf in definition.leaves if planning.fact(leaf).state == "new"]
        super().__init__(
            [(source.leaf.slot, source.first, source.folded) if source else (-1, 0, 0) for source in sources],
            [(c.leaf.slot, c.axis, c.other.slot if c.other else -1, c.expected) for c in planning.checks],
            [dtype_named(ty) if ty else None for ty in types],
            [(leaf.slot, leaf.new_shape(planning) if isinstance(leaf, Tensor) else None) for leaf in new],
            [
                (array.extents[0].native(definition.resolve), min(memory.row_bytes, 2**62), memory.alignment)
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

    def variant(self, wide: bool, checked: bool, vectorized: bool, rank: int) -> "KernelVariant":
        return KernelVariant(self, Form(wide, checked, vectorized, rank))


class KernelVariant(Variant):
    def __init__(self, plan: KernelPlan, form: Form) -> None:
        self.plan, self.form, self.name = plan, form, plan.signature.name
        self.kernel, self.lowering = plan.generator.generate(form)
        ranks = [buffer.binding.rank or 0 for buffer in self.lowering.buffers.values()]
        super().__init__(self.name, self.kernel.info, len(ranks), sum(ranks))

    def build(self) -> Executable:
        return load_kernel(self.plan.backend, self.kernel, self.name, self.reason())

    def traits(self) -> dict[str, str]:
        """What sets this variant apart, in words."""
        planning, definition = self.plan.planning, self.plan.signature.definition
        traits = dict(planning.types)
        for leaf in definition.leaves:
            state, _, rank, value = planning.fact(leaf)
            if leaf.kind == "tensor":
                traits[leaf.path] = f"rank {rank}" if state == "array" else state
            elif leaf.kind == "element" and state == "number":
                traits[leaf.path] = state
            elif state == "constant":
                traits[leaf.path] = type(value.chosen).__name__ if leaf.kind == "layout" else str(value)
        if definition.source.elementwise:
            traits["walk"] = f"{'dense' if self.form.vectorized else 'strided'} rank {self.form.rank}"
        traits["address"] = self.kernel.info.address_type.name
        traits["checked"] = str(self.form.checked)
        traits["device"] = self.plan.backend.name
        return traits

    def reason(self) -> str:
        """Why it is being compiled: how it differs from the variant compiled before it."""
        signature, traits = self.plan.signature, self.traits()
        before, signature.last_built = signature.last_built, traits
        changes = [
            f"{name} changed from {before.get(name, 'array')} to {traits.get(name, 'array')}"
            for name in {**before, **traits}
            if before.get(name) != traits.get(name)
        ]
        if before and changes:
            return ", ".join(changes)
        return "first use, with " + ", ".join(f"{name} = {value}" for name, value in traits.items())
