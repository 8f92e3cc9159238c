"""Pasting cubepack's own headers into generated source, so that it needs no include path."""

import functools
import re
from pathlib import Path

INCLUDE_DIR = Path(__file__).resolve().parent.parent / "include"


@functools.cache
def with_headers_inlined(source: str) -> str:
    seen: set[str] = set()

    def expand(text: str) -> str:
        return re.sub(r'(?m)^#include "(cubepack/[\w/.]+)"\n?', paste, text)

    def paste(match: re.Match[str]) -> str:
        if match[1] in seen:
            return ""
        seen.add(match[1])
        return expand((INCLUDE_DIR / match[1]).read_text())

    return expand(source)
