"""The table that `Kernel.explain` prints. Its values are decoded from the very bytes that would be passed."""

from collections.abc import Iterator

import numpy as np

from ..codegen.compute_kernel import ComputeKernel
from ..codegen.dialect import Dialect
from ..elements import name_of
from ..errors import BackendError, CompileError
from .recipes import KernelVariant


def explanation(variant: KernelVariant, kernel: ComputeKernel, grid: tuple[int, ...], info: bytes) -> str:
    traits = variant.traits()
    where, address = traits.pop("device"), traits.pop("address")
    del traits["threads"]  # the block is shown
    rows = [("offset", "type", "field", "value"), *_fields(variant, info)]
    widths = [max(len(row[column]) for row in rows) for column in range(3)]
    return "\n".join(
        [
            f"{variant.name} on {where}",
            "  variant       " + ", ".join(f"{name} = {value}" for name, value in traits.items()),
            *(f"  route         {route}" for route in _routes(variant)),
            f"  grid          {grid}" + " (nothing to launch)" * (0 in grid),
            f"  block         {tuple(kernel.cube_dim)}",
            f"  shared memory {kernel.shared_memory_size()} dynamic bytes",
            f"  address type  {address}",
            f"  Info          {len(info)} bytes",
            *(
                f"    {at:>{widths[0]}}  {ty:{widths[1]}}  {field:{widths[2]}}  {value}"
                for at, ty, field, value in rows
            ),
        ]
    )


def _routes(variant: KernelVariant) -> Iterator[str]:
    """Only the CPU has more than one, and only its compilers can say which the code takes."""
    backend = variant.recipe.backend
    if backend.dialect is Dialect.CPU:
        try:
            yield "PTX" if backend.compile(variant.unit("to explain it")).facts.get("route") == "ptx" else "source"
        except (BackendError, CompileError):
            yield "none, since it does not compile here"


def _fields(variant: KernelVariant, packed: bytes) -> Iterator[tuple[str, str, str, str]]:
    info = variant.kernel.info
    for group in info.scalars:
        values = np.frombuffer(packed, group.ty, group.size, group.offset)
        for k, owner in enumerate(variant.lowering.owners[name_of(group.ty)]):
            yield str(group.offset + k * values.itemsize), name_of(group.ty), owner, str(values[k])
    if info.sized_meta is None:
        return
    word, start, size = name_of(info.sized_meta.ty), info.sized_meta.offset, info.sized_meta.ty.itemsize
    sized = np.frombuffer(packed, info.sized_meta.ty, info.sized_meta.size, start).tolist()
    names = [leaf.path for leaf in variant.lowering.buffers]
    for field in ("buffer_len", "len", "rank", "shape_offset", "stride_offset"):
        for k, name in enumerate(names):
            index = getattr(info.metadata, f"{field}_index")(k)
            yield str(start + index * size), word, f"{name}.{field}", str(sized[index])
    for field, index_of in (
        ("shape", info.metadata.shape_offset_index),
        ("strides", info.metadata.stride_offset_index),
    ):
        for k, name in enumerate(names):
            at = info.dynamic_meta_offset + sized[index_of(k)] * size
            values = np.frombuffer(packed, f"i{size}", sized[info.metadata.rank_index(k)], at)
            yield str(at), word, f"{name}.{field}", str(tuple(values.tolist()))
