"""Reading a user's Python: where a string was written, and what annotations mean."""

import dis
import sys
import typing
from types import CodeType, FrameType
from typing import Any

from ..codegen.text import Origin
from . import notebooks
from .params.tensor import STRING_AXIS_ADVICE

notebooks.advise_after_cells()


def user_frame() -> FrameType:
    """The nearest caller outside the decorators."""
    frame = sys._getframe(1)
    while frame.f_back and frame.f_globals.get("__name__", "").startswith(("cubepack.api.", "cubepack.kernels.")):
        frame = frame.f_back
    return frame


def annotations_of(owner: Any) -> dict[str, Any]:
    """Also when they are postponed, and name type parameters or the enclosing function's variables."""
    names = {
        **user_frame().f_locals,
        **{each.__name__: each for each in getattr(owner, "__type_params__", ())},
    }
    try:
        return typing.get_type_hints(owner, localns=names, include_extras=True)
    except NameError as error:
        raise TypeError(f"{owner.__name__} has an annotation that cannot be resolved: {error}") from error
    except (TypeError, LookupError) as error:
        if notebooks.has_ipythons_names(user_frame().f_globals):
            raise TypeError(f"{owner.__name__}: {notebooks.ADVICE}") from error
        if "'TypeVar'" in str(error):  # arithmetic in a string, which Python took for a postponed annotation
            raise TypeError(f"{owner.__name__} computes an axis in an annotation, but {STRING_AXIS_ADVICE}") from error
        raise


def literal_origin(text: str, code: CodeType) -> Origin | None:
    """Where `text` starts, if it is a literal in `code`."""
    if not text or not any(isinstance(constant, str) and constant == text for constant in code.co_consts):
        return None
    for instruction in dis.get_instructions(code):
        if isinstance(instruction.argval, str) and instruction.argval == text and instruction.positions:
            return _origin(text, code, instruction.positions)
    return None


def returned_origin(text: str, code: CodeType) -> Origin:
    """Where the body that a function returns starts; for one that is computed, the `return`."""
    *_, last_value, _ = dis.get_instructions(code)
    return literal_origin(text, code) or _origin(text, code, last_value.positions or dis.Positions())


def _origin(text: str, code: CodeType, positions: dis.Positions) -> Origin:
    first = positions.lineno or code.co_firstlineno
    # Counted from the end, since a literal may open with a backslash that hides its first newline.
    return Origin(code.co_filename, max(first, (positions.end_lineno or first) - text.count("\n")))
