"""What to say of a kernel template that is named without its arguments, as a launch in C++ may name it."""

import contextlib
import re
from collections.abc import Iterator

from ..codegen.raw_source import RawSource
from ..errors import CompileError
from .raw_units import users_code


@contextlib.contextmanager
def advising_of_templates(source: RawSource, name: str | None) -> Iterator[None]:
    try:
        yield
    except CompileError as error:
        if name and "<" not in name and _is_template(users_code(source), name.rpartition("::")[2]):
            advice = (
                f"{name} is a template, and its arguments are not deduced. Write them out, as in {name}<...>; "
                "a RawModule also needs that among its name_expressions."
            )
            error.args = (f"{error}\n{advice}",)
        raise


def _is_template(code: str, name: str) -> bool:
    return bool(re.search(rf"\btemplate\s*<[^;{{}}]*?__global__[^;{{}}]*?\b{re.escape(name)}\s*\(", code))
