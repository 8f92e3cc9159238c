"""Which of a kernel's parameters an operator takes, and which it makes."""

import inspect
from collections.abc import Mapping, Sequence
from typing import Any

from .._native.call.dispatch import Dispatcher
from ..elements import dtype_named, is_record
from ..kernels.interface import Handle
from ..kernels.params.base import Leaf


def is_written(leaf: Leaf) -> bool:
    return leaf.access in ("Out", "InOut")


class Parameters:
    """Each parameter is one slot here, so lists of values go by either."""

    def __init__(self, kernel: Dispatcher, maker: str) -> None:
        self.kernel, self.handle = kernel, Handle(kernel)
        self.name: str = self.handle.name
        self.definition = self.handle.definition
        self.is_reduction = bool(self.definition.source.rules)
        for param in self.definition.params:
            if param.compound or not isinstance(param, Leaf):
                raise TypeError(
                    f"{param.site.label} is a {param.compound}, but {maker} takes only arrays, numbers and enums"
                )
            if isinstance(param.element, str) and is_record(dtype_named(param.element)):
                raise TypeError(f"{param.site.label} holds records, which {maker} cannot take")
        # A reduction adds `axis` and `keepdims`, and last of all its workspace, which is no parameter.
        self.leaves = [leaf for leaf in self.definition.leaves if not leaf.is_workspace]
        self.declared = [*self.definition.source.parameters, *self.definition.walk.parameters][: len(self.leaves)]
        if not any(map(is_written, self.leaves)):
            raise TypeError(f"{self.name}() writes no array, so {maker} would make an operator with no effect")
        self.made = [leaf for leaf in self.leaves if leaf.may_allocate]
        self.returned = [leaf for leaf in self.made if leaf.path not in self.handle.scratch]
        self._passed = self.handle.parameters  # a tuned kernel chooses some constants itself
        self.taken = [leaf for leaf in self.leaves if not leaf.may_allocate and leaf.path in self._passed]
        self.signature = inspect.Signature([self.declared[leaf.slot] for leaf in self.taken])

    def by_slot(self, arguments: Mapping[str, Any]) -> list[Any]:
        """A value for each of the kernel's parameters, with the defaults filled in."""
        return [arguments.get(each.name, each.default) for each in self.declared]

    def as_call(self, values: Sequence[Any]) -> tuple[tuple[Any, ...], dict[str, Any]]:
        """The kernel's positional and keyword arguments."""
        count = sum(each.kind is not each.KEYWORD_ONLY for each in self.declared)
        by_name = zip((each.name for each in self.declared[count:]), values[count:], strict=True)
        return tuple(values[:count]), {name: value for name, value in by_name if name in self._passed}

    def place_of(self, leaf: Leaf) -> int:
        """Among the positional and then the keyword arguments that `as_call` gives."""
        args, kwargs = self.as_call(self.leaves)
        return [*args, *kwargs.values()].index(leaf)
