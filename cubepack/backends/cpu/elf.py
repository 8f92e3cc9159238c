"""Reads the sections and symbols of a 64-bit little-endian ELF file."""

import re
import struct
from collections.abc import Sequence
from typing import NamedTuple

_SECTION = struct.Struct("<IIQQQQII16x")
_OFFSET_IN_SECTION, _SIZE_IN_SECTION = 24, 32
_SYMBOL = struct.Struct("<IBBHQQ")  # name, info, visibility, section, value, size
_RELOCATION = struct.Struct("<12xI8x")  # of it, only the number of its symbol
_SYMBOL_TABLE, _RELOCATIONS, _ZEROS, _LARGE_NUMBERS = 2, 4, 8, 18
_RESERVED, _ELSEWHERE = 0xFF00, 0xFFFF  # in place of a section's number
_OBJECT, _THREAD_LOCAL = 1, 6
_WRITABLE, _LOADED = 1, 2
_PROTECTED = 3


class Symbol(NamedTuple):
    name: str
    size: int
    defined: bool
    thread_local: bool
    offset: int  # in a library, from where it is loaded
    is_variable: bool  # writable, and shared by all threads
    protected: bool
    section: int  # its number, or 0 if it is in none


class _Section(NamedTuple):
    name: int
    kind: int
    flags: int
    address: int
    offset: int
    size: int
    link: int
    info: int


def read_symbols(image: bytes) -> list[Symbol]:
    sections = list(_sections(image).values())
    large = next((each for each in sections if each.kind == _LARGE_NUMBERS), sections[0])
    symbols = []
    for table in (each for each in sections if each.kind == _SYMBOL_TABLE):
        for at, entry in enumerate(_SYMBOL.iter_unpack(image[table.offset : table.offset + table.size])):
            name_offset, info, visibility, number, value, size = entry
            name, defined = _string_at(image, sections[table.link].offset + name_offset), number != 0
            if number >= _RESERVED:
                number = struct.unpack_from("<I", image, large.offset + 4 * at)[0] if number == _ELSEWHERE else 0
            is_variable = info & 0xF == _OBJECT and size > 0 and sections[number].flags & _WRITABLE != 0
            thread_local, protected = info & 0xF == _THREAD_LOCAL, visibility & 3 == _PROTECTED
            symbols.append(Symbol(name, size, defined, thread_local, value, is_variable, protected, number))
    return symbols


def references(image: bytes, symbols: Sequence[Symbol]) -> tuple[list[str], dict[int, set[Symbol]]]:
    """Of an object file: the name of each section, and the symbols that each refers to."""
    sections = _named_sections(image)
    referred = {
        each.info: {symbols[at] for (at,) in set(_RELOCATION.iter_unpack(image[each.offset : each.offset + each.size]))}
        for _, _, each in sections
        if each.kind == _RELOCATIONS
    }
    return [name for _, name, _ in sections], referred


def with_sections_emptied(image: bytes, names: re.Pattern[str]) -> bytes:
    edited = bytearray(image)
    for header, name, _ in _named_sections(image):
        if names.fullmatch(name):
            struct.pack_into("<Q", edited, header + _SIZE_IN_SECTION, 0)
    return bytes(edited)


def with_gaps_after_variables(image: bytes, gap: int) -> bytes:
    """Of an object file in which each variable has a section to itself."""
    edited = bytearray(image)
    for header, name, section in _named_sections(image):
        if (
            name.startswith((".bss.", ".tbss.", ".data.", ".tdata."))
            and ".L" not in name
            and not _is_constant(name, section)
        ):
            struct.pack_into("<Q", edited, header + _SIZE_IN_SECTION, section.size + gap)
            if section.kind != _ZEROS:
                struct.pack_into("<Q", edited, header + _OFFSET_IN_SECTION, len(edited))
                edited += image[section.offset : section.offset + section.size] + bytes(gap)
    return bytes(edited)


def constant_spans(image: bytes) -> list[tuple[int, int]]:
    """The start and size of each part of a loaded library that holds constants."""
    sections = _named_sections(image)
    return [(each.address, each.size) for _, name, each in sections if _is_constant(name, each)]


def _is_constant(name: str, section: _Section) -> bool:
    return bool(section.flags & _LOADED) and name.startswith((".rodata", ".data.rel.ro"))


def _named_sections(image: bytes) -> list[tuple[int, str, _Section]]:
    """Each with where its header is."""
    sections = _sections(image)
    (number,) = struct.unpack_from("<H", image, 0x3E)
    listed = list(sections.values())
    names = listed[listed[0].link if number == 0xFFFF else number]
    return [(header, _string_at(image, names.offset + each.name), each) for header, each in sections.items()]


def _sections(image: bytes) -> dict[int, _Section]:
    """By where their headers are."""
    (table,) = struct.unpack_from("<Q", image, 0x28)
    (count,) = struct.unpack_from("<H", image, 0x3C)
    if count == 0:  # too many for the file header, so the first section's size holds it
        count = _Section(*_SECTION.unpack_from(image, table)).size
    headers = range(table, table + count * _SECTION.size, _SECTION.size)
    return {header: _Section(*_SECTION.unpack_from(image, header)) for header in headers}


def _string_at(image: bytes, start: int) -> str:
    return image[start : image.index(0, start)].decode(errors="surrogateescape")
