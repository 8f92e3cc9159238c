"""A digest of the headers that a source could include. NVRTC cannot list them, so they are looked for here.

It errs on the side of more: conditionals are ignored, and a name counts in every folder that has it.
"""

import hashlib
import os
import re
from collections.abc import Iterator, Sequence
from pathlib import Path

_COMMENT_OR_STRING = r'(?s)//[^\n]*|/\*.*?\*/|("(?:\\.|[^"\\\n])*"|<[\w./+-]+>)'
_INCLUDE = (
    r'(?m)(?:^\s*#\s*include(?:_next)?\b|__has_include(?:_next)?\s*\()\s*(?:"([^"\n]+)"|<([^>\n]+)>|(\S))'
)
_FOLDER_OPTION = r"(?s)\s*(?:--?include-path|-I|-isystem|-iquote|-idirafter)[= ]?(.*)"
_FILE_OPTION = r"(?s)\s*(?:--?pre-include|-imacros|-include(?!-))[= ]?(.*)"
_FOLDER_VARIABLES = ("CPATH", "CPLUS_INCLUDE_PATH")


def headers_digest(source: str, options: Sequence[str], folders: Sequence[Path]) -> tuple[str, bool]:
    """The digest, and whether it is complete: `#include MACRO` hides the name."""
    inherited = [entry for name in _FOLDER_VARIABLES for entry in os.environ.get(name, "").split(os.pathsep)]
    search = [*folders, *map(Path, [*_values(options, _FOLDER_OPTION), *filter(None, inherited)])]
    forced = "".join(f'#include "{name}"\n' for name in _values(options, _FILE_OPTION))
    digest, complete = hashlib.sha256(), True
    seen: dict[str, int] = {}
    pending = [(forced + source, Path())]
    while pending:
        text, folder = pending.pop()
        for name in _included_names(text):
            complete &= bool(name)
            for place, path in enumerate(base / name for base in (folder, *search)):
                if not name or not os.path.isfile(path) or not os.access(path, os.R_OK):
                    continue
                real = os.path.realpath(path)
                if real not in seen:
                    seen[real] = len(seen)
                    content = path.read_bytes()
                    digest.update(hashlib.sha256(content).digest())
                    pending.append((content.decode(errors="surrogateescape"), path.parent))
                digest.update(repr((name, place, seen[real])).encode())
    return digest.hexdigest(), complete


def _included_names(text: str) -> list[str]:
    """An empty name stands for one that a macro gives."""
    text = re.sub(
        _COMMENT_OR_STRING, lambda match: match[1] or " ", re.sub(r"\\\r?\n", "", text.lstrip("\ufeff"))
    )
    return [quoted or angled for quoted, angled, _ in re.findall(_INCLUDE, text)]


def _values(options: Sequence[str], pattern: str) -> Iterator[str]:
    for option, following in zip(options, [*options[1:], ""], strict=False):
        if match := re.fullmatch(pattern, option):
            yield match[1].strip() or following
