"""From addresses in a compiled kernel to the user's lines."""

import os
import re
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path

from ...codegen.raw_source import OUR_FILE
from .results import Location
from .subjects import Subject

Frames = Sequence[tuple[str, int]]  # a place's file and line, and then those of the calls that were inlined there

_DIRECTIVE = r'(?m)^#line (\d+) "(.*)"\n'
_OUR_NAMES = ("kernel.cpp", OUR_FILE, "<generated for ", "??")
_OUR_FOLDERS = r"/cubepack/include/|^/usr/(include|lib)/|/include/c\+\+/|/lib/(gcc|clang)/"


class Lines:
    def __init__(self, frames_at: Callable[[Sequence[int]], Sequence[Frames]], subject: Subject) -> None:
        self._frames_at, self._subject = frames_at, subject
        self._frames: dict[int, list[Location | None]] = {}  # None stands for a line of ours, or of the system's
        # Cached code may have been compiled in another folder, so files are known by their last names.
        self._files: dict[str, str] = {}
        self._text: dict[Location, str] = {}
        _, *pieces = re.split(_DIRECTIVE, subject.text)
        for first, quoted, text in zip(pieces[::3], pieces[1::3], pieces[2::3], strict=True):
            file = re.sub(r"\\(.)", r"\1", quoted)
            self._files[os.path.basename(file)] = file
            for number, line in enumerate(text.split("\n"), int(first)):
                if line.strip():
                    self._text[Location(file, number)] = line

    def look_up(self, stacks: Iterable[Sequence[int]]) -> None:
        """Finds the lines of all these addresses at once, since that may take a process."""
        missing = list({address for calls in stacks for address in calls} - self._frames.keys())
        for address, frames in zip(missing, self._frames_at(missing), strict=True):
            self._frames[address] = [self._users_location(file, line) for file, line in frames]

    def stack(self, calls: Sequence[int]) -> list[Location]:
        """The user's lines among those looked up, the innermost first."""
        frames = [frame for address in calls for frame in self._frames[address] if frame]
        return frames or [Location(*self._subject.start)]

    def leaves(self, taken: Sequence[int], wait: Sequence[int]) -> bool:
        """Whether a `return` leaves a function that leads to a wait. Each is given by its calls."""
        if not any(self._frames[taken[0]][:1]):
            return False
        callers, waiting = self.stack(taken)[1:], self.stack(wait)
        return len(callers) < len(waiting) and callers == waiting[len(waiting) - len(callers) :]

    def text(self, location: Location) -> str:
        """The line as the user wrote it: from its file if that is there, and else from the compiled source."""
        if os.path.isabs(location.file) and os.path.isfile(location.file):
            lines = Path(location.file).read_text(errors="replace").split("\n")
            return "".join(lines[location.line - 1 : location.line]).strip()
        return self._text.get(location, "").strip()

    def _users_location(self, file: str, line: int) -> Location | None:
        name = os.path.basename(file)
        if not line or name.startswith(_OUR_NAMES) or re.search(_OUR_FOLDERS, file):
            return None
        return Location(self._files.get(name, os.path.normpath(file)), line)
