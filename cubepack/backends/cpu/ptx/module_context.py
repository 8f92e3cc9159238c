"""What the translations of a module's functions share."""

from .lines import Frame, Lines, Origin
from .syntax import Function, Module, UnsupportedError, Variable
from .tokens import shown
from .traits import traits_of
from .variables import Variables

_FIRST_FUNCTION = 1 << 62  # the address of no memory


class ModuleContext:
    def __init__(self, module: Module, origin: Origin, checked: bool, optimized: bool) -> None:
        self.checked, self.holds_reads, self.is_optimized = checked, checked and optimized, optimized
        self.lines, self.origin = Lines(origin, module.files), origin
        self.reserved_shared = Variable("the shared memory of cooperative groups", 0, "shared", "b8", 1024, 16)
        self.numbers = {function: number for number, function in enumerate(module.functions)}
        self.variables = Variables(module.variables, self.function_address, with_gaps=checked)
        self.shared: dict[Variable, int] = {}
        self.sites: list[list[Frame]] = []
        self.traits = traits_of(module)

    def function_name(self, function: Function) -> str:
        return f"function{self.numbers[function]}"

    def function_address(self, function: Function) -> str:
        return f"{_FIRST_FUNCTION + 16 * self.numbers[function]:#x}ul"

    def address_of(self, variable: Variable) -> str:
        if variable.space == "shared":  # it may differ by kernel, so it is settled last
            return f"shared{self.shared.setdefault(variable, len(self.shared))}"
        if variable.is_extern:
            raise UnsupportedError(f"{shown(variable.name)} is not defined")
        return self.variables.address_of(variable)

    def new_site(self, frames: list[Frame]) -> int:
        self.sites.append(frames)
        return len(self.sites) - 1
