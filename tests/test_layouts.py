import copy
import struct
from dataclasses import dataclass

import numpy as np
import pytest

from cubepack import (
    AddressType,
    ConcreteLayoutLaunch,
    Divisor,
    In,
    Item,
    KernelLauncher,
    Layout,
    LayoutArgs,
    Linear,
    Out,
    Permuted,
    Plain,
    Strided,
    TensorMeta,
    f32,
    i32,
    i64,
    kernel,
)
from cubepack.symbols import N

from .views import random_shape, random_view


@kernel(over="out")
def positions(layout: Layout[LayoutArgs], out: Out[i64, N]):
    return "out(i) = layout.is_in_bounds(i) ? layout.to_source_pos(i) : -1000 - layout.shape();"


def launch_for(shape, strides, value=Linear(), width=1):  # noqa: B008
    return ConcreteLayoutLaunch.from_shape_strides(shape, strides, Item(f32, width), value)


def registered(layout, address_type=AddressType.U32):
    launcher = KernelLauncher(address_type)
    layout.register(launcher)
    return launcher


@pytest.mark.parametrize(
    ("layout", "chosen", "words"),
    [
        (launch_for((2, 1, 4), (4, 99, 1)), Plain, [8]),
        (launch_for((2, 8), (8, 1), width=4), Plain, [4]),
        (launch_for((2, 3, 4), (24, 8, 1)), Strided, [4, 1, 2, 8, 24]),
        (launch_for((2, 4), (1, -2)), Permuted, [2, 1, 1, 4, 1, 2, 1, -2, 8]),
        (launch_for((4,), (1,), Linear((2, 4))), Permuted, [2, 1, 1, 4, 1, 2, 0, 1, 8]),
        (launch_for((0, 2), (1, 1), Permuted()), Permuted, [0, 0, 0, 2, 1, 1, 1, 1, 0]),
    ],
)
def test_linear_picks_the_cheapest_and_registers_its_values(layout, chosen, words):
    assert type(layout.chosen) is chosen
    assert registered(layout).pack().rstrip(b"\0") == struct.pack(f"<{len(words)}i", *words).rstrip(b"\0")


@pytest.mark.parametrize("address_type", AddressType)
def test_random_views_map_to_numpys_offsets(backend, address_type):
    rng = np.random.default_rng(5)
    for _ in range(60):
        view = random_view(rng, random_shape(rng, rng.choice([0, 2, 3])), i32)
        layout = ConcreteLayoutLaunch.from_handle(view, Item(i32), Linear())
        out = np.zeros(view.size + 1, i64)
        backend.run(positions.using(address_type=address_type), layout, out)
        offsets = [np.dot(index, layout.meta.strides) for index in np.ndindex(view.shape)]
        assert out.tolist() == [*offsets, -1000 - view.size]
        launcher = registered(layout, address_type)
        launcher.register_tensor(out)
        assert launcher.pack() == positions.using(address_type=address_type).pack(layout, out)


def test_positions_count_vectors(backend):
    for layout, expected in [
        (launch_for((2, 8), (16, 1), width=4), [0, 1, 4, 5]),
        (launch_for((1, 8), (8, 1), Linear((2, 8)), width=4), [0, 1, 0, 1]),
    ]:
        out = np.zeros(4, i64)
        backend.run(positions, layout, out)
        assert out.tolist() == expected


@dataclass(frozen=True)
class Backwards(LayoutArgs):
    period: int

    source = "__device__ Index to_source_pos(Index p) const { return len - 1 - period.mod(p); }"

    def values(self, meta, ty):
        return {"period": Divisor(self.period), "len": meta.shape[0]}


def test_a_user_can_define_a_layout(backend):
    out = np.zeros(5, i64)
    backend.run(positions, launch_for((5,), (1,), Backwards(3)), out)
    assert out.tolist() == [4, 3, 2, 4, 3]


def test_a_far_reaching_layout_takes_u64():
    far, out = launch_for((3, 2), (2**30, 1)), np.zeros(6, i64)
    assert positions.lower(far, out).info.address_type is AddressType.U64
    with pytest.raises(OverflowError, match="U32"):
        registered(far)


def test_bad_layouts_are_refused():
    @kernel(grid=1)
    def linear_only(x: In[f32], layout: Layout[Linear]):
        return ""

    for arguments, message in [
        (((2, 3), (1, 2), Plain()), "C-contiguous"),
        (((2, 3), (1, 2), Strided()), "one pitch"),
        (((3,), (1,), Linear((2, 4))), "does not broadcast"),
        (((2, 6), (6, 1), Linear(), 4), "vectors of 4"),
        (((2,), (1, 1)), "do not describe"),
    ]:
        with pytest.raises(ValueError, match=message):
            launch_for(*arguments)
    with pytest.raises(TypeError, match="must be a Linear layout, not Backwards"):
        linear_only(np.zeros(1, f32), launch_for((5,), (1,), Backwards(3)))
    with pytest.raises(TypeError, match="must be a ConcreteLayoutLaunch"):
        linear_only(np.zeros(1, f32), Linear())


def test_layouts_are_values():
    layout = launch_for((2, 3), (3, 1))
    assert layout == copy.deepcopy(layout) == ConcreteLayoutLaunch(TensorMeta([2, 3], [3, 1]), Item(f32), Linear())
    assert layout != launch_for((2, 3), (4, 1))
    assert "TensorMeta(shape=(2, 3)" in repr(layout)
