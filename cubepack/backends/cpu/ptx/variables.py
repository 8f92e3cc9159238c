"""A module's global and constant variables, which lie together in one array of the library."""

from collections.abc import Callable, Iterator, Sequence

from .constants import constant_bits
from .parse import MAX_ALIGNMENT, MAX_VARIABLE_BYTES
from .syntax import BITS, AddressPart, Function, PtxError, Variable
from .tokens import shown

SYMBOL = "cubepack_variables"

_GAP_BYTES = 32 << 10  # after each, so that a pointer that runs off one does not land in the next
_THE_COMPILERS = ("$", "__unnamed", "__const", "__T", "_ZT")  # their numbers differ from one build to another


def c_string(data: bytes) -> str:
    return '"' + "".join(f"\\{byte:o}" for byte in data) + '"'


class Variables:
    def __init__(
        self, variables: Sequence[Variable], function_address: Callable[[Function], str], with_gaps: bool
    ) -> None:
        self._function_address, self._offsets, self._size = function_address, dict[Variable, int](), 0
        for variable in sorted(variables, key=lambda each: each.space != "const"):
            if variable.space != "shared" and variable.type and not variable.is_extern:
                self._offsets[variable] = self._size + -self._size % max(variable.alignment, 16)
                self._size = self._offsets[variable] + variable.size + _GAP_BYTES * with_gaps
                if self._size > MAX_VARIABLE_BYTES:
                    raise PtxError(variable.line, f"the variables pass the limit of {MAX_VARIABLE_BYTES >> 30} GiB")

    def address_of(self, variable: Variable) -> str:
        return f"((u64){SYMBOL} + {self._offsets[variable]})"

    def constant_span(self) -> str:
        ends = [offset + variable.size for variable, offset in self._offsets.items() if variable.space == "const"]
        return f"(u64){SYMBOL}, {max(ends, default=0)}"

    def facts(self) -> dict[str, tuple[int, int, bool]]:
        """For each: its offset, its size, and whether its value means nothing to another build of the module."""
        return {
            variable.name: (
                offset,
                variable.size,
                variable.name.startswith(_THE_COMPILERS) or AddressPart in map(type, variable.values),
            )
            for variable, offset in self._offsets.items()
        }

    def definitions(self) -> Iterator[str]:
        yield f'extern "C" {{ CUBEPACK_PTX_VISIBLE alignas({MAX_ALIGNMENT}) u8 {SYMBOL}[{self._size + 1}]; }}'
        yield "__attribute__((constructor)) static void initialize() {"
        for variable in self._offsets:
            if variable.values:
                yield from self._initialization(variable)
        yield "}"

    def _initialization(self, variable: Variable) -> Iterator[str]:
        bits, start = BITS[variable.type], self.address_of(variable)
        numbers = [
            0 if isinstance(each, AddressPart) else constant_bits(each, variable.type) for each in variable.values
        ]
        data = b"".join((number % 2**bits).to_bytes(bits // 8, "little") for number in numbers)
        yield f"__builtin_memcpy((void*){start}, {c_string(data)}, {len(data)});"
        for k, value in enumerate(variable.values):
            if isinstance(value, AddressPart):
                address = f"({self._address(value, variable)} + {value.name.offset % 2**64:#x}ul)"
                yield f"((loose_u{bits}*){start})[{k}] = {address} >> {value.shift};"

    def _address(self, part: AddressPart, user: Variable) -> str:
        target = part.name.target
        if isinstance(target, Function):
            return self._function_address(target)
        if isinstance(target, Variable) and target in self._offsets:
            return self.address_of(target)
        raise PtxError(user.line, f"{shown(part.name.text)} is not a global or constant variable that is defined")
