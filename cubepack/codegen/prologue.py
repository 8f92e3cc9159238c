"""What a generated translation unit starts with: its address type, and the headers that it needs."""

from collections.abc import Iterator, Set

from .._native.values.info import AddressType, Info
from ..elements import NARROW, name_of
from .dialect import Spellings
from .parts import Body, Item
from .records import definitions_of


def prologue_lines(
    spellings: Spellings, info: Info, body: Body, items: Set[Item], features: list[str]
) -> Iterator[str]:
    elements = {name_of(item.elem) for item in items}
    ordered = sorted(items, key=str)
    records = definitions_of(sorted(elements))
    float8 = not elements.isdisjoint(("e4m3", "e5m2"))
    index = "long long" if info.address_type is AddressType.U64 else "int"
    headers = {
        "tensor": True,
        "divmod": True,
        "position": True,
        "layout": True,
        "narrow": not elements.isdisjoint(NARROW) or not {"f16", "bf16", "wmma"}.isdisjoint(features),
        "float8": float8,
        "e8m0": "e8m0" in elements,
        "complex": not elements.isdisjoint(("c64", "c128")),
        "record": bool(records),
        "fault": body.checked,
        "constants": True,
        "dependent_launch": bool(body._scaffold and body._scaffold.waits),
    }
    yield spellings.prologue
    yield f"namespace cubepack {{\nusing Index = {index};\nusing Word = unsigned {index};"
    yield f"constexpr bool checked = {str(body.checked).lower()};\n}}"
    for feature in ["float8"] * float8 + features:
        yield f"#include {spellings.includes[feature]}"
    yield from (f'#include "cubepack/{header}.h"' for header, needed in headers.items() if needed)
    yield from records
    for item in ordered:
        if item.vectorization > 1:
            yield f"using {item} = Vector<{name_of(item.elem)}, {item.vectorization}>;"
