"""The headers that a source could include. NVRTC cannot list them, so they are looked for here.

It errs on the side of more: conditionals and comments are ignored, and a name counts in every folder that has it.
"""

import contextlib
import functools
import hashlib
import os
import re
import shlex
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path

from ...codegen.text import option_directives, option_folders
from .macros import COMMENT, Macros, UnfollowableError

_GAP = r"(?:[ \t]|/\*(?s:.*?)\*/)*"
# It starts with a plain word, which makes the search many times faster than one for the `#`.
_INCLUDE = re.compile(rf'include(?:_next)?\b{_GAP}(\({_GAP})?(?:"([^"\n]+)"|<([^>\n]+)>|([A-Za-z_].*))')
_DIRECTIVE = re.compile(rf"(?:#{_GAP}|__has_)$")
_FOLDER_VARIABLES = ("CPATH", "CPLUS_INCLUDE_PATH")
_OPTION_VARIABLES = ("CXX", "NVCC_PREPEND_FLAGS", "NVCC_APPEND_FLAGS")
_LOCAL_FOLDER = "/usr/local/include"


def with_machines_options(options: Sequence[str]) -> list[str]:
    """Adds the ways in which this machine's compilers reach users' headers. A bundle's key must not depend on them."""
    added = [f"-I{_LOCAL_FOLDER}"]
    for name in _OPTION_VARIABLES:
        with contextlib.suppress(ValueError):  # whatever runs the compiler says so
            added += shlex.split(os.environ.get(name, ""))
    return [*options, *added]


def headers_digest(
    source: str, options: Sequence[str], folders: Sequence[Path | str], skip: Callable[[str], bool] = lambda _: False
) -> tuple[str, bool]:
    """The digest, and whether it is surely complete, which a macro may prevent. `skip` drops folders."""
    headers = Headers(source, options, folders, skip)
    return headers.digest.hexdigest(), headers.complete


def code_with_headers(source: str, options: Sequence[str], folders: Sequence[Path | str]) -> str:
    """All of it in one text, without comments."""
    texts = [option_directives(options) + source, *Headers(source, options, folders).texts.values()]
    return re.sub(COMMENT, lambda match: match[1] or " ", "\n".join(texts))


class Headers:
    """Paths are strings here: pathlib took most of a cached first call."""

    def __init__(
        self,
        source: str,
        options: Sequence[str],
        folders: Sequence[Path | str],
        skip: Callable[[str], bool] = lambda _: False,
    ) -> None:
        inherited = [entry for name in _FOLDER_VARIABLES for entry in os.environ.get(name, "").split(os.pathsep)]
        search = [*map(str, folders), *option_folders(options), *filter(None, inherited)]
        self.search = [folder for folder in search if not skip(folder)]
        self.digest, self.complete = hashlib.sha256(), True
        self.texts: dict[str, str] = {}  # by path, in its real folder
        self.outside_folders: dict[str, str] = {}  # the paths of those that a name finds with no folder's help
        self._numbers: dict[str, int] = {}
        self._pending = [(option_directives(options) + source, "")]  # texts, each with its folder
        self._real_folder = functools.cache(os.path.realpath)
        self._path_of = functools.cache(self._visit)
        macros, unread = Macros(), list[str]()
        computed: dict[tuple[str, str], None] = {}  # what follows `#include` where a macro does, and the folder
        while self._pending:
            while self._pending:
                text, folder = self._pending.pop()
                unread.append(text := text.replace("\\\r\n", "").replace("\\\n", ""))
                names, expressions = _included(text)
                computed.update(dict.fromkeys((each, folder) for each in expressions))
                self._find(names, folder)
            while computed and unread:
                macros.read(unread.pop())
            for expression, folder in computed:
                try:
                    self._find(macros.header_names(expression), folder)
                except UnfollowableError:
                    self.complete = False

    def has(self, path: str) -> bool:
        parent, name = os.path.split(path)
        return os.path.join(self._real_folder(parent), name) in self.texts

    def _find(self, names: Iterable[str], folder: str) -> None:
        for name in names:
            for place, base in enumerate((folder, *self.search)):
                if path := self._path_of(base, name):
                    self.digest.update(repr((name, place, self._numbers[path])).encode())
                    if not base or os.path.isabs(name):
                        self.outside_folders[name] = path

    def _visit(self, base: str, name: str) -> str | None:
        given = os.path.join(base, name)
        if not os.path.isfile(given) or not os.access(given, os.R_OK):
            return None
        parent, base_name = os.path.split(given)
        # Reached through a link, the same file has other neighbours to include.
        path = os.path.join(self._real_folder(parent), base_name)
        if path not in self.texts:
            with open(path, "rb") as file:
                content = file.read()
            self.digest.update(hashlib.sha256(content).digest())
            self._numbers[path], self.texts[path] = len(self.texts), content.decode(errors="surrogateescape")
            self._pending.append((self.texts[path], parent))
        return path


@functools.lru_cache(256)  # a first call reads the same texts for several keys
def _included(text: str) -> tuple[tuple[str, ...], tuple[str, ...]]:
    """The names that are spelled out, and the expressions that stand for the others."""
    names, expressions = {}, {}
    at = 0
    while match := _INCLUDE.search(text, at):
        at, start = match.start() + 1, match.start()
        if not match[4]:
            names[match[2] or match[3]] = True
        elif _DIRECTIVE.search(text, max(start - 200, 0), start):
            expressions[match[4]] = True
    return tuple(names), tuple(expressions)
