"""From an instruction to the user's lines."""

from collections.abc import Callable, Mapping
from typing import NamedTuple

from .syntax import Instruction, Place

Frame = tuple[str, int]  # a file and a line

_MOST_FRAMES = 256


class Origin(NamedTuple):
    """Where a module's PTX came from."""

    ptx_file: str
    # For PTX that we had compiled: what a file of its `.file` lines is called, or None if it is not the user's.
    users_file: Callable[[str], str | None] | None = None


class Lines:
    def __init__(self, origin: Origin, files: Mapping[int, str]) -> None:
        self._origin = origin
        self._files = {number: origin.users_file(file) for number, file in files.items()} if origin.users_file else {}

    def frames(self, instruction: Instruction) -> list[Frame]:
        """The innermost first. There are none in a library's function that was not inlined."""
        if self._origin.users_file is None:
            return [(self._origin.ptx_file, instruction.line)]
        frames: list[Frame] = []
        place: Place | None = instruction.place
        for _ in range(_MOST_FRAMES):
            if place is None:
                break
            if place.line and (file := self._files.get(place.file)):
                frames.append((file, place.line))
            place = place.caller
        return frames
