"""Reading and writing a bundle's file. docs/bundles.md gives the format."""

import functools
import hashlib
import json
import os
import re
import secrets
import struct
import zlib
from collections.abc import Iterable
from pathlib import Path

from ..backends.base import Artifact
from ..backends.bundled import Bundle, Entry

FORMAT = 2

_FIRST_LINE = rb"cubepack bundle (\d{1,9})\n"
_SEAL = struct.Struct("<Q32s")  # the size and the SHA-256 of all that follows


def write(path: Path, release: str, entries: Iterable[Entry]) -> None:
    """The file appears whole or not at all. The same entries give the same bytes."""
    index, blobs = [], []
    for entry in sorted(entries, key=lambda entry: (entry.name, entry.key, repr(entry.part), entry.target)):
        binary, facts = entry.artifact()
        blobs.append(zlib.compress(json.dumps(facts).encode() + b"\n" + binary))
        listed = {field: getattr(entry, field) for field in ("name", "key", "part", "target", "revision")}
        index.append({**listed, "size": len(blobs[-1])})
    body = b"".join([json.dumps({"release": release, "entries": index}).encode(), b"\n", *blobs])
    draft = path.with_name(f".cubepack-{secrets.token_hex(8)}.draft")
    try:
        with draft.open("xb") as file:
            file.write(b"cubepack bundle %d\n" % FORMAT + _SEAL.pack(len(body), hashlib.sha256(body).digest()) + body)
            file.flush()
            os.fsync(file.fileno())
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def read(path: Path) -> Bundle:
    """Each entry is unpacked when it is first needed."""
    format, body = _checked_body(path)
    index, _, blobs = body.partition(b"\n")
    entries, start = [], 0
    try:
        listing = json.loads(index)
        for each in listing["entries"]:
            unpack = functools.partial(_unpacked, path, memoryview(blobs)[start : start + each["size"]])
            key, target, name = (str(each[field]) for field in ("key", "target", "name"))
            part, revision = (tuple(each["part"]), int(each["revision"])) if format > 1 else ((), 0)
            entries.append(Entry(key, part, target, name, revision, functools.cache(unpack)))
            start += each["size"]
        if start != len(blobs):
            raise ValueError("its entries' sizes do not add up")
        return Bundle(format, str(listing["release"]), entries)
    except (ValueError, KeyError, TypeError) as error:
        raise ValueError(f"{path} is damaged: its index cannot be read ({error!r})") from None


def _checked_body(path: Path) -> tuple[int, bytes]:
    with path.open("rb") as file:
        line = file.readline(32)
        if not (version := re.fullmatch(_FIRST_LINE, line)):
            if line and re.fullmatch(_FIRST_LINE, line + b"cubepack bundle 1\n"[min(len(line), 17) :]):
                raise ValueError(f"{path} is truncated: it ends within its first line")
            raise ValueError(
                f"{path} is not a cubepack bundle: " + (f"it starts with {line!r}" if line else "it is empty")
            )
        if not 1 <= (found := int(version[1])) <= FORMAT:
            advice = "upgrade cubepack" if found > FORMAT else "export it again"
            raise ValueError(f"{path} is a bundle in format {found}, but this cubepack reads 1 to {FORMAT}; {advice}")
        seal, body = file.read(_SEAL.size), file.read()
    if len(seal) < _SEAL.size:
        raise ValueError(f"{path} is truncated: it ends within its header")
    size, digest = _SEAL.unpack(seal)
    if len(body) < size:
        raise ValueError(f"{path} is truncated: {len(body)} of the {size} bytes after its header are there")
    if len(body) > size or hashlib.sha256(body).digest() != digest:
        raise ValueError(f"{path} is damaged: its contents do not match its checksum")
    return found, body


def _unpacked(path: Path, blob: memoryview) -> Artifact:
    try:
        facts, _, binary = zlib.decompress(blob).partition(b"\n")
        return Artifact(binary, json.loads(facts))
    except (zlib.error, ValueError) as error:
        raise ValueError(f"{path} is damaged: an entry cannot be read ({error})") from None
