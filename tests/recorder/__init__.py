"""A stand-in CUDA driver that checks and records launches, and executes none.

Call `install()` before CuPy is imported. Real CuPy, `cuda.bindings` and cubepack then find H100s whose
memory is the host's. Copies and memsets take effect; kernels leave memory as it was.
"""

from .library import busy, device_answers, fail_next_launch, install, installed, set_attribute
from .records import (
    Counters,
    Launch,
    Memset,
    StreamEvent,
    counters,
    last_launch,
    take_last_replay,
    take_launches,
    take_stream_events,
)
from .tensor_maps import EncodedMap, decoded_map

__all__ = [
    "Counters",
    "EncodedMap",
    "Launch",
    "Memset",
    "StreamEvent",
    "busy",
    "counters",
    "decoded_map",
    "device_answers",
    "fail_next_launch",
    "install",
    "installed",
    "last_launch",
    "set_attribute",
    "take_last_replay",
    "take_launches",
    "take_stream_events",
]
