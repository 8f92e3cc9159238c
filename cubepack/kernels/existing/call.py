"""Reading a Global's call, such as `ops::scale<T, 256>(out, {.x = x, .rows = M}, x.stride(0))`."""

import itertools
import re
from collections.abc import Iterator
from typing import NamedTuple

from ...codegen.expressions import MAX_DEPTH, Formula
from ..names import Names
from ..params.base import Leaf
from ..params.tensor import Tensor

_MOST_CHARACTERS = 50_000
_NAME = r"[A-Za-z_]\w*"
_KERNEL = rf"(?s)((?:::)?{_NAME}(?:\s*::\s*{_NAME})*)\s*(<[\w\s:,<>()*+/%&|!=?.-]*>)?"
_FLOAT = r"([-+]?(?:\d+\.\d*|\.\d+|\d+(?=[eE]))(?:[eE][-+]?\d+)?)[fF]?"
_LITERALS = {"true": True, "false": False, "nullptr": None, "NULL": None}


class Argument(NamedTuple):
    position: int  # of the kernel's parameter
    field: str  # within it, such as "rows" or "sizes[1]"; empty for the parameter itself
    text: str
    value: Leaf | Formula | float | bool | None

    @property
    def label(self) -> str:
        return f"argument {self.position + 1} ({f'.{self.field} = ' * bool(self.field)}{self.text})"


class Braces(NamedTuple):
    """A struct that is filled by name."""

    position: int
    field: str
    members: int  # how many of its fields the call names


class Call:
    def __init__(self, text: str, names: Names) -> None:
        self._names, self._who = names, f"{names.kernel}(): the call"
        self.arguments, self.braces = list[Argument](), list[Braces]()
        if len(text) > _MOST_CHARACTERS:
            raise ValueError(f"{self._who} has {len(text)} characters, but the limit is {_MOST_CHARACTERS}")
        text = text.strip().removesuffix(";").rstrip()
        start = next((at for at, depth in reversed(list(self._depths(text))) if not depth and text[at] == "("), 0)
        if "<<<" in text or not text.endswith(")") or not (kernel := re.fullmatch(_KERNEL, text[:start].strip())):
            raise ValueError(f"{self._who} {text!r} is not like kernel<T, 256>(x, N), which has no <<<>>>")
        self.function, self.template_arguments = re.sub(r"\s", "", kernel[1]), " ".join((kernel[2] or "").split())
        listed = self._split(text[start + 1 : -1])
        self.count = len(listed)
        for position, argument in enumerate(listed):
            self._read(position, "", argument)
        for leaf in names.leaves:
            if isinstance(leaf, Tensor) and leaf.access != "In" and all(leaf is not a.value for a in self.arguments):
                raise ValueError(f"{self._who} does not pass {leaf.path}, so nothing would write it")

    def _depths(self, text: str) -> Iterator[tuple[int, int]]:
        """Each character's place, and how many brackets are around it."""
        depth = 0
        for at, character in enumerate(text):
            depth -= character in ")}"
            if not 0 <= depth <= MAX_DEPTH:
                break
            yield at, depth
            depth += character in "({"
        if depth:
            raise ValueError(f"{self._who} has brackets that do not match, or that nest past {MAX_DEPTH}")

    def _split(self, text: str) -> list[str]:
        commas = [-1, *(at for at, depth in self._depths(text) if not depth and text[at] == ","), len(text)]
        pieces = [text[start + 1 : end].strip() for start, end in itertools.pairwise(commas)]
        return pieces if pieces[-1] else pieces[:-1]

    def _read(self, position: int, field: str, text: str) -> None:
        if not (text.startswith("{") and text.endswith("}")):
            self.arguments.append(Argument(position, field, text, self._value(text)))
            return
        members = self._split(text[1:-1])
        named = [re.fullmatch(rf"(?s)\.({_NAME})\s*=\s*(.+)", member) for member in members]
        if field and members and not any(named):
            for at, member in enumerate(members):
                self._read(position, f"{field}[{at}]", member)
            return
        if not all(named) or len({match[1] for match in named if match}) < len(named):
            raise ValueError(f"{self._who} has {text}, but must name each field once, as in {{.x = x, .rows = M}}")
        self.braces.append(Braces(position, field, len(members)))
        for match in filter(None, named):
            self._read(position, f"{field}.{match[1]}".lstrip("."), match[2])

    def _value(self, text: str) -> Leaf | Formula | float | bool | None:
        if leaf := self._names.by_path.get(text):
            return leaf
        if text in _LITERALS:
            return _LITERALS[text]
        if number := re.fullmatch(_FLOAT, text):
            return float(number[1])
        return self._names.formula(" ".join(text.split()), "the argument")

    def probe(self, kernel: str) -> str | None:
        """A kernel of raw.h. It takes each field and its offset, and then whether each struct would lose defaults."""

        def struct(position: int) -> str:
            return f"cubepack::raw::ParameterAt<{position}, decltype(cubepack::raw::kernel_among(&{kernel}))>"

        def type_of(position: int, field: str) -> str:
            member = f"cubepack::raw::FieldType<decltype(cubepack::raw::any<{struct(position)}>().{field})>"
            return member if field else struct(position)

        parts = [
            f"{type_of(position, field)}, cubepack::raw::Number<CUBEPACK_OFFSET({field}, {struct(position)})>"
            for position, field, *_ in self.arguments
            if field
        ]
        parts += [
            f"cubepack::raw::LosesDefaults<{type_of(position, field)}{', cubepack::raw::Anything' * members}>"
            for position, field, members in self.braces
        ]
        return f"cubepack::raw::fields<{', '.join(parts)}>" if parts else None
