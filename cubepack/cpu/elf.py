"""Reads the symbol table of a 64-bit little-endian ELF file."""

import struct
from typing import NamedTuple

_SECTION = struct.Struct("<4xI16xQQI20x")  # type, offset, size, link
_SYMBOL = struct.Struct("<IBxH8xQ")  # name, info, section, size
_SYMBOL_TABLE = 2
_THREAD_LOCAL = 6


class Symbol(NamedTuple):
    name: str
    size: int
    defined: bool
    thread_local: bool


def read_symbols(image: bytes) -> list[Symbol]:
    (table_offset,) = struct.unpack_from("<Q", image, 0x28)
    (count,) = struct.unpack_from("<H", image, 0x3C)
    if count == 0:  # too many for the file header, so the first section's size holds it
        count = _SECTION.unpack_from(image, table_offset)[2]
    sections = list(_SECTION.iter_unpack(image[table_offset : table_offset + count * _SECTION.size]))
    symbols = []
    for kind, offset, length, link in sections:
        if kind != _SYMBOL_TABLE:
            continue
        names = sections[link][1]
        for name_offset, info, section, size in _SYMBOL.iter_unpack(image[offset : offset + length]):
            start = names + name_offset
            name = image[start : image.index(0, start)].decode(errors="surrogateescape")
            symbols.append(Symbol(name, size, section != 0, info & 0xF == _THREAD_LOCAL))
    return symbols
