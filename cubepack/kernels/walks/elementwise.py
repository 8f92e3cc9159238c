"""`@elementwise`: the body runs once for each element of the shape that the arrays broadcast to."""

from ..._native.call import walks as native
from ...codegen.parts import INDEX, Loop, shape_code
from ...elements import dtype_named, is_record
from ..names import Names, Terms
from ..params.element import Element
from ..params.lowering import Form, Lowering
from .grid import Walk


class ElementWalk(Walk):
    options = frozenset()
    param_kinds = (Element.match,)
    has_barriers = False

    def __init__(self, names: Names, over: Terms | None) -> None:
        super().__init__(names, over)
        self.elements = [leaf for leaf in names.leaves if isinstance(leaf, Element)]
        if all(element.access == "In" for element in self.elements):
            raise TypeError(f"{names.kernel}() is @elementwise, so it needs an Out[...] or InOut[...] with no axes")

    def native(self) -> native.Walk:
        return native.ElementWalk()

    def lanes(self, types: list[str], vector_bytes: int) -> int:
        if any(is_record(dtype_named(ty)) for ty in types):
            return min(vector_bytes, 1)
        return vector_bytes // max(dtype_named(ty).itemsize for ty in types)

    def shaped(self, form: Form, walk_form: int) -> Form:
        return form._replace(vectorized=bool(walk_form % 2), rank=walk_form // 2 + 1)

    def loop(self, lowering: Lowering) -> Loop:
        form = lowering.form
        operands = [element for element in self.elements if element.is_walked(lowering.planning)]
        return Loop(
            f"for_each_element<{form.rank}, {str(form.vectorized).lower()}, {lowering.lanes}>",
            (
                shape_code([lowering.extent(operands[0], axis) for axis in range(form.rank)]),
                f"{{{', '.join(['::cubepack::FastDivmod<::cubepack::Word>{}', *lowering.axis_divisors])}}}",
                *(operand.operand(lowering) for operand in operands),
            ),
            (f"{INDEX} cubepack_i", *(operand.parameter(lowering) for operand in operands)),
            f"[[maybe_unused]] const {INDEX} i = cubepack_i;",
        )

    def traits(self, form: Form) -> dict[str, str]:
        return {"walk": f"{'dense' if form.vectorized else 'strided'} rank {form.rank}"}
