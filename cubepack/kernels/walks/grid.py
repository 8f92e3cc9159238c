"""`grid=`: the body runs once for each thread. Every other walk is a subclass."""

from typing import ClassVar

from ..._native.call import walks as native
from ...codegen.parts import Loop
from ..names import Names, Terms
from ..params import Matcher
from ..params.lowering import Form, Lowering


class Walk:
    options: ClassVar = frozenset({"over", "shared"})  # that not every walk takes
    param_kinds: ClassVar[tuple[Matcher, ...]] = ()  # tried ahead of the usual ones
    has_barriers: ClassVar = True

    def __init__(self, names: Names, over: Terms | None) -> None:
        """Refuses parameters that do not suit it."""
        self.names = names

    def native(self) -> native.Walk:
        return native.Walk()

    def lanes(self, types: list[str], vector_bytes: int) -> int:
        """The elements in one vector access, given the types of the arrays that it walks; or 0."""
        return 0

    def shaped(self, form: Form, walk_form: int) -> Form:
        """Adds what the native half found out about a call."""
        return form

    def loop(self, lowering: Lowering) -> Loop | None:
        return None

    def traits(self, form: Form) -> dict[str, str]:
        return {}
