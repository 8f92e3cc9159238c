"""Reading back what the driver was asked to encode."""

import struct
from typing import NamedTuple


class EncodedMap(NamedTuple):
    """The arguments of cuTensorMapEncodeTiled: dimensions come innermost first, and the rest are cuda.h's enums."""

    address: int
    extents: tuple[int, ...]
    strides: tuple[int, ...]  # in bytes, from the second dimension on
    box: tuple[int, ...]
    steps: tuple[int, ...]
    type: int
    interleave: int
    swizzle: int
    l2_promotion: int
    fill: int
    device: int  # whose context was current


def decoded_map(parameter: bytes) -> EncodedMap:
    fields = struct.unpack("Q8x9Q5H12B18x", parameter)
    kind, rank, *rest = fields[20:]
    rows = (fields[start : start + count] for start, count in ((1, rank), (6, rank - 1), (10, rank), (15, rank)))
    return EncodedMap(fields[0], *rows, kind, *rest)
