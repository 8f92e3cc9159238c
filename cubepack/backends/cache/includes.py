"""A digest of the headers that a source could include. NVRTC cannot list them, so they are looked for here.

It errs on the side of more: conditionals are ignored, and a name counts in every folder that has it.
"""

import hashlib
import os
import re
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

_COMMENT_OR_STRING = r'(?s)//[^\n]*|/\*.*?\*/|("(?:\\.|[^"\\\n])*"|<[\w./+-]+>)'
_NAME = r'"([^"\n]+)"|<([^>\n]+)>'
# Each starts with a plain character, which makes the search several times faster.
_INCLUDES = [
    rf"{start}\s*(?:{_NAME}|(\S))" for start in (r"\n[^\S\n]*#\s*include(?:_next)?\b", r"__has_include(?:_next)?\s*\(")
]
_DEFINES = [rf"\n[^\S\n]*#\s*define\s+\w+[^\S\n]+(?:{_NAME})"]
_FOLDER_OPTION = r"(?s)\s*(?:--?include-path|-I|-isystem|-iquote|-idirafter)[= ]?(.*)"
_FILE_OPTION = r"(?s)\s*(?:--?pre-include|-imacros|-include(?!-))[= ]?(.*)"
_MACRO_OPTION = r"(?s)\s*(?:--?define-macro|-D)[= ]?(.*)"
_FOLDER_VARIABLES = ("CPATH", "CPLUS_INCLUDE_PATH")


def headers_digest(source: str, options: Sequence[str], folders: Sequence[Path]) -> tuple[str, bool]:
    """The digest, and whether it is surely complete: `#include MACRO` hides the name."""
    inherited = [entry for name in _FOLDER_VARIABLES for entry in os.environ.get(name, "").split(os.pathsep)]
    walk = _Walk([*folders, *map(Path, [*_values(options, _FOLDER_OPTION), *filter(None, inherited)])])
    forced = [f'#include "{name}"' for name in _values(options, _FILE_OPTION)]
    macros = [f"#define {macro.replace('=', ' ', 1)}" for macro in _values(options, _MACRO_OPTION)]
    walk.pending.append(("\n".join([*forced, *macros, source]), Path()))
    while walk.pending:
        while walk.pending:
            walk.scan(*walk.pending.pop())
        # A hidden name is most likely one that some macro spells out.
        for folder in walk.hiding:
            walk.find(walk.in_macros, folder)
    return walk.digest.hexdigest(), not walk.hiding


class _Walk:
    def __init__(self, search: Sequence[Path]) -> None:
        self.search = search
        self.digest = hashlib.sha256()
        self.pending: list[tuple[str, Path]] = []  # texts, each with its folder
        self.seen: dict[tuple[str, str], int] = {}
        self.hiding: dict[Path, None] = {}  # the folders of texts that include by a macro
        self.in_macros: dict[str, None] = {}

    def scan(self, text: str, folder: Path) -> None:
        text = "\n" + re.sub(r"\\\r?\n", "", text.lstrip("\ufeff"))
        code = re.sub(_COMMENT_OR_STRING, lambda match: match[1] or " ", text)
        names = _names(_INCLUDES, code)
        if "" in names:
            self.hiding[folder] = None
        self.in_macros |= _names(_DEFINES, code)
        # Comments count too, since a raw string or a quoted quote can look like the start of one.
        self.find(filter(None, names | _names(_INCLUDES, text)), folder)

    def find(self, names: Iterable[str], folder: Path) -> None:
        for name in names:
            for place, path in enumerate(base / name for base in (folder, *self.search)):
                if not os.path.isfile(path) or not os.access(path, os.R_OK):
                    continue
                # Reached through a link, the same file has other neighbours to include.
                identity = os.path.realpath(path), os.path.realpath(path.parent)
                if identity not in self.seen:
                    self.seen[identity] = len(self.seen)
                    content = path.read_bytes()
                    self.digest.update(hashlib.sha256(content).digest())
                    self.pending.append((content.decode(errors="surrogateescape"), path.parent))
                self.digest.update(repr((name, place, self.seen[identity])).encode())


def _names(patterns: Sequence[str], text: str) -> dict[str, None]:
    """In order, once each. An empty name stands for one that a macro gives."""
    return dict.fromkeys(match[0] or match[1] for pattern in patterns for match in re.findall(pattern, text))


def _values(options: Sequence[str], pattern: str) -> Iterator[str]:
    for option, following in zip(options, [*options[1:], ""], strict=False):
        if match := re.fullmatch(pattern, option):
            yield match[1].strip() or following
