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
    options: ClassVar = frozenset({"over", "shared"})  # that not every walk takes
    param_kinds: ClassVar[tuple[Matcher, ...]] = ()  # tried ahead of the usual ones
    has_barriers: ClassVar = True
    macros: ClassVar[tuple[str, ...]] = ()  # options that tell our headers of it
    parameters: Sequence[Parameter] = ()  # that it adds to the kernel's
    leaves: Sequence[Leaf] = ()  # one for each of those
    formulas: Sequence[Formula] = ()  # that its code evaluates

    def __init__(self, names: Names, source: Source) -> None:
        """Refuses parameters that do not suit it."""
        self.names = names

    def block(self) -> object:
        """Where none is given."""
        return DEFAULT_BLOCK

    def native(self) -> native.Walk:
        return native.Walk()

    def lanes(self, types: list[str], vector_bytes: int) -> int:
        """The elements in one vector access, given the types of the arrays that it walks; or 0."""
        return 0

    def shaped(self, form: Form, walk_form: int) -> Form:
        """Adds what the native half found out about a call."""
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
