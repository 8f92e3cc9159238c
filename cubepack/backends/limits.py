"""The limits that depend on a device or on compiled code. `_native/values/limits.pxd` has the rest."""

from .._native.values.limits import MAX_PARAMETER_BYTES

DEFAULT_BLOCK = 256  # so many threads fit whatever registers they use
# Each takes a byte of parameters at the least, and a call keeps a word for each on the stack.
MAX_ARGUMENTS = MAX_PARAMETER_BYTES
STATIC_SHARED_BYTES = 48 * 1024
H100_SHARED_BYTES = 227 * 1024
H100_MULTIPROCESSORS = 132


def check_shared_memory(name: str, dynamic: int, static: int, limit: int) -> None:
    if dynamic + static > limit:
        raise ValueError(
            f"{name}() needs {dynamic + static} bytes of shared memory ({dynamic} dynamic and {static} static), "
            f"but the limit is {limit}"
        )
