"""A kernel's definition and key as plain data, which a bundle's key is made from.

The result is part of the bundle format, so it must not change. scripts/migrate-bundle also runs this file inside the
release that wrote format 1, and so it imports nothing of cubepack's.
"""

import dataclasses
import hashlib
import json
import operator
import os
import re
import struct
import typing
from collections.abc import Callable, Mapping
from enum import Enum
from typing import Any

import numpy as np

_FIELDS = "__cubepack_fields__"


def written_variant(
    state: Mapping[str, Any],
    encode: Callable[[Any], Any],
    types: Mapping[str, np.dtype[Any]],
    arguments: Mapping[str, Any],
) -> tuple[str, tuple[str, ...], tuple[str, ...], Any]:
    """The fields of a `Written`, from a kernel's pickled state and the function that encoded its annotations.

    `arguments` has, by path, each tensor's rank, each constant's value, each layout, "number" or "absent".
    """
    rules = dict(sorted(state.get("reduction", {}).items()))
    pieces = [(state["preamble"], state["preamble_origin"]), (state["body"], state["body_origin"]), *rules.values()]
    code = "\n".join(text for text, _ in pieces)
    about = {
        "name": state["name"],
        "lengths": [len(text) for text, _ in pieces],
        "rules": list(rules),
        "elementwise": state["elementwise"],
        "over": state["over"],
        "parameters": [(name, annotation) for name, _, annotation, *_ in state["parameters"]],
        "shared": state["shared"],
        "shared order": list(state["shared"]),
        "types": types,
        "arguments": arguments,
    }
    if state.get("min_blocks") is not None:
        about["min_blocks"] = state["min_blocks"]
    if re.search(r"\b__(LINE|FILE)__\b", code):  # else where a kernel stands changes only messages
        about["origins"] = [(os.path.basename(file), line) for _, (file, line) in pieces]
    return code, tuple(state["options"]), tuple(state["include_dirs"]), _Plain(encode)(about)


def written_compute_kernel(kernel: Any) -> tuple[str, tuple[str, ...], tuple[str, ...], Any]:
    """The same for a ComputeKernel. All the text of one that was lowered counts as the user's."""
    body, info = kernel.body, kernel.info
    about = {
        "name": kernel.kernel_name,
        "lengths": [len(body.preamble), len(body.code)],
        "buffers": [
            (name, written, each.item.elem, each.item.vectorization, each.rank, each.exclusive, each.row_alignment)
            for each, name, written in kernel._buffers()
        ],
        "scalars": [(np.dtype(group.ty), group.size) for group in info.scalars],
        "address": info.address_type.name,
        "shared": {
            each.name: (at, each.item.elem, each.item.vectorization, each.shape, each.alignment, each._rows)
            for at, each in enumerate(body.shared)
        },
        "checked": body.checked,
        "lowered": body._scaffold and (*body._scaffold[:4], body._scaffold.knows_block),
    }
    for each, name, _ in kernel._buffers():
        if spec := getattr(each, "tensor_map", None):  # only then, so that the others' keys stay as they are
            about[f"tensor map {name}"] = dataclasses.astuple(spec)
    for name in ("min_blocks", "waits"):
        if value := getattr(body._scaffold, name, None):
            about[name] = value
    return f"{body.preamble}\n{body.code}", kernel.options, kernel.include_dirs, _Plain(lambda hint: hint)(about)


class _Plain:
    def __init__(self, encode: Callable[[Any], Any]) -> None:
        self._encode = encode
        self._records: dict[int, dict[str, Any]] = {}  # a nested one may occur very many times

    def __call__(self, value: Any) -> Any:
        if isinstance(value, Enum):
            return value.name
        if isinstance(value, float):
            return struct.pack(">d", value).hex()
        if value is None or isinstance(value, str | int):
            return value
        if isinstance(value, Mapping):
            return {name: self(each) for name, each in value.items()}
        if isinstance(value, list | tuple):
            return [self(each) for each in value]
        if isinstance(value, np.dtype):
            return self._record(value) if value.names else value.name
        if isinstance(value, type | typing.TypeVar):
            return self._class(value)
        if isinstance(value, typing.SupportsIndex):
            return operator.index(value)
        kinds, source, *rest = value._code  # a layout; the text of a built-in one is ours
        return self([kinds[-1].__name__ if kinds[-1].__module__.startswith("cubepack.") else source, *rest])

    def _class(self, cls: Any) -> Any:
        if isinstance(cls, type) and issubclass(cls, Enum):
            members = cls.__members__.items()
            return [cls.__name__, *([name, each.name, _number(each.value)] for name, each in members)]
        fields = getattr(cls, _FIELDS, {})
        return [cls.__name__, *([name, self(self._encode(hint))] for name, hint in fields.items())]

    def _record(self, dtype: np.dtype[Any]) -> dict[str, Any]:
        if id(dtype) not in self._records:
            listed, holds = [], set[str]()
            for name, (whole, offset, *_) in sorted((dtype.fields or {}).items(), key=lambda field: field[1][1]):
                element, shape = whole, list[int]()
                while element.subdtype:
                    element, shape = element.base, [*shape, *element.shape]
                listed.append([name, offset, shape, plain := self(element)])
                holds.update([plain] if isinstance(plain, str) else plain["holds"])
            digest = hashlib.sha256(json.dumps([dtype.itemsize, listed], sort_keys=True).encode()).hexdigest()
            self._records[id(dtype)] = {"record": digest, "holds": sorted(holds)}
        return self._records[id(dtype)]


def _number(value: object) -> int | None:
    """C++ sees an enum's values only if they are integers."""
    return int(value) if isinstance(value, int) else None
