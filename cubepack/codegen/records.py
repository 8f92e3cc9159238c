"""A structured dtype as a C++ struct with the same offsets."""

from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np

from .._native.values.dtypes import set_record_describer
from ..elements import dtype_named, is_record, name_of
from ..lazy_imports import imported
from .text import check_identifier, portable


class Field(NamedTuple):
    name: str
    offset: int
    type: str
    shape: tuple[int, ...]
    size: int


class Record(NamedTuple):
    fields: list[Field]  # in the order of their offsets
    size: int
    alignment: int


# By name. A dtype is a tree, which can be exponentially larger than the number of distinct records in it.
_records: dict[str, Record] = {}


def alignment_of(name: str) -> int:
    """A GPU aligns a number to its whole size, a complex one too."""
    return _records[name].alignment if name in _records else dtype_named(name).itemsize


def types_within(names: Iterable[str]) -> list[str]:
    """These element types and all that they hold. Each comes once, and after those that it holds."""
    found: dict[str, None] = {}

    def add(name: str) -> None:
        if name not in found:
            for field in _records[name].fields if name in _records else ():
                add(field.type)
            found[name] = None

    for name in names:
        add(name)
    return list(found)


def definitions_of(names: Iterable[str]) -> list[str]:
    """The structs that these element types need."""
    return [_definition(name, _records[name]) for name in types_within(names) if name in _records]


def _definition(name: str, record: Record) -> str:
    fields = record.fields
    members, end = [], 0
    for field in fields:
        members += _gap(end, field.offset, alignment_of(field.type))
        ty = "cubepack::Truth" if field.type == "bool_" else field.type
        members.append(f"::{ty} {field.name}{''.join(f'[{n}]' for n in field.shape)};")
        end = field.offset + field.size
    members += _gap(end, record.size, record.alignment)
    if sum(field.size for field in fields) < record.size:
        # In a view of some fields, such as a[["x", "z"]], the gaps hold the others.
        copies = "".join(f" ::cubepack::assign(this->{field.name}, cubepack_other.{field.name});" for field in fields)
        members.append(f"CUBEPACK_INLINE {name}& operator=(const {name}& cubepack_other) {{{copies} return *this; }}")
    lines = [
        *(f"#undef {field.name}" for field in fields),
        f"struct {name} {{",
        *(f"    {member}" for member in members),
        "};",
        f'static_assert(sizeof({name}) == {record.size}, "the struct is laid out as its dtype is");',
    ]
    return portable("\n".join(lines))


def _gap(start: int, stop: int, alignment: int) -> list[str]:
    """Bit-fields with no name, since braces that initialize the struct pass over those."""
    if stop - start < alignment:
        return []
    words, rest = divmod(stop - start, 8)  # a compiler's time grows faster than the number of members
    kinds = ("long long", ": 64 __attribute__((packed))", words), ("char", ": 8", rest)
    return [f"unsigned {ty} {', '.join([width] * count)};" for ty, width, count in kinds if count]


def _describe(dtype: np.dtype[Any]) -> tuple[str, int]:
    """Its name in C++, which is the same in every process, and its alignment."""
    fields = _checked_fields(dtype, "")
    layout = [dtype.itemsize, *((field.name, field.offset, field.type, field.shape) for field in fields)]
    digest = imported("hashlib").sha256(repr(layout).encode()).hexdigest()[:16]
    hints = [field.name for field in fields[:3] if field.name.isascii() and field.name.isalnum()]
    name = "_".join(["record", *hints, digest])
    _records[name] = Record(fields, dtype.itemsize, max(alignment_of(field.type) for field in fields))
    return name, _records[name].alignment


def _checked_fields(dtype: np.dtype[Any], prefix: str) -> list[Field]:
    if not dtype.names or not dtype.fields:
        raise TypeError(f"the field {prefix[:-1]!r} has no fields" if prefix else "it has no fields")
    fields: list[Field] = []
    for name, (whole, offset, *_) in sorted(((n, dtype.fields[n]) for n in dtype.names), key=lambda each: each[1][1]):
        check_identifier(name, f"in {prefix[:-1]!r}, the field" if prefix else "the field")
        path, element, shape = prefix + name, whole, ()
        while element.subdtype:
            element, shape = element.base, (*shape, *element.shape)
        field = Field(name, offset, _type_of(element, path), shape, whole.itemsize)
        if not field.size:
            raise TypeError(f"the field {path!r} has shape {shape}, but C++ has no empty arrays")
        if fields and fields[-1].offset + fields[-1].size > offset:
            raise ValueError(f"the field {path!r} overlaps {prefix + fields[-1].name!r}")
        alignment = alignment_of(field.type)
        if offset % alignment or dtype.itemsize % alignment:
            cause = f"its offset {offset}" if offset % alignment else f"the record's size {dtype.itemsize}"
            has_complex = not {"c64", "c128"}.isdisjoint(types_within([field.type]))
            raise ValueError(
                f"the field {path!r} is misaligned: {cause} is not a multiple of {alignment}; "
                f"{'order the fields by size, and ' * has_complex}make the dtype with align=True"
            )
        fields.append(field)
    return fields


def _type_of(element: np.dtype[Any], path: str) -> str:
    try:
        return name_of(element)  # which describes a record that is new
    except (TypeError, ValueError):
        if is_record(element):
            _checked_fields(element, f"{path}.")  # fails again, and names the field in full
        cause = "is not an element type" if element.isnative else "is byte-swapped"
        raise TypeError(f"the field {path!r} has dtype {element}, which {cause}") from None


set_record_describer(_describe)
