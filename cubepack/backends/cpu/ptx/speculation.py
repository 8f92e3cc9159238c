"""Finds the loads that the optimizer may have moved out of a condition, so that the sanitizer does not cry wolf.

It moves only a load that cannot fault: one from a fixed place in a variable. Such a read is held back, and is told to
the sanitizer only if its value is used before the thread next waits.
"""

from collections import defaultdict
from typing import NamedTuple

from .flow import Flow, name_of, registers_in
from .syntax import Instruction, Label, Variable

_PURE = frozenset(
    """mov cvt cvta add sub mul mad fma neg abs min max and or xor not shl shr shf bfe bfi prmt lop3 setp set
    popc clz brev""".split()  # noqa: SIM905
)
_MOST_STEPS = 64  # from one load; a value that spreads further is surely needed


class Use(NamedTuple):
    load: int
    register: Variable  # that has the loaded value, or one made from it


class HeldReads:
    """Instructions go by their places in the body."""

    def __init__(self, flow: Flow) -> None:
        self._flow = flow
        self._blocks: list[int] = []  # the number of the straight stretch that each place is in
        block = 0
        for item in flow.body:
            block += isinstance(item, Label) and item in flow.targets
            self._blocks.append(block)
            block += isinstance(item, Instruction) and name_of(item) in ("bra", "brx", "call")
        self.loads: set[int] = set()
        self.uses: defaultdict[int, list[Use]] = defaultdict(list)
        for index, item in enumerate(flow.body):
            if isinstance(item, Instruction) and self._may_be_moved(item):
                self._follow(index)

    def _may_be_moved(self, instruction: Instruction) -> bool:
        if name_of(instruction) != "ld" or len(instruction.operands) != 2:
            return False
        variable = self._flow.variable_behind(instruction.operands[1])
        return variable is not None and variable.space in ("shared", "global")

    def _follow(self, load: int) -> None:
        flow, uses = self._flow, []
        reached = list(registers_in(flow.instruction(load).operands[0]))
        for register in reached:  # the loop appends to this list
            for index in flow.users[register]:
                user, is_near = flow.instruction(index), index > load and self._blocks[index] == self._blocks[load]
                if not is_near or (name_of(user) == "selp" and register not in registers_in(user.operands[-1])):
                    uses.append((index, Use(load, register)))
                elif name_of(user) not in _PURE or len(reached) > _MOST_STEPS:
                    return
                else:
                    reached += [each for each in registers_in(user.operands[0]) if each not in reached]
        self.loads.add(load)
        for index, use in uses:
            self.uses[index].append(use)
