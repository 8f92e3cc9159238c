"""Random signatures and views, against a packer and set arithmetic written in plain Python."""

import random
import struct as binary
from typing import NamedTuple

import numpy as np
import pytest
from numpy.lib.stride_tricks import as_strided

import cubepack
from cubepack import AddressType, Const, FastDivmod, In, InOut, Kernel, Out, Scalar, elementwise, f64, i8, i32

from ..backends import Mirror

pytestmark = pytest.mark.slow

GROUPS = ["e4m3", "e5m2", "f16", "bf16", "f32", "f64", "i8", "i16", "i32", "i64", "u8", "u16", "u32", "u64"]
GROUPS += ["bool_"]
TYPES = [*GROUPS, "c64", "c128"]


class Drawn(NamedTuple):
    annotation: object
    value: object
    scalars: list  # (group, bytes)
    tensors: list
    readings: list  # (C++, its value)


def random_view(rng, shape, dtype):
    order = rng.sample(range(len(shape)), len(shape))
    steps = [rng.choice([1, 1, 2, -1, -3]) for _ in shape]
    whole = [shape[axis] * abs(step) for axis, step in zip(order, steps, strict=True)]
    base = (np.arange(np.prod(whole, dtype=int)) % 7).astype(dtype).reshape(whole)
    return base[(*(slice(None, None, step) for step in steps), ...)].transpose(np.argsort(order))


def draw_scalar(rng, path, types):
    name = rng.choice(types)
    ty = getattr(cubepack, name)
    if name[0] in "iu":
        low, high = int(np.iinfo(ty).min), int(np.iinfo(ty).max)
        value = rng.choice([low, high, rng.randint(low, high)])
    elif name[0] == "c":
        value = complex(rng.uniform(-9, 9), rng.uniform(-9, 9))
    else:
        value = rng.random() < 0.5 if name == "bool_" else rng.randint(-99999, 99999) / 256
    stored = np.array(value, ty)
    group = {"c64": "f32", "c128": "f64"}.get(name, name)
    readings = [] if name[0] == "c" else [(path, float(stored))]
    given = rng.choice([value, stored[()]])
    return Drawn(Scalar[ty], given, [(group, stored.tobytes())], [], readings)


def draw_tensor(rng, path, types):
    ty = getattr(cubepack, rng.choice(types))
    view = random_view(rng, [rng.choice([0, *[1, 2, 3] * 4]) for _ in range(rng.randint(0, 4))], ty)
    annotation = rng.choice([In, Out, InOut])[ty]
    if rng.random() < 0.2:
        return Drawn(annotation | None, None, [], [], [(f"bool({path})", 0)])
    readings = [(f"{path}.len()", view.size)]
    if view.size and view.dtype.kind != "c":
        k = rng.randrange(view.size)
        readings.append((f"{path}[{k}]", float(view.flat[k])))
    return Drawn(annotation, view, [], [view], readings)


def draw_divisor(rng, path, types):
    bits = rng.choice([32, 64])
    divisor = rng.choice([1, 2**bits - 1, 2 ** rng.randrange(bits), rng.randrange(1, 2 ** rng.randint(1, bits))])
    shift = (divisor - 1).bit_length()
    multiplier = 2**bits * (2**shift - divisor) // divisor + 1
    scalars = [(f"u{bits}", word.to_bytes(bits // 8, "little")) for word in (divisor, multiplier)]
    scalars.append(("u32", binary.pack("<I", shift)))
    readings = [(f"{path}.div(4294967295u)", (2**32 - 1) // divisor)]
    return Drawn(FastDivmod[getattr(cubepack, f"u{bits}")], divisor, scalars, [], readings)


def draw_constant(rng, path, types):
    value = rng.choice([True, False, rng.randint(-(2**40), 2**40), rng.random()])
    return Drawn(Const[type(value)], value, [], [], [(path, value)])


def draw_struct(rng, path, types):
    fields = draw_each(rng, f"{path}.", rng.randint(1, 3), types)
    hints = {name: field.annotation for name, field in fields.items()}
    cls = cubepack.struct(type(f"Group{rng.getrandbits(32)}", (), {"__annotations__": hints}))
    return joined(fields)._replace(annotation=cls, value=cls(*(field.value for field in fields.values())))


def draw_each(rng, prefix, count, types=TYPES):
    kinds = rng.choices([draw_scalar, draw_tensor, draw_divisor, draw_constant, draw_struct], [5, 5, 1, 1, 1], k=count)
    return {f"p{k}": draw(rng, f"{prefix}p{k}", types) for k, draw in enumerate(kinds)}


def joined(drawn):
    return Drawn(None, None, *([item for each in drawn.values() for item in each[k]] for k in (2, 3, 4)))


def reference_info(scalars, tensors, word):
    def words(values):
        return b"".join(int(value).to_bytes(word, "little", signed=True) for value in values)

    def span(view):
        low, high = np.lib.array_utils.byte_bounds(view)
        return (high - low) // view.itemsize if view.size else 0

    ranks = [view.ndim for view in tensors]
    starts = [sum(ranks[:k]) for k in range(len(ranks))]
    sized = [
        *map(span, tensors),
        *(v.size for v in tensors),
        *ranks,
        *starts,
        *(sum(ranks) + s for s in starts),
    ]
    dynamic = [n for v in tensors for n in v.shape] + [s // v.itemsize for v in tensors for s in v.strides]
    parts = [b"".join(data for name, data in scalars if name == group) for group in GROUPS]
    return b"".join(part + bytes(-len(part) % 8) for part in (*parts, words(sized), words(dynamic)))


@pytest.mark.cpu
@pytest.mark.parametrize("seed", range(4))
def test_any_signature_packs_the_reference_bytes(seed):
    rng = random.Random(seed)
    for _ in range(60):
        drawn = draw_each(rng, "", rng.choice([0, 1, 3, 8, 8, 8, 40]))
        address, word = rng.choice([(None, 4), (AddressType.U32, 4), (AddressType.U64, 8)])
        k = Kernel("k", {name: d.annotation for name, d in drawn.items()}, "", grid=1, address_type=address)
        values = [(name, d.value) for name, d in drawn.items()]
        split = rng.randint(0, len(values))
        args, kwargs = [v for _, v in values[:split]], dict(rng.sample(values[split:], len(values) - split))
        expected = reference_info(joined(drawn).scalars, joined(drawn).tensors, word)

        assert k.pack(*args, **kwargs) == expected
        assert k.explain(*args, **kwargs)
        if args:
            spoiled = args.copy()
            spoiled[at := rng.randrange(len(args))] = "text"
            with pytest.raises(TypeError, match=rf"k\(\): p{at} "):
                k(*spoiled, **kwargs)
            assert k.pack(*args, **kwargs) == expected


@pytest.mark.parametrize("seed", range(8))
def test_every_way_of_launching_a_random_signature_passes_the_reference_bytes(cuda, recorder, seed):
    rng = random.Random(seed)
    drawn = draw_each(rng, "", 10) | {"last": Drawn(In[i8], view := np.zeros(2, i8), [], [view], [])}
    address, word = rng.choice([(None, 4), (AddressType.U64, 8)])
    k = Kernel("k", {name: d.annotation for name, d in drawn.items()}, "", grid=1, address_type=address)
    values = Mirror().to_device({name: d.value for name, d in drawn.items()})
    k(*values.values()), k(*values.values()), k(**values), (bound := k.bind(**values))()
    bound.update(**values), bound()
    expected = reference_info(joined(drawn).scalars, joined(drawn).tensors, word)
    assert [launch.args[-1] for launch in recorder.take_launches()] == [k.pack(**values)] * 5 == [expected] * 5


@pytest.mark.parametrize("address", AddressType)
def test_the_body_reads_back_a_random_signature(backend, address):
    drawn = draw_each(random.Random(address.name), "", 40)
    readings = joined(drawn).readings
    body = "".join(f"seen({k}) = f64({code});\n" for k, (code, _) in enumerate(readings))
    params = {"seen": Out[f64], **{name: d.annotation for name, d in drawn.items()}}
    seen = np.full(len(readings), np.nan)
    k = Kernel("k", params, body, grid=1, block=1, address_type=address)
    backend.run(k, seen, *(d.value for d in drawn.values()))
    assert seen.tolist() == [float(value) for _, value in readings]


def offsets(shape, strides):
    return [sum(i * stride for i, stride in zip(index, strides, strict=True)) for index in np.ndindex(*shape)]


def test_merged_axes_visit_what_broadcasting_would():
    @elementwise
    def add(x: In[i8], y: In[i8], out: Out[i8]) -> str:
        return "out = x + y;"

    rng = random.Random(0)
    for _ in range(300):
        shape = [rng.randint(1, 3) for _ in range(rng.randint(0, 4))]
        smaller = [[rng.choice([n, n, 1]) for n in shape[rng.randint(0, 1) :]] for _ in "xy"]
        views = [rng.choice([random_view(rng, s, i8), np.zeros(s, i8)]) for s in (*smaller, shape)]
        info = add.lower(*views).info
        merged = np.frombuffer(add.pack(*views), i32, offset=info.dynamic_meta_offset).reshape(2, 3, -1)
        # In any order, but the same elements together.
        walked = zip(*(offsets(extents, strides) for extents, strides in zip(*merged, strict=True)), strict=True)
        expected = zip(*(offsets(shape, np.broadcast_to(view, shape).strides) for view in views), strict=True)
        assert sorted(walked) == sorted(expected)


@pytest.mark.parametrize("bystanders", [0, 24])  # with many outputs, pairs are found by sorting
def test_an_output_is_refused_exactly_when_it_shares_a_byte(bystanders):
    rng, memory = random.Random(bystanders), np.zeros(64, i32)
    others = {f"other{k}": np.zeros(1, i8) for k in range(bystanders)}
    k = Kernel("k", {"x": In[i8], "out": Out[i32], **dict.fromkeys(others, Out[i8])}, "", grid=1)

    def draw(flat):
        shape = [rng.randint(1, 3) for _ in range(rng.randint(0, 3))]
        strides = [rng.randint(-4, 4) * flat.itemsize for _ in shape]
        view = as_strided(flat[len(flat) // 2 + rng.randint(-4, 4) :], shape, strides)
        return view, [view.ctypes.data + at + b for at in offsets(shape, strides) for b in range(flat.itemsize)]

    for _ in range(600):
        (x, read), (out, written) = draw(memory.view(i8)), draw(memory)
        if len(set(written) - set(read)) < len(written):
            with pytest.raises(ValueError, match="out is an output, but overlaps"):
                k.pack(x, out, **others)
        else:
            k.pack(x, out, **others)
