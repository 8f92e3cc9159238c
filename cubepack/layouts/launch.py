"""A layout applied to one tensor, split into what changes the code and what is packed."""

import itertools
import operator
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple, Self

from .._native.arrays.group import shape_and_strides
from .._native.call.launcher import KernelLauncher
from .._native.values.info import AddressType
from .._native.values.layout_values import FastDivmodArgs, LayoutValues
from ..codegen.parts import Item
from ..codegen.text import check_identifier
from ..elements import u32, u64
from .base import Divisor, LayoutArgs, LayoutValue, TensorMeta


class Member(NamedTuple):
    name: str
    divides: tuple[bool, ...]  # for each of its values
    is_list: bool


class LayoutCode(NamedTuple):
    """The half of a layout that changes generated code."""

    kinds: tuple[type[LayoutArgs], ...]
    source: str
    members: tuple[Member, ...]
    vector_size: int


_keys: dict[LayoutCode, int] = {}
_next_key = itertools.count(1)


class ConcreteLayoutLaunch(LayoutValues):
    """A layout applied to one tensor: the argument for a `Layout[...]` parameter.

    For example, `ConcreteLayoutLaunch.from_handle(x, Item(f32), Linear())`.
    """

    def __init__(self, meta: TensorMeta, ty: Item, value: LayoutArgs) -> None:
        for name, given, cls in (("meta", meta, TensorMeta), ("ty", ty, Item), ("value", value, LayoutArgs)):
            if not isinstance(given, cls):
                raise TypeError(f"ConcreteLayoutLaunch(): {name} must be a {cls.__name__}, not {given!r}")
        self._arguments = meta, ty, value
        self._chosen = value.choose(meta, ty)
        named = self._chosen.values(meta, ty)
        if not isinstance(length := named.get("len"), int):
            raise ValueError(f"{type(self._chosen).__name__}.values() must have an int named 'len'")
        members, self._values = [], []
        for name, entry in named.items():
            flat = list(_flattened(entry))
            check_identifier(name, "the layout value")
            members.append(Member(name, tuple(divides for _, divides in flat), isinstance(entry, list)))
            self._values += flat
        reach = sum(abs(stride) * max(extent - 1, 0) for extent, stride in zip(meta.shape, meta.strides, strict=True))
        if max(reach, length * ty.vectorization, *(abs(number) for number, _ in self._values)) >> 63:
            raise OverflowError(f"a layout of {meta} does not fit 64 bits")
        self._code = LayoutCode(
            (type(value), type(self._chosen)), self._chosen.source, tuple(members), ty.vectorization
        )
        key = _keys.get(self._code) or _keys.setdefault(self._code, next(_next_key))
        super().__init__(key, self._values, length * ty.vectorization, reach + 1)

    @classmethod
    def from_handle(cls, array: object, ty: Item, value: LayoutArgs) -> Self:
        return cls(TensorMeta(*shape_and_strides(array, "from_handle(): array")), ty, value)

    @classmethod
    def from_shape_strides(cls, shape: Iterable[int], strides: Iterable[int], ty: Item, value: LayoutArgs) -> Self:
        return cls(TensorMeta(shape, strides), ty, value)

    @property
    def meta(self) -> TensorMeta:
        return self._arguments[0]

    @property
    def ty(self) -> Item:
        return self._arguments[1]

    @property
    def value(self) -> LayoutArgs:
        return self._arguments[2]

    @property
    def chosen(self) -> LayoutArgs:
        """What `value` picked for this tensor."""
        return self._chosen

    def register(self, launcher: KernelLauncher) -> None:
        word, bits = (u64, 64) if launcher.address_type is AddressType.U64 else (u32, 32)
        if bits == 32 and self._needs_u64:
            raise OverflowError(f"a layout of {self.meta} does not fit the address type U32")
        for number, divides in self._values:
            if divides and number:
                FastDivmodArgs(number, word).register(launcher)
            else:  # the extent 0 of an empty tensor is a divisor of three zeros
                for ty in (word, word, u32) if divides else (word,):
                    launcher.register_scalar(number % 2**bits, ty)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, ConcreteLayoutLaunch) and self._arguments == other._arguments

    def __hash__(self) -> int:
        return hash(self._arguments[:2])

    def __repr__(self) -> str:
        return f"ConcreteLayoutLaunch{self._arguments!r}"

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), self._arguments


def _flattened(entry: LayoutValue) -> Iterator[tuple[int, bool]]:
    for item in entry if isinstance(entry, list) else [entry]:
        if isinstance(item, Divisor) and item.value < 0:
            raise ValueError(f"a layout's divisor cannot be {item.value}")
        yield ((operator.index(item.value), True) if isinstance(item, Divisor) else (operator.index(item), False))
