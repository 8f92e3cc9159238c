"""The names that a kernel's expressions may use, and what each is to the executor and in C++."""

import re
from collections.abc import Mapping, Sequence
from typing import SupportsIndex, TypeAlias, TypeVar

from .._native.launch.expression import Expression
from ..codegen.expressions import Formula, Operand, Operation, Tree, parse
from .params.base import Leaf
from .params.lowering import SM_COUNT, Lowering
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
            if self.needs_allocation(tree):
                raise ValueError(f"{label} uses {tree}, but that output may not have been allocated yet")
            return expanded(formulas[tree].tree, (*path, tree)) if tree in formulas else tree

        return {axis: each._replace(tree=expanded(each.tree, (axis,))) for axis, each in formulas.items()}

    def expression(self, term: Term, option: str) -> Expression:
        return self.formula(term, option).native(self.resolve)

    def resolve(self, name: str) -> Operand:
        if name in self.axes:
            return Operand("axis", self.axes[name])
        if (leaf := self.by_path.get(name)) and leaf.is_integer:
            return Operand("number", leaf.slot)
        if name == SM_COUNT and not leaf:
            return Operand("multiprocessors", len(self.axes))
        owner, _, member = name.rpartition(".")
        if (leaf := self.by_path.get(owner)) and leaf.access:
            if member == "size":
                return Operand("size", leaf.slot)
            if call := re.fullmatch(r"(shape|stride)\((-?\d+)\)", member):
                return _of_axis(leaf, call[1], int(call[2]))
        raise ValueError(
            f"uses {name}, which is not an axis, an integer scalar or constant, or an array's .size, .shape(d) or "
            ".stride(d)"
        )

    def needs_allocation(self, name: str) -> bool:
        """Whether the name is the size, an extent or a stride of an output that the call may have to allocate."""
        kind, slot, _ = self.resolve(name)
        return kind not in ("axis", "number", "multiprocessors") and self.leaves[slot].may_allocate

    def is_constant(self, formula: Formula) -> bool:
        return all(name in self.by_path and self.by_path[name].constant_type in (int, bool) for name in formula.names())

    def constant(self, formula: Formula, planning: Planning) -> int:
        """The formula's value with this key's constants, or 0 if it varies by launch."""
        if not self.is_constant(formula):
            return 0
        return formula.native(lambda name: Operand("literal", int(planning.fact(self.by_path[name]).value))).constant()

    def cpp(self, formula: Formula, lowering: Lowering) -> str:
        def spell(name: str) -> str:
            kind, slot, axis = self.resolve(name)
            if kind == "axis":
                return lowering.axis(name)
            if kind == "multiprocessors":
                return lowering.multiprocessors
            leaf = self.leaves[slot]
            if kind == "number":
                return leaf.integer_code(lowering, formula.label)
            if leaf not in lowering.places:
                return "0"
            if kind == "size":
                return f"{lowering.places[leaf].length} * {leaf.width}"
            if kind.startswith("folded_"):
                return f"{leaf.declare(lowering).value}.{kind.removeprefix('folded_')}(0)"
            if not -(rank := lowering.buffers[leaf].binding.rank or 0) <= axis < rank:
                raise ValueError(f"{formula.label} uses axis {axis} of {leaf.path}, which has rank {rank}")
            return (lowering.extent if kind == "shape" else lowering.stride)(leaf, axis % rank)

        return formula.cpp(spell)

    def counts_multiprocessors(self, formula: Formula) -> bool:
        return any(self.resolve(name).kind == "multiprocessors" for name in formula.names())


def _of_axis(leaf: Leaf, figure: str, axis: int) -> Operand:
    """For `x.shape(d)` and `x.stride(d)`. As in the body, all the axes that `*Lead` folds count as axis 0."""
    if not isinstance(leaf, Tensor) or leaf.any_rank:
        return Operand(figure, leaf.slot, axis)
    if not -(rank := len(leaf.axes) + bool(leaf.lead)) <= axis < rank:
        raise ValueError(f"uses axis {axis} of {leaf.path}, which has rank {rank}")
    if leaf.lead and axis % rank == 0:
        return Operand(f"folded_{figure}", leaf.slot, len(leaf.axes))
    return Operand(figure, leaf.slot, axis % rank - rank)
