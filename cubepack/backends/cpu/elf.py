"""Reads the sections and symbols of a 64-bit little-endian ELF file."""

import struct
from typing import NamedTuple

_SECTION = struct.Struct("<IIQQQQI20x")
_OFFSET_IN_SECTION, _SIZE_IN_SECTION = 24, 32
_SYMBOL = struct.Struct("<IBBHQQ")  # name, info, visibility, section, value, size
_SYMBOL_TABLE, _ZEROS = 2, 8
_OBJECT, _FUNCTION, _THREAD_LOCAL = 1, 2, 6
_WRITABLE, _LOADED = 1, 2
_PROTECTED = 3
_NOPS = (b"\x90", b"\x1f\x20\x03\xd5")  # x86-64's and aarch64's


class Symbol(NamedTuple):
    name: str
    size: int
    defined: bool
    thread_local: bool
    offset: int  # in a library, from where it is loaded
    is_variable: bool  # writable, and shared by all threads
    protected: bool
    padded: bool  # in an object file: a function with no-ops, and nothing else, before it in its section


class _Section(NamedTuple):
    name: int
    kind: int
    flags: int
    address: int
    offset: int
    size: int
    link: int


def read_symbols(image: bytes) -> list[Symbol]:
    sections = list(_sections(image).values())
    symbols = []
    for table in sections:
        if table.kind != _SYMBOL_TABLE:
            continue
        for entry in _SYMBOL.iter_unpack(image[table.offset : table.offset + table.size]):
            name_offset, info, visibility, number, value, size = entry
            name = _string_at(image, sections[table.link].offset + name_offset)
            section = sections[number if number < len(sections) else 0]
            is_variable = info & 0xF == _OBJECT and size > 0 and section.flags & _WRITABLE != 0
            thread_local, protected = info & 0xF == _THREAD_LOCAL, visibility & 3 == _PROTECTED
            padded = info & 0xF == _FUNCTION and value > 0 and _are_nops(image, section.offset, value)
            symbols.append(Symbol(name, size, number != 0, thread_local, value, is_variable, protected, padded))
    return symbols


def with_section_emptied(image: bytes, name: str) -> bytes:
    edited = bytearray(image)
    for header, own_name, _ in _named_sections(image):
        if own_name == name:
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


def _are_nops(image: bytes, start: int, size: int) -> bool:
    return any(image.count(nop, start, start + size) * len(nop) == size for nop in _NOPS)
