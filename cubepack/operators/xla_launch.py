"""Running the executor on arrays that XLA has not allocated yet, to get the launch that its handler will make."""

import hashlib
import math
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from .._native.arrays.readers import Loan
from .._native.launch.executable import launches_are_intercepted
from .._native.operators.xla import attribute_of, workspace_words
from ..codegen.tensor_map import address_alignment
from ..elements import dtype_named
from ..kernels.existing.variant import ExistingVariant
from ..kernels.params.base import Leaf
from ..kernels.params.lowering import Lowering
from ..kernels.variables import keep_variables_in_place
from .parameters import Parameters
from .shapes import Array

_ATTRIBUTE_FORMAT = 2  # of xla.pyx's structs. It enters the digest, so what another release stored finds no code
_ALIGNMENT = 256  # of the stand-ins; the handler checks as much of it as the chosen variant counts on


class XlaLaunch(NamedTuple):
    attribute: bytes
    workspace_words: int  # of u32 that start as zeros; 0 if the launch needs none


def xla_launch(parameters: Parameters, values: Sequence[Any], indices: Mapping[int, int], device: int) -> XlaLaunch:
    """`values` go by slot, with an `Array` for each array, and `indices` give each of those its place in XLA's call.

    A workspace is the first operand, ahead of those places. The one that the executor allocates here is dropped.
    """
    handle = parameters.handle
    args, kwargs = parameters.as_call(list(_with_stand_ins(parameters, values, device)))
    prepared = handle.prepare(args, kwargs)
    variant, *_, info = prepared.snapshot()
    is_existing = isinstance(variant, ExistingVariant)
    if not is_existing and variant.form.checked:
        raise ValueError(
            f"{parameters.name}(): a checked launch needs Python to report its misses, so XLA cannot make it; "
            "check the kernel on NumPy or CuPy arrays"
        )
    if launches_are_intercepted():
        raise ValueError(f"{parameters.name}(): XLA's launches cannot be sanitized; call the kernel on NumPy arrays")
    handle.kernel.bind(*args, **kwargs)  # loads the variant, and so settles which headers it saw
    keep_variables_in_place(variant.executable)
    code = (
        variant.found[1:3]
        if is_existing
        else (str(variant.kernel), variant.kernel.options, variant.kernel.include_dirs)
    )
    identity = _ATTRIBUTE_FORMAT, code, handle.headers
    digest = int.from_bytes(hashlib.sha256(repr(identity).encode()).digest()[:8]) | 1 << 63
    if is_existing:
        filling, packed = variant.found.filling, bytearray(info[: variant.found.filling.size])
        places = [(slot, address_alignment(spec), filling.size) for slot, spec, _ in filling.maps]
        places += [(slot, alignment, at) for slot, at, alignment, *_ in filling.arrays]
        for *_, at in places[len(filling.maps) :]:
            packed[at : at + 8] = bytes(8)  # a stand-in's address
        pointers = [(indices[slot], math.prod(values[slot].shape), *place) for slot, *place in places]
        maps = [(at, position) for at, (*_, position) in enumerate(filling.maps)]
        return XlaLaunch(attribute_of(prepared, digest, pointers, filling.starts, bytes(packed), maps), 0)
    words = workspace_words(prepared)

    def binding(leaf: Leaf) -> tuple[int, int, int]:
        if not leaf.is_workspace:
            size = math.prod(values[leaf.slot].shape)
            return indices[leaf.slot] + bool(words), size, _alignment(leaf, variant.lowering)
        # One with no words is never followed, so any buffer will do.
        return (0, words, 4) if words else binding(next(iter(variant.lowering.buffers)))

    buffers = variant.lowering.buffers
    bindings = [(*binding(leaf), 8 * at) for at, leaf in enumerate(buffers)]
    maps = [
        (buffers[leaf].binding.position, at) for at, leaf in enumerate(variant.lowering.tensor_maps, len(buffers) + 1)
    ]
    starts = [*range(0, 8 * len(buffers) + 1, 8), *[0] * len(maps)]
    return XlaLaunch(attribute_of(prepared, digest, bindings, starts, bytes(8 * len(buffers)) + info, maps), words)


def _alignment(leaf: Leaf, lowering: Lowering) -> int:
    in_vectors = lowering.form.vectorized and leaf.is_walked(lowering.planning)
    binding = lowering.buffers[leaf].binding
    for_map = address_alignment(binding.tensor_map) if binding.tensor_map else 1
    return max(binding.item.size * max(lowering.lanes * in_vectors, 1), binding.row_alignment, for_map)


def _with_stand_ins(parameters: Parameters, values: Sequence[Any], device: int) -> Iterator[Any]:
    """XLA's buffers are dense and do not overlap. These addresses are never followed."""
    address = _ALIGNMENT
    for leaf, value in zip(parameters.leaves, values, strict=True):
        if not isinstance(value, Array):
            yield value
            continue
        dtype, shape = dtype_named(value.type), value.shape
        strides = [dtype.itemsize * math.prod(shape[:axis]) for axis in range(len(shape))]
        yield Loan(address, shape, strides if leaf.order == "F" else None, dtype, device, True)
        address += (dtype.itemsize * math.prod(shape) // _ALIGNMENT + 1) * _ALIGNMENT
