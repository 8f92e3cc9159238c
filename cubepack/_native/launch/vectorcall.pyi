from typing import Any, TypeVar

from typing_extensions import disjoint_base

_Class = TypeVar("_Class", bound=type[FastCallable])

@disjoint_base
class FastCallable:
    def __call__(self, /, *args: Any, **kwargs: Any) -> Any: ...

def enable_vectorcall(cls: _Class) -> _Class: ...
