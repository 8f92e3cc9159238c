"""A structured dtype as a C++ struct with the same offsets."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from .._native.values.dtypes import set_record_describer
from ..elements import is_record, name_of
from ..lazy_imports import imported
from .text import check_identifier, portable


class Field(NamedTuple):
    name: str
    offset: int
    element: np.dtype[Any]
    shape: tuple[int, ...]
    size: int


def fields_of(dtype: np.dtype[Any]) -> list[Field]:
    """By offset."""
    fields = []
    for name in dtype.names or ():
        assert dtype.fields
        whole, offset = dtype.fields[name][:2]
        element, shape = whole, ()
        while element.subdtype:
            element, shape = element.base, (*shape, *element.shape)
        fields.append(Field(name, offset, element, shape, whole.itemsize))
    return sorted(fields, key=lambda field: field.offset)


def alignment_of(dtype: np.dtype[Any]) -> int:
    """A GPU aligns a number to its whole size, a complex one too."""
    return max(alignment_of(field.element) for field in fields_of(dtype)) if is_record(dtype) else dtype.itemsize


def types_within(dtype: np.dtype[Any]) -> Iterator[np.dtype[Any]]:
    """Each comes after those that it holds, and `dtype` last."""
    for field in fields_of(dtype):
        yield from types_within(field.element)
    yield dtype


def definition_of(dtype: np.dtype[Any]) -> str:
    name, fields = name_of(dtype), fields_of(dtype)
    members, end = [], 0
    for field in fields:
        members += _gap(end, field.offset, alignment_of(field.element))
        members.append(f"::{name_of(field.element)} {field.name}{''.join(f'[{n}]' for n in field.shape)};")
        end = field.offset + field.size
    members += _gap(end, dtype.itemsize, alignment_of(dtype))
    if sum(field.size for field in fields) < dtype.itemsize:
        # In a view of some fields, such as a[["x", "z"]], the gaps hold the others.
        copies = "".join(f" ::cubepack::assign(this->{field.name}, cubepack_other.{field.name});" for field in fields)
        members.append(f"CUBEPACK_INLINE {name}& operator=(const {name}& cubepack_other) {{{copies} return *this; }}")
    lines = [
        *(f"#undef {field.name}" for field in fields),
        f"struct {name} {{",
        *(f"    {member}" for member in members),
        "};",
        f'static_assert(sizeof({name}) == {dtype.itemsize}, "the struct is laid out as its dtype is");',
    ]
    return portable("\n".join(lines))


def _gap(start: int, stop: int, alignment: int) -> list[str]:
    """Bit-fields with no name, since braces that initialize the struct pass over those."""
    return [f"unsigned char {', '.join([': 8'] * (stop - start))};"] if stop - start >= alignment else []


def _describe(dtype: np.dtype[Any]) -> tuple[str, int]:
    """Its name in C++, which is the same in every process, and its alignment."""
    _check(dtype, "")
    fields = fields_of(dtype)
    layout = [dtype.itemsize, *((field.name, field.offset, name_of(field.element), field.shape) for field in fields)]
    digest = imported("hashlib").sha256(repr(layout).encode()).hexdigest()[:16]
    hints = [field.name for field in fields[:3] if field.name.isascii() and field.name.isalnum()]
    return "_".join(["record", *hints, digest]), alignment_of(dtype)


def _check(dtype: np.dtype[Any], prefix: str) -> None:
    fields = fields_of(dtype)
    if not fields:
        raise TypeError(f"the field {prefix[:-1]!r} has no fields" if prefix else "it has no fields")
    for before, field in zip([None, *fields], fields, strict=False):
        path = prefix + field.name
        check_identifier(field.name, f"in {prefix[:-1]!r}, the field" if prefix else "the field")
        if is_record(field.element):
            _check(field.element, f"{path}.")
        else:
            _check_type(field.element, path)
        if not field.size:
            raise TypeError(f"the field {path!r} has shape {field.shape}, but C++ has no empty arrays")
        if before and before.offset + before.size > field.offset:
            raise ValueError(f"the field {path!r} overlaps {prefix + before.name!r}")
        alignment = alignment_of(field.element)
        if field.offset % alignment or dtype.itemsize % alignment:
            cause = f"its offset {field.offset}" if field.offset % alignment else f"the record's size {dtype.itemsize}"
            remedy = "order the fields by size, and " * any(part.kind == "c" for part in types_within(field.element))
            raise ValueError(
                f"the field {path!r} is misaligned: {cause} is not a multiple of {alignment}; "
                f"{remedy}make the dtype with align=True"
            )


def _check_type(element: np.dtype[Any], path: str) -> None:
    try:
        name_of(element)
    except TypeError:
        cause = "is not an element type" if element.isnative else "is byte-swapped"
        raise TypeError(f"the field {path!r} has dtype {element}, which {cause}") from None


set_record_describer(_describe)
