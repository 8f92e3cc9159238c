from typing import final

from ..arrays.readers import Reader
from .driver import Context

workspace_reader: Reader

@final
class DeviceMemory:
    def __new__(cls, context: Context, size: int, who: str) -> DeviceMemory: ...
    @property
    def address(self) -> int: ...
    @property
    def size(self) -> int: ...
