"""What a body uses that no parameter shows, read from its tokens: a comment or a longer name does not count."""

import re
from collections.abc import Collection
from typing import NamedTuple

from .text import tokens

_SPELLINGS = {
    "f16": r"f16|half2?|__half\w*|__\w+2half\w*|__ushort_as_half",
    "bf16": r"bf16|(__)?nv_bfloat16\w*|__\w+2bfloat16\w*|__ushort_as_bfloat16",
    "e4m3": r"e4m3|__nv_fp8_e4m3",
    "e5m2": r"e5m2|__nv_fp8_e5m2",
    "c64": r"c64",
    "c128": r"c128",
}


class Features(NamedTuple):
    types: frozenset[str]
    wmma: bool


def features_of(code: str, parameter_names: Collection[str]) -> Features:
    words = tokens(code)
    variables = {word for word, after in zip(words, words[1:], strict=False) if after == "="}  # noqa: RUF007
    names = set(words) - variables - set(parameter_names)
    types = [ty for ty, spelling in _SPELLINGS.items() if any(re.fullmatch(spelling, name) for name in names)]
    return Features(frozenset(types), "wmma" in names or "nvcuda" in names)
