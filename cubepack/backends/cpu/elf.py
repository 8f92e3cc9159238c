"""Reads the symbol table of a 64-bit little-endian ELF file."""

import struct
from typing import NamedTuple

_SECTION = struct.Struct("<4xIQ8xQQI20x")  # type, flags, offset, size, link
_SYMBOL = struct.Struct("<IBBHQQ")  # name, info, visibility, section, value, size
_SYMBOL_TABLE = 2
_OBJECT, _THREAD_LOCAL = 1, 6
_WRITABLE = 1
_PROTECTED = 3


class Symbol(NamedTuple):
    name: str
    size: int
    defined: bool
    thread_local: bool
    offset: int  # in a library, from where it is loaded
    is_variable: bool  # writable, and shared by all threads
    protected: bool


def read_symbols(image: bytes) -> list[Symbol]:
    (table_offset,) = struct.unpack_from("<Q", image, 0x28)
    (count,) = struct.unpack_from("<H", image, 0x3C)
    if count == 0:  # too many for the file header, so the first section's size holds it
        count = _SECTION.unpack_from(image, table_offset)[3]
    sections = list(_SECTION.iter_unpack(image[table_offset : table_offset + count * _SECTION.size]))
    symbols = []
    for kind, _, offset, length, link in sections:
        if kind != _SYMBOL_TABLE:
            continue
        names = sections[link][2]
        for entry in _SYMBOL.iter_unpack(image[offset : offset + length]):
            name_offset, info, visibility, section, value, size = entry
            start = names + name_offset
            name = image[start : image.index(0, start)].decode(errors="surrogateescape")
            writable = section < count and sections[section][1] & _WRITABLE != 0
            is_variable = info & 0xF == _OBJECT and size > 0 and writable
            thread_local, protected = info & 0xF == _THREAD_LOCAL, visibility & 3 == _PROTECTED
            symbols.append(Symbol(name, size, section != 0, thread_local, value, is_variable, protected))
    return symbols
