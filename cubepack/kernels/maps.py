"""The tensor maps of a kernel's parameters: as they were defined, and with one key's constants."""

from collections.abc import Sequence

from ..codegen.tensor_map import TensorMap, check_alone, check_for_array, check_rank, with_constants
from .names import Names
from .params.base import Leaf
from .params.planning import Planning
from .params.slot import Slot
from .params.tensor import Tensor


class TensorMaps:
    def __init__(self, leaves: Sequence[Leaf], names: Names, has_barriers: bool) -> None:
        self._names = names
        self._specs: dict[Tensor, TensorMap] = {}
        for leaf in leaves:
            if (spec := leaf.tensor_map) is None:
                continue
            label = leaf.site.label
            if not (has_barriers and isinstance(leaf, Tensor)):
                raise TypeError(
                    f"{label} has a tensor map, whose copies need barriers, which over=, @elementwise and @reduction "
                    "lack; use grid="
                )
            check_alone(spec, label)
            if not (leaf.any_rank or leaf.lead):
                check_rank(spec, label, len(leaf.axes))
            if leaf.order == "F" and len(spec.box) > 1:
                raise TypeError(f'{label} is "F", but a tensor map runs along the last axis; take its transpose')
            for term in (term for term in (*spec.box, *spec.steps) if isinstance(term, str)):
                if not names.is_constant(formula := names.formula(term, f"{leaf.path}'s tensor map")):
                    raise ValueError(
                        f"{formula.label} varies by launch, but a box and its steps may name only constants"
                    )
            self._specs[leaf] = spec

    def planned(self, planning: Planning) -> dict[Slot, TensorMap]:
        """Of the arrays that are present."""
        return {leaf: self._settled(leaf, planning) for leaf in self._specs if planning.fact(leaf).state != "absent"}

    def _settled(self, leaf: Tensor, planning: Planning) -> TensorMap:
        names, option = self._names, f"{leaf.path}'s tensor map"
        spec = with_constants(self._specs[leaf], lambda term: names.constant(names.formula(term, option), planning))
        check_for_array(spec, leaf.site.label, leaf.packed_type(planning), leaf.stored_rank(planning))
        return spec
