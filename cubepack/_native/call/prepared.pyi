from typing import Any, Never, final

from ..launch.bound import Prepared

@final
class PreparedCall(Prepared):
    def __init__(self, *args: Never, **kwargs: Never) -> None: ...
    def snapshot(self) -> tuple[Any, tuple[int, ...], tuple[int, ...], list[int], bytes]: ...
