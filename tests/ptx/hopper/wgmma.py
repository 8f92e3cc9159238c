"""The cases of wgmma.cu."""

from dataclasses import dataclass, replace

import numpy as np

from .cases import SPARE, TYPES, Random, make, out, swizzle
from .matrices import a_fragment, addends, assemble, c_fragment, data_for, factors, product, significant


@dataclass
class Descriptor:
    """A matrix in shared memory. All in bytes."""

    start: int
    leading: int
    stride: int
    span: int
    base_offset: int = 0

    def encode(self) -> int:
        mode = [0, 128, 64, 32].index(self.span)
        return self.start >> 4 | self.leading >> 4 << 16 | self.stride >> 4 << 32 | self.base_offset << 49 | mode << 62

    def addresses(self, rows, size, transposed):
        """Of each element, as [m or n][k]."""
        i, k = np.indices((rows, 32 // size))
        width = self.span or 16
        across, along = (k, i * size) if transposed else (i, k * size)
        by_eight, by_width = self.stride, self.leading
        if transposed and not self.span:
            by_eight, by_width = by_width, by_eight
        offset = across % 8 * width + across // 8 * by_eight + along % width + along // width * by_width
        return swizzle(self.start + offset, self.span)


def lay_out(start, rows, span, transposed, steps, gaps):
    """One descriptor a step, for an operand whose blocks of 8 lines are `gaps` times as far apart as they need be."""
    width = span or 16
    block = 8 * width * gaps
    if transposed:
        group = max(1, 2 * rows // width) * block
        offsets = (block, group) if span else (group, block)
        return [Descriptor(start + 2 * group * step, *offsets, span) for step in range(steps)]
    panel = rows // 8 * block
    starts = [start + 32 * step % width + 32 * step // width * panel for step in range(steps)]
    return [Descriptor(at, 16 if span else panel, block, span) for at in starts]


def wgmma_case(kernel, label, data="exact", spans=(128, 128), steps=1, keep=1, gaps=1, shift=0, base_offset=0):
    """The whole image is random, and the reference reads it through the descriptors."""
    name = f"wgmma.{kernel}_{label}"
    kind, n, source, *flags = kernel.split("_")
    random, n, size = Random(name), int(n[1:]), np.dtype(TYPES[kind]).itemsize
    dtype = np.int32 if kind == "s8" else np.float16 if "half" in flags else np.float32

    end, descriptors, addresses = 0, [], []
    for rows, span, transposed in (64, spans[0], "ta" in flags), (n, spans[1], "tb" in flags):
        laid = [replace(d, base_offset=base_offset) for d in lay_out(end + shift, rows, span, transposed, steps, gaps)]
        descriptors.append([d.encode() for d in laid])
        addresses.append(np.hstack([d.addresses(rows, size, transposed) for d in laid]))
        end = (int(addresses[-1].max()) // 1024 + 1) * 1024

    image = factors(random, data, kind, end // size)
    a = factors(random, data, kind, (steps, 128, 16 // size))
    c, where = addends(random, data, dtype, (128, n // 2)), c_fragment(128, n)
    x, y = (significant(image, kind)[at // size].astype(np.float64) for at in addresses)
    if source == "rs":
        x = np.hstack(list(assemble(significant(a, kind), a_fragment(128, 4 // size))))
    x = -x if "negated" in flags else x
    expected = (
        {}
        if base_offset
        else product(x, y.T, assemble(c if keep else np.zeros_like(c), where), where, data, kind, dtype)
    )
    args = {"image": image, "bytes": end, "descriptors": np.array(descriptors, np.uint64).T.copy(), "steps": steps}
    args |= {"a": a, "c": c, "keep": keep, "d": out(c.shape, dtype)}
    return make(name, kernel, args, block=(128, 1, 1), shared=end + SPARE, **expected)


def wgmma():
    for kernel in "bf16_n32_ss", "bf16_n32_ss_ta", "bf16_n128_ss_tb", "f16_n64_ss_ta_tb", "bf16_n64_rs_tb":
        for span in 0, 32, 64, 128:
            yield wgmma_case(kernel, f"swizzle_{span}", spans=(span, span), steps=4)
            yield wgmma_case(kernel, f"swizzle_{span}_gaps", spans=(span, span), gaps=2)
    for kernel in "bf16_n8_ss", "bf16_n256_ss", "bf16_n32_ss_negated":
        yield wgmma_case(kernel, "exact", steps=2)
    for kernel in "bf16_n32_rs", "f16_n32_rs", "e4m3_n32_rs", "tf32_n32_rs":
        yield wgmma_case(kernel, "exact", steps=2)
        yield wgmma_case(kernel, "random", "random")
    for kernel in "bf16_n32_ss", "f16_n32_ss", "f16_n64_ss_half", "e4m3_n32_ss", "tf32_n32_ss", "s8_n32_ss":
        for data in data_for(kernel.split("_")[0]):
            yield wgmma_case(kernel, data, data)
        yield wgmma_case(kernel, "random_4_steps", "random", steps=4)
        yield wgmma_case(kernel, "mixed_swizzles", spans=(0, 64), steps=2)
    yield wgmma_case("bf16_n32_ss", "overwrite", steps=2, keep=0)
    yield wgmma_case("bf16_n32_ss", "overwrite_special", "special", keep=0)
    yield wgmma_case("bf16_n32_ss", "shifted", shift=384)
    yield wgmma_case("bf16_n32_ss", "shifted_base_offset", shift=384, base_offset=3)
