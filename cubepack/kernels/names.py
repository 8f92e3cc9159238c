"""The names that a kernel's expressions may use, and what each is to the executor and in C++."""

from collections.abc import Mapping, Sequence
from typing import SupportsIndex, TypeAlias, TypeVar

from .._native.launch.expression import Expression
from ..codegen.expressions import Formula, Operation, Tree, parse
from .params.base import Leaf
from .params.lowering import Lowering
from .params.planning import Planning
from .params.tensor import Tensor

Term: TypeAlias = SupportsIndex | str
Terms: TypeAlias = Term | Sequence[Term]


def listed(terms: Terms) -> list[Term]:
    return list(terms) if isinstance(terms, tuple | list) else [terms]  # type: ignore[list-item]


class Names:
    def __init__(self, kernel: str, leaves: Sequence[Leaf]) -> None:
        self.kernel, self.leaves = kernel, leaves
        self.by_path = {leaf.path: leaf for leaf in leaves}
        named = (axis for leaf in leaves if isinstance(leaf, Tensor) for axis in leaf.axis_names())
        self.axes = {axis: k for k, axis in enumerate(dict.fromkeys(named))}

    def refuse_symbol(self, term: object, option: str) -> None:
        """An axis is a type variable in annotations, so it is easily written as one in options too."""
        if isinstance(term, TypeVar):
            name = term.__name__
            raise TypeError(f'{self.kernel}(): {option} has the type variable {name}; write it as a string, "{name}"')

    def formula(self, term: Term, option: str) -> Formula:
        self.refuse_symbol(term, option)
        formula = parse(term, f"{self.kernel}(): {option}")
        for name in formula.names():
            try:
                self.resolve(name)
            except ValueError as error:
                raise ValueError(f"{formula.label} {error}") from None
        return formula

    def computed_axes(self, given: Mapping[str, Term]) -> dict[str, Formula]:
        """`axes=`, with each in terms of what is known before any output is allocated."""
        if not isinstance(given, Mapping):
            raise TypeError(f'{self.kernel}(): axes must be a dict, such as {{"K": "N - 1"}}, not {given!r}')
        single = {axis for leaf in self.leaves if isinstance(leaf, Tensor) for axis in leaf.axes}
        for axis in given:
            self.refuse_symbol(axis, "axes")
            if not isinstance(axis, str) or axis not in single:
                raise ValueError(f"{self.kernel}(): axes names {axis!r}, which is not the name of any array's axis")
        formulas = {axis: self.formula(term, f"the axis {axis} =") for axis, term in given.items()}

        def expanded(tree: Tree, path: tuple[str, ...]) -> Tree:
            label = formulas[path[0]].label
            if isinstance(tree, Operation):
                return Operation(tree.name, expanded(tree.left, path), expanded(tree.right, path))
            if tree in path:
                raise ValueError(f"{label} cannot be computed, since {tree} depends on itself")
            if isinstance(tree, int):
                return tree
            kind, slot = self.resolve(tree)
            if kind == "size" and self.leaves[slot].may_allocate:
                raise ValueError(f"{label} uses {tree}, but that output may not have been allocated yet")
            return expanded(formulas[tree].tree, (*path, tree)) if tree in formulas else tree

        return {axis: each._replace(tree=expanded(each.tree, (axis,))) for axis, each in formulas.items()}

    def expression(self, term: Term, option: str) -> Expression:
        return self.formula(term, option).native(self.resolve)

    def resolve(self, name: str) -> tuple[str, int]:
        """The native leaf for a name in an expression."""
        if name in self.axes:
            return "axis", self.axes[name]
        if (leaf := self.by_path.get(name)) and leaf.is_integer:
            return "number", leaf.slot
        if name.endswith(".size") and (leaf := self.by_path.get(name[:-5])) and leaf.access:
            return "size", leaf.slot
        raise ValueError(f"uses {name}, which is not an axis, an integer scalar or constant, or an array's .size")

    def is_constant(self, formula: Formula) -> bool:
        return all(name in self.by_path and self.by_path[name].constant_type in (int, bool) for name in formula.names())

    def constant(self, formula: Formula, planning: Planning) -> int:
        """0 if it varies by launch."""
        if not self.is_constant(formula):
            return 0
        return formula.native(lambda name: ("literal", int(planning.fact(self.by_path[name]).value))).constant()

    def cpp(self, formula: Formula, lowering: Lowering) -> str:
        def spell(name: str) -> str:
            kind, slot = self.resolve(name)
            if kind == "axis":
                return lowering.axis(name)
            leaf = self.leaves[slot]
            if kind == "size":
                return f"{lowering.places[leaf].length} * {leaf.width}" if leaf in lowering.places else "0"
            return leaf.integer_code(lowering, formula.label)

        return formula.cpp(spell)
