"""Kernels that live in files: finding their neighbours, and the includes that a body starts with."""

import re
from collections.abc import Sequence
from pathlib import Path

from ..codegen.text import Origin, tokens

_INCLUDE = r'[ \t]*#[ \t]*include[ \t]*[<"]([^>"\n]+)'
_HEAD_PIECE = r"(?s)\s+|//[^\n]*|/\*.*?\*/|#(?:\\\r?\n|/\*.*?\*/|[^\n])*"
_ONLY_AT_FILE_SCOPE = (
    r"(?<![.>:] )\btemplate\b|(?<!using )\bnamespace\b|\b(__(device|global|constant)__|inline|include)\b"
)


def neighbourhoods(*parts: tuple[str, Origin]) -> list[str]:
    """The folders of those files that include a neighbour. Any other folder could only hide a system header."""
    return [
        str(folder)
        for code, origin in parts
        if Path(origin.file).is_absolute() and (folder := Path(origin.file).parent)
        if any((folder / name).is_file() for name in re.findall(r'(?m)^[ \t]*#[ \t]*include[ \t]*"([^"\n]+)', code))
    ]


def split_head(body: str, folders: Sequence[str]) -> tuple[str, str]:
    """The directives up to the last header that the body starts with, for file scope; and the rest, on its lines."""
    at = end = depth = 0
    has_header = False
    while piece := re.compile(_HEAD_PIECE).match(body, at):
        at = piece.end()
        if included := re.match(_INCLUDE, piece[0]):
            if not _is_header(included[1], folders):
                break
            has_header = True
        depth += bool(re.match(r"#\s*if", piece[0])) - bool(re.match(r"#\s*endif", piece[0]))
        if has_header and not depth:
            end, has_header = at, False
    return body[:end], "\n" * body.count("\n", 0, end) + body[end:]


def _is_header(name: str, folders: Sequence[str]) -> bool:
    """A file of statements is not: it belongs where it stands."""
    for path in (Path(folder, name) for folder in folders):
        if path.is_file():
            return bool(re.search(_ONLY_AT_FILE_SCOPE, " ".join(tokens(path.read_text(errors="replace")))))
    return Path(name).suffix in ("", ".h", ".hpp", ".cuh")
