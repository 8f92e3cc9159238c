"""What can be read off a function's body before it is translated: who sets and uses each register, and the loops."""

import functools
from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from .syntax import Group, Instruction, Label, Name, Operand, Variable, names_in

_NO_RESULT = frozenset(("bra", "brx", "nanosleep", "stackrestore"))
_FLOAT_RESULT = frozenset(("add", "sub", "mul", "div", "fma", "mad", "neg", "abs", "sqrt", "rcp", "min", "max"))
_MOVES = frozenset(("mov", "cvt", "cvta", "add"))


class Loop(NamedTuple):
    """From a label to the last branch back to it, by their places in the body."""

    header: Label
    first: int
    last: int


def name_of(instruction: Instruction) -> str:
    return instruction.opcode.partition(".")[0]


def is_volatile(instruction: Instruction) -> bool:
    """`ld.cv` fetches anew each time, and is used in the same way."""
    return ".volatile" in instruction.opcode or ".cv." in instruction.opcode


def registers_in(*operands: Operand | None) -> Iterator[Variable]:
    for operand in operands:
        for name in names_in(operand):
            if isinstance(name.target, Variable) and name.target.space == "reg":
                yield name.target


def result_count(instruction: Instruction) -> int:
    """1 if its first operand is a destination, else 0."""
    name, first = name_of(instruction), next(iter(instruction.operands), None)
    if name in _NO_RESULT or (name in ("bar", "barrier") and ".red" not in instruction.opcode):
        return 0
    if name == "call":
        return int(isinstance(first, Group))
    return int(first is not None and not (isinstance(first, Group) and first.bracket == "["))


class Flow:
    def __init__(self, body: list[Instruction | Label]) -> None:
        self.body = body
        self.setters: defaultdict[Variable, list[int]] = defaultdict(list)
        self.users: defaultdict[Variable, list[int]] = defaultdict(list)
        self.floats: set[Variable] = set()  # kept as floats, so that the host keeps them in its vector registers
        self._loads: defaultdict[object, list[Operand]] = defaultdict(list)  # the destinations, by what is loaded
        self.targets: set[Label] = set()
        labels: dict[Label, int] = {}
        loops: dict[Label, Loop] = {}
        for index, item in enumerate(body):
            if isinstance(item, Label):
                labels[item] = index
                self.targets.update(_labels_in(*item.targets))
                continue
            self._note_registers(index, item)
            for label in _labels_in(*item.operands[:1]):
                self.targets.add(label)
                if label in labels:
                    loops[label] = Loop(label, labels[label], index)
        self.loops = sorted(loops.values(), key=lambda loop: loop.first)

    def _note_registers(self, index: int, instruction: Instruction) -> None:
        results = result_count(instruction)
        computes_float = name_of(instruction) in _FLOAT_RESULT and instruction.opcode.endswith((".f32", ".f64"))
        for register in registers_in(*instruction.operands[:results]):
            self.setters[register].append(index)
            if computes_float and register.size in (4, 8):
                self.floats.add(register)
        results *= name_of(instruction) != "wgmma"  # it adds to them
        if name_of(instruction) == "ld":
            for name in names_in(instruction.operands[-1] if instruction.operands else None):
                self._loads[name.target].append(instruction.operands[0])
        for register in registers_in(instruction.guard, *instruction.operands[results:]):
            self.users[register].append(index)

    def instruction(self, index: int) -> Instruction:
        item = self.body[index]
        assert isinstance(item, Instruction)
        return item

    def is_used(self, operand: Operand) -> bool:
        return any(self.users[register] for register in registers_in(operand))

    @functools.cached_property
    def piecewise_copies(self) -> set[int]:
        """The loads that copy a struct word by word, padding and all: each only feeds stores, and has such siblings."""
        by_place: defaultdict[int, list[int]] = defaultdict(list)
        for index, item in enumerate(self.body):
            if isinstance(item, Instruction) and name_of(item) == "ld" and ".param" not in item.opcode and item.place:
                uses = [
                    (each, self.instruction(k)) for each in registers_in(*item.operands[:1]) for k in self.users[each]
                ]
                if all(name_of(user) == "st" and each not in registers_in(user.operands[0]) for each, user in uses):
                    by_place[id(item.place)].append(index)
        return {index for loads in by_place.values() if len(loads) > 1 for index in loads}

    def is_result_used(self, result: Variable) -> bool:
        """Of a call."""
        return any(map(self.is_used, self._loads[result]))

    def variable_behind(self, address: Operand) -> Variable | None:
        """The variable that an address is a constant distance from, if that is plain to see."""
        for _ in range(8):
            names = names_in(address)
            if len(names) != 1 or not isinstance(variable := names[0].target, Variable):
                return None
            if variable.space != "reg":
                return variable
            if len(self.setters[variable]) != 1:
                return None
            setter = self.instruction(self.setters[variable][0])
            if name_of(setter) not in _MOVES:
                return None
            address = Group("[", setter.operands[1:])
        return None


def _labels_in(*operands: Operand) -> Iterator[Label]:
    return (each.target for each in operands if isinstance(each, Name) and isinstance(each.target, Label))
