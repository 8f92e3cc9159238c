from typing import Any, final

POLICIES: tuple[str, ...]

@final
class Autocast:
    def __init__(
        self, torch: Any, overload: Any, policy: str, places: dict[str, int], device_type: str, keys: Any
    ) -> None: ...
    def __call__(self, /, *args: Any, **kwargs: Any) -> Any: ...
