"""Follows the registers that a `wgmma` has in flight. include/cubepack/ptx/wgmma.h says how they are kept."""

from collections.abc import Iterator, Sequence

from .flow import Flow, name_of, registers_in
from .syntax import Instruction, Name, Operand, UnsupportedError, Variable

_MOST_REGISTERS = 8192


def is_product(instruction: Instruction) -> bool:
    return instruction.opcode.startswith("wgmma.mma_async") and len(instruction.operands) > 1


def carried_by(instruction: Instruction) -> Sequence[Operand]:
    """The operands of which it only copies one to its destination."""
    count = {"mov": 1, "selp": 2}.get(name_of(instruction), 0)
    operands = instruction.operands
    if len(operands) != 2 * count or not instruction.opcode.endswith("32") or not isinstance(operands[0], Name):
        return ()
    return (
        operands[1 : count + 1] if all(isinstance(each, Name) or not [*registers_in(each)] for each in operands) else ()
    )


class Accumulators:
    """With `at_once`, a product is finished as soon as it is started."""

    def __init__(self, flow: Flow, checked: bool, at_once: bool) -> None:
        self._at_once = at_once
        products = [item for item in flow.body if isinstance(item, Instruction) and is_product(item)]
        self.numbers: dict[Variable, int] = {}
        reached = [register for each in products for register in registers_in(each.operands[0])]
        for register in reached:  # the loop appends to this list
            if register not in self.numbers and register.size == 4 and len(self.numbers) < _MOST_REGISTERS:
                self.numbers[register] = len(self.numbers)
                for user in map(flow.instruction, flow.users[register]):
                    if register in registers_in(*carried_by(user)):
                        reached += registers_in(user.operands[0])
        flow.floats -= self.numbers.keys()
        factors = (register for each in products for register in registers_in(each.operands[1]) if register.size == 4)
        self.factors = {register: k for k, register in enumerate(dict.fromkeys(factors))} if checked else {}

    def declarations(self) -> Iterator[str]:
        if self.numbers:
            yield f"Pipeline pipeline; Accumulator sums[{len(self.numbers)}] = {{}};"
        if self.factors:
            yield f"LastReader readers[{len(self.factors)}] = {{}};"

    def name_of(self, register: Variable) -> str | None:
        return f"sums[{self.numbers[register]}].value" if register in self.numbers else None

    def number_of(self, operand: Operand) -> int:
        if (
            not isinstance(operand, Name)
            or not isinstance(operand.target, Variable)
            or operand.target not in self.numbers
        ):
            raise UnsupportedError("an accumulator must be a register of 32 bits")
        return self.numbers[operand.target]

    @property
    def in_flight(self) -> str:
        """Arguments for a wait."""
        return f"&pipeline, sums, {len(self.numbers)}" if self.numbers else "nullptr, nullptr, 0"

    @property
    def after_start(self) -> str:
        return f"pipeline.finish_now(t, sums, {len(self.numbers)});" * self._at_once
