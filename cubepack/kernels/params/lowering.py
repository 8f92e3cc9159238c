"""Giving each parameter its place in Info, and collecting the C++ that declares it."""

from collections import Counter
from collections.abc import Mapping
from typing import NamedTuple

from ..._native.values.dtypes import TYPE_NAMES
from ..._native.values.info import AddressType, Info, Metadata, ScalarKernelArg
from ...codegen.buffers import Buffer, Places, places_of
from ...codegen.parts import Binding
from ...codegen.tensor_map import TensorMap
from ...elements import dtype_named, is_record, scalar_group
from .planning import Planning
from .slot import Slot

SM_COUNT = "SM_COUNT"


class Form(NamedTuple):
    """What tells apart the variants of one recipe. The walk sets the fields from `vectorized` on."""

    wide: bool  # indices have 64 bits
    checked: bool
    threads: int | None  # the most threads in a block, if the code may count on a bound
    one_axis: bool = False  # the walk covers the work, on a GPU whose grid and block have only an x axis
    pdl: bool = False
    vectorized: bool = False
    rank: int = 1  # how many axes the walk covers
    route: int = 0  # which loop an elementwise walk takes; see walks/elementwise.py
    reduced: int = 0  # how many of the walk's axes are reduced
    columns: bool = False  # the reduced axes are the slowest, not the fastest


class NumberStep(NamedTuple):
    """One value that the executor packs into Info as scalars, and where in their groups those start."""

    form: str  # "scalar", "divisor", "layout", or for one of the walk's, "axis"
    source: int  # the argument's slot, or for an "axis", its number
    type: str
    before: int  # how many scalars of its type's group come before it
    u32_before: int  # the same for the u32 group, which holds a divisor's shift


class Lowering:
    def __init__(self, planning: Planning, form: Form, lanes: int, tensor_maps: Mapping[Slot, TensorMap]) -> None:
        self.planning = planning
        self.form = form
        self.tensor_maps = tensor_maps  # with the constants' values
        self.for_warps = lanes > 0  # the walk has planned for a GPU's threads, whichever dialect compiles it
        self.lanes = max(lanes, 1)  # the elements that a vectorized walk moves at a time
        self.word = "u64" if form.wide else "u32"
        self.buffers: dict[Slot, Buffer] = {}
        self.numbers: dict[Slot, str] = {}  # C++ for each leaf that is packed as scalars
        self.owners: dict[str, list[str]] = {}  # by type: whose each scalar is
        self.declarations: dict[str, None] = {}  # at namespace scope, each once
        self.macros: list[str] = []  # further names that must not be macros
        self.places: dict[Slot, Places] = {}
        self.axis_divisors: list[str] = []  # C++, for each of the walk's axes but the first
        self.walk_numbers: dict[str, str] = {}  # C++ for what else the walk has placed, by name
        self.index_strides: list[str] = []  # C++ for those of `i`, if the walk has reordered its axes
        self.multiprocessors = ""  # C++ for SM_COUNT, once it has a place
        self.steps: list[NumberStep] = []
        self._counts: Counter[str] = Counter()

    def add_buffer(self, leaf: Slot, binding: Binding) -> None:
        self.buffers[leaf] = Buffer(binding, leaf.path, written=leaf.access != "In")

    def start_number(self, form: str, source: int, ty: str) -> None:
        """Tells the executor to write the scalars that are claimed next."""
        before, u32_before = (len(self.owners.get(group, ())) for group in (scalar_group(ty), "u32"))
        self.steps.append(NumberStep(form, source, ty, before, u32_before))

    def add_scalar(self, leaf: Slot, ty: str) -> None:
        if is_record(dtype_named(ty)):
            raise TypeError(f"{leaf.site.label} is a number, but its type is the record {dtype_named(ty)}")
        self.start_number("scalar", leaf.slot, ty)
        self.numbers[leaf] = self.scalar(ty, leaf.path)

    def scalar(self, ty: str, owner: str) -> str:
        if (part := scalar_group(ty)) != ty:
            return f"::{ty}({self.scalar(part, owner + '.real')}, {self.scalar(part, owner + '.imag')})"
        self.owners.setdefault(ty, []).append(owner)
        return f"cubepack_info.scalars_{ty}[{len(self.owners[ty]) - 1}]"

    def divisor(self, ty: str, owner: str) -> str:
        parts = (ty, "divisor"), (ty, "multiplier"), ("u32", "shift_right")
        return f"::cubepack::FastDivmod<::{ty}>{{{', '.join(self.scalar(t, f'{owner}.{n}') for t, n in parts)}}}"

    def add_multiprocessors(self) -> None:
        """Puts SM_COUNT in Info, so that one piece of code serves every device. The variant's blank Info holds it."""
        self.multiprocessors = self.scalar("u32", SM_COUNT)

    def new_type_name(self, kind: str) -> str:
        self._counts[kind] += 1
        return f"cubepack_{kind}_{self._counts[kind]}"

    def finish_info(self) -> Info:
        """Adds the divisors of the walk's axes and lays Info out. Every parameter must have its place by then."""
        for axis in range(1, self.form.rank):
            self.start_number("axis", axis, self.word)
            self.axis_divisors.append(self.divisor(self.word, f"axis {axis}"))
        groups = [ScalarKernelArg(dtype_named(ty), len(self.owners[ty])) for ty in TYPE_NAMES if ty in self.owners]
        count = len(self.buffers)
        info = Info(groups, Metadata(count, count), AddressType.U64 if self.form.wide else AddressType.U32)
        self.places = dict(zip(self.buffers, places_of(list(self.buffers.values()), info), strict=True))
        return info

    def extent(self, leaf: Slot, axis: int) -> str:
        return f"::cubepack::Index(({self.places[leaf].shape})[{axis}])"

    def stride(self, leaf: Slot, axis: int) -> str:
        return f"::cubepack::Index(({self.places[leaf].strides})[{axis}])"

    def axis(self, name: str) -> str:
        """C++ for a named axis's extent, which is 0 if only absent tensors have that axis."""
        if name not in self.planning.axes:
            return "0"
        leaf, first, folded = self.planning.axes[name]
        return " * ".join(self.extent(leaf, first + k) for k in range(folded)) or "1"
