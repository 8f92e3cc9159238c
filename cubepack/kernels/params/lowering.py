"""Giving each parameter its place in Info, and collecting the C++ that declares it."""

from collections import Counter
from typing import NamedTuple

from ..._native.values.dtypes import TYPE_NAMES
from ..._native.values.info import AddressType, Info, Metadata, ScalarKernelArg
from ...codegen.buffers import Buffer, Places, places_of
from ...codegen.parts import Binding
from ...elements import dtype_named
from .base import Leaf
from .planning import Planning


class Form(NamedTuple):
    """What tells apart the variants of one plan. The last two apply to @elementwise."""

    wide: bool
    checked: bool
    vectorized: bool
    rank: int


class Lowering:
    def __init__(self, planning: Planning, form: Form, row_lanes: int) -> None:
        self.planning = planning
        self.form = form
        self.row_lanes = row_lanes  # the elements that @elementwise's rows are aligned to, or 0
        self.word = "u64" if form.wide else "u32"
        self.buffers: dict[Leaf, Buffer] = {}
        self.numbers: dict[Leaf, str] = {}  # C++ for each leaf that is packed as scalars
        self.owners: dict[str, list[str]] = {}  # by type: whose each scalar is
        self.declarations: dict[str, None] = {}  # at namespace scope, each once
        self.macros: list[str] = []  # further names that must not be macros
        self.places: dict[Leaf, Places] = {}
        self._counts: Counter[str] = Counter()

    def add_buffer(self, leaf: Leaf, binding: Binding) -> None:
        self.buffers[leaf] = Buffer(binding, leaf.path, written=leaf.access != "In")

    def scalar(self, ty: str, owner: str) -> str:
        if ty in ("c64", "c128"):
            part = "f32" if ty == "c64" else "f64"
            return f"::{ty}({self.scalar(part, owner + '.real')}, {self.scalar(part, owner + '.imag')})"
        self.owners.setdefault(ty, []).append(owner)
        return f"cubepack_info.scalars_{ty}[{len(self.owners[ty]) - 1}]"

    def divisor(self, ty: str, owner: str) -> str:
        parts = (ty, "divisor"), (ty, "multiplier"), ("u32", "shift_right")
        return f"::cubepack::FastDivmod<::{ty}>{{{', '.join(self.scalar(t, f'{owner}.{n}') for t, n in parts)}}}"

    def new_type_name(self, kind: str) -> str:
        self._counts[kind] += 1
        return f"cubepack_{kind}_{self._counts[kind]}"

    def finish_info(self) -> Info:
        """Once everything has its place."""
        groups = [ScalarKernelArg(dtype_named(ty), len(self.owners[ty])) for ty in TYPE_NAMES if ty in self.owners]
        count = len(self.buffers)
        info = Info(groups, Metadata(count, count), AddressType.U64 if self.form.wide else AddressType.U32)
        self.places = dict(zip(self.buffers, places_of(list(self.buffers.values()), info), strict=True))
        return info

    def extent(self, leaf: Leaf, axis: int) -> str:
        return f"::cubepack::Index(({self.places[leaf].shape})[{axis}])"

    def axis(self, name: str) -> str:
        """0 if only absent tensors have it."""
        if name not in self.planning.axes:
            return "0"
        leaf, first, folded = self.planning.axes[name]
        return " * ".join(self.extent(leaf, first + k) for k in range(folded)) or "1"
