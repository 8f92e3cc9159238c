"""A digest of the headers that a source could include. NVRTC cannot list them, so they are looked for here.

It errs on the side of more: conditionals are ignored, and a name counts in every folder that has it.
"""

import functools
import hashlib
import os
import re
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path

from ...codegen.text import option_directives, option_folders

_COMMENT_OR_STRING = r'(?s)//[^\n]*|/\*.*?\*/|("(?:\\.|[^"\\\n])*"|<[\w./+-]+>)'
_NAME = r'"([^"\n]+)"|<([^>\n]+)>'
# Each starts with a plain character, which makes the search several times faster.
_INCLUDES = [
    rf"{start}\s*(?:{_NAME}|(\S))" for start in (r"\n[^\S\n]*#\s*include(?:_next)?\b", r"__has_include(?:_next)?\s*\(")
]
_DEFINES = [rf"\n[^\S\n]*#\s*define\s+\w+[^\S\n]+(?:{_NAME})"]
_FOLDER_VARIABLES = ("CPATH", "CPLUS_INCLUDE_PATH")


def headers_digest(
    source: str, options: Sequence[str], folders: Sequence[Path | str], skip: Callable[[str], bool] = lambda _: False
) -> tuple[str, bool]:
    """The digest, and whether it is surely complete: `#include MACRO` hides the name. `skip` drops folders."""
    inherited = [entry for name in _FOLDER_VARIABLES for entry in os.environ.get(name, "").split(os.pathsep)]
    search = [*map(str, folders), *option_folders(options), *filter(None, inherited)]
    walk = _Walk([folder for folder in search if not skip(folder)])
    walk.pending.append((option_directives(options) + source, ""))
    while walk.pending:
        while walk.pending:
            walk.scan(*walk.pending.pop())
        # A hidden name is most likely one that some macro spells out.
        for folder in walk.hiding:
            walk.find(_names(_DEFINES, "\n".join(map(_code, walk.scanned))), folder)
    return walk.digest.hexdigest(), not walk.hiding


class _Walk:
    """Paths are strings here: pathlib took most of a cached first call."""

    def __init__(self, search: Sequence[str]) -> None:
        self.search = search
        self.digest = hashlib.sha256()
        self.pending: list[tuple[str, str]] = []  # texts, each with its folder
        self.scanned: list[str] = []
        self.seen: dict[tuple[str, str], int] = {}
        self.hiding: dict[str, None] = {}  # the folders of texts that include by a macro
        self.real_folder = functools.cache(os.path.realpath)

    def scan(self, text: str, folder: str) -> None:
        self.scanned.append(text)
        names, hides = _included(text)
        if hides:
            self.hiding[folder] = None
        self.find(names, folder)

    def find(self, names: Iterable[str], folder: str) -> None:
        for name in names:
            for place, path in enumerate(os.path.join(base, name) for base in (folder, *self.search)):
                if not os.path.isfile(path) or not os.access(path, os.R_OK):
                    continue
                parent, base_name = os.path.split(path)
                # Reached through a link, the same file has other neighbours to include.
                identity = self.real_folder(parent), base_name
                if identity not in self.seen:
                    self.seen[identity] = len(self.seen)
                    with open(path, "rb") as file:
                        content = file.read()
                    self.digest.update(hashlib.sha256(content).digest())
                    self.pending.append((content.decode(errors="surrogateescape"), parent))
                self.digest.update(repr((name, place, self.seen[identity])).encode())


@functools.lru_cache(256)  # a first call reads the same texts for several keys
def _included(text: str) -> tuple[tuple[str, ...], bool]:
    """The names, and whether a macro hides another."""
    names = _names(_INCLUDES, _code(text))
    # Comments count too, since a raw string or a quoted quote can look like the start of one.
    return tuple(filter(None, names | _names(_INCLUDES, _spliced(text)))), "" in names


def _spliced(text: str) -> str:
    return "\n" + text.lstrip("\ufeff").replace("\\\r\n", "").replace("\\\n", "")


def _code(text: str) -> str:
    return re.sub(_COMMENT_OR_STRING, lambda match: match[1] or " ", _spliced(text))


def _names(patterns: Sequence[str], text: str) -> dict[str, None]:
    """In order, once each. An empty name stands for one that a macro gives."""
    return dict.fromkeys(match[0] or match[1] for pattern in patterns for match in re.findall(pattern, text))
