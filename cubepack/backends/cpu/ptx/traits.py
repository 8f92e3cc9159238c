"""What a module has anywhere in it that changes how all its functions are translated."""

from collections.abc import Iterator
from typing import NamedTuple

from .accumulators import is_product
from .flow import is_volatile, name_of
from .syntax import AddressPart, Function, Instruction, Module, names_in


class Traits(NamedTuple):
    takes_steps: bool  # lanes wait for those that are behind, so each must know how far it has come
    has_exits: bool  # a thread may end inside a call
    maps_addresses: bool  # to other blocks of a cluster
    multiplies: bool  # by wgmma
    multiplies_at_once: bool  # since its accumulators pass through memory or calls on their way to the wait
    addressed: list[Function]  # those that a call through a pointer may reach


def instructions_in(function: Function) -> Iterator[Instruction]:
    return (item for item in function.body or () if isinstance(item, Instruction))


def traits_of(module: Module) -> Traits:
    takes_steps = has_exits = maps_addresses = False
    starting, waiting = set(), set()
    named = [value.name for each in module.variables for value in each.values if isinstance(value, AddressPart)]
    for function in module.functions:
        for instruction in instructions_in(function):
            name = name_of(instruction)
            takes_steps |= name == "activemask" or is_volatile(instruction)
            has_exits |= name == "exit" and not function.is_kernel
            maps_addresses |= name == "mapa"
            if name == "mov":
                named += names_in(next(reversed(instruction.operands), None))
            elif is_product(instruction):
                starting.add(function)
            elif instruction.opcode.startswith("wgmma.wait_group"):
                waiting.add(function)
    at_once = module.is_debug or not all(function.is_kernel for function in starting | waiting)
    targets = dict.fromkeys(name.target for name in named)
    addressed = [each for each in targets if isinstance(each, Function) and each.body is not None]
    return Traits(takes_steps, has_exits, maps_addresses, bool(starting), at_once, addressed)
