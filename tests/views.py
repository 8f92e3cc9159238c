"""Random views, as people make them by slicing, flipping and transposing."""

import numpy as np


def random_view(rng, shape, dtype, writable=False):
    """Small whole numbers, exact in every type, in a view of a larger array that is its `.base`."""
    order = rng.permutation(len(shape)) if rng.random() < 0.5 else np.arange(len(shape))
    plain = rng.random() < 0.3
    extents, index = [], []
    for axis in order:
        extent = 1 if not writable and rng.random() < 0.1 and shape[axis] else shape[axis]
        step, before, after = (1, 0, 0) if plain else (rng.choice([1, 1, 2, 3]), *rng.integers(0, 3, 2))
        extents.append(before + extent * step + after)
        index.append(slice(before, before + extent * step, step))
    offset = rng.choice([0, 0, 1, 3])
    base = rng.integers(0, 4, offset + int(np.prod(extents))).astype(dtype)
    view = base[offset:].reshape(extents)[(*index, ...)]
    view = view[(*(slice(None, None, 1 if plain else rng.choice([1, 1, -1])) for _ in shape), ...)]
    view = view.transpose(np.argsort(order))
    strides = [
        stride if own == wanted else 0 for own, wanted, stride in zip(view.shape, shape, view.strides, strict=True)
    ]
    return np.ndarray(shape, dtype, base, view.ctypes.data - base.ctypes.data if view.size else 0, strides)


def random_shape(rng, rank):
    return tuple(int(rng.choice([0, 1, 2, 3, 5, 8, 16], p=[0.03, 0.17, 0.2, 0.2, 0.1, 0.2, 0.1])) for _ in range(rank))


def base_after_writing(view, values):
    """What the whole allocation must hold once `values` are in the view, and nothing else has changed."""
    expected = view.base.copy()
    if view.size:
        offset = view.ctypes.data - view.base.ctypes.data
        np.ndarray(view.shape, view.dtype, expected, offset, view.strides)[...] = values
    return expected
