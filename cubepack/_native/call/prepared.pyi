from typing import Any, final

from ..launch.bound import Prepared

@final
class PreparedCall(Prepared):
    def snapshot(self) -> tuple[Any, tuple[int, ...], tuple[int, ...], list[int], bytes]: ...
