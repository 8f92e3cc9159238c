"""The cases of tma.cu and transpose.cu."""

import itertools
from dataclasses import replace

import numpy as np

from .cases import SPARE, TYPES, Out, Random, TensorMap, cast, make, marked, out, swizzle
from .scalar import floats


def tensor_map(random, kind, dims, box, **options):
    """Over a flat tensor whose rows are padded to 16 bytes, and then by 16 more."""
    dtype = np.dtype(TYPES[kind])
    pitch = (dims[0] * dtype.itemsize + 31) // 16 * 16
    *strides, size = itertools.accumulate(dims[1:], lambda x, y: x * y, initial=pitch)
    count = size // dtype.itemsize
    tensor = random.bits(count, dtype) if kind[0] in "us" else cast(random.spread(-4, 4, count), dtype)
    return TensorMap(tensor, kind, dims, tuple(strides), box, **options)


def box_elements(spec, at, offset=0):
    """For each element of a box: its index in the tensor, whether it is in bounds, and its index in shared memory."""
    size = np.dtype(TYPES[spec.dtype]).itemsize
    steps = (1, *spec.steps[1:])
    axes = [np.arange(at[i], at[i] + spec.box[i], steps[i]) for i in range(len(at))]
    points = np.stack(np.meshgrid(*axes[::-1], indexing="ij")[::-1], -1).reshape(-1, len(at))
    inside = ((points >= 0) & (points < spec.dims)).all(1)
    shared = swizzle(offset + size * np.arange(len(points)), spec.swizzle)
    return points @ (size, *spec.strides) // size * inside, inside, shared // size


def coordinates(at):
    return np.array([*at, 0, 0, 0, 0][:5], np.int32)


def load_case(label, kind, dims, box, at, offset=0, known=True, **options):
    name, window = f"tma.load_{label}", 4096
    spec = tensor_map(Random(name), kind, dims, box, **options)
    dtype = spec.tensor.dtype
    if kind in ("tf32", "f32_ftz"):
        spec.tensor[:] = floats(Random(name))[0, : spec.tensor.size].view(dtype)
    index, inside, shared = box_elements(spec, at, offset)
    dump = marked(window // dtype.itemsize, dtype)
    dump[shared[inside]] = spec.tensor[index[inside]]
    dump[shared[~inside]] = np.nan if spec.nan_fill else 0
    args = {"at": coordinates(at), "map": spec, "offset": offset, "bytes": index.size * dtype.itemsize}
    args |= {"window": window, "dump": out(dump.shape, dtype), "done": out(1, np.uint32)}
    kernel = f"load_{len(dims)}d" + "_map_in_memory" * spec.in_memory
    reference = {"dump": dump, "done": np.ones(1, np.uint32)} if known else None
    return make(name, kernel, args, reference, shared=window + SPARE)


def store_case(kernel, label, kind, dims, box, at, **options):
    name = f"tma.{kernel}_{label}"
    random = Random(name)
    spec = tensor_map(random, kind, dims, box, **options)
    index, inside, shared = box_elements(spec, at)
    image = tensor_map(random, kind, (index.size,), ()).tensor[: index.size]
    combine = {"store": lambda old, new: new, "add": np.add, "max": np.maximum}[kernel.split("_")[0]]
    expected = spec.tensor.copy()
    expected[index[inside]] = combine(expected[index[inside]], image[shared[inside]])
    args = {"at": coordinates(at), "map": replace(spec, tensor=Out(spec.tensor)), "image": image, "bytes": image.nbytes}
    return make(name, kernel, args, {"map": expected}, shared=image.nbytes + SPARE)


def tma():
    yield load_case("1d", "u32", (100,), (32,), (8,))
    yield load_case("1d_past_end", "u32", (101,), (32,), (88,))
    yield load_case("3d", "u16", (24, 6, 5), (16, 4, 3), (8, 3, 1))
    yield load_case("3d_swizzle_64", "u16", (64, 6, 5), (32, 4, 4), (16, 1, 2), swizzle=64)
    yield load_case("4d", "u8", (32, 5, 4, 3), (16, 3, 2, 2), (16, 1, 3, 0))
    yield load_case("5d", "u32", (8, 4, 3, 3, 3), (4, 2, 2, 3, 2), (4, 1, -1, 0, 2))
    for kind in "u8", "u16", "u32", "u64":
        yield load_case(f"2d_{kind}", kind, (64, 20), (16, 8), (16, 3))
    for span in 32, 64, 128:
        shape = "u16", (100, 24), (span // 2, 16)
        yield load_case(f"swizzle_{span}", *shape, (8, 3), swizzle=span)
        yield load_case(f"swizzle_{span}_at_384", *shape, (8, 3), offset=384, swizzle=span)
        yield load_case(f"swizzle_{span}_past_end", *shape, (88, 13), swizzle=span)
    yield load_case("before_start", "u16", (40, 20), (16, 8), (-8, -3))
    yield load_case("past_end", "u16", (37, 20), (16, 8), (32, 15))
    yield load_case("all_outside", "u16", (40, 20), (16, 8), (80, 40))
    yield load_case("box_larger_than_tensor", "u16", (10, 3), (32, 8), (0, 0))
    for kind in "f16", "bf16", "f32", "f64":
        yield load_case(f"nan_fill_{kind}", kind, (21, 10), (16, 8), (8, 5), nan_fill=True)
    yield load_case("row_step_2", "u16", (40, 20), (16, 8), (8, 1), steps=(1, 2))
    yield load_case("row_step_3", "u16", (40, 20), (16, 8), (8, 15), steps=(1, 3))
    yield load_case("l2_promotion", "u16", (40, 20), (16, 8), (8, 1), l2_promotion=256)
    yield load_case("map_in_memory", "u16", (40, 20), (16, 8), (8, 1), in_memory=True)
    for kind in "tf32", "f32_ftz":
        yield load_case(kind, kind, (32, 16), (32, 16), (0, 0), known=False)

    for span in 0, 32, 64, 128:
        yield store_case("store_2d", f"swizzle_{span}", "u16", (96, 24), (span // 2 or 24, 16), (8, 3), swizzle=span)
    yield store_case("store_2d", "past_end", "u16", (40, 20), (16, 8), (32, 15))
    yield store_case("store_2d", "past_ragged_end", "u16", (37, 20), (16, 8), (32, 15))
    yield store_case("store_3d", "past_end", "u32", (12, 6, 5), (8, 4, 3), (8, 3, 1))
    for kernel, kinds in ("add_2d", ["u32", "f32", "f16", "bf16"]), ("max_2d", ["u32", "s32", "f16"]):
        for kind in kinds:
            yield store_case(kernel, kind, kind, (40, 20), (16, 8), (32, 15))

    old, new = cast(Random("bulk").uniform((2, 128)), np.float32)
    dump = marked(256, np.float32)
    dump[12:112] = new[:100]
    args = {"from": new, "offset": 48, "bytes": 400, "window": 1024, "dump": out(256, np.float32)}
    args["done"] = out(1, np.uint32)
    yield make("tma.bulk_load", "bulk_load", args, {"dump": dump, "done": np.ones(1, np.uint32)}, shared=1024 + SPARE)
    for kernel, result in ("bulk_store", new), ("bulk_add", old + new):
        args, expected = {"to": Out(old), "image": new, "bytes": 400}, np.concatenate([result[:100], old[100:]])
        yield make(f"tma.{kernel}", kernel, args, {"to": expected}, shared=512 + SPARE)

    for span in 64, 128:
        yield load_case(f"narrow_box_swizzle_{span}", "u16", (100, 24), (16, 16), (8, 3), known=False, swizzle=span)
    yield load_case("column_step_2", "u16", (40, 20), (16, 8), (8, 1), known=False, steps=(2, 1))


def transpose():
    for rows, columns in (64, 96), (44, 100):
        source = np.arange(rows * columns, dtype=np.uint32).reshape(rows, columns)
        args = {
            "from": TensorMap(source, "u32", (columns, rows), (4 * columns,), (32, 32), swizzle=128),
            "to": TensorMap(
                out((columns, rows), np.uint32), "u32", (rows, columns), (4 * rows,), (32, 32), swizzle=128
            ),
        }
        launch = {"grid": (-(-columns // 32), -(-rows // 32), 1), "block": (128, 1, 1), "shared": 8192 + SPARE}
        yield make(f"transpose.{rows}x{columns}", "transpose", args, {"to": source.T}, **launch)
