"""`@reduction`: the body gives a value for each element, and those along some axes are joined."""

import math
import re
from inspect import Parameter

from ..._native.call import reduction as native
from ..._native.launch.expression import Expression
from ...codegen.headers import with_headers_inlined
from ...codegen.implicit import COLLECTIVES
from ...codegen.parts import INDEX
from ...codegen.text import Origin, line_directive, tokens
from ...elements import INTEGERS, accumulator, dtype_named, is_record
from ..names import Names
from ..params.lowering import Form, Lowering
from ..params.reduced import Reduced, WalkArgument, Workspace
from ..params.slot import Site
from ..source import Source
from .grid import Walk

_DEFAULTS = {"axis": None, "keepdims": False, "cubepack_workspace": None}
_SHARES = ("tile", "tiles", "splits")
_MOST_LANES = 8  # each may have an accumulator of its own
_OWN_ACC_WORDS = 4  # the room for a type that only the compiler knows


class ReductionWalk(Walk):
    options = frozenset()
    param_kinds = (Reduced.match,)
    has_barriers = False
    macros = ("-Dcubepack_in_reduction",)

    def __init__(self, names: Names, source: Source) -> None:
        super().__init__(names, source)
        name, self.source, self.rules = source.name, source, source.rules
        elements = [leaf for leaf in self.names.leaves if isinstance(leaf, Reduced)]
        self.inputs = [element for element in elements if not element.exclusive]
        self.outputs = [element for element in elements if element.exclusive]
        self.taken = {parameter.name for parameter in source.parameters}
        if not (self.inputs and self.outputs):
            raise TypeError(
                f"{name}() is a reduction, so it needs an In[...] and an Out[...] or InOut[...] with no axes"
            )
        if clash := self.taken & _DEFAULTS.keys():
            raise ValueError(f"{name}(): a parameter cannot be named {min(clash)}, which every reduction takes")
        if "finish" not in self.rules and len(self.outputs) > 1:
            raise TypeError(f"{name}() has {len(self.outputs)} outputs, so it needs finish= to say what each gets")
        if "finish" in self.rules and any(output.path == "a" for output in self.outputs):
            raise ValueError(f"{name}(): an output cannot be named a, which in finish= is the accumulator")
        code = source.read()
        pieces = "\n".join([source.body, *(text for text, _ in self.rules.values())])
        for called in COLLECTIVES if "#" not in pieces else ():  # the compiler finds those that are less plain
            if called in tokens(pieces) and code.only_calls(called):
                raise ValueError(f"{name}() calls {called}, but a reduction's code is not run by whole warps")
        self.indexed = "i" not in self.taken and code.may_read_index
        self.parameters = [Parameter(each, Parameter.KEYWORD_ONLY, default=value) for each, value in _DEFAULTS.items()]
        self.generated = line_directive(Origin(f"<generated for {name}>", 1))
        self.workspace = Workspace(Site(name, "cubepack_workspace"))
        self.leaves = [WalkArgument(Site(name, "axis")), WalkArgument(Site(name, "keepdims")), self.workspace]

    def native(self) -> native.ReductionWalk:
        results, words = [output.slot for output in self.outputs], _OWN_ACC_WORDS * ("acc" in self.rules)
        return native.ReductionWalk(self.names.kernel, results, self.leaves[0].slot, self.indexed, words)

    def block(self) -> tuple[Expression]:
        return (Expression(f"{self.names.kernel}(): block", [("number", self.workspace.slot, 0)], ()),)

    def lanes(self, types: list[str], vector_bytes: int) -> int:
        if not types:
            raise TypeError(f"{self.inputs[0].site.label} is a number, but a reduction needs an array among its inputs")
        if any(is_record(dtype_named(ty)) for ty in types):
            return min(vector_bytes, 1)
        return min(vector_bytes // max(dtype_named(ty).itemsize for ty in types), _MOST_LANES)

    def shaped(self, form: Form, walk_form: int) -> Form:
        """The two ranks are numbered along the diagonals of their table, so that the usual ones are small."""
        ranks, flags = divmod(walk_form, 4)
        extra = (math.isqrt(8 * ranks + 1) - 1) // 2
        reduced = ranks - extra * (extra + 1) // 2 + 1
        return form._replace(vectorized=bool(flags & 1), rank=extra + 2, reduced=reduced, columns=bool(flags & 2))

    def place(self, lowering: Lowering) -> None:
        header = f"cubepack/{'cuda' if lowering.for_warps else 'cpu'}/reduction.h"
        lowering.declarations[with_headers_inlined(f'#include "{header}"\n')] = None
        for axis, owner in ((0, "axis 0"), *enumerate(_SHARES, native.SHARES_AT)):
            lowering.start_number("axis", axis, lowering.word)
            lowering.walk_numbers[owner] = lowering.divisor(lowering.word, owner)

    def body(self, code: str, lowering: Lowering) -> str:
        """One call of the dialect's `reduce`, with each piece of the user's code in a lambda."""
        inputs = [element for element in self.inputs if element in lowering.buffers]
        total = accumulator(self.outputs[0].packed_type(lowering.planning))
        value, identity = self._returning(code, self.source.body_origin), self._returning(*self.rules["identity"])
        if total in INTEGERS and self._may_see_overflow():
            # The identity was written for the output's type, and a bool counts as 0 or 1.
            identity = f"return [&]() -> ::{total} {{{identity}}}();"
            value = f"return [&]() -> bool {{{value}}}();" if total == "bool_" else value
            total = "u64" if total.startswith("u") else "i64"
        total = f"::{total}"
        pair = ", ".join(f"[[maybe_unused]] const cubepack_total {each}" for each in "ab")
        arguments = [
            self._space(lowering),
            f"[&]() -> cubepack_total {{{identity}}}()",
            f"[=]({pair}) -> cubepack_total {{{self._returning(*self.rules['combine'])}}}",
            self._finish(lowering),
            _on_elements("i" if self.indexed else "cubepack_i", inputs, "cubepack_total", value, lowering),
            *(element.path for element in inputs),
        ]
        lines = [
            self.generated,
            "CUBEPACK_NO_BARRIERS",
            f"using cubepack_total = {self._quoted(*self.rules['acc']) if 'acc' in self.rules else total};",
            f"::cubepack::reduce<{int(lowering.form.vectorized)}, {lowering.lanes}>(",
            ",\n".join(arguments) + ");",
        ]
        return "\n".join(lines)

    def _may_see_overflow(self) -> bool:
        """Whether `finish` could tell a total that wrapped from the true one. A plain store gives the same bits."""
        if "acc" in self.rules or "finish" not in self.rules or {"+", "*"}.isdisjoint(tokens(self.rules["combine"][0])):
            return False
        return not re.fullmatch(rf"\s*{self.outputs[0].path}\s*[-+*]?=\s*a\s*;?\s*", self.rules["finish"][0])

    def _space(self, lowering: Lowering) -> str:
        form = lowering.form
        members = [
            f"{{{', '.join([lowering.walk_numbers['axis 0'], *lowering.axis_divisors])}}}",
            *(lowering.walk_numbers[share] for share in _SHARES),
            lowering.buffers[self.workspace].pointer,
            lowering.places[self.workspace].length,
        ]
        kind = f"::cubepack::ReductionSpace<{form.rank - form.reduced}, {form.reduced}, {int(form.columns)}>"
        return f"{kind}{{{', '.join(members)}}}"

    def _finish(self, lowering: Lowering) -> str:
        statements = f"{self.outputs[0].path} = cubepack_a;"
        if "finish" in self.rules:
            statements = f"[[maybe_unused]] const auto a = cubepack_a;{self._quoted(*self.rules['finish'])};"
        count = "cubepack_count" if "count" in self.taken else "count"
        store = _on_elements(count, self.outputs, "void", statements, lowering)
        stored = ", ".join(f"{each.path}.template lanes<1>({each.path}.at(cubepack_at))" for each in self.outputs)
        return (
            f"[=](const cubepack_total cubepack_a, {INDEX} cubepack_n, const {INDEX}* cubepack_at) {{\n"
            f"::cubepack::run_lanes<1>({store}, cubepack_n, {stored}); }}"
        )

    def _quoted(self, code: str, origin: Origin) -> str:
        return f"\n{line_directive(origin)}\n{code}\n{self.generated}\n"

    def _returning(self, code: str, origin: Origin) -> str:
        return self._quoted(f"return {code}\n;", origin)

    def traits(self, form: Form) -> dict[str, str]:
        way = f"{'dense' if form.vectorized else 'strided'} {'columns' if form.columns else 'rows'}"
        return {"walk": f"{way} of rank {form.reduced} into rank {form.rank - form.reduced}"}


def _on_elements(index: str, elements: list[Reduced], result: str, statements: str, lowering: Lowering) -> str:
    """A lambda of an Index and of one element of each array."""
    parameters = [f"[[maybe_unused]] const {INDEX} {index}", *(each.parameter(lowering) for each in elements)]
    names = " ".join(each.named(lowering) for each in elements)
    return f"[=]({', '.join(parameters)}) -> {result} {{ {names} {{{statements}}} }}"
