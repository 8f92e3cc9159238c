"""ComputeKernel: one variant of a kernel, with all that is needed to write it out and launch it."""

import math
from dataclasses import dataclass, field, fields, replace
from typing import Any, NamedTuple

from .._native.launch.geometry import launch_bound_for
from .._native.values.dtypes import type_code
from .._native.values.info import AddressType, Info, Metadata
from ..elements import dtype_named, name_of
from .buffers import Buffer, mapped
from .dialect import Dialect
from .implicit import implicit_declarations
from .parts import Binding, Body, CubeDim, Item
from .records import types_within
from .source import translation_unit
from .tensor_map import MAP_BYTES
from .text import Origin, check_identifier, compiler_options, include_folders, split_capital_macros, symbol_for

_WARP = 32


@dataclass(frozen=True)
class ComputeKernel:
    """One variant of a kernel, with its buffers, body and Info, for a `KernelLauncher` to launch.

    `str()` of it is a whole translation unit. `f16`, `bf16` and `items` grow to cover its buffers and `info`.

        fill = ComputeKernel(
            outputs=[Binding(0, Item(f32), name="out")], body=Body("out[UNIT_POS] = 1;"),
            cube_dim=CubeDim(32), dialect=Dialect.CPU, info=launcher.info,
        )
        launcher.launch(fill, cube_count=1)
    """

    inputs: tuple[Binding, ...] = ()
    outputs: tuple[Binding, ...] = ()
    named: tuple[tuple[str, Binding], ...] = ()
    cube_dim: CubeDim = CubeDim(256)  # noqa: RUF009
    body: Body = field(default_factory=Body)
    wmma_activated: bool = False
    bf16: bool = False
    f16: bool = False
    items: frozenset[Item] = frozenset()
    kernel_name: str = "kernel"
    dialect: Dialect = Dialect.CUDA
    info: Info = field(default_factory=Info)
    options: tuple[str, ...] = ()
    include_dirs: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        def settle(name: str, value: object) -> None:
            object.__setattr__(self, name, value)

        for name in ("inputs", "outputs", "named"):
            settle(name, tuple(getattr(self, name)))
        settle("options", compiler_options(self.options))
        settle("include_dirs", include_folders(self.include_dirs))
        settle("cube_dim", CubeDim(*self.cube_dim))
        settle("kernel_name", symbol_for(self.kernel_name))
        buffers = self._buffers()
        self._check_consistent(buffers)
        used = [buffer.binding.item for buffer in buffers] + [array.item for array in self.body.shared]
        used += [Item(dtype_named(ty)) for ty in types_within(name_of(item.elem) for item in (*self.items, *used))]
        settle("items", frozenset([*self.items, *used, *(Item(group.ty) for group in self.info.scalars)]))
        elements = {str(Item(item.elem)) for item in self.items}
        settle("f16", self.f16 or "f16" in elements)
        settle("bf16", self.bf16 or "bf16" in elements)

    def shared_memory_size(self) -> int:
        """The bytes of dynamic shared memory to launch with."""
        size = 0
        for array in self.body.shared:
            size += -size % array.alignment + array.shape[0] * array.row_bytes
        return size

    def __str__(self) -> str:
        features = {"f16": self.f16, "bf16": self.bf16, "wmma": self.wmma_activated}
        included = {*(str(Item(item.elem)) for item in self.items), *(name for name in features if features[name])}
        code = f"{self.body.preamble}\n{self.body.code}"
        return translation_unit(
            self.kernel_name,
            self.dialect,
            launch_bound_of(self),
            self.info,
            self._buffers(),
            self.body,
            self.items,
            [feature for feature, used in features.items() if used],
            split_capital_macros(self.options)[0]
            + implicit_declarations(code, self.options, self.include_dirs, included=included),
        )

    def __reduce__(self) -> tuple[Any, ...]:
        # The launcher keeps loaded code on the instance, which must not travel.
        return ComputeKernel, tuple(getattr(self, each.name) for each in fields(self))

    def _buffers(self) -> list[Buffer]:
        """All its inputs, outputs and named bindings, in the order that the launcher registers them."""
        buffers = [Buffer(b, b.name or f"input_{k}", written=False) for k, b in enumerate(self.inputs)]
        buffers += [Buffer(b, b.name or f"output_{k}", written=True) for k, b in enumerate(self.outputs)]
        buffers += [Buffer(replace(b, name=name), name, written=True) for name, b in self.named]
        return sorted(buffers, key=lambda buffer: buffer.binding.position)

    def _parameter_sizes(self) -> list[int]:
        ranks = [buffer.binding.rank or 0 for buffer in self._buffers()]
        info = self.info.dynamic_meta_offset + 2 * sum(ranks) * (8 if self.info.address_type is AddressType.U64 else 4)
        return [8] * len(ranks) + [info] * bool(info) + [MAP_BYTES] * len(mapped(self._buffers()))

    def _check_consistent(self, buffers: list[Buffer]) -> None:
        who = f"ComputeKernel {self.kernel_name}"
        positions = [buffer.binding.position for buffer in buffers]
        if positions != list(range(len(buffers))):
            raise ValueError(f"{who}: its bindings' positions must count from 0, but are {positions}")
        expected = Metadata(len(buffers), sum(buffer.binding.rank is not None for buffer in buffers))
        if self.info.metadata != expected:
            raise ValueError(f"{who}: its bindings need {expected}, but info has {self.info.metadata}")
        groups = [type_code(group.ty) for group in self.info.scalars]
        if groups != sorted(set(groups)):
            raise ValueError(f"{who}: info's scalar groups must be sorted, one for each type, as they are packed")
        if self.body._scaffold is None:
            names = [check_identifier(buffer.name, f"{who}: the binding") for buffer in buffers]
            if len(set(names)) != len(names):
                raise ValueError(f"{who}: a binding's name is used twice among {names}")


class Outline(NamedTuple):
    """What back ends and tools need to know of a ComputeKernel, and users do not."""

    buffers: list[Buffer]  # in registration order
    parameter_sizes: list[int]  # in bytes: each buffer's pointer, Info, and each tensor map
    is_generated: bool  # a decorated kernel made it, so it compiles only in its own dialect
    loops: bool  # its body runs once for each element, not once for each thread
    origin: Origin  # where its body starts


def launch_bound_of(kernel: ComputeKernel) -> int:
    """The first figure of `__launch_bounds__`.

    It is rounded up, so that similar blocks share code. With `min_blocks` it is rounded only to a whole warp, since a
    larger bound would leave each thread fewer registers.
    """
    threads, scaffold = math.prod(kernel.cube_dim), kernel.body._scaffold
    return threads + -threads % _WARP if scaffold and scaffold.min_blocks else launch_bound_for(threads)


def outline_of(kernel: ComputeKernel) -> Outline:
    scaffold = kernel.body._scaffold
    origin = scaffold.code_origin if scaffold else Origin(f"<body of {kernel.kernel_name}>", 1)
    loops = bool(scaffold and scaffold.loop)
    return Outline(kernel._buffers(), kernel._parameter_sizes(), bool(scaffold), loops, origin)
