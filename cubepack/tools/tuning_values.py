"""The arithmetic of comparing candidates: what counts as rounding, and how to disturb values to find that out."""

from collections.abc import Iterable, Iterator
from typing import Any

import ml_dtypes
import numpy as np

# The relative error that right kernels may have, by the digits of their results. For f64 and f32 it is half of the
# digits, since long sums are made in those types. Narrower results are summed in f32, and rounded only a few times.
_NOISE = {52: 2**-26, 23: 2**-11.5, 10: 2**-8}
_COARSEST_NOISE = 0.02  # of bf16 and the 8-bit floats


def parts_of(values: np.ndarray) -> Iterator[np.ndarray]:
    """Views of its real numbers: the fields of records, and both halves of complex numbers."""
    if values.dtype.names is not None:
        for name in values.dtype.names:
            yield from parts_of(values[name])
    elif values.dtype.kind == "c":
        yield from (values.real, values.imag)
    else:
        yield values


def numbers_of(values: np.ndarray) -> Iterator[np.ndarray]:
    """Views of its numbers. A complex one stays whole, since its smaller half has the error of the larger."""
    if values.dtype.names is None:
        yield values
    for name in values.dtype.names or ():
        yield from numbers_of(values[name])


def is_float(values: np.ndarray) -> bool:
    return values.dtype.kind not in "biu"


def bits_of(part: np.ndarray) -> np.ndarray:
    return part.view(f"u{part.itemsize}")


def _info(dtype: np.dtype[Any]) -> Any:
    return ml_dtypes.finfo(dtype)  # type: ignore[no-untyped-call]


def _noise(dtype: np.dtype[Any]) -> float:
    return _NOISE.get(_info(dtype).nmant, _COARSEST_NOISE)


def _widened(numbers: np.ndarray) -> np.ndarray:
    return numbers if numbers.itemsize >= 4 else numbers.astype(np.float32)


def _median_size(numbers: np.ndarray) -> float:
    sizes = np.abs(numbers[np.isfinite(numbers) & (numbers != 0)])
    return float(np.median(sizes)) if sizes.size else 0.0


@np.errstate(all="ignore")
def differences(first: np.ndarray, second: np.ndarray, slack: np.ndarray | float = 0.0) -> np.ndarray:
    """Where two arrays of numbers differ by more than rounding explains, or than `slack`. Integers must be equal."""
    if not is_float(first):
        return np.asarray(first != second)
    info, noise = _info(first.dtype), _noise(first.dtype)
    first, second = _widened(first), _widened(second)
    size = np.asarray(np.minimum(np.abs(first), np.abs(second)))
    last_digit = np.maximum(float(info.eps) * size, float(info.smallest_subnormal))
    # A sum that cancels to near zero has the error of its like. Those are the numbers that differ at all, so that a
    # large fill value hides nothing, and their median is taken, so that an outlier does not either.
    allowed = last_digit + noise * size + np.maximum(noise * _median_size(size[first != second]), slack)
    close = np.isfinite(first - second) & (np.abs(first - second) <= allowed)
    return np.asarray(~(close | (first == second) | (np.isnan(first) & np.isnan(second))))


@np.errstate(all="ignore")
def may_be_rounding(first: np.ndarray, second: np.ndarray) -> bool:
    """Whether these pairs could differ by rounding, however much of it there were."""
    return is_float(first) and bool(np.isfinite(_widened(first) - _widened(second)).all())


def mark(part: np.ndarray, where: np.ndarray) -> None:
    """Gives these elements values that no kernel would take for the ones that they had."""
    bits = bits_of(part)
    if not is_float(part):
        np.copyto(bits, bits ^ 1, where=where)  # so little, in case the kernel reads it as an index
        return
    # A signalling NaN, whose bits change even when 0 is added to it.
    nan = bits_of(np.array(np.inf).astype(part.dtype)) | 1
    with np.errstate(invalid="ignore"):
        np.copyto(bits, np.where(np.isnan(part), 0, nan).astype(bits.dtype), where=where)


def nudge_for(arrays: Iterable[np.ndarray]) -> float:
    """The smallest relative change that shows clearly in every float type of these arrays."""
    dtypes = {part.dtype for values in arrays for part in parts_of(values) if is_float(part)}
    return max(_noise(dtype) if dtype.itemsize >= 4 else float(_info(dtype).eps) for dtype in dtypes)


@np.errstate(all="ignore")
def nudged(values: np.ndarray, nudge: float, random: np.random.Generator) -> np.ndarray:
    """A copy with each float larger or smaller by this fraction. A kernel may find an address from a float, so whole
    numbers stay as they are, and nothing leaves the array's range."""
    values = values.copy()
    for part in filter(is_float, parts_of(values)):
        wide = _widened(part)
        whole = (wide == np.round(wide)) & (np.abs(wide) * float(_info(part.dtype).eps) < 1)
        if (finite := np.isfinite(wide)).any():
            factors = 1 + nudge * (2 * random.integers(0, 2, part.shape, np.int8) - 1)
            moved = np.clip(wide * factors, wide[finite].min(), wide[finite].max())
            np.copyto(part, np.asarray(moved).astype(part.dtype), where=finite & ~whole)
    return values


@np.errstate(all="ignore")
def slack_from(result: np.ndarray, nudged_results: Iterable[np.ndarray], nudge: float) -> np.ndarray:
    """The rounding error that each number may have, given how far it moved when the inputs were nudged."""
    if not is_float(result):
        return np.zeros(())
    moved = np.max([np.abs(_widened(each) - _widened(result)) for each in nudged_results], axis=0)
    moved = np.where(np.isfinite(moved), moved, 0)
    if not moved.any():  # it follows from integers alone, so the other results are all there is to go by
        return np.asarray(_noise(result.dtype) * _median_size(_widened(result)))
    # An f64 result may have been summed in the f32 of the inputs.
    noise = max(_noise(result.dtype), min(nudge, _noise(np.dtype(np.float32))))
    # Among many numbers, a few move little by chance.
    return np.asarray(np.maximum(moved, np.median(moved)) * (noise / nudge))
