"""What a kernel's own call path proves about each launch, and so may tell the compiler.

A promise is a macro among the options, never part of the source. The source alone holds for any launch, and
so does a ComputeKernel that has been through `without_promises`.
"""

import itertools
import re
from collections.abc import Iterable
from dataclasses import replace

from .compute_kernel import ComputeKernel
from .text import option_directives, tokens

ONE_AXIS = "-Dcubepack_one_axis"  # the grid and the block have only an x axis
CONSTANT_INPUTS = "-Dcubepack_constant_inputs"  # nothing writes to an input's elements while the kernel runs

# With any of these, code could name a type that drops const, or reach memory that is not its tensors' elements.
_LOOPHOLES = re.compile(
    r"const_cast|reinterpret_cast|data|typedef|using|template|union|std|define|include\w*|import"
    r"|_*(decltype|typeof\w*|asm|volatile)_*|\w*(memcpy|memmove|bit_cast)\w*|cubepack\w*|__builtin\w*"
)


def without_promises(kernel: ComputeKernel) -> ComputeKernel:
    """For a caller who chooses the grid and the arguments."""
    options = tuple(option for option in kernel.options if option not in (ONE_AXIS, CONSTANT_INPUTS))
    return kernel if options == kernel.options else replace(kernel, options=options)


def words_of(body: str, preamble: str, options: Iterable[str]) -> list[str]:
    """The tokens of all the user's code, short of the files that it includes."""
    return tokens(re.sub(r"\\\r?\n", "", f"{option_directives(options)}\n{preamble}\n{body}"))


def keeps_const(words: list[str]) -> bool:
    """False unless the code plainly has no way to write through an input."""
    casts = (a in "*&" and b in (")", ">", "const", "__restrict__", "__restrict") for a, b in itertools.pairwise(words))
    return not any(casts) and not any(map(_LOOPHOLES.fullmatch, words))


def may_read(name: str, words: list[str]) -> bool:
    return name in words or "include" in words
