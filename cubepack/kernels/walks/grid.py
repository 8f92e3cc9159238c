"""`grid=`: the body runs once for each thread. Every other walk is a subclass."""

from collections.abc import Sequence
from inspect import Parameter
from typing import ClassVar

from ..._native.call import walks as native
from ...backends.limits import DEFAULT_BLOCK
from ...codegen.expressions import Formula
from ...codegen.parts import Loop
from ..names import Names
from ..params import Matcher
from ..params.base import Leaf
from ..params.lowering import Form, Lowering
from ..source import Source


class Walk:
    options: ClassVar = frozenset({"over", "shared"})  # those that it takes, of the options that depend on the walk
    param_kinds: ClassVar[tuple[Matcher, ...]] = ()  # the parameter kinds that it tries ahead of the usual ones
    has_barriers: ClassVar = True
    macros: ClassVar[tuple[str, ...]] = ()  # -D options that tell our headers which walk they are compiled for
    parameters: Sequence[Parameter] = ()  # what it adds to the kernel's own parameters
    leaves: Sequence[Leaf] = ()  # one for each of the parameters that it adds
    formulas: Sequence[Formula] = ()  # the expressions that its generated code evaluates

    def __init__(self, names: Names, source: Source) -> None:
        """Refuses parameters that do not suit it."""
        self.names = names

    def block(self) -> object:
        """The block to launch with if the user gives none."""
        return DEFAULT_BLOCK

    def native(self) -> native.Walk:
        return native.Walk()

    def lanes(self, types: list[str], vector_bytes: int) -> int:
        """The elements in one vector access, given the types of the arrays that it walks; or 0."""
        return 0

    def shaped(self, form: Form, walk_form: int) -> Form:
        """Fills in the walk's fields of `form`, from the number that the native walk gave the call."""
        return form

    def place(self, lowering: Lowering) -> None:
        """Claims room in Info, after the parameters have."""

    def body(self, code: str, lowering: Lowering) -> str:
        """The kernel's statements, given what its function returned."""
        return code

    def loop(self, lowering: Lowering) -> Loop | None:
        return None

    def traits(self, form: Form) -> dict[str, str]:
        return {}
