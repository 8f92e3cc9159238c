"""Parsing geometry expressions, and turning them into native nodes or C++."""

import ast
import operator
import re
from collections.abc import Callable, Iterator
from typing import NamedTuple, SupportsIndex

from .._native.launch.expression import Expression

MAX_LENGTH = 2000
MAX_DEPTH = 100

_OPERATIONS: dict[type[ast.AST], str] = {
    ast.Add: "+", ast.Sub: "-", ast.Mult: "*", ast.FloorDiv: "//", ast.Mod: "%", ast.And: "and", ast.Or: "or",
    ast.Eq: "==", ast.NotEq: "!=", ast.Lt: "<", ast.LtE: "<=", ast.Gt: ">", ast.GtE: ">=",
}  # fmt: skip
_CPP_FUNCTIONS = {"//": "floor_div", "%": "floor_mod", "cdiv": "ceil_div", "min": "smaller", "max": "larger"}


class Operation(NamedTuple):
    name: str
    left: "Tree"
    right: "Tree"  # 0 for "next_pow2"


class Operand(NamedTuple):
    """What a name is to the native evaluator."""

    kind: str
    source: int  # a slot; for "axis" its number, and for "literal" the value
    axis: int = 0  # of that slot's array


Tree = int | str | Operation  # a str is a name, such as "M", "x.size", "x.stride(-1)" or "p.count"
Resolver = Callable[[str], Operand]


class Formula(NamedTuple):
    label: str  # for errors: "kernel(): option 'text'"
    tree: Tree

    def names(self) -> list[str]:
        return list(dict.fromkeys(_names(self.tree)))

    def native(self, resolve: Resolver) -> Expression:
        nodes: list[tuple[str, int, int]] = []
        places: dict[str, int] = {}

        def add(tree: Tree) -> int:
            if isinstance(tree, Operation):
                nodes.append((tree.name, add(tree.left), add(tree.right)))
            elif isinstance(tree, int):
                nodes.append(("literal", tree, 0))
            else:
                places[tree] = len(nodes)
                nodes.append(resolve(tree))
            return len(nodes) - 1

        add(self.tree)
        return Expression(self.label, nodes, places.items())

    def cpp(self, spell: Callable[[str], str]) -> str:
        """Evaluates in 64 bits, as the launcher has already done without overflow."""

        def text(tree: Tree) -> str:
            if isinstance(tree, int):
                return f"{tree}LL"
            if isinstance(tree, str):
                return f"::i64({spell(tree)})"
            if tree.name == "next_pow2":
                return f"::cubepack::next_pow2({text(tree.left)})"
            if tree.name in _CPP_FUNCTIONS:
                return f"::cubepack::{_CPP_FUNCTIONS[tree.name]}({text(tree.left)}, {text(tree.right)})"
            left, right = text(tree.left), text(tree.right)
            if tree.name == "and":
                return f"::i64({left} ? {right} : 0)"
            if tree.name == "or":  # spells `left` once, or nesting would double the text
                return f"[&](::i64 cubepack_or) {{ return cubepack_or ? cubepack_or : {right}; }}({left})"
            return f"::i64({left} {tree.name} {right})"

        return text(self.tree)


def parse(given: str | SupportsIndex, who: str) -> Formula:
    if not isinstance(given, str):
        if not isinstance(given, SupportsIndex):
            raise TypeError(f"{who} must be an int or a string, not {type(given).__name__}")
        given = str(operator.index(given))
    if len(given) > MAX_LENGTH:
        raise ValueError(f"{who} has {len(given)} characters, but the limit is {MAX_LENGTH}")
    label = f"{who} {given!r}"
    try:
        return Formula(label, _convert(ast.parse(given.strip(), mode="eval").body, MAX_DEPTH))
    except SyntaxError as error:
        raise ValueError(f"{label} is not an expression: {error.msg}") from None
    except (RecursionError, MemoryError):
        raise ValueError(f"{label} is nested too deeply: the limit is {MAX_DEPTH}") from None
    except ValueError as error:
        raise ValueError(f"{label} {error}") from None


def _convert(node: ast.expr, depth: int) -> Tree:
    def chain(name: str, operands: list[Tree]) -> Tree:
        half = len(operands) // 2
        return Operation(name, chain(name, operands[:half]), chain(name, operands[half:])) if half else operands[0]

    def each(nodes: list[ast.expr]) -> list[Tree]:
        return [_convert(child, depth - 1) for child in nodes]

    if not depth:
        raise RecursionError
    match node:
        case ast.Constant(value=int(value)) if value.bit_length() < 64:
            return int(value)
        case ast.Name(id=name):
            return name
        case ast.Attribute(value=ast.Name() | ast.Attribute() as owner, attr=field):
            return f"{_convert(owner, depth - 1)}.{field}"
        case ast.UnaryOp(op=ast.USub() | ast.UAdd() | ast.Not() as sign, operand=operand):
            return Operation({ast.USub: "-", ast.UAdd: "+", ast.Not: "=="}[type(sign)], 0, *each([operand]))
        case ast.BinOp(left=left, op=op, right=right) if type(op) in _OPERATIONS:
            return Operation(_OPERATIONS[type(op)], *each([left, right]))
        case ast.BoolOp(op=logic, values=values):
            return chain(_OPERATIONS[type(logic)], each(values))
        case ast.Compare(left=left, ops=ops, comparators=rest) if all(type(op) in _OPERATIONS for op in ops):
            sides = each([left, *rest])
            if len(ops) > 1 and any(isinstance(side, ast.Compare) for m in rest[:-1] for side in ast.walk(m)):
                raise ValueError("nests comparisons inside a chain of them")  # each level would double its size
            return chain("and", [Operation(_OPERATIONS[type(op)], *sides[k : k + 2]) for k, op in enumerate(ops)])
        case ast.Call(func=ast.Name(id="min" | "max" | "cdiv" as name), args=[_, _, *more] as args, keywords=[]):
            if name != "cdiv" or not more:
                return chain(name, each(args))
        case ast.Call(func=ast.Name(id="next_pow2"), args=[argument], keywords=[]):
            return Operation("next_pow2", _convert(argument, depth - 1), 0)
        case ast.Call(func=ast.Attribute(attr="shape" | "stride") as method, args=[axis], keywords=[]):
            if re.fullmatch(r"-?\d{1,18}", spelled := ast.unparse(axis)):
                return f"{_convert(method, depth - 1)}({int(spelled)})"
            raise ValueError(f"cannot use {ast.unparse(node)!r}: the axis must be a number, such as 0 or -1")
    raise ValueError(
        f"cannot use {ast.unparse(node)!r}: it may have 64-bit integers, names, + - * // %, comparisons, "
        "and, or, not, min(a, b), max(a, b), cdiv(a, b), next_pow2(a), x.shape(d) and x.stride(d)"
    )


def _names(tree: Tree) -> Iterator[str]:
    if isinstance(tree, Operation):
        yield from _names(tree.left)
        yield from _names(tree.right)
    elif isinstance(tree, str):
        yield tree
