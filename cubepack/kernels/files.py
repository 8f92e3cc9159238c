"""Kernels that live in files: finding their neighbours, and the includes that a body starts with."""

import re
from collections.abc import Sequence
from pathlib import Path

from ..codegen.guesses import guess
from ..codegen.text import Origin, line_directive, tokens
from ..codegen.user_code import INCLUDE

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
        if any((folder / name).is_file() for opener, name in re.findall(INCLUDE, code) if opener == '"')
    ]


def split_head(body: str, origin: Origin, folders: Sequence[str]) -> tuple[str, str]:
    """The lines for file scope, and the rest. Those are the directives up to the last header that the body starts with.

    A file of statements is no header, and belongs where it stands. Which is which is a guess.
    """
    ends, at, depth, headers = [0], 0, 0, []
    while piece := re.compile(_HEAD_PIECE).match(body, at):
        at = piece.end()
        if included := re.match(INCLUDE, piece[0]):
            headers.append(_seems_header(included[2] or "", folders))
        depth += bool(re.match(r"#\s*if", piece[0])) - bool(re.match(r"#\s*endif", piece[0]))
        if not depth:
            ends += [at] * (len(headers) + 1 - len(ends))
    if len(ends) == 1:
        return "", body
    count = min([*headers, False].index(False), len(ends) - 1)
    start = line_directive(origin)
    splits = ends[count], ends[count + 1 if count + 1 < len(ends) else count - 1]  # the guess, and the next best
    heads = [f"{start}\n{body[:end]}" for end in splits]
    rests = [start + "\n" * (1 + body.count("\n", 0, end)) + body[end : ends[-1]] for end in splits]
    after = line_directive(origin._replace(line=origin.line + body.count("\n", 0, ends[-1])))
    label = "which includes are headers"
    return f"\n{guess(label, True, *heads)}", f"\n{guess(label, True, *rests)}\n{after}\n{body[ends[-1] :]}"


def _seems_header(name: str, folders: Sequence[str]) -> bool:
    for path in (Path(folder, name) for folder in folders):
        if path.is_file():
            return bool(re.search(_ONLY_AT_FILE_SCOPE, " ".join(tokens(path.read_text(errors="replace")))))
    return Path(name).suffix in ("", ".h", ".hpp", ".cuh")
