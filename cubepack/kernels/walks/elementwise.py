"""`@elementwise`: the body runs once for each element of the shape that the arrays broadcast to."""

from ..._native.call import routes as native
from ...codegen.parts import INDEX, Loop, shape_code
from ...elements import dtype_named, is_record
from ..names import Names
from ..params.element import Element
from ..params.lowering import Form, Lowering
from ..source import Source
from .grid import Walk

# The form that the native half gives: see routes.pyx.
_STRIDED, _DENSE, _REPEATING, _TILED = range(4)
_ROUTE, _BY_ROWS, _REORDERED, _RANK_SHIFT = 3, 4, 8, 4
_ROUTE_NAMES = ("strided", "dense", "repeating", "tiled")


class ElementWalk(Walk):
    options = frozenset()
    param_kinds = (Element.match,)
    has_barriers = False

    def __init__(self, names: Names, source: Source) -> None:
        super().__init__(names, source)
        self.elements = [leaf for leaf in names.leaves if isinstance(leaf, Element)]
        if all(element.access == "In" for element in self.elements):
            raise TypeError(f"{names.kernel}() is @elementwise, so it needs an Out[...] or InOut[...] with no axes")
        # Any include counts, since a header may be edited after this is decided. So does an `i` in the preamble:
        # this picks the forms that bundles hold, and so it cannot become narrower.
        code = source.read()
        self.indexed = code.may_read_index or not code.own_names.isdisjoint(("i", "include"))

    def native(self) -> native.ElementWalk:
        return native.ElementWalk(indexed=self.indexed)

    def lanes(self, types: list[str], vector_bytes: int) -> int:
        if any(is_record(dtype_named(ty)) for ty in types):
            return min(vector_bytes, 1)
        return vector_bytes // max(dtype_named(ty).itemsize for ty in types)

    def shaped(self, form: Form, walk_form: int) -> Form:
        rank, route = divmod(walk_form, 1 << _RANK_SHIFT)
        return form._replace(vectorized=route & _ROUTE in (_DENSE, _REPEATING), rank=rank + 1, route=route)

    def place(self, lowering: Lowering) -> None:
        rank = lowering.form.rank
        for axis in range(rank if lowering.form.route & _REORDERED else 0):
            lowering.start_number("axis", rank + axis, lowering.word)
            lowering.index_strides.append(f"{INDEX}({lowering.divisor(lowering.word, f'i.stride {axis}')}.divisor)")

    def loop(self, lowering: Lowering) -> Loop:
        form = lowering.form
        operands = [element for element in self.elements if element.is_walked(lowering.planning)]
        space = shape_code([lowering.extent(operands[0], axis) for axis in range(form.rank)])
        if lowering.index_strides:
            space = f"::cubepack::Reordered<{form.rank}>{{{space}, {{{', '.join(lowering.index_strides)}}}}}"
        arguments, vectorized = [space], str(form.vectorized).lower()
        if form.route & _ROUTE == _TILED:
            function = f"for_each_{'patch' if form.route & _BY_ROWS else 'tile'}<{form.rank}>"
        elif form.route & _BY_ROWS:
            function = f"for_each_in_rows<{form.rank}, {vectorized}>"
        else:
            repeats = str(form.route & _ROUTE != _DENSE).lower()
            function = f"for_each_element<{form.rank}, {vectorized}, {lowering.lanes}, {repeats}>"
            arguments.append(
                f"{{{', '.join(['::cubepack::FastDivmod<::cubepack::Word>{}', *lowering.axis_divisors])}}}"
            )
        return Loop(
            function,
            (*arguments, *(operand.operand(lowering) for operand in operands)),
            (f"{INDEX} cubepack_i", *(operand.parameter(lowering) for operand in operands)),
            f"[[maybe_unused]] const {INDEX} i = cubepack_i;",
        )

    def traits(self, form: Form) -> dict[str, str]:
        return {
            "walk": f"{_ROUTE_NAMES[form.route & _ROUTE]} rank {form.rank}"
            + " reordered" * bool(form.route & _REORDERED)
        }
