"""The one place that answers questions about the user's C++."""

import functools
import re
from collections.abc import Sequence

from .implicit import texts_with_headers
from .text import tokens

_GEOMETRY = r"(thread|block)Idx|gridDim|cooperative_groups|info|((ABSOLUTE|UNIT|CUBE)_POS|CUBE_COUNT)(_[XYZ])?"


class UserCode:
    def __init__(self, code: str, options: Sequence[str], include_dirs: Sequence[str]) -> None:
        self._given = code, options, include_dirs

    @functools.cached_property
    def _names(self) -> set[str]:
        return {word for text in texts_with_headers(*self._given) for word in tokens(text)}

    @property
    def may_read_index(self) -> bool:
        return "i" in self._names or "#" in self._names

    @property
    def may_read_geometry(self) -> bool:
        return any(re.fullmatch(_GEOMETRY, name) for name in self._names)
