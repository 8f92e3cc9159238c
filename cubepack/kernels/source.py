"""A kernel as the user gave it, before anything is checked."""

import inspect
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from ..codegen.text import Origin
from ..codegen.user_code import UserCode
from .names import Term, Terms


class Source(NamedTuple):
    """Everything about a kernel that `using` cannot change, as the user gave it."""

    name: str
    parameters: tuple[inspect.Parameter, ...]
    body: str
    body_origin: Origin
    walk: Any  # a subclass of Walk, which is itself made from a Source
    over: Terms | None
    require: Terms
    shared: Mapping[str, Sequence[Any]]
    preamble: str
    preamble_origin: Origin
    include_dirs: tuple[str, ...]
    options: tuple[str, ...]
    axes: Mapping[str, Term]
    rules: Mapping[str, tuple[str, Origin]]  # a reduction's combine, identity, finish and acc
    min_blocks: Term | None
    backend: str | None = None  # of a Global, whose source is then the preamble, and whose call is the body

    def read(self) -> UserCode:
        """The kernel's C++, with its headers as they are on disk now."""
        rules = (f"{code}\n;" for code, _ in self.rules.values())
        return UserCode("\n".join([self.preamble, *rules]), self.body, self.options, self.include_dirs)
